#include "backend/backend.h"

void gp_batch_fail(gp_batch *batch, gp_task *task, gpupool_status status) {
    const bool fault = status == GPUPOOL_ERROR_DEVICE_FAULT;
    if (fault || batch->failure.status == GPUPOOL_OK)
        gp_failure_capture(&batch->failure, status);
    if (task && !fault) {
        task->status = batch->failure.status;
        return;
    }
    for (gp_task *each = batch->tasks; each; each = each->next)
        each->status = batch->failure.status;
}

void gp_batch_call(gp_batch *batch, const gpupool_context *context) {
    gp_call_task *const call = &batch->tasks->call;
    call->code = call->function(context, call->argument);
    batch->launches = 1;
    if (call->code != 0)
        gp_batch_fail(batch, NULL,
                      gp_fail(GPUPOOL_ERROR_FUNCTION,
                              "the launch function returned %d on worker %d", call->code,
                              context->worker));
}
