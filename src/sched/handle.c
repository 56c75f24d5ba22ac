/* The public calls on a job. They work after the pool is gone, as the job has ended by then. */
#include "observe/clock.h"
#include "observe/sized.h"
#include "sched/sched.h"
#include "sched/thread.h"

static gp_job_state state_of(const gpupool_job *job) {
    return atomic_load_explicit(&job->state, memory_order_acquire);
}

static gpupool_status check_job(const gpupool_job *job) {
    if (!job)
        return gp_fail(GPUPOOL_ERROR_INVALID, "job is null");
    return gp_process_check(job->sched);
}

/* The outcome of a wait that is over. */
static gpupool_status outcome_of(const gpupool_job *job) {
    if (state_of(job) == GP_JOB_ENDED)
        return job->status == GPUPOOL_OK ? GPUPOOL_OK : gp_fail(job->status, "%s", job->message);
    if (job->sched->halted)
        return gp_sched_refuse(job->sched);
    return gp_fail(GPUPOOL_ERROR_TIMEOUT, "the job has not ended yet");
}

/* Returns whether the job is in flight on a device, where a stream can follow it. */
static bool await(gpupool_job *job, bool until_enqueued, int64_t deadline_ns) {
    gp_sched *const sched = job->sched;
    gp_lock(sched);
    gp_inbox_absorb(sched);
    /* Destroy does not wait for calls on a handle, so they wake workers under the lock, while those
     * are sure to exist. */
    gp_wake_now(sched);
    job->waiters++;
    job->awaits_enqueue |= until_enqueued;
    bool in_flight = false;
    do {
        in_flight = until_enqueued && job->enqueued && job->open_parts > 0;
    } while (!in_flight && state_of(job) != GP_JOB_ENDED && !sched->halted &&
             gp_sleep(sched, gp_job_progress(job), deadline_ns));
    job->waiters--;
    gp_unlock(sched);
    return in_flight;
}

gpupool_status gpupool_job_wait(gpupool_job *job, int64_t timeout_ns) {
    gpupool_status status = check_job(job);
    if (status == GPUPOOL_OK && timeout_ns != 0)
        status = gp_thread_may_block("gpupool_job_wait");
    if (status != GPUPOOL_OK)
        return status;
    if (timeout_ns != 0 && state_of(job) != GP_JOB_ENDED)
        await(job, false, gp_deadline(timeout_ns));
    return outcome_of(job);
}

bool gpupool_job_test(const gpupool_job *job) {
    return !job || state_of(job) == GP_JOB_ENDED || job->sched->halted ||
           job->sched->process != gp_process_id();
}

gpupool_status gpupool_job_precede_stream(gpupool_job *job, void *stream) {
    gpupool_status status = check_job(job);
    if (status == GPUPOOL_OK)
        status = gp_thread_may_block("gpupool_job_precede_stream");
    if (status != GPUPOOL_OK)
        return status;
    gp_sched *const sched = job->sched;
    if (!await(job, true, GPUPOOL_FOREVER))
        return outcome_of(job);
    if (gp_sched_enter(sched) != GPUPOOL_OK)
        return gpupool_job_wait(job, GPUPOOL_FOREVER);
    const gp_worker *const worker = &sched->workers[job->home];
    status = worker->backend->precede(worker->engine, job->lane,
                                      (unsigned)(job->sequence % GP_LANE_SLOTS), stream);
    gp_sched_leave(sched);
    return status;
}

gpupool_status gpupool_job_cancel(gpupool_job *job) {
    gpupool_status status = check_job(job);
    if (status != GPUPOOL_OK)
        return status;
    gp_sched *const sched = job->sched;
    if (sched->halted)
        return gp_sched_refuse(sched);
    gp_lock(sched);
    gp_inbox_absorb(sched);
    if (!job->started) {
        sched->now_ns = gp_now_ns();
        job->status = GPUPOOL_OK;
        gp_job_fail(job, GPUPOOL_ERROR_CANCELLED, "the job was cancelled");
        gp_sched_settle(sched);
    } else if (job->status != GPUPOOL_ERROR_CANCELLED) {
        status = gp_fail(GPUPOOL_ERROR_STARTED, "the job has started or ended already");
    }
    gp_wake_now(sched);
    gp_unlock(sched);
    return status;
}

const char *gpupool_job_error(const gpupool_job *job) {
    return job && state_of(job) != GP_JOB_OPEN && job->status != GPUPOOL_OK ? job->message : "";
}

gpupool_status gpupool_job_get_info(const gpupool_job *job, gpupool_job_info *info) {
    const gpupool_status status = check_job(job);
    if (status != GPUPOOL_OK)
        return status;
    gp_lock(job->sched);
    const gpupool_job_info known = {
        .user = job->user,
        .submitted_ns = job->submitted_ns,
        .started_ns = job->started_ns,
        .ended_ns = job->ended_ns,
        .work_begin_ns = job->work_begin_ns,
        .work_end_ns = job->work_end_ns,
        .worker = job->worker,
        .function_code = job->function_code,
    };
    gp_unlock(job->sched);
    return gp_sized_write("info", info, &known, sizeof known);
}

void gpupool_job_release(gpupool_job *job) {
    if (job && job->sched->process == gp_process_id())
        gp_job_unreference(job);
}
