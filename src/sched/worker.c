/* The loops of a worker and of its lanes' watchers. */
#include "observe/clock.h"
#include "sched/sched.h"
#include "sched/thread.h"

#include <unistd.h>

enum {
    /* Callbacks give way to a batch this often, so that they cannot leave the device idle. */
    CALLBACKS_PER_TURN = 64,
    /* A host worker takes one job a turn, and would only slow the submitter by always looking. */
    BUSY_TURNS_PER_INBOX = 8,
    LINGER_NAPS = 3,
    LINGER_NS = 25000
};

/* Once the process is exiting, CUDA and the jobs' buffers may be gone: the thread does no more. */
static void stop_if_halted(gp_sched *sched) {
    if (!sched->halted)
        return;
    gp_wake(sched, &sched->quiet);
    gp_unlock(sched);
    for (;;)
        pause();
}

static void go_outside(gp_sched *sched) {
    stop_if_halted(sched);
    sched->threads_outside++;
    gp_unlock(sched);
}

static void come_back(gp_sched *sched) {
    gp_lock(sched);
    sched->threads_outside--;
    stop_if_halted(sched);
}

/* A CPU that has slept for long takes up to 300 us to wake. A waiter that is woken for nothing just
 * before its job ends goes back to a light sleep, and so hears of the end at once. */
static void rouse_waiters(const gp_batch *batch) {
    const gpupool_job *const job = ((const gp_part *)batch->tasks)->job;
    if (job->one_task)
        pthread_cond_broadcast(gp_job_progress(job));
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
        go_outside(sched);
        for (const gp_task *task = batch->tasks; task; task = task->next)
            gp_job_prefetch(((const gp_part *)task)->job);
        if (worker->backend->approach(worker->engine, batch))
            rouse_waiters(batch);
        worker->backend->wait(worker->engine, batch);
        come_back(sched);
        naps = is_in_pipeline(batch) ? LINGER_NAPS : 0;
        gp_batch_ended(worker, batch);
    }
    gp_unlock(sched);
    return NULL;
}

/* A watcher starts with its lane's first batch, and inherits the worker's CPUs. */
static void need_watcher(gp_lane *lane, gp_batch *batch) {
    if (lane->watched || !lane->worker->backend->wait)
        return;
    const gpupool_status status = gp_thread_start(watch_lane, lane, &lane->watcher);
    lane->watched = status == GPUPOOL_OK;
    if (!lane->watched) {
        gp_batch_fail(batch, NULL, status);
        batch->begin_ns = batch->end_ns = batch->started_ns;
    }
}

gpupool_context gp_worker_context(const gp_worker *worker, int lane) {
    const int compute_lanes = worker->sched->config.compute_lanes;
    return (gpupool_context){
        .pool = worker->sched->pool,
        .stream = worker->backend->stream(worker->engine, lane),
        .state = worker->state,
        .worker = worker->index,
        .device = worker->device,
        .lane = lane,
        .lane_count = gp_worker_is_host(worker) ? 1 : gp_lane_of(GP_ROLE_URGENT, compute_lanes) + 1,
    };
}

static bool run_batch(gp_worker *worker) {
    gp_batch *const batch = gp_batch_take(worker);
    if (!batch)
        return false;
    gp_lane *const lane = &worker->lanes[batch->lane];
    const gpupool_job *const job = ((const gp_part *)batch->tasks)->job;
    const gpupool_context context = gp_worker_context(worker, batch->lane);
    gp_this_thread.epoch = job->epoch;
    gp_worker_search(worker, false);
    go_outside(worker->sched);
    need_watcher(lane, batch);
    gp_range_push(job->label[0] ? job->label : gp_task_name(batch->tasks));
    worker->backend->start(worker->engine, batch, &context);
    gp_range_pop();
    come_back(worker->sched);
    gp_worker_search(worker, true);
    gp_batch_started(worker, batch);
    if (!lane->watched)
        gp_batch_ended(worker, batch);
    return true;
}

static bool run_callback(gp_worker *worker) {
    gp_sched *const sched = worker->sched;
    gpupool_job *const job = gp_worker_take_callback(worker);
    if (!job)
        return false;
    gp_this_thread.epoch = job->epoch;
    gp_worker_search(worker, false);
    go_outside(sched);
    job->callback(job, job->status, job->user);
    worker->backend->resume(worker->engine);
    const int64_t now_ns = gp_now_ns();
    come_back(sched);
    gp_worker_search(worker, true);
    sched->now_ns = now_ns;
    gp_job_end(job);
    gp_sched_settle(sched);
    return true;
}

gpupool_status gp_worker_serve(gp_worker *worker) {
    gp_sched *const sched = worker->sched;
    gp_lock(sched);
    for (unsigned turn = 0; !worker->stopping; turn++) {
        int callbacks = 0;
        while (callbacks < CALLBACKS_PER_TURN && run_callback(worker))
            callbacks++;
        if (!gp_worker_is_host(worker) || worker->station.waiting == 0 ||
            turn % BUSY_TURNS_PER_INBOX == 0)
            gp_inbox_absorb(sched);
        if (run_batch(worker) || callbacks > 0 || !gp_inbox_listen(worker))
            continue;
        gp_worker_search(worker, false);
        gp_sleeper_doze(sched, &worker->sleeper);
        worker->counters.wakeups++;
    }
    for (int i = 0; i < worker->lane_count; i++)
        gp_wake_sleeper(sched, &worker->lanes[i].sleeper);
    gp_unlock(sched);
    for (int i = 0; i < worker->lane_count; i++)
        if (worker->lanes[i].watched)
            pthread_join(worker->lanes[i].watcher, NULL);
    return GPUPOOL_OK;
}
