/* The way of a copy: one engine if it reaches both ends, else in chunks through pinned buffers. */
#include "route/route.h"

/* Beyond this, a copy between host buffers is worth sharing among the host workers. */
enum {
    ONE_HOST_COPY_BYTES = 1024 * 1024
};

static const gp_job_kind empty_kind = {0};
static const gp_job_kind one_copy_kind = {.begin = gp_job_begin_part};

/* The GPU worker whose engine moves the bytes, or -1. Device memory decides before managed. */
static int gpu_for(gp_place to, gp_place from) {
    return from.worker >= 0 && (from.kind == GP_DEVICE || to.kind != GP_DEVICE) ? from.worker
                                                                                : to.worker;
}

void gp_aim_copy(const gp_router *router, gp_part *part, const gp_operand *to,
                 const gp_operand *from, size_t bytes, size_t rows, int host) {
    const int gpu = gpu_for(to->place, from->place);
    gp_role role = GP_ROLE_COMPUTE;
    if (from->place.worker >= 0)
        role = to->place.worker >= 0 ? GP_ROLE_PEER : GP_ROLE_DOWNLOAD;
    else if (gpu >= 0)
        role = GP_ROLE_UPLOAD;
    gp_part_aim(part, gpu >= 0 ? gpu : host, GP_TASK_COPY, role);
    part->task.copy = (gp_copy_task){
        .to = to->address,
        .from = from->address,
        .bytes = bytes,
        .rows = rows,
        .to_pitch = to->pitch,
        .from_pitch = from->pitch,
        .fusable = gpu >= 0 && gp_route_reaches(router, gpu, to->place),
    };
}

static gpupool_status assign(gp_router *router, gp_span *span, int host) {
    const gp_place from = span->operands[GP_FROM].place;
    const gp_place to = span->operands[GP_TO].place;
    const int gpu = gpu_for(to, from);
    gpupool_peer_path path = GPUPOOL_PEER_SAME_DEVICE;
    gpupool_status status = GPUPOOL_OK;
    if (from.kind == GP_DEVICE && !gp_route_reaches(router, gpu, to) && to.kind == GP_DEVICE)
        status = gp_route_peer_path(router, from.worker, to.worker, &path);
    const bool pageable = from.kind == GP_PAGEABLE || to.kind == GP_PAGEABLE;
    span->executor = gpu >= 0 ? gpu : host;
    span->staged[GP_FROM] =
        gpu >= 0 && (pageable || path == GPUPOOL_PEER_UNSUPPORTED || path == GPUPOOL_PEER_BROKEN);
    span->staged[GP_TO] = false;
    return status == GPUPOOL_OK && (gpu < 0 || pageable) ? gp_crew_need_hosts(router->sched)
                                                         : status;
}

gpupool_status gp_route_copy(gp_router *router, gpupool_job *job, gp_span *spans, size_t count,
                             int named_worker) {
    const gp_sched *const sched = router->sched;
    const int host = named_worker >= sched->gpu_count ? named_worker : GP_ANY_HOST;
    if (count == 0) {
        job->kind = &empty_kind;
        job->home = 0;
        return GPUPOOL_OK;
    }
    for (size_t i = 0; i < count; i++) {
        const gpupool_status status = assign(router, &spans[i], host);
        if (status != GPUPOOL_OK)
            return status;
    }
    const bool on_gpu = gp_sched_is_gpu(sched, spans->executor);
    if (count > 1 || spans->staged[GP_FROM] ||
        (!on_gpu && spans->bytes * spans->rows > ONE_HOST_COPY_BYTES))
        return gp_split_job(router, job, NULL, spans, count);
    job->kind = &one_copy_kind;
    job->home = spans->executor;
    job->one_task = on_gpu;
    job->linkable = on_gpu;
    gp_aim_copy(router, &job->part, &spans->operands[GP_TO], &spans->operands[GP_FROM],
                spans->bytes, spans->rows, host);
    return GPUPOOL_OK;
}
