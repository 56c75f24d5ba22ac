/* What an ended batch adds to the counters and the trace. */
#include "observe/clock.h"
#include "sched/sched.h"

static const char *lane_name(const gp_worker *worker, int lane) {
    static const char *const names[GP_ROLE_COUNT] = {"compute",  "urgent", "upload",
                                                     "download", "peer",   "stream wait"};
    const int role = lane + 1 - worker->sched->config.compute_lanes;
    if (gp_worker_is_host(worker))
        return "host";
    return names[role > 0 ? role : GP_ROLE_COMPUTE];
}

static void trace_part(const gp_worker *worker, const gp_batch *batch, const gp_part *part) {
    const int64_t queued_ns = batch->started_ns - part->queued_ns;
    gp_trace_add(worker->sched->trace, &(gp_trace_span){
                                           .lane_name = lane_name(worker, batch->lane),
                                           .kind = gp_task_name(&part->task),
                                           .label = part->job->label,
                                           .job = part->job->id,
                                           .bytes = gp_task_bytes(&part->task),
                                           .queued_ns = queued_ns > 0 ? queued_ns : 0,
                                           .begin_ns = batch->begin_ns,
                                           .end_ns = batch->end_ns,
                                           .worker = worker->index,
                                           .device = worker->device,
                                           .lane = batch->lane,
                                           .status = part->task.status,
                                       });
}

/* Counts the task's bytes, and returns a bit for each activity that its time belongs to. A kernel
 * that reads host memory in place is traffic on the link as well as a reduction. */
static unsigned count_task(gpupool_counters *counters, const gp_task *task) {
    const unsigned copying = 1U << GP_BUSY_ANY | 1U << GP_BUSY_COPY;
    const uint64_t bytes = task->status == GPUPOOL_OK ? gp_task_bytes(task) : 0;
    if (task->kind == GP_TASK_REDUCE)
        counters->bytes_reduced += bytes;
    switch (task->role) {
    case GP_ROLE_UPLOAD:
        counters->bytes_up += bytes;
        return copying | 1U << GP_BUSY_UPLOAD;
    case GP_ROLE_DOWNLOAD:
        counters->bytes_down += bytes;
        return copying | 1U << GP_BUSY_DOWNLOAD;
    case GP_ROLE_PEER:
        counters->bytes_peer += bytes;
        return copying;
    case GP_ROLE_GATE:
        return 0;
    default:
        return task->kind == GP_TASK_COPY ? copying : 1U << GP_BUSY_ANY | 1U << GP_BUSY_COMPUTE;
    }
}

void gp_account_batch(gp_worker *worker, const gp_batch *batch) {
    unsigned activities = 0;
    for (const gp_task *task = batch->tasks; task; task = task->next) {
        const gp_part *const part = (const gp_part *)task;
        if (part->job->internal && task->kind == GP_TASK_CALL)
            return;
        activities |= count_task(&worker->counters, task);
        if (worker->sched->trace)
            trace_part(worker, batch, part);
    }
    worker->counters.launches += batch->launches;
    for (int activity = 0; activity < GP_BUSY_COUNT; activity++)
        if (activities >> activity & 1)
            gp_busy_add(&worker->busy[activity], batch->begin_ns, batch->end_ns);
}

gpupool_counters gp_account_read(const gp_worker *worker) {
    const int64_t elapsed_ns = gp_now_ns() - worker->sched->created_ns;
    const int64_t busy_ns = worker->busy[GP_BUSY_ANY].total_ns;
    gpupool_counters counters = worker->counters;
    counters.size = sizeof counters;
    counters.elapsed_ns = (uint64_t)elapsed_ns;
    counters.idle_ns = elapsed_ns > busy_ns ? (uint64_t)(elapsed_ns - busy_ns) : 0;
    counters.compute_ns = (uint64_t)worker->busy[GP_BUSY_COMPUTE].total_ns;
    counters.copy_ns = (uint64_t)worker->busy[GP_BUSY_COPY].total_ns;
    counters.upload_ns = (uint64_t)worker->busy[GP_BUSY_UPLOAD].total_ns;
    counters.download_ns = (uint64_t)worker->busy[GP_BUSY_DOWNLOAD].total_ns;
    return counters;
}
