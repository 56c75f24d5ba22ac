/* Every kind of memory that an application may hand to the pool. */
#ifndef TEST_MEMORY_H
#define TEST_MEMORY_H

#include <gpupool.h>

/* On the host backend the last three are ordinary memory. */
typedef enum test_memory_kind {
    TEST_PAGEABLE,
    TEST_PINNED,      /* gpupool_alloc */
    TEST_DEVICE,      /* gpupool_alloc */
    TEST_REGISTERED,  /* gpupool_pin */
    TEST_CUDA_PINNED, /* cudaMallocHost */
    TEST_CUDA_DEVICE, /* cudaMalloc */
    TEST_MANAGED,     /* cudaMallocManaged */
    TEST_MEMORY_KINDS
} test_memory_kind;

const char *test_memory_name(test_memory_kind kind);

/* Gives memory on or near `worker`, aligned to 256 bytes; never null. Real CUDA may wait for the
 * device here and in test_free, so call neither while a gate holds a kernel. */
void *test_alloc(gpupool *pool, test_memory_kind kind, int worker, size_t bytes);
/* The same, holding a copy of `contents`. */
void *test_clone(gpupool *pool, test_memory_kind kind, int worker, const void *contents,
                 size_t bytes);
void test_free(gpupool *pool, test_memory_kind kind, void *pointer);

/* memcpy between any kinds of memory, without the pool and without waiting for other work. */
void test_copy(void *to, const void *from, size_t bytes);

/* `actual` is memory of any kind. A failure names the first byte that differs. */
void test_check_bytes(const void *actual, const void *expected, size_t bytes, const char *file,
                      int line);
#define assert_bytes(actual, expected, bytes)                                                      \
    test_check_bytes(actual, expected, bytes, __FILE__, __LINE__)

#endif
