/* The CUDA kernels, behind a C interface. Each function acts on the current device, makes one
 * launch at most, never waits, and returns a cudaError_t. */
#ifndef GP_DEVICE_KERNELS_H
#define GP_DEVICE_KERNELS_H

#include "partial.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Device memory that one stream's reductions share: zero at first, and left ready by each. */
enum {
    GP_DEVICE_SCRATCH_BYTES = 16 * 1024
};

/* All pointers are reachable from the device. Indices count from 0. */
typedef struct gp_device_reduction {
    const void *x;
    const void *y;
    uint64_t n;   /* at least 1 */
    void *result; /* if not null, gets gpupool_reduction.device_result's 8 bytes on success */
    gp_partial *partial; /* if not null, is overwritten, and nothing is rounded */
} gp_device_reduction;

typedef struct gp_device_copy {
    void *to;
    const void *from;
    uint64_t bytes;
} gp_device_copy;

/* Loads every kernel, so that no later launch has to. It fails if the build has no code for the
 * device. */
int gp_device_load(void);

/* One reduction of any length over the whole device. `reduction` is read during the call;
 * `outcome` is pinned memory. `over_link` says that an operand is host memory, for which a few
 * blocks are enough. A kernel on a stream of higher priority gets room within about 100 us. */
int gp_device_reduce(gp_formula formula, const gp_device_reduction *reduction, bool over_link,
                     int multiprocessors, void *scratch, gp_outcome *outcome, void *stream);

/* `count` independent reductions of up to 512 KiB an operand, a block each. Both arrays are pinned
 * memory, which the kernel reads and writes in place. */
int gp_device_reduce_many(gp_formula formula, const gp_device_reduction *reductions, size_t count,
                          gp_outcome *outcomes, void *stream);

/* `count` independent copies with any alignment, none longer than `longest` bytes. The array is
 * pinned memory. */
int gp_device_copy_many(const gp_device_copy *copies, size_t count, size_t longest, void *stream);

#ifdef __cplusplus
}
#endif

#endif
