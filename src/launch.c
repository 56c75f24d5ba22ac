/* The front door of launch jobs. */
#include "observe/sized.h"
#include "pool.h"

static const gp_job_kind launch_kind = {.begin = gp_job_begin_part};

static gpupool_status build_launch(gp_submission *submission, const void *description) {
    gp_sched *const sched = submission->pool->sched;
    gpupool_job *const job = submission->job;
    gpupool_call call;
    int worker = -1;
    gpupool_status status = GP_SIZED_READ_RESERVED("call", description, &call);
    if (status == GPUPOOL_OK && !call.function)
        status = gp_fail(GPUPOOL_ERROR_INVALID, "call.function is null");
    if (status == GPUPOOL_OK)
        status = gp_pool_named_worker(submission->pool, call.on, &worker);
    if (status != GPUPOOL_OK)
        return status;
    if (worker < 0)
        worker = submission->followed;
    if (worker < 0)
        worker = gpupool_least_loaded(submission->pool);

    job->kind = &launch_kind;
    job->home = worker;
    job->one_task = gp_sched_is_gpu(sched, worker);
    job->linkable = job->one_task;
    gp_part_aim(&job->part, worker, GP_TASK_CALL, GP_ROLE_COMPUTE);
    job->part.task.call = (gp_call_task){.function = call.function, .argument = call.argument};
    return gp_sched_need_worker(sched, worker);
}

gpupool_status gpupool_launch(gpupool *pool, const gpupool_call *call) {
    return gp_run(pool, "gpupool_launch", build_launch, call);
}

gpupool_status gpupool_submit_launch(gpupool *pool, const gpupool_call *call,
                                     const gpupool_options *options, gpupool_job **job) {
    return gp_submit(pool, build_launch, call, options, job);
}
