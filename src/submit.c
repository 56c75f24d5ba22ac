/* What every submit does, whatever the job: its options, its predecessors and its handle. */
#include "observe/sized.h"
#include "pool.h"
#include "sched/thread.h"

#include <stdlib.h>
#include <string.h>

static gpupool_status check_options(const gpupool_options *options) {
    if (options->after_count > GPUPOOL_MAX_PREDECESSORS)
        return gp_fail(GPUPOOL_ERROR_LIMIT, "options.after_count is %zu, and the limit is %d",
                       options->after_count, GPUPOOL_MAX_PREDECESSORS);
    if (options->after_count > 0 && !options->after)
        return gp_fail(GPUPOOL_ERROR_INVALID, "options.after is null, but after_count is %zu",
                       options->after_count);
    if ((unsigned)options->priority > GPUPOOL_URGENT)
        return gp_fail(GPUPOOL_ERROR_INVALID, "options.priority is %d, which is no priority",
                       (int)options->priority);
    if ((unsigned)options->when_full > GPUPOOL_FULL_FAIL)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "options.when_full is %d, which is no gpupool_when_full",
                       (int)options->when_full);
    return GPUPOOL_OK;
}

/* Whether a follower that names no worker should go where this job went. */
static bool leads(const gp_sched *sched, const gpupool_job *job) {
    if (!gp_sched_is_gpu(sched, job->home))
        return sched->gpu_count == 0;
    return !sched->workers[job->home].faulted || job->state != GP_JOB_ENDED;
}

static gpupool_status add_predecessors(gp_submission *submission) {
    const gp_sched *const sched = submission->pool->sched;
    for (size_t i = 0; i < submission->options.after_count; i++) {
        gpupool_job *const predecessor = submission->options.after[i];
        if (!predecessor)
            continue;
        if (predecessor->sched != sched)
            return gp_fail(GPUPOOL_ERROR_INVALID, "options.after[%zu] is a job of another pool", i);
        gp_job_follow(submission->job, predecessor);
        if (submission->followed < 0 && leads(sched, predecessor))
            submission->followed = predecessor->home;
    }
    return GPUPOOL_OK;
}

static gpupool_status open_submission(gp_submission *submission, const gpupool_options *given) {
    const gpupool_options *const options = &submission->options;
    gpupool_status status = GPUPOOL_OK;
    if (gp_this_thread.in_hook)
        return gp_fail(GPUPOOL_ERROR_INVALID, "a start or stop hook cannot submit a job");
    if (given)
        status = GP_SIZED_READ_RESERVED("options", given, &submission->options);
    if (status == GPUPOOL_OK)
        status = check_options(options);
    if (status != GPUPOOL_OK)
        return status;
    gpupool_job *const job = gp_job_create(submission->pool->sched,
                                           options->after_count + (options->after_stream != NULL));
    if (!job)
        return GPUPOOL_ERROR_NO_MEMORY;
    submission->job = job;
    job->callback = options->callback;
    job->user = options->user;
    job->urgent = options->priority == GPUPOOL_URGENT;
    job->collect = options->collect;
    if (options->label) {
        const size_t length = strnlen(options->label, sizeof job->label - 1);
        memcpy(job->label, options->label, length);
        job->label[length] = '\0';
    }
    return add_predecessors(submission);
}

/* An application's stream is followed through a job of the pool's own that waits for it. */
static gpupool_status create_gate(const gp_submission *submission, gpupool_job **created) {
    static const gp_job_kind gate_kind = {.begin = gp_job_begin_part};
    gp_sched *const sched = submission->pool->sched;
    gpupool_job *const job = submission->job;
    if (sched->gpu_count == 0)
        return gp_fail(GPUPOOL_ERROR_NO_DEVICE, "options.after_stream is set, but %s",
                       submission->pool->no_gpu_reason);
    gpupool_job *const gate = gp_job_create(sched, 0);
    if (!gate)
        return GPUPOOL_ERROR_NO_MEMORY;
    gate->kind = &gate_kind;
    gate->home =
        gp_sched_is_gpu(sched, job->home) ? job->home : gpupool_least_loaded(submission->pool);
    gate->internal = true;
    gate->linkable = true;
    gp_part_aim(&gate->part, gate->home, GP_TASK_WAIT, GP_ROLE_GATE);
    const gpupool_status status =
        gp_gpus->mark_stream(submission->options.after_stream, &gate->part.task.event);
    if (status != GPUPOOL_OK) {
        gp_job_unreference(gate);
        return status;
    }
    gp_job_follow(job, gate);
    *created = gate;
    return GPUPOOL_OK;
}

/* The handle is written first, as the job's callback may run before this returns. */
static gpupool_status hand_over(const gp_submission *submission, gpupool_job **handle) {
    gpupool_job *const job = submission->job;
    gpupool_job *gate = NULL;
    gpupool_status status = GPUPOOL_OK;
    if (submission->options.after_stream)
        status = create_gate(submission, &gate);
    if (status != GPUPOOL_OK)
        return status;
    if (handle) {
        atomic_store_explicit(&job->references, 2, memory_order_relaxed);
        *handle = job;
    }
    status = gp_job_submit(job, gate, &submission->options);
    if (status != GPUPOOL_OK)
        atomic_store_explicit(&job->references, 1, memory_order_relaxed);
    if (status != GPUPOOL_OK && gate) {
        gp_gpus->drop_mark(gate->part.task.event);
        gp_job_unreference(gate);
    }
    return status;
}

static gpupool_status submit(gpupool *pool, gp_builder build, const void *description,
                             const gpupool_options *options, gpupool_job **handle) {
    gp_submission submission = {.pool = pool, .followed = -1};
    gpupool_status status = open_submission(&submission, options);
    if (status == GPUPOOL_OK)
        status = build(&submission, description);
    if (status == GPUPOOL_OK)
        status = hand_over(&submission, handle);
    if (status != GPUPOOL_OK && submission.job)
        gp_job_unreference(submission.job);
    return status;
}

gpupool_status gp_submit(gpupool *pool, gp_builder build, const void *description,
                         const gpupool_options *options, gpupool_job **handle) {
    gpupool_status status = gp_pool_enter(pool);
    if (status == GPUPOOL_OK)
        status = gp_pool_leave(pool, submit(pool, build, description, options, handle));
    if (status != GPUPOOL_OK && handle)
        *handle = NULL;
    return status;
}

gpupool_status gp_submit_and_wait(gpupool *pool, gp_builder build, const void *description) {
    gpupool_job *job = NULL;
    gpupool_status status = submit(pool, build, description, NULL, &job);
    if (status != GPUPOOL_OK)
        return status;
    status = gpupool_job_wait(job, GPUPOOL_FOREVER);
    gpupool_job_release(job);
    return status;
}

gpupool_status gp_run(gpupool *pool, const char *call, gp_builder build, const void *description) {
    const gpupool_status status = gp_pool_enter_blocking(pool, call);
    return status != GPUPOOL_OK ? status
                                : gp_pool_leave(pool, gp_submit_and_wait(pool, build, description));
}

gpupool_status gp_spans_allocate(size_t count, gp_span *one, gp_span **spans) {
    if (count > GPUPOOL_MAX_SEGMENTS)
        return gp_fail(GPUPOOL_ERROR_LIMIT, "segment_count is %zu, and the limit is %d", count,
                       GPUPOOL_MAX_SEGMENTS);
    *spans = count > 1 ? malloc(count * sizeof **spans) : one;
    return *spans ? GPUPOOL_OK
                  : gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for %zu segments", count);
}

void gp_spans_free(gp_span *spans, const gp_span *one) {
    if (spans != one)
        free(spans);
}
