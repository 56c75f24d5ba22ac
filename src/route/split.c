/* Sizing a split job: its chunks, its strands and the nodes that its host memory is on. */
#include "route/split.h"

#include <stdlib.h>

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    CHUNK_GRAIN = 4 * KIB,
    CACHED_BYTES = 8 * MIB,
    /* A large host array is cut into regions, each of which is taken to lie on one node. */
    NEAR_FIRST_BYTES = 32 * MIB,
    REGIONS = 32,
    LINK_STRANDS = 8,
    RESIDENT_STRANDS = 64,
    /* Where GPUs share chunks, none holds more than an eighth of an even share at a time. */
    ROUNDS_PER_GPU = 8
};

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t clamp_chunk(size_t bytes, size_t smallest, size_t largest) {
    return least(bytes < smallest ? smallest : bytes / CHUNK_GRAIN * CHUNK_GRAIN, largest);
}

static size_t host_count(const gp_sched *sched) {
    return (size_t)(sched->worker_count - sched->gpu_count);
}

static bool runs_on_gpu(const gp_sched *sched, const gp_span *span) {
    return span->executor == GP_ANY_GPU || gp_sched_is_gpu(sched, span->executor);
}

static bool is_resident(const gp_span *span, bool reduces) {
    return !reduces || (span->operands[GP_X].place.kind != GP_PINNED &&
                        span->operands[GP_Y].place.kind != GP_PINNED);
}

/* Chunks are small enough to fill the pipeline soon and to end together, and large enough to
 * outweigh the cost of a step. */
static size_t chunk_of(const gp_sched *sched, const gp_span *span, bool reduces, size_t total) {
    const size_t gpus = span->executor == GP_ANY_GPU ? (size_t)sched->gpu_count : 1;
    if (gp_span_is_staged(span))
        return clamp_chunk(total / 64 / gpus, (size_t)256 * KIB,
                           GP_STAGING_BYTES / (span->staged[0] && span->staged[1] ? 2 : 1));
    if (!runs_on_gpu(sched, span))
        return clamp_chunk(total / 4 / host_count(sched), (size_t)128 * KIB, (size_t)4 * MIB);
    if (is_resident(span, reduces))
        return SIZE_MAX;
    return clamp_chunk(total / (gpus > 1 ? 64 * gpus : 8), (size_t)256 * KIB,
                       GP_LANDING_BYTES / (span->operands[GP_Y].address ? 2 : 1));
}

static size_t width_of(const gp_sched *sched, const gp_span *span, bool reduces) {
    if (span->executor >= sched->gpu_count)
        return 2;
    if (gp_span_is_staged(span))
        return GP_STAGING_BUFFERS;
    if (span->executor == GP_ANY_HOST)
        return host_count(sched);
    return is_resident(span, reduces) ? RESIDENT_STRANDS : LINK_STRANDS;
}

/* A job's spans before they are copied into its plan. */
typedef struct outline {
    const gp_sched *sched;
    const gp_span *spans;
    size_t count;
    size_t total;
    bool reduces;
} outline;

static size_t count_strands(const outline *job, int executor) {
    const gp_sched *const sched = job->sched;
    const bool faulted = executor >= 0 && sched->workers[executor].faulted;
    size_t own = 0;
    size_t shared = 0;
    size_t width = 0;
    for (const gp_span *span = job->spans; span < job->spans + job->count; span++) {
        if (!gp_span_is_for(sched, span, executor))
            continue;
        const size_t chunks =
            (span->bytes * span->rows - 1) / chunk_of(sched, span, job->reduces, job->total) + 1;
        *(span->executor == executor ? &own : &shared) += chunks;
        const size_t wanted = width_of(sched, span, job->reduces);
        width = wanted > width ? wanted : width;
    }
    const size_t gpus = (size_t)sched->gpu_count;
    if (gpus > 1 && shared > 0)
        shared = least(shared, 2 + shared / ROUNDS_PER_GPU / gpus);
    /* Shared chunks avoid a faulted GPU, unless no other is left: then the job must fail there. */
    if (faulted && !sched->workers[gp_sched_least_loaded(sched, 0, sched->gpu_count, -1)].faulted)
        shared = 0;
    return least(own + shared, width);
}

static void add_strands(gp_split_plan *plan, gpupool_job *job, int executor, size_t count) {
    const gp_sched *const sched = job->sched;
    for (size_t i = 0; i < count; i++) {
        gp_strand *const strand = &plan->strands[plan->strand_count++];
        const size_t like =
            executor >= 0 ? (size_t)executor : (size_t)sched->gpu_count + i % host_count(sched);
        strand->part.job = job;
        strand->part.sibling = job->part.sibling;
        job->part.sibling = &strand->part;
        strand->executor = executor;
        strand->node = sched->workers[like].node;
    }
}

static size_t count_regions(const outline *job) {
    const bool movable = job->count == 1 && job->spans->executor < 0 && job->spans->rows == 1;
    return movable && job->total >= NEAR_FIRST_BYTES && gp_placement_is_numa(job->sched->placement)
               ? REGIONS
               : 1;
}

static void cut_into_regions(gp_split_plan *plan, const gp_span *whole, size_t element_size) {
    const size_t length = whole->bytes / REGIONS / CHUNK_GRAIN * CHUNK_GRAIN;
    for (size_t i = 0; i < REGIONS; i++) {
        gp_span *const region = &plan->spans[i];
        *region = *whole;
        region->bytes = i + 1 < REGIONS ? length : whole->bytes - i * length;
        region->first_index += i * length / element_size;
        for (int k = 0; k < 2; k++)
            if (region->operands[k].address)
                region->operands[k].address += i * length;
    }
}

static void add_spans(gp_split_plan *plan, const outline *job, size_t regions) {
    const gp_placement *const placement = job->sched->placement;
    if (regions > 1)
        cut_into_regions(plan, job->spans, gp_type_size(plan->reduction.formula.type));
    plan->near_first = job->total >= NEAR_FIRST_BYTES && gp_placement_is_numa(placement);
    for (size_t i = 0; i < plan->span_count; i++) {
        gp_span *const span = &plan->spans[i];
        if (regions == 1)
            *span = job->spans[i];
        const gp_operand *const source = &span->operands[0];
        const bool movable = plan->near_first && span->executor < 0 && source->place.worker < 0;
        span->node =
            movable ? gp_placement_node_of(placement, source->address + span->bytes / 2) : -1;
        span->chunk = chunk_of(job->sched, span, job->reduces, job->total);
        span->row = 0;
        span->offset = 0;
    }
}

static void widen_staging(gp_router *router, const outline *job) {
    for (const gp_span *span = job->spans; span < job->spans + job->count; span++)
        for (int worker = 0; gp_span_is_staged(span) && worker < job->sched->gpu_count; worker++)
            if (gp_span_is_for(job->sched, span, worker) ||
                span->operands[0].place.worker == worker)
                gp_router_widen_staging(router, worker);
}

/* Only the workers up to the last that a span names can have strands. */
static int end_of_executors(const outline *job) {
    int end = job->sched->gpu_count;
    for (size_t i = 0; i < job->count; i++)
        if (job->spans[i].executor >= end)
            end = job->spans[i].executor + 1;
    return end;
}

gpupool_status gp_split_job(gp_router *router, gpupool_job *job, const gp_reduction_plan *reduction,
                            const gp_span *spans, size_t count) {
    outline shape = {router->sched, spans, count, 0, reduction != NULL};
    for (size_t i = 0; i < count; i++)
        shape.total += spans[i].bytes * spans[i].rows;
    if (shape.total > (size_t)GP_FIRST_STAGING_BUFFERS * GP_STAGING_BYTES)
        widen_staging(router, &shape);
    const int end = end_of_executors(&shape);
    uint16_t widths[1 + GPUPOOL_MAX_GPU_WORKERS + GPUPOOL_MAX_HOST_WORKERS];
    size_t strands = 0;
    for (int executor = GP_ANY_HOST; executor < end; executor++) {
        widths[executor + 1] = (uint16_t)count_strands(&shape, executor);
        strands += widths[executor + 1];
    }
    const size_t regions = count_regions(&shape);
    gp_split_plan *const plan =
        calloc(1, sizeof *plan + strands * sizeof *plan->strands + count * regions * sizeof *spans);
    if (!plan)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory to split a job");
    plan->router = router;
    plan->reduces = shape.reduces;
    plan->large = shape.total > CACHED_BYTES;
    if (reduction)
        plan->reduction = *reduction;
    plan->spans = (gp_span *)(void *)(plan->strands + strands);
    plan->span_count = count * regions;
    add_spans(plan, &shape, regions);
    for (int executor = GP_ANY_HOST; executor < end; executor++)
        add_strands(plan, job, executor, widths[executor + 1]);
    job->kind = &gp_split_kind;
    job->plan = plan;
    job->home = strands > 0 ? plan->strands[0].executor : 0;
    return GPUPOOL_OK;
}
