/* A worker's loop. */
#include "observe/clock.h"
#include "sched/sched.h"
#include "sched/thread.h"

enum {
    /* Callbacks give way to a batch this often, so that they cannot leave the device idle. */
    CALLBACKS_PER_TURN = 64,
    /* A host worker takes one job a turn, and would only slow the submitter by always looking. */
    BUSY_TURNS_PER_INBOX = 8
};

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
    worker->starting = lane;
    gp_worker_search(worker, false);
    gp_go_outside(worker->sched);
    gp_lane_need_watcher(lane, batch);
    gp_range_push(job->label[0] ? job->label : gp_task_name(batch->tasks));
    worker->backend->start(worker->engine, batch, &context);
    gp_range_pop();
    gp_come_back(worker->sched);
    worker->starting = NULL;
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
    gp_go_outside(sched);
    job->callback(job, job->status, job->user);
    worker->backend->resume(worker->engine);
    const int64_t now_ns = gp_now_ns();
    gp_come_back(sched);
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
