/* Array reductions, on a worker's lanes and in the application's own streams. */
#include "backend/cuda/engine.h"

#include "array_plan.h"
#include "key_plan.h"

_Static_assert(GP_TABLE_BYTES % sizeof(gp_data_error) == 0, "a table's errors must be aligned");

static void start_array(gp_cuda_engine *engine, gp_batch *batch, gp_task *task,
                        gp_data_error *error) {
    gp_cuda_lane *const lane = &engine->lanes[batch->lane];
    gp_array_work work = *task->array.work;
    work.report.error = error;
    *error = (gp_data_error){0, 0};
    const bool is_large = work.keys.given && gp_workspace_bytes(&work) > GP_MOST_WORKSPACE_BYTES;
    void **const memory = is_large ? &lane->large_workspace : &lane->workspace;
    if (!*memory && !gp_work_is_flat(&work)) {
        const gpupool_status status = gp_cuda_allocate(
            engine, is_large ? (size_t)GP_MOST_KEY_WORKSPACE_BYTES : GP_MOST_WORKSPACE_BYTES,
            memory);
        if (status != GPUPOOL_OK) {
            gp_batch_fail(batch, task, status);
            return;
        }
    }
    const gp_device_workspace workspace = {.memory = *memory,
                                           .scratch = lane->scratch,
                                           .multiprocessors = engine->multiprocessors,
                                           .list_is_pinned = true};
    gp_cuda_launched(engine, batch, &task, 1, "launch an array reduction",
                     (cudaError_t)gp_device_reduce_array(&work, &workspace, lane->stream));
}

/* The batch's table holds an error for each task. */
void gp_cuda_start_arrays(gp_cuda_engine *engine, gp_batch *batch) {
    const gp_cuda_lane *const lane = &engine->lanes[batch->lane];
    gp_data_error *error = (gp_data_error *)(void *)lane->slots[batch->slot].table;
    for (gp_task *task = batch->tasks; task; task = task->next, error++) {
        if (task->kind == GP_TASK_ARRAY)
            start_array(engine, batch, task, error);
        else
            gp_cuda_launched(engine, batch, &task, 1, "gather an array",
                             (cudaError_t)gp_device_gather(&task->gather, lane->stream));
    }
}

/* ---- In a stream of the application ---- */

/* The thread's capture mode stays as it is, since the launches may be meant for a graph. */
gpupool_status gp_cuda_enter_stream(void *stream, gp_stream_scope *scope) {
    CUcontext context = NULL;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    *scope = (gp_stream_scope){.stream = stream};
    const gpupool_status status = gp_cuda_find_driver(&scope->locator);
    if (status != GPUPOOL_OK)
        return status;
    CUresult result = gp_driver.get_stream_context(stream, &context);
    if (result == CUDA_SUCCESS && !gp_cuda_is_current(context)) {
        result = gp_driver.push_context(context);
        scope->pushed = result == CUDA_SUCCESS;
    }
    if (result == CUDA_SUCCESS)
        result = gp_driver.get_device(&scope->device);
    if (result == CUDA_SUCCESS)
        result = gp_driver.is_capturing(stream, &capture);
    scope->is_capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    return gp_cuda_check_driver(-1, "use the application's stream", result);
}

gpupool_status gp_cuda_enqueue_array(const gp_stream_scope *scope, const gp_array_work *work,
                                     void *workspace) {
    gp_device_workspace room = {.memory = workspace};
    cudaError_t error = cudaDeviceGetAttribute(&room.multiprocessors,
                                               cudaDevAttrMultiProcessorCount, scope->device);
    if (error == cudaSuccess)
        error = (cudaError_t)gp_device_reduce_array(work, &room, scope->stream);
    return gp_cuda_check(scope->device, "launch an array reduction", error);
}

void gp_cuda_leave_stream(const gp_stream_scope *scope) {
    CUcontext popped = NULL;
    if (scope->pushed)
        (void)gp_driver.pop_context(&popped);
}
