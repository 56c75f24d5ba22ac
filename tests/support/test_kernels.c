#include "backend.h"
#include "harness.h"

#include <pthread.h>
#include <stdlib.h>
#if TEST_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

/* Host workers wait on the condition, and kernels on the latch. */
struct test_gate {
    bool open;
    bool reached;
    backend_latch *latch;
};

/* One lock serves all gates. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void set_flag(bool *flag) {
    pthread_mutex_lock(&lock);
    *flag = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

test_gate *test_gate_create(void) {
    test_gate *gate = calloc(1, sizeof *gate);
    if (!gate)
        test_fail("no memory for a gate");
    if (test_on(ON_GPUS))
        gate->latch = backend_create_latch();
    return gate;
}

void test_reach_latch(backend_latch *latch) {
    set_flag(&latch->reached);
}

static bool is_reached(const test_gate *gate) {
    return gate->reached ||
           (gate->latch && __atomic_load_n(&gate->latch->reached, __ATOMIC_ACQUIRE));
}

bool test_gate_reached(test_gate *gate) {
    pthread_mutex_lock(&lock);
    const bool reached = is_reached(gate);
    pthread_mutex_unlock(&lock);
    return reached;
}

void test_gate_await(test_gate *gate) {
    /* A real kernel cannot signal. */
    while (test_on(ON_REAL_GPU) && !test_gate_reached(gate))
        test_sleep_ns(100000);
    pthread_mutex_lock(&lock);
    while (!is_reached(gate))
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

void test_gate_open(test_gate *gate) {
    /* Under the lock, so that whoever this lets through cannot destroy the gate meanwhile. */
    pthread_mutex_lock(&lock);
    gate->open = true;
    if (gate->latch)
        backend_open_latch(gate->latch);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void test_gate_destroy(test_gate *gate) {
    pthread_mutex_lock(&lock);
    if (gate->latch)
        backend_destroy_latch(gate->latch);
    free(gate);
    pthread_mutex_unlock(&lock);
}

int test_enqueue_hold(void *stream, test_gate *gate) {
    if (stream)
        return backend_enqueue(stream,
                               &(backend_kernel){.kind = KERNEL_HOLD, .latch = gate->latch});
    set_flag(&gate->reached);
    pthread_mutex_lock(&lock);
    while (!gate->open)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return 0;
}

int test_enqueue_busy(void *stream, int64_t duration_ns) {
    if (stream)
        return backend_enqueue(stream,
                               &(backend_kernel){.kind = KERNEL_BUSY, .duration_ns = duration_ns});
    test_sleep_ns(duration_ns);
    return 0;
}

void test_compute_words(const backend_kernel *kernel) {
    for (size_t i = 0; i < kernel->n; i++) {
        kernel->to[i] = kernel->kind == KERNEL_FILL
                            ? kernel->salt + i
                            : test_mix(kernel->a[i], kernel->b[i], kernel->salt);
    }
}

static int enqueue_words(void *stream, const backend_kernel *kernel) {
    if (stream)
        return backend_enqueue(stream, kernel);
    test_compute_words(kernel);
    return 0;
}

int test_enqueue_fill(void *stream, uint64_t *words, size_t n, uint64_t first) {
    return enqueue_words(
        stream, &(backend_kernel){.kind = KERNEL_FILL, .to = words, .n = n, .salt = first});
}

int test_enqueue_mix(void *stream, uint64_t *to, const uint64_t *a, const uint64_t *b, size_t n,
                     uint64_t salt) {
    return enqueue_words(
        stream,
        &(backend_kernel){.kind = KERNEL_MIX, .to = to, .a = a, .b = b, .n = n, .salt = salt});
}

int test_enqueue_trap(void *stream) {
    return stream ? backend_enqueue(stream, &(backend_kernel){.kind = KERNEL_TRAP}) : 1;
}

int test_launch_nothing(const gpupool_context *context, void *unused) {
    (void)context;
    (void)unused;
    return 0;
}

int test_launch_hold(const gpupool_context *context, void *gate) {
    return test_enqueue_hold(context->stream, gate);
}

int test_launch_busy(const gpupool_context *context, void *duration_ns) {
    return test_enqueue_busy(context->stream, *(const int64_t *)duration_ns);
}

int test_launch_trap(const gpupool_context *context, void *unused) {
    (void)unused;
    return test_enqueue_trap(context->stream);
}

#if TEST_HAS_CUDA

void *test_legacy_stream(int device) {
    backend_prepare();
    assert_int_equal(cudaSetDevice(device), cudaSuccess);
    return cudaStreamLegacy;
}

void *test_stream_create(int device, bool nonblocking) {
    test_legacy_stream(device);
    cudaStream_t stream = NULL;
    const unsigned flags = nonblocking ? cudaStreamNonBlocking : cudaStreamDefault;
    assert_int_equal(cudaStreamCreateWithFlags(&stream, flags), cudaSuccess);
    return stream;
}

int test_stream_wait(void *stream) {
    return (int)cudaStreamSynchronize(stream);
}

void test_stream_destroy(void *stream) {
    cudaStreamDestroy(stream);
}

#else

void *test_legacy_stream(int device) {
    test_fail("a build without CUDA has no stream on device %d", device);
}

void *test_stream_create(int device, bool nonblocking) {
    (void)nonblocking;
    return test_legacy_stream(device);
}

int test_stream_wait(void *stream) {
    test_fail("a build without CUDA has no stream %p", stream);
}

void test_stream_destroy(void *stream) {
    test_stream_wait(stream);
}

#endif
