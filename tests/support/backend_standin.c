/* The harness on the stand-in. */
#include "backend.h"

#include <cuda_runtime_api.h>
#include <inttypes.h>
#include <standin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *backend_why_no_gpu(void) {
    return "this program has the stand-in in place of CUDA";
}

void backend_begin_case(int devices) {
    const char *seed = getenv("STANDIN_SEED");
    standin_reset(
        &(standin_config){.device_count = devices, .seed = seed ? strtoull(seed, NULL, 10) : 0});
}

const char *backend_end_case(void) {
    static char text[160];
    const standin_counts counts = standin_get_counts();
    if (counts.misuses > 0)
        return "CUDA was misused";
    if (standin_leaks() == 0)
        return NULL;
    snprintf(text, sizeof text,
             "leaked %" PRIu64 " streams, %" PRIu64 " events, %" PRIu64 " memory pools and %" PRIu64
             " allocations",
             counts.streams, counts.events, counts.memory_pools, counts.allocations);
    return text;
}

int backend_device_count(void) {
    return standin_device_count();
}

void backend_prepare(void) {
}

backend_latch *backend_create_latch(void) {
    return calloc(1, sizeof(backend_latch));
}

void backend_destroy_latch(backend_latch *latch) {
    free(latch);
}

void backend_open_latch(backend_latch *latch) {
    standin_open(&latch->open);
}

static void run_kernel(void *argument) {
    backend_kernel kernel = *(const backend_kernel *)argument;
    const size_t bytes = kernel.n * sizeof(uint64_t);
    if (kernel.kind == KERNEL_TRAP) {
        standin_fault(-1, cudaErrorLaunchFailure);
    } else if (kernel.kind == KERNEL_HOLD) {
        test_reach_latch(kernel.latch);
        standin_hold(&kernel.latch->open);
    } else if (bytes > 0) {
        kernel.to = standin_memory(kernel.to, bytes);
        if (kernel.kind == KERNEL_MIX) {
            kernel.a = standin_memory(kernel.a, bytes);
            kernel.b = standin_memory(kernel.b, bytes);
        }
        if (kernel.to && (kernel.kind == KERNEL_FILL || (kernel.a && kernel.b)))
            test_compute_words(&kernel);
    }
}

int backend_enqueue(void *stream, const backend_kernel *kernel) {
    return standin_launch(stream, run_kernel, kernel, sizeof *kernel, kernel->duration_ns);
}

int backend_copy(void *to, const void *from, size_t bytes) {
    void *target = standin_memory(to, bytes);
    const void *source = standin_memory(from, bytes);
    if (!target || !source)
        return cudaErrorInvalidValue;
    memcpy(target, source, bytes);
    return cudaSuccess;
}
