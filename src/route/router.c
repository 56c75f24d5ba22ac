/* Where memory lies, and which workers and links reach it. */
#include "route/route.h"

#include "sched/thread.h"

#include <stdlib.h>

gpupool_status gp_router_init(gp_router *router, gp_sched *sched, gp_memory *memory) {
    const size_t gpus = (size_t)sched->gpu_count;
    router->sched = sched;
    router->memory = memory;
    pthread_mutex_init(&router->peer_lock, NULL);
    pthread_mutex_init(&router->costs.lock, NULL);
    if (gpus == 0)
        return GPUPOOL_OK;
    router->staging = calloc(gpus, sizeof *router->staging);
    router->peer_paths = calloc(gpus * gpus, sizeof *router->peer_paths);
    if (!router->staging || !router->peer_paths)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for the pool's routes");
    return GPUPOOL_OK;
}

static void add_buffers(gp_staging *staging, char *buffers, size_t count) {
    for (size_t i = 0; i < count; i++)
        staging->spare[staging->spare_count++] = buffers + i * GP_STAGING_BYTES;
}

void gp_router_open(gp_router *router) {
    for (int index = 0; index < router->sched->gpu_count; index++) {
        gp_staging *const staging = &router->staging[index];
        TAILQ_INIT(&staging->waiting);
        add_buffers(staging, gp_gpus->staging(router->sched->workers[index].engine),
                    GP_FIRST_STAGING_BUFFERS);
    }
}

void gp_router_widen_staging(gp_router *router, int worker) {
    const size_t count = GP_STAGING_BUFFERS - GP_FIRST_STAGING_BUFFERS;
    gp_staging *const staging = &router->staging[worker];
    void *buffers = NULL;
    if (staging->widened || atomic_exchange(&staging->widened, true))
        return;
    /* Failure is no error of the caller's, so its last message stays. */
    gp_failure earlier;
    gp_failure_capture(&earlier, GPUPOOL_ERROR_NO_MEMORY);
    if (gp_memory_allocate(
            router->memory,
            GPUPOOL_ALLOCATION(.bytes = count * GP_STAGING_BYTES, .kind = GPUPOOL_PINNED), worker,
            &buffers) != GPUPOOL_OK) {
        (void)gp_failure_raise(&earlier);
        return;
    }
    gp_lock(router->sched);
    add_buffers(staging, buffers, count);
    gp_unlock(router->sched);
}

void gp_router_destroy(gp_router *router) {
    if (!router->sched)
        return;
    free(router->staging);
    free((void *)router->peer_paths);
    pthread_mutex_destroy(&router->peer_lock);
    pthread_mutex_destroy(&router->costs.lock);
}

/* Any GPU can serve managed memory, and a device may be listed more than once. */
static int choose_worker(const gp_sched *sched, const gp_location *location,
                         gp_preference preference) {
    const int candidates[] = {preference.named, location->owner, preference.followed};
    for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++)
        if (gp_sched_is_gpu(sched, candidates[i]) &&
            (location->kind == GP_MANAGED ||
             sched->workers[candidates[i]].device == location->device))
            return candidates[i];
    const int worker = gp_sched_least_loaded(sched, 0, sched->gpu_count, location->device);
    if (worker < 0 && location->kind == GP_MANAGED)
        return gp_sched_least_loaded(sched, 0, sched->gpu_count, -1);
    return worker;
}

gpupool_status gp_route_locate(const gp_router *router, const char *name, const void *address,
                               size_t bytes, gp_preference preference, gp_place *place) {
    gp_location location;
    if (!address)
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s is null", name);
    if (bytes > PTRDIFF_MAX || (uintptr_t)address + bytes < bytes)
        return gp_fail(GPUPOOL_ERROR_INVALID, "the %zu bytes of %s overflow the address space",
                       bytes, name);
    const gpupool_status status = gp_memory_locate(router->memory, name, address, &location);
    if (status != GPUPOOL_OK)
        return status;

    /* An application may have pinned just a part of its buffer. */
    if (bytes > location.room && location.kind == GP_PINNED && location.owner < 0)
        location.kind = GP_PAGEABLE;
    else if (bytes > location.room)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s needs %zu bytes, but its allocation ends after %zu", name, bytes,
                       location.room);
    *place = (gp_place){location.kind, -1};
    if (location.kind == GP_PAGEABLE || location.kind == GP_PINNED)
        return GPUPOOL_OK;
    place->worker = choose_worker(router->sched, &location, preference);
    if (place->worker >= 0)
        return gp_sched_need_worker(router->sched, place->worker);
    if (location.kind == GP_DEVICE)
        return gp_fail(GPUPOOL_ERROR_NO_DEVICE, "%s is memory of GPU %d, which is not in this pool",
                       name, location.device);
    place->kind = GP_PAGEABLE;
    return GPUPOOL_OK;
}

bool gp_route_reaches(const gp_router *router, int executor, gp_place place) {
    const gp_sched *const sched = router->sched;
    const bool named_gpu = gp_sched_is_gpu(sched, executor);
    if (place.kind == GP_DEVICE)
        return named_gpu && sched->workers[executor].device == sched->workers[place.worker].device;
    return place.kind != GP_PAGEABLE || !(named_gpu || executor == GP_ANY_GPU);
}

typedef struct peer_check {
    const gp_worker *from;
    const gp_worker *to;
    gpupool_peer_path path;
} peer_check;

static gpupool_status check_peer(void *argument) {
    peer_check *const self = argument;
    return gp_gpus->check_peer(self->from->engine, self->to->engine, &self->path);
}

gpupool_status gp_route_peer_path(gp_router *router, int from, int to, gpupool_peer_path *path) {
    const gp_sched *const sched = router->sched;
    atomic_uchar *const known = &router->peer_paths[from * sched->gpu_count + to];
    peer_check check = {&sched->workers[from], &sched->workers[to], GPUPOOL_PEER_SAME_DEVICE};
    gpupool_status status = GPUPOOL_OK;
    if (*known == 0) {
        pthread_mutex_lock(&router->peer_lock);
        if (*known == 0 && check.from->device != check.to->device)
            status = gp_thread_run_aside(check_peer, &check);
        if (*known == 0 && status == GPUPOOL_OK)
            *known = (unsigned char)(check.path + 1);
        pthread_mutex_unlock(&router->peer_lock);
    }
    if (check.path == GPUPOOL_PEER_BROKEN && status == GPUPOOL_OK)
        gp_log(
            &(gp_logger){sched->config.log, sched->config.user},
            "GPU %d offers peer access to GPU %d, but its writes are lost: copies go through the "
            "host",
            check.from->device, check.to->device);
    if (status == GPUPOOL_OK)
        *path = (gpupool_peer_path)(*known - 1);
    return status;
}
