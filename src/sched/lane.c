/* What follows when a batch starts on a lane, and when it ends. */
#include "observe/clock.h"
#include "sched/sched.h"

#include <limits.h>

enum {
    /* Work this short is not worth a batch, a wait or a timestamp of its own. */
    BRIEF_NS = 70000,
    BRIEF_TURNS = 8
};

static uintptr_t *brief_entry(gp_worker *worker, const gp_task *task) {
    return &worker->brief_functions[(uintptr_t)task->call.function % GP_BRIEF_FUNCTIONS];
}

bool gp_batch_is_brief(gp_worker *worker, const gp_batch *batch) {
    const gp_task *const task = batch->tasks;
    if (!batch->waits_briefly || task->kind == GP_TASK_WAIT)
        return false;
    if (task->kind == GP_TASK_CALL)
        return *brief_entry(worker, task) == (uintptr_t)task->call.function;
    return batch->estimate_ns <= BRIEF_NS;
}

/* A fault takes the device from every worker that shares it. */
static void note_fault(gp_worker *worker, const gp_batch *batch) {
    gp_sched *const sched = worker->sched;
    if (batch->failure.status != GPUPOOL_ERROR_DEVICE_FAULT)
        return;
    for (gp_worker *each = sched->workers; each < sched->workers + sched->gpu_count; each++) {
        if (each->device == worker->device && !each->faulted) {
            each->fault = batch->failure;
            each->faulted = true;
        }
    }
}

void gp_batch_started(gp_worker *worker, gp_batch *batch) {
    gp_lane *const lane = &worker->lanes[batch->lane];
    const uint64_t sequence = lane->started++;
    lane->calls += batch->tasks->kind == GP_TASK_CALL;
    if (gp_worker_is_host(worker))
        return;
    if (!batch->brief)
        lane->brief_from = lane->started;
    /* Brief launches keep the turn for a while, so that the copies around them gather and fuse. */
    if (batch->brief && batch->tasks->kind == GP_TASK_CALL && worker->normal_turn == 0 &&
        ++worker->brief_streak % BRIEF_TURNS != 0)
        worker->normal_turn = UINT_MAX;
    note_fault(worker, batch);
    gp_wake_sleeper(worker->sched, &lane->sleeper);
    worker->sched->now_ns = batch->started_ns;
    for (const gp_task *task = batch->tasks; task; task = task->next) {
        gpupool_job *const job = ((const gp_part *)task)->job;
        if (job->linkable && task->status == GPUPOOL_OK)
            gp_job_enqueued(job, batch->lane, sequence);
    }
}

static void end_part(const gp_worker *worker, const gp_batch *batch, gp_part *part) {
    gpupool_job *const job = part->job;
    job->worker = worker->index;
    if (job->work_begin_ns == 0 || batch->begin_ns < job->work_begin_ns)
        job->work_begin_ns = batch->begin_ns;
    if (batch->end_ns > job->work_end_ns)
        job->work_end_ns = batch->end_ns;
    if (part->task.kind == GP_TASK_CALL)
        job->function_code = part->task.call.code;
    if (part->task.status != GPUPOOL_OK)
        gp_job_fail(job, part->task.status, batch->failure.message);
    gp_job_part_done(part);
}

void gp_batch_ended(gp_worker *worker, gp_batch *batch) {
    gp_sched *const sched = worker->sched;
    gp_lane *const lane = &worker->lanes[batch->lane];
    sched->now_ns = gp_worker_is_host(worker) ? batch->end_ns : gp_now_ns();
    lane->ended++;
    if (batch->tasks->kind == GP_TASK_CALL) {
        const bool brief = batch->end_ns - batch->begin_ns <= BRIEF_NS;
        *brief_entry(worker, batch->tasks) = brief ? (uintptr_t)batch->tasks->call.function : 0;
        lane->calls--;
    }
    note_fault(worker, batch);
    gp_account_batch(worker, batch);
    for (gp_task *task = batch->tasks; task;) {
        gp_part *const part = (gp_part *)task;
        task = task->next;
        end_part(worker, batch, part);
    }
    gp_sched_settle(sched);
    if (worker->station.waiting > 0)
        gp_worker_wake(worker);
}
