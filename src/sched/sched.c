/* A scheduler's life: creation, the calls inside it, draining and closing. */
#include "sched/sched.h"

#include "observe/clock.h"
#include "sched/thread.h"

#include <stdlib.h>
#include <string.h>

/* Set in `callers` once destroy has begun. */
static const unsigned closing = 1U << 31;

static bool init_worker(gp_sched *sched, const gp_sched_setup *setup, int index) {
    gp_worker *const worker = &sched->workers[index];
    const bool host = index >= sched->gpu_count;
    const int lane_count = host ? 1 : gp_lane_of(GP_ROLE_COUNT, sched->config.compute_lanes);
    const size_t slot_count = host ? 1 : GP_LANE_SLOTS;
    memset(worker, 0, sizeof *worker);
    worker->sched = sched;
    worker->backend = host ? &gp_host_backend : setup->gpu_backend;
    worker->index = index;
    worker->device = host ? -1 : setup->devices[index];
    worker->node = gp_placement_worker_node(sched->placement, index);
    gp_station_init(&worker->station);
    gp_sleeper_init(&worker->sleeper);
    sem_init(&worker->ordered, 0, 0);
    sem_init(&worker->obeyed, 0, 0);

    worker->lanes =
        calloc((size_t)lane_count, sizeof *worker->lanes + slot_count * sizeof(gp_batch));
    if (!worker->lanes)
        return false;
    worker->lane_count = lane_count;
    gp_batch *const slots = (gp_batch *)(void *)(worker->lanes + lane_count);
    for (int i = 0; i < lane_count; i++) {
        worker->lanes[i] =
            (gp_lane){.worker = worker, .index = i, .slots = slots + (size_t)i * slot_count};
        gp_sleeper_init(&worker->lanes[i].sleeper);
    }
    return true;
}

static void init_sched(gp_sched *sched, const gp_sched_setup *setup) {
    memset(sched, 0, sizeof *sched);
    sched->pool = setup->pool;
    sched->config = *setup->config;
    sched->placement = setup->placement;
    sched->trace = setup->trace;
    sched->gpu_count = setup->gpu_count;
    sched->created_ns = gp_now_ns();
    sched->process = gp_process_id();
    sched->references = 1;
    sched->descriptor = -1;
    pthread_mutex_init(&sched->lock, NULL);
    pthread_mutex_init(&sched->spare_lock, NULL);
    pthread_mutex_init(&sched->inbox_lock, NULL);
    pthread_mutex_init(&sched->hosts_lock, NULL);
    sem_init(&sched->callers_left, 0, 0);
    gp_station_init(&sched->hosts);
    gp_condition_init(&sched->room);
    gp_condition_init(&sched->quiet);
    for (int i = 0; i < GP_WAITER_GROUPS; i++)
        gp_condition_init(&sched->progress[i]);
}

gpupool_status gp_sched_create(const gp_sched_setup *setup, gp_sched **created) {
    const int worker_count = setup->gpu_count + gp_placement_host_workers(setup->placement);
    gp_sched *const sched = aligned_alloc(GP_CACHE_LINE, sizeof *sched);
    if (!sched)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for the pool");
    init_sched(sched, setup);
    sched->workers = aligned_alloc(GP_CACHE_LINE, (size_t)worker_count * sizeof *sched->workers);
    bool complete = sched->workers != NULL;
    while (complete && sched->worker_count < worker_count)
        complete = init_worker(sched, setup, sched->worker_count++);
    if (!complete) {
        gp_sched_destroy(sched);
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for %d workers", worker_count);
    }
    *created = sched;
    return GPUPOOL_OK;
}

void gp_sched_destroy(gp_sched *sched) {
    gp_process_leave(sched);
    gp_collect_close(sched);
    for (int index = 0; index < sched->worker_count; index++) {
        gp_worker *const worker = &sched->workers[index];
        for (int i = 0; i < worker->lane_count; i++)
            gp_sleeper_destroy(&worker->lanes[i].sleeper);
        gp_sleeper_destroy(&worker->sleeper);
        sem_destroy(&worker->ordered);
        sem_destroy(&worker->obeyed);
        free(worker->lanes);
    }
    free(sched->workers);
    gp_job_store_close(sched);
    gp_sched_unreference(sched);
}

void gp_sched_unreference(gp_sched *sched) {
    if (atomic_fetch_sub(&sched->references, 1) != 1)
        return;
    for (int i = 0; i < GP_WAITER_GROUPS; i++)
        pthread_cond_destroy(&sched->progress[i]);
    pthread_cond_destroy(&sched->quiet);
    pthread_cond_destroy(&sched->room);
    sem_destroy(&sched->callers_left);
    pthread_mutex_destroy(&sched->hosts_lock);
    pthread_mutex_destroy(&sched->spare_lock);
    pthread_mutex_destroy(&sched->inbox_lock);
    pthread_mutex_destroy(&sched->lock);
    free(sched);
}

gpupool_status gp_sched_refuse(const gp_sched *sched) {
    if (!sched->halted)
        return gp_fail(GPUPOOL_ERROR_CLOSED, "the pool is being destroyed");
    gp_process_yield_to_exit();
    return gp_fail(GPUPOOL_ERROR_CLOSED, "the process is exiting");
}

/* Destroy joins the pool's own threads, so they need no counting, and may free to the last. */
gpupool_status gp_sched_enter(gp_sched *sched) {
    const gpupool_status status = gp_process_check(sched);
    if (status != GPUPOOL_OK || gp_this_thread.sched == sched)
        return status;
    unsigned callers = atomic_load_explicit(&sched->callers, memory_order_relaxed);
    do {
        if (callers & closing || sched->halted)
            return gp_sched_refuse(sched);
    } while (!atomic_compare_exchange_weak(&sched->callers, &callers, callers + 1));
    return GPUPOOL_OK;
}

void gp_sched_leave(gp_sched *sched) {
    if (gp_this_thread.sched != sched && atomic_fetch_sub(&sched->callers, 1) == closing + 1)
        sem_post(&sched->callers_left);
}

gpupool_status gp_sched_drain(gp_sched *sched) {
    gp_lock(sched);
    gp_inbox_absorb(sched);
    gp_drain drain = {sched->drains, sched->last_id, sched->unfinished};
    sched->drains = &drain;
    while (drain.remaining > 0 && !sched->halted)
        gp_sleep(sched, &sched->quiet, GPUPOOL_FOREVER);
    gp_drain **link = &sched->drains;
    while (*link != &drain)
        link = &(*link)->next;
    *link = drain.next;

    const gpupool_status status = gp_failure_raise(&sched->unreported);
    sched->unreported.status = GPUPOOL_OK;
    gp_unlock(sched);
    return drain.remaining > 0 ? gp_sched_refuse(sched) : status;
}

gpupool_status gp_sched_close(gp_sched *sched) {
    gp_lock(sched);
    sched->closed = true;
    gp_wake(sched, &sched->room);
    gp_unlock(sched);
    if (atomic_fetch_or(&sched->callers, closing) != 0 && !sched->halted)
        gp_semaphore_wait(&sched->callers_left);
    return gp_sched_drain(sched);
}

int gp_sched_least_loaded(const gp_sched *sched, int first, int end, int device) {
    int best = -1;
    size_t least = 0;
    for (int index = first; index < end; index++) {
        const gp_worker *const worker = &sched->workers[index];
        if (device >= 0 && worker->device != device)
            continue;
        if (end - first == 1)
            return index;
        const size_t finished = worker->finished;
        const size_t load = worker->faulted ? SIZE_MAX : worker->assigned - finished;
        if (best < 0 || load < least) {
            best = index;
            least = load;
        }
    }
    return best;
}

gpupool_status gp_sched_need_worker(gp_sched *sched, int worker) {
    if (!gp_sched_is_gpu(sched, worker))
        return gp_crew_need_hosts(sched);
    return sched->workers[worker].faulted ? gp_failure_raise(&sched->workers[worker].fault)
                                          : GPUPOOL_OK;
}
