/* The harness on a real GPU. */
#include "backend.h"
#include "test_kernels.h"

#include <cuda_runtime.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LATCH_COUNT = 1 << 16,
    BLOCK_THREADS = 256,
    MOST_BLOCKS = 64
};

/* Latches are allocated in one go and used in turn, since allocating may wait for the device. */
static backend_latch *latches;
static unsigned latches_used;
static cudaStream_t copy_stream;

static __device__ int64_t device_now_ns() {
    int64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void run_kernel(backend_kernel kernel) {
    if (kernel.kind == KERNEL_TRAP) {
        __trap();
    } else if (kernel.kind == KERNEL_HOLD) {
        volatile backend_latch *latch = kernel.latch;
        latch->reached = true;
        __threadfence_system();
        while (!latch->open)
            __nanosleep(2000);
        __threadfence_system();
    } else if (kernel.kind == KERNEL_BUSY) {
        const int64_t end_ns = device_now_ns() + kernel.duration_ns;
        while (device_now_ns() < end_ns)
            __nanosleep(200);
    }
    const size_t step = size_t{gridDim.x} * blockDim.x;
    for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < kernel.n; i += step) {
        kernel.to[i] = kernel.kind == KERNEL_FILL ? kernel.salt + i
                                                  : test_mix(kernel.a[i], kernel.b[i], kernel.salt);
    }
}

static void require(cudaError_t error) {
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "the harness cannot use the GPU: %s\n", cudaGetErrorString(error));
    _Exit(1);
}

const char *backend_why_no_gpu(void) {
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

void backend_begin_case(int) {
}

const char *backend_end_case(void) {
    return nullptr;
}

int backend_device_count(void) {
    return 1;
}

static void *prepare(void *) {
    require(cudaSetDevice(0));
    require(cudaHostAlloc(&latches, LATCH_COUNT * sizeof *latches, cudaHostAllocPortable));
    require(cudaStreamCreateWithFlags(&copy_stream, cudaStreamNonBlocking));
    backend_kernel nothing{};
    nothing.kind = KERNEL_FILL;
    require(static_cast<cudaError_t>(backend_enqueue(copy_stream, &nothing)));
    require(cudaStreamSynchronize(copy_stream));
    return nullptr;
}

/* On a thread of its own, so that the case's thread is left without a context. */
static void prepare_aside() {
    pthread_t thread;
    if (pthread_create(&thread, nullptr, prepare, nullptr) || pthread_join(thread, nullptr))
        abort();
}

void backend_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_aside);
}

backend_latch *backend_create_latch(void) {
    backend_prepare();
    backend_latch *latch =
        &latches[__atomic_fetch_add(&latches_used, 1, __ATOMIC_RELAXED) % LATCH_COUNT];
    *latch = backend_latch{};
    return latch;
}

void backend_destroy_latch(backend_latch *) {
}

void backend_open_latch(backend_latch *latch) {
    __atomic_store_n(&latch->open, true, __ATOMIC_SEQ_CST);
}

int backend_enqueue(void *stream, const backend_kernel *kernel) {
    const size_t blocks = kernel->n / BLOCK_THREADS + 1;
    backend_kernel argument = *kernel;
    void *arguments[] = {&argument};
    return cudaLaunchKernel(
        reinterpret_cast<const void *>(run_kernel),
        dim3(static_cast<unsigned>(blocks < MOST_BLOCKS ? blocks : size_t{MOST_BLOCKS})),
        dim3(kernel->n > 0 ? BLOCK_THREADS : 1), arguments, 0, static_cast<cudaStream_t>(stream));
}

int backend_copy(void *to, const void *from, size_t bytes) {
    backend_prepare();
    const cudaError_t error = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, copy_stream);
    return error ? error : cudaStreamSynchronize(copy_stream);
}
