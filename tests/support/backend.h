/* What the harness needs from CUDA. One of backend_standin.c, backend_gpu.cu and backend_none.c
 * provides it. */
#ifndef TEST_BACKEND_H
#define TEST_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The part of a gate that a kernel sees. */
typedef struct backend_latch {
    bool open;
    bool reached;
} backend_latch;

typedef enum backend_kernel_kind {
    KERNEL_HOLD,
    KERNEL_BUSY,
    KERNEL_FILL,
    KERNEL_MIX,
    KERNEL_TRAP
} backend_kernel_kind;

typedef struct backend_kernel {
    backend_kernel_kind kind;
    backend_latch *latch;
    int64_t duration_ns;
    uint64_t *to;
    const uint64_t *a;
    const uint64_t *b;
    size_t n;
    uint64_t salt;
} backend_kernel;

/* Why this program cannot run on a real GPU here, or null. It may start CUDA. */
const char *backend_why_no_gpu(void);

/* Around each case, with the number of devices asked for. The second returns what the case did
 * wrong, or null. */
void backend_begin_case(int devices);
const char *backend_end_case(void);

/* The rest is for GPU backends only. */

int backend_device_count(void);
/* Loads the kernels, which later might have to wait for one that is held. */
void backend_prepare(void);
backend_latch *backend_create_latch(void);
void backend_destroy_latch(backend_latch *latch);
void backend_open_latch(backend_latch *latch);
int backend_enqueue(void *stream, const backend_kernel *kernel);
int backend_copy(void *to, const void *from, size_t bytes);

/* The harness provides these: the work of a fill or a mix, and word that a latch was reached. */
void test_compute_words(const backend_kernel *kernel);
void test_reach_latch(backend_latch *latch);

#ifdef __cplusplus
}
#endif

#endif
