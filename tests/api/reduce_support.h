/* Samples from tests/kernels, put into memory of any kind and reduced through the public API. */
#ifndef TEST_REDUCE_SUPPORT_H
#define TEST_REDUCE_SUPPORT_H

#include "harness.h"
#include "samples.h"

/* Where an operand goes. The offset is in elements, from a 256-byte boundary. */
typedef struct site {
    test_memory_kind kind;
    int worker;
    size_t offset;
} site;

typedef struct operand {
    site where;
    void *allocation;
    char *data; /* with poison before and after it */
} operand;

typedef struct staged {
    gpupool *pool;
    const sample *data;
    operand x;
    operand y;
} staged;

staged stage(gpupool *pool, const sample *data, site x, site y);
/* Both operands on worker 0's device. */
staged stage_on_device(gpupool *pool, const sample *data, size_t x_offset, size_t y_offset);
void unstage(staged *arrays);

/* The exact reduction of all the elements, for the caller to adjust. */
gpupool_reduction reduction_of(const staged *arrays);

/* Fails the case unless the outcome is right for the mode. `how` goes into the message. */
void check_outcome(const sample *data, gpupool_mode mode, gpupool_status status,
                   const gpupool_result *result, const char *how);
/* Reduces, blocking, and checks. */
gpupool_result check_reduction(const staged *arrays, const gpupool_reduction *reduction,
                               const char *how);
/* Stages a sample on the device, and checks it in both modes. */
void check_on_device(gpupool *pool, const sample *data, size_t x_offset, size_t y_offset);

/* Whether the turn of a sweep is to be run. The real GPU runs them all. Elsewhere the arithmetic
 * is that of the host kernels, which have sweeps of their own, so a fixed few are enough. */
bool takes_turn(uint64_t turn);

size_t elements_in(recipe what, size_t bytes);

#endif
