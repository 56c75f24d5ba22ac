/* Work for launch functions that is the same on every backend. */
#ifndef TEST_KERNELS_H
#define TEST_KERNELS_H

#include <gpupool.h>

/* Holds any number of kernels until the host opens it, once and for good. */
typedef struct test_gate test_gate;

test_gate *test_gate_create(void);
/* Sleeps until a kernel is held at the gate, or has passed it. */
void test_gate_await(test_gate *gate);
bool test_gate_reached(test_gate *gate);
void test_gate_open(test_gate *gate);
/* Its kernels must have ended. */
void test_gate_destroy(test_gate *gate);

/* Each of these enqueues one kernel on `stream`, whose device is current, and returns 0 for
 * success. With a null stream, as on a host worker, it does the work before it returns. */

int test_enqueue_hold(void *stream, test_gate *gate);
int test_enqueue_busy(void *stream, int64_t duration_ns);
/* words[i] = first + i */
int test_enqueue_fill(void *stream, uint64_t *words, size_t n, uint64_t first);
/* to[i] = test_mix(a[i], b[i], salt); `to` may be `a` or `b`. */
int test_enqueue_mix(void *stream, uint64_t *to, const uint64_t *a, const uint64_t *b, size_t n,
                     uint64_t salt);
/* Faults the device. With a null stream it returns 1. */
int test_enqueue_trap(void *stream);

/* The order of two mixes shows in the result. */
#ifdef __CUDACC__
__host__ __device__
#endif
    static inline uint64_t
    test_mix(uint64_t a, uint64_t b, uint64_t salt) {
    return a * 6364136223846793005U + (b ^ (b >> 29)) + salt;
}

/* Ready-made launch functions. */
int test_launch_nothing(const gpupool_context *context, void *unused);
int test_launch_hold(const gpupool_context *context, void *gate);
int test_launch_busy(const gpupool_context *context, void *duration_ns); /* an int64_t */
int test_launch_trap(const gpupool_context *context, void *unused);

/* A stream of the application's, on a GPU backend. Creating it makes `device` current. */
void *test_stream_create(int device, bool nonblocking);
/* The legacy default stream of `device`, which becomes current. */
void *test_legacy_stream(int device);
/* Waits for the work on the stream, spinning as CUDA does, and returns a cudaError_t. */
int test_stream_wait(void *stream);
void test_stream_destroy(void *stream);

#endif
