#include "backend.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#if TEST_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

const char *test_memory_name(test_memory_kind kind) {
    static const char *const names[TEST_MEMORY_KINDS] = {
        "pageable", "pinned", "device", "registered", "cudaMallocHost", "cudaMalloc", "managed"};
    return names[kind];
}

static bool comes_from_cuda(test_memory_kind kind) {
    return kind >= TEST_CUDA_PINNED && test_on(ON_GPUS);
}

static void *allocate_from_cuda(gpupool *pool, test_memory_kind kind, int worker, size_t bytes) {
    gpupool_worker_info *info = GPUPOOL_WORKER_INFO();
    assert_ok(gpupool_get_worker_info(pool, worker, info));
    void *pointer = NULL;
#if TEST_HAS_CUDA
    int before = 0;
    assert_int_equal(cudaGetDevice(&before), cudaSuccess);
    assert_int_equal(cudaSetDevice(info->device < 0 ? before : info->device), cudaSuccess);
    if (kind == TEST_CUDA_PINNED)
        cudaMallocHost(&pointer, bytes);
    else if (kind == TEST_CUDA_DEVICE)
        cudaMalloc(&pointer, bytes);
    else
        cudaMallocManaged(&pointer, bytes, cudaMemAttachGlobal);
    assert_int_equal(cudaSetDevice(before), cudaSuccess);
#else
    (void)kind;
    (void)bytes;
#endif
    return pointer;
}

void *test_alloc(gpupool *pool, test_memory_kind kind, int worker, size_t bytes) {
    void *pointer = NULL;
    if (bytes == 0)
        bytes = 1;
    if (kind == TEST_PINNED || kind == TEST_DEVICE) {
        const gpupool_memory_kind wanted = kind == TEST_PINNED ? GPUPOOL_PINNED : GPUPOOL_DEVICE;
        assert_ok(gpupool_alloc(
            pool, GPUPOOL_ALLOCATION(.bytes = bytes, .kind = wanted, .on = GPUPOOL_WORKER(worker)),
            &pointer));
    } else if (comes_from_cuda(kind)) {
        pointer = allocate_from_cuda(pool, kind, worker, bytes);
    } else if (kind == TEST_REGISTERED) {
        /* Whole pages of its own, since CUDA pins no less. */
        const size_t page = 4096;
        pointer = aligned_alloc(page, (bytes + page - 1) / page * page);
        assert_ok(gpupool_pin(pool, pointer, bytes));
    } else {
        assert_int_equal(posix_memalign(&pointer, 256, bytes), 0);
    }
    if (!pointer)
        test_fail("cannot allocate %zu bytes of %s memory", bytes, test_memory_name(kind));
    return pointer;
}

void *test_clone(gpupool *pool, test_memory_kind kind, int worker, const void *contents,
                 size_t bytes) {
    void *pointer = test_alloc(pool, kind, worker, bytes);
    test_copy(pointer, contents, bytes);
    return pointer;
}

void test_free(gpupool *pool, test_memory_kind kind, void *pointer) {
    if (kind == TEST_PINNED || kind == TEST_DEVICE) {
        assert_ok(gpupool_free(pool, pointer, NULL));
        return;
    }
#if TEST_HAS_CUDA
    if (comes_from_cuda(kind)) {
        /* This fails after a fault, which is no reason for the case to. */
        (void)(kind == TEST_CUDA_PINNED ? cudaFreeHost(pointer) : cudaFree(pointer));
        return;
    }
#endif
    if (kind == TEST_REGISTERED)
        assert_ok(gpupool_unpin(pool, pointer));
    free(pointer);
}

void test_copy(void *to, const void *from, size_t bytes) {
    if (bytes == 0)
        return;
    if (test_on(ON_GPUS))
        assert_int_equal(backend_copy(to, from, bytes), 0);
    else
        memcpy(to, from, bytes);
}

void test_check_bytes(const void *actual, const void *expected, size_t bytes, const char *file,
                      int line) {
    const uint8_t *wanted = expected;
    uint8_t *seen = malloc(bytes + 1);
    if (!seen)
        test_fail("no memory to compare %zu bytes", bytes);
    test_copy(seen, actual, bytes);
    if (bytes > 0 && memcmp(seen, wanted, bytes) != 0) {
        size_t i = 0;
        while (seen[i] == wanted[i])
            i++;
        test_fail("%s:%d: byte %zu of %zu is 0x%02x, not 0x%02x", file, line, i, bytes, seen[i],
                  wanted[i]);
    }
    free(seen);
}
