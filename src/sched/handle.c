/* The public calls on a job's handle.
 *
 * They also work while the pool is being destroyed, and after that. The scheduler lives as long as
 * the job is unfinished, so a call that sees an unfinished job under its lock can take a reference
 * to the scheduler. */
#include "observe/sized.h"
#include "sched/private.h"

#include <fenv.h>

static gpupool_status check_job(const gpupool_job *job) {
    return job ? gp_check_process(job->process) : gp_fail(GPUPOOL_ERROR_INVALID, "job is null");
}

/* Taking the lock does not change the job, so a const handle allows it. */
static pthread_mutex_t *lock_of(const gpupool_job *job) {
    return (pthread_mutex_t *)&job->lock;
}

/* Locks the job. Unless it has ended, returns its scheduler with a reference. */
static gp_sched *lock_and_retain(gpupool_job *job) {
    pthread_mutex_lock(&job->lock);
    if (job->stage == GP_JOB_ENDED)
        return NULL;
    gp_sched_retain(job->sched);
    return job->sched;
}

/* Releases the job's lock until something has happened to the job. Returns false if the deadline or
 * the process's exit came first. */
static bool sleep_on(gpupool_job *job, int64_t deadline_ns) {
    gp_waiter self;
    gp_waiter_init(&self);
    self.next = job->waiters;
    job->waiters = &self;
    pthread_mutex_unlock(&job->lock);
    const bool woken = gp_waiter_sleep(&self, &job->sched->exiting, deadline_ns);
    pthread_mutex_lock(&job->lock);
    if (woken)
        return true;
    gp_waiter **link = &job->waiters;
    while (*link && *link != &self)
        link = &(*link)->next;
    if (*link)
        *link = self.next;
    else /* Another thread has taken the list, and is about to wake it. */
        gp_waiter_sleep(&self, NULL, GPUPOOL_FOREVER);
    return false;
}

/* Does the completion thread's work for one batch, and so saves the wake-up after it. The thread is
 * the application's, so it must not be cancelled in there or have its exception flags changed. Nor
 * must it keep the error message of another job that it lets go on. */
static void complete_own_batch(gpupool_job *job) {
    gp_lane *const lane = job->lane_to_complete;
    fenv_t environment;
    gp_failure earlier;
    int cancel_state = 0;
    job->lane_to_complete = NULL;
    pthread_mutex_unlock(&job->lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    feholdexcept(&environment);
    gp_failure_capture(&earlier, GPUPOOL_ERROR_SYSTEM);
    gp_lane_complete_batch(lane);
    (void)gp_failure_raise(&earlier);
    fesetenv(&environment);
    pthread_setcancelstate(cancel_state, NULL);
    pthread_mutex_lock(&job->lock);
}

/* Undoes lock_and_retain, and returns the outcome of a wait that is over. */
static gpupool_status unlock_with_outcome(gpupool_job *job, gp_sched *sched) {
    const bool ended = job->stage == GP_JOB_ENDED;
    const bool exiting = sched && sched->exiting;
    pthread_mutex_unlock(&job->lock);
    if (sched)
        gp_sched_release(sched);
    if (ended)
        return job->status == GPUPOOL_OK ? GPUPOOL_OK : gp_fail(job->status, "%s", job->message);
    return exiting ? gp_fail_closed(true)
                   : gp_fail(GPUPOOL_ERROR_TIMEOUT, "the job has not ended yet");
}

gpupool_status gp_job_await(gpupool_job *job, int64_t timeout_ns) {
    gp_sched *const sched = lock_and_retain(job);
    const int64_t deadline_ns = gp_deadline(timeout_ns);
    for (bool waiting = timeout_ns != 0; waiting && job->stage != GP_JOB_ENDED;) {
        if (job->lane_to_complete)
            complete_own_batch(job);
        else
            waiting = sleep_on(job, deadline_ns);
    }
    return unlock_with_outcome(job, sched);
}

gpupool_status gpupool_job_wait(gpupool_job *job, int64_t timeout_ns) {
    gpupool_status status = check_job(job);
    if (status == GPUPOOL_OK && timeout_ns != 0)
        status = gp_thread_may_block("gpupool_job_wait");
    return status != GPUPOOL_OK ? status : gp_job_await(job, timeout_ns);
}

bool gpupool_job_test(const gpupool_job *job) {
    if (!job || job->process != gp_process_number())
        return true;
    pthread_mutex_lock(lock_of(job));
    const bool over = job->stage == GP_JOB_ENDED || job->sched->exiting;
    pthread_mutex_unlock(lock_of(job));
    return over;
}

static bool is_on_device(const gpupool_job *job) {
    return job->enqueued.lane >= 0 && job->item.under_way;
}

/* Once destroy has begun, the engine may close at any time, so the caller waits for the end. */
static gpupool_status follow_on_device(gpupool_job *job, gp_sched *sched, void *stream) {
    if (gp_sched_enter(sched) != GPUPOOL_OK)
        return gp_job_await(job, GPUPOOL_FOREVER);
    const gp_worker *const worker = &sched->workers[job->home];
    const gpupool_status status = worker->backend->precede(
        worker->engine, job->enqueued.lane, (unsigned)(job->enqueued.sequence % GP_LANE_SLOTS),
        gp_sched_stream(job->sched, stream));
    gp_sched_leave(sched);
    return status;
}

gpupool_status gpupool_job_precede_stream(gpupool_job *job, void *stream) {
    gpupool_status status = check_job(job);
    if (status == GPUPOOL_OK)
        status = gp_thread_may_block("gpupool_job_precede_stream");
    if (status != GPUPOOL_OK)
        return status;
    gp_sched *const sched = lock_and_retain(job);
    if (sched && !sched->exiting) {
        pthread_mutex_unlock(&job->lock);
        gp_job_force(job);
        gp_jobs_run_deferred();
        pthread_mutex_lock(&job->lock);
    }
    while (job->stage != GP_JOB_ENDED && !is_on_device(job) && sleep_on(job, GPUPOOL_FOREVER))
        continue;
    if (!sched || !is_on_device(job))
        return unlock_with_outcome(job, sched);
    pthread_mutex_unlock(&job->lock);
    status = follow_on_device(job, sched, stream);
    gp_sched_release(sched);
    return status;
}

gpupool_status gpupool_job_cancel(gpupool_job *job) {
    gpupool_status status = check_job(job);
    if (status != GPUPOOL_OK)
        return status;
    gp_sched *const sched = lock_and_retain(job);
    if (sched && sched->exiting)
        return unlock_with_outcome(job, sched);
    status = gp_job_cancel_and_unlock(job);
    gp_jobs_run_deferred();
    if (sched)
        gp_sched_release(sched);
    return status;
}

/* In a forked child the lock may be held for ever, and no other thread can change the job. */
const char *gpupool_job_error(const gpupool_job *job) {
    const bool locks = job && job->process == gp_process_number();
    if (locks)
        pthread_mutex_lock(lock_of(job));
    const bool failed = job && job->stage >= GP_JOB_FINISHED && job->status != GPUPOOL_OK;
    if (locks)
        pthread_mutex_unlock(lock_of(job));
    return failed ? job->message : "";
}

gpupool_status gpupool_job_get_info(const gpupool_job *job, gpupool_job_info *info) {
    const gpupool_status status = check_job(job);
    if (status != GPUPOOL_OK)
        return status;
    pthread_mutex_lock(lock_of(job));
    gpupool_job_info known = job->info;
    pthread_mutex_unlock(lock_of(job));
    known.user = job->user;
    known.started_ns = job->started_ns;
    return gp_sized_write("info", info, &known, sizeof known);
}

void gpupool_job_release(gpupool_job *job) {
    if (job && job->process == gp_process_number())
        gp_job_unreference(job);
}
