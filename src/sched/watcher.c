/* The loop of a lane's watcher. */
#include "sched/sched.h"
#include "sched/thread.h"

#include <time.h>

enum {
    LINGER_NAPS = 3,
    LINGER_NS = 25000
};

/* A CPU that has slept for long takes up to 300 us to wake. A waiter that is woken for nothing just
 * before its job ends goes back to a light sleep, and so hears of the end at once. */
static void rouse_waiters(const gp_batch *batch) {
    const gpupool_job *const job = ((const gp_part *)batch->tasks)->job;
    if (job->one_task)
        pthread_cond_broadcast(gp_job_progress(job));
}

static bool shares_link(const gp_worker *worker, const gp_batch *batch) {
    const gp_role role = batch->tasks->role;
    const gp_role other = role == GP_ROLE_UPLOAD ? GP_ROLE_DOWNLOAD : GP_ROLE_UPLOAD;
    const gp_lane *const lane =
        &worker->lanes[gp_lane_of(other, worker->sched->config.compute_lanes)];
    return (role == GP_ROLE_UPLOAD || role == GP_ROLE_DOWNLOAD) &&
           (lane->started != lane->ended || lane == worker->starting);
}

static bool is_in_pipeline(const gp_batch *batch) {
    return batch->brief && (batch->follows || ((const gp_part *)batch->tasks)->job->followers);
}

/* In a pipeline of brief jobs the next batch is about to come, and waking the watcher for it would
 * cost the worker as much as a launch. So there the watcher first naps on its own timer. */
static void await_batch(gp_lane *lane, int *naps) {
    gp_sched *const sched = lane->worker->sched;
    if (*naps == 0) {
        gp_sleeper_doze(sched, &lane->sleeper);
        return;
    }
    --*naps;
    gp_unlock(sched);
    nanosleep(&(struct timespec){.tv_nsec = LINGER_NS}, NULL);
    gp_lock(sched);
}

static void *watch_lane(void *argument) {
    gp_lane *const lane = argument;
    gp_worker *const worker = lane->worker;
    gp_sched *const sched = worker->sched;
    gp_thread_begin(sched, "gpupool-w%d.%d", worker->index, lane->index);
    int naps = 0;
    gp_lock(sched);
    while (!worker->stopping) {
        if (lane->ended == lane->started) {
            await_batch(lane, &naps);
            continue;
        }
        gp_batch *const batch = &lane->slots[lane->ended % GP_LANE_SLOTS];
        batch->shares_link = shares_link(worker, batch);
        gp_go_outside(sched);
        for (const gp_task *task = batch->tasks; task; task = task->next)
            gp_job_prefetch(((const gp_part *)task)->job);
        while (worker->backend->approach(worker->engine, batch))
            rouse_waiters(batch);
        worker->backend->wait(worker->engine, batch);
        gp_come_back(sched);
        naps = is_in_pipeline(batch) ? LINGER_NAPS : 0;
        gp_batch_ended(worker, batch);
    }
    gp_unlock(sched);
    return NULL;
}

/* A watcher starts with its lane's first batch, and inherits the worker's CPUs. */
void gp_lane_need_watcher(gp_lane *lane, gp_batch *batch) {
    if (lane->watched || !lane->worker->backend->wait)
        return;
    const gpupool_status status = gp_thread_start(watch_lane, lane, &lane->watcher);
    lane->watched = status == GPUPOOL_OK;
    if (!lane->watched) {
        gp_batch_fail(batch, NULL, status);
        batch->begin_ns = batch->end_ns = batch->started_ns;
    }
}
