/* The front door of reductions: arguments, where their memory lies, and the choice of a route. */
#include "accumulator.h"
#include "observe/clock.h"
#include "observe/sized.h"
#include "pool.h"

enum {
    SHORT_BYTES = 256 * 1024
};

typedef struct request {
    gpupool *pool;
    gpupool_reduction reduction;
    gp_preference preference;
    gp_reduction_plan plan;
    gp_span one;
    gp_span *spans; /* the pieces that are not empty */
    size_t count;
    size_t bytes;
    unsigned kinds; /* a bit for each gp_memory_kind among the operands */
    gp_trial trial;
} request;

static gpupool_status check_shape(const gpupool_reduction *reduction) {
    const bool dot = reduction->op == GPUPOOL_DOT;
    if (!dot && (reduction->y || reduction->y_segments))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "y is set, but only GPUPOOL_DOT has a second operand");
    if (!reduction->x_segments && !reduction->y_segments && reduction->segment_count == 0)
        return GPUPOOL_OK;
    if (reduction->x || reduction->y || reduction->n > 0)
        return gp_fail(GPUPOOL_ERROR_INVALID, "set either x, y and n or the segments, not both");
    if (!reduction->x_segments || (dot && !reduction->y_segments))
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s_segments is null",
                       reduction->x_segments ? "y" : "x");
    return GPUPOOL_OK;
}

static gpupool_route route_of_worker(const request *self) {
    return gp_sched_is_gpu(self->pool->sched, self->preference.named) ? GPUPOOL_ROUTE_GPU
                                                                      : GPUPOOL_ROUTE_HOST;
}

static gpupool_status check_route(const request *self) {
    const gpupool_route route = self->reduction.route;
    if ((unsigned)route > GPUPOOL_ROUTE_GPU)
        return gp_fail(GPUPOOL_ERROR_INVALID, "route is %d, which is no route", (int)route);
    if (route == GPUPOOL_ROUTE_GPU && self->pool->gpu_count == 0)
        return gp_fail(GPUPOOL_ERROR_NO_DEVICE, "route is GPUPOOL_ROUTE_GPU, but %s",
                       self->pool->no_gpu_reason);
    if (route != GPUPOOL_ROUTE_AUTO && self->preference.named >= 0 &&
        route != route_of_worker(self))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "on names worker %d, which is not on the route asked for",
                       self->preference.named);
    return GPUPOOL_OK;
}

static gpupool_status locate(const request *self, const char *name, const void *address,
                             size_t bytes, size_t alignment, gp_place *place) {
    if ((uintptr_t)address & (alignment - 1))
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s is misaligned: %p is no multiple of %zu", name,
                       address, alignment);
    /* Whether a short vector is pinned matters only to a GPU, which seldom gets it unasked. */
    if (bytes <= SHORT_BYTES && self->plan.route != GPUPOOL_ROUTE_GPU &&
        self->preference.named < 0 && !self->plan.device_result &&
        gp_heap_holds(&self->pool->memory, address, bytes)) {
        *place = (gp_place){GP_PAGEABLE, -1};
        return GPUPOOL_OK;
    }
    return gp_route_locate(&self->pool->router, name, address, bytes, self->preference, place);
}

static gpupool_status add_span(request *self, const void *x, const void *y, size_t n) {
    const size_t size = gp_type_size(self->plan.formula.type);
    const size_t earlier = self->bytes / size;
    if (n > PTRDIFF_MAX / size - earlier)
        return gp_fail(GPUPOOL_ERROR_INVALID, "n is %zu, and that many elements overflow size_t",
                       n);
    if (n == 0)
        return GPUPOOL_OK;
    if (self->reduction.first_index > UINT64_MAX - earlier - n)
        return gp_fail(GPUPOOL_ERROR_INVALID, "first_index plus n overflows 64 bits");
    gp_span *const span = &self->spans[self->count++];
    span->bytes = n * size;
    span->rows = 1;
    span->first_index =
        gp_picks_winner(self->plan.formula.op) ? self->reduction.first_index + earlier : 0;
    span->operands[GP_X] = (gp_operand){(char *)x, 0, {GP_PAGEABLE, -1}};
    span->operands[GP_Y] = (gp_operand){(char *)y, 0, {GP_PAGEABLE, -1}};
    self->bytes += span->bytes;
    for (int i = 0; i < (self->plan.formula.op == GPUPOOL_DOT ? 2 : 1); i++) {
        gp_operand *const operand = &span->operands[i];
        const gpupool_status status = locate(self, i == GP_X ? "x" : "y", operand->address,
                                             span->bytes, size, &operand->place);
        if (status != GPUPOOL_OK)
            return status;
        self->kinds |= 1U << operand->place.kind;
    }
    return GPUPOOL_OK;
}

static gpupool_status add_spans(request *self) {
    const gpupool_reduction *const reduction = &self->reduction;
    gpupool_status status = gp_spans_allocate(reduction->segment_count, &self->one, &self->spans);
    if (status != GPUPOOL_OK)
        return status;
    if (!reduction->x_segments)
        return add_span(self, reduction->x, reduction->y, reduction->n);
    for (size_t i = 0; i < reduction->segment_count; i++) {
        const gpupool_segment x = reduction->x_segments[i];
        const gpupool_segment y =
            reduction->y_segments ? reduction->y_segments[i] : (gpupool_segment){NULL, x.n};
        status = x.n == y.n
                     ? add_span(self, x.data, y.data, x.n)
                     : gp_fail(GPUPOOL_ERROR_INVALID, "x has %zu elements and y has %zu", x.n, y.n);
        if (status != GPUPOOL_OK)
            return gp_fail(status, "segment %zu: %s", i, gpupool_last_error());
    }
    return GPUPOOL_OK;
}

static gpupool_status check_outputs(request *self) {
    gp_reduction_plan *const plan = &self->plan;
    const bool rounded = plan->result || plan->device_result;
    if (!rounded && !plan->partial)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "result is null, and there is no device_result or partial either");
    if (rounded && self->count == 0 && gp_picks_winner(plan->formula.op))
        return gp_outcome_check((gp_outcome){.status = GPUPOOL_ERROR_EMPTY});
    if (!plan->device_result)
        return GPUPOOL_OK;
    return locate(self, "device_result", plan->device_result, sizeof(uint64_t), sizeof(uint64_t),
                  &plan->result_place);
}

/* Whatever its status, close_request follows. */
static gpupool_status open_request(request *self, gpupool *pool, const gpupool_reduction *given,
                                   gpupool_result *result, int followed) {
    const gpupool_reduction *const reduction = &self->reduction;
    self->pool = pool;
    self->preference.followed = followed;
    self->spans = &self->one;
    self->count = 0;
    self->bytes = 0;
    self->kinds = 0;
    self->trial = (gp_trial){0};
    gpupool_status status = GP_SIZED_READ_RESERVED("reduction", given, &self->reduction);
    if (status != GPUPOOL_OK)
        return status;
    self->plan = (gp_reduction_plan){
        .formula = {reduction->op, reduction->type, reduction->mode},
        .route = reduction->route,
        .result = result,
        .partial = reduction->partial,
        .device_result = reduction->device_result,
        .result_place = {GP_PAGEABLE, -1},
    };
    status = gp_formula_check(self->plan.formula);
    if (status == GPUPOOL_OK)
        status = check_shape(reduction);
    if (status == GPUPOOL_OK)
        status = gp_pool_named_worker(pool, reduction->on, &self->preference.named);
    if (status == GPUPOOL_OK)
        status = check_route(self);
    if (status == GPUPOOL_OK)
        status = add_spans(self);
    return status != GPUPOOL_OK ? status : check_outputs(self);
}

static void close_request(request *self) {
    gp_spans_free(self->spans, &self->one);
}

static bool caller_reaches(const request *self) {
    return !(self->kinds & 1U << GP_DEVICE) && self->plan.result_place.kind != GP_DEVICE;
}

static int count_working_gpus(const gp_sched *sched) {
    int count = 0;
    for (int index = 0; index < sched->gpu_count; index++)
        count += !sched->workers[index].faulted;
    return count;
}

/* The route stays automatic where some data is on a GPU, as that is reduced where it lies. */
static void choose_route(request *self, bool blocking, bool free_to_start) {
    const gp_sched *const sched = self->pool->sched;
    if (self->plan.route != GPUPOOL_ROUTE_AUTO || self->preference.named >= 0 ||
        self->kinds & (1U << GP_DEVICE | 1U << GP_MANAGED))
        return;
    const gp_workload workload = {
        .formula = self->plan.formula,
        .bytes = self->bytes * (self->plan.formula.op == GPUPOOL_DOT ? 2 : 1),
        .pinned = self->kinds == 1U << GP_PINNED,
        .caller_free = blocking && caller_reaches(self),
        .alone = free_to_start && gp_sched_is_idle(sched),
        .host_workers = sched->worker_count - sched->gpu_count,
        .gpu_workers = count_working_gpus(sched),
    };
    self->plan.route = gp_costs_choose(&self->pool->router.costs, &workload, &self->trial);
}

static gpupool_status build_request(gp_submission *submission, const void *description) {
    const request *const self = description;
    return gp_route_reduction(&self->pool->router, submission->job, &self->plan, self->spans,
                              self->count, self->preference.named);
}

static gpupool_status run_request(request *self) {
    choose_route(self, true, true);
    const bool here = self->plan.route == GPUPOOL_ROUTE_CALLER;
    if (here && !caller_reaches(self))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "route is GPUPOOL_ROUTE_CALLER, but the calling thread cannot reach device "
                       "memory");
    const int64_t start_ns = self->trial.key != 0 ? gp_now_ns() : 0;
    const gpupool_status status = here ? gp_reduce_here(&self->plan, self->spans, self->count)
                                       : gp_submit_and_wait(self->pool, build_request, self);
    if (status == GPUPOOL_OK && self->trial.key != 0)
        gp_costs_record(&self->pool->router.costs, self->trial, gp_now_ns() - start_ns);
    return status;
}

gpupool_status gpupool_reduce(gpupool *pool, const gpupool_reduction *reduction,
                              gpupool_result *result) {
    gpupool_status status = gp_pool_enter_blocking(pool, "gpupool_reduce");
    if (status != GPUPOOL_OK)
        return status;
    request self;
    status = open_request(&self, pool, reduction, result, -1);
    if (status == GPUPOOL_OK)
        status = run_request(&self);
    close_request(&self);
    return gp_pool_leave(pool, status);
}

typedef struct arguments {
    const gpupool_reduction *reduction;
    gpupool_result *result;
} arguments;

static gpupool_status build_reduction(gp_submission *submission, const void *description) {
    const arguments *const given = description;
    gpupool_job *const job = submission->job;
    request self;
    gpupool_status status = open_request(&self, submission->pool, given->reduction, given->result,
                                         submission->followed);
    if (status == GPUPOOL_OK && self.plan.route == GPUPOOL_ROUTE_CALLER)
        status =
            gp_fail(GPUPOOL_ERROR_INVALID,
                    "route is GPUPOOL_ROUTE_CALLER, which only the blocking gpupool_reduce has");
    if (status == GPUPOOL_OK) {
        choose_route(&self, false, job->edge_count == 0 && !submission->options.after_stream);
        job->trial_key = self.trial.key;
        job->trial_bytes = self.trial.bytes;
        status = build_request(submission, &self);
    }
    close_request(&self);
    return status;
}

gpupool_status gpupool_submit_reduce(gpupool *pool, const gpupool_reduction *reduction,
                                     const gpupool_options *options, gpupool_result *result,
                                     gpupool_job **job) {
    return gp_submit(pool, build_reduction, &(arguments){reduction, result}, options, job);
}
