/* Sleeping until device work is over, and learning when it ran. */
#include "backend/cuda/engine.h"

#include "observe/clock.h"

#include <sys/prctl.h>

/* A stream's own wait spins, so it serves only when the event could not. */
static cudaError_t await(cudaEvent_t event, bool recorded, cudaStream_t stream) {
    if (recorded && cudaEventSynchronize(event) == cudaSuccess)
        return cudaSuccess;
    (void)cudaGetLastError();
    return cudaStreamSynchronize(stream);
}

static cudaError_t settle(cudaStream_t stream) {
    const unsigned flags = cudaEventBlockingSync | cudaEventDisableTiming;
    cudaEvent_t event = NULL;
    const bool created = cudaEventCreateWithFlags(&event, flags) == cudaSuccess;
    const bool recorded = created && cudaEventRecord(event, stream) == cudaSuccess;
    const cudaError_t error = await(event, recorded, stream);
    if (created)
        (void)cudaEventDestroy(event);
    return error;
}

cudaError_t gp_cuda_settle(const gp_cuda_engine *engine) {
    return settle(engine->memory_stream);
}

/* Work that was expected to be brief and is not is slept on through a stream of its own, since
 * the lane's may hold later work by now. */
static cudaError_t await_quiet(gp_cuda_lane *lane, cudaEvent_t event) {
    cudaError_t error = gp_cuda_gather(event);
    if (error == cudaSuccess)
        return error;
    error =
        lane->aside ? cudaSuccess : cudaStreamCreateWithFlags(&lane->aside, cudaStreamNonBlocking);
    if (error == cudaSuccess)
        error = cudaStreamWaitEvent(lane->aside, event, 0);
    return error == cudaSuccess ? settle(lane->aside) : await(event, true, lane->stream);
}

gpupool_status gp_cuda_finish_hook(void *handle) {
    const gp_cuda_engine *const engine = handle;
    cudaError_t error = gp_cuda_enter(engine->device);
    if (error == cudaSuccess)
        error = settle(engine->lanes->stream);
    return gp_cuda_check(engine->device, "finish a hook's work", error);
}

static bool measure(cudaEvent_t from, cudaEvent_t to, int64_t *interval_ns) {
    float milliseconds = 0;
    if (!from || cudaEventElapsedTime(&milliseconds, from, to) != cudaSuccess)
        return false;
    *interval_ns = (int64_t)((double)milliseconds * 1e6);
    return true;
}

/* CUDA gives only intervals between events, so each batch is placed after the lane's previous one.
 * Work cannot begin before it was started nor end after it was seen to, and moving the chain to
 * respect both keeps it within microseconds of the host's clock. */
static void time_batch(gp_cuda_lane *lane, const gp_cuda_slot *slot, gp_batch *batch, int64_t now) {
    /* Intervals are floats, so a long one is too coarse to place a batch by. */
    const bool recent = !slot->begin_recorded || now - lane->reference_ns < GP_SECOND_NS;
    int64_t since_reference = 0;
    int64_t duration = now - batch->started_ns;
    const bool chained = recent && measure(lane->reference, slot->end, &since_reference);
    int64_t end = lane->reference_ns + since_reference;
    if (slot->begin_recorded) {
        (void)measure(slot->begin, slot->end, &duration);
        if (!chained)
            end = batch->follows ? now : batch->started_ns + duration;
    } else if (chained && end > batch->started_ns) {
        const int64_t since_started = end - batch->started_ns;
        duration = since_reference < since_started ? since_reference : since_started;
    } else {
        end = now;
    }
    if (end < batch->started_ns + duration)
        end = batch->started_ns + duration;
    batch->end_ns = end < now ? end : now;
    batch->begin_ns = batch->end_ns - duration;
    lane->reference = slot->end;
    lane->reference_ns = batch->end_ns;
}

void gp_cuda_begin_watching(const gp_cuda_engine *engine) {
    static _Thread_local bool entered;
    if (entered)
        return;
    entered = gp_cuda_enter(engine->device) == cudaSuccess;
    prctl(PR_SET_TIMERSLACK, 1UL); /* or this thread's timers would run 50 us late */
}

void gp_cuda_wait(void *handle, gp_batch *batch) {
    gp_cuda_engine *const engine = handle;
    gp_cuda_lane *const lane = &engine->lanes[batch->lane];
    const gp_cuda_slot *const slot = &lane->slots[batch->slot];
    cudaError_t error = cudaSuccess;
    if (slot->end_recorded && slot->end == slot->quiet) {
        error = await_quiet(lane, slot->end);
    } else if (slot->enqueued) {
        error = await(slot->end, slot->end_recorded, lane->stream);
    }

    const int64_t now = gp_now_ns();
    if (error == cudaSuccess && slot->end_recorded) {
        time_batch(lane, slot, batch, now);
        gp_cuda_pace_learn(lane, batch);
    } else {
        batch->begin_ns = batch->end_ns = now;
        lane->reference = NULL;
    }
    if (error != cudaSuccess)
        gp_batch_fail(batch, NULL, gp_cuda_check(engine->device, "finish a job", error));

    const gp_outcome *outcome = (const gp_outcome *)(const void *)slot->table;
    for (gp_task *task = batch->tasks; task && task->kind == GP_TASK_REDUCE;
         task = task->next, outcome++)
        if (task->status == GPUPOOL_OK && !task->reduce.unrounded)
            task->reduce.outcome = *outcome;
}
