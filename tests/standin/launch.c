/* Kernels that are host functions. */
#include "internal.h"

#include <stdalign.h>
#include <string.h>

typedef struct user_kernel {
    void (*function)(void *argument);
    alignas(max_align_t) char argument[];
} user_kernel;

cudaError_t model_launch(const char *name, cudaStream_t handle, model_work work,
                         size_t argument_bytes, void **argument) {
    model_stream *stream = NULL;
    cudaError_t error = model_enter(name, CALL_CONTEXT);
    if (!error)
        error = model_use_current_stream(handle, &stream);
    if (error)
        return error;
    if (stream->device->card.state == STANDIN_CARD_TOO_OLD)
        return cudaErrorNoKernelImageForDevice;
    *argument = model_enqueue(stream, work, argument_bytes);
    model.counts.kernels++;
    return cudaSuccess;
}

static size_t run_user_kernel(void *argument) {
    user_kernel *kernel = argument;
    if (kernel->function)
        kernel->function(kernel->argument);
    return 0;
}

int standin_launch(void *stream, void (*function)(void *argument), const void *argument,
                   size_t argument_bytes, int64_t duration_ns) {
    const model_work work = {.run = run_user_kernel, .duration_ns = duration_ns};
    void *space = NULL;
    const cudaError_t error =
        model_launch(__func__, stream, work, sizeof(user_kernel) + argument_bytes, &space);
    if (!error) {
        user_kernel *kernel = space;
        kernel->function = function;
        if (argument_bytes > 0)
            memcpy(kernel->argument, argument, argument_bytes);
    }
    return (int)model_leave(error);
}

void standin_hold(const bool *latch) {
    model_lock();
    while (!*latch && !model_self.stream->device->fault)
        model_wait(&model.changed, 0);
    model_observe(latch);
    model_unlock();
}

void standin_open(bool *latch) {
    model_lock();
    *latch = true;
    model_publish(latch);
    pthread_cond_broadcast(&model.changed);
    model_unlock();
}
