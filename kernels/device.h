/* The CUDA kernels, behind a C interface. Each function acts on the current device, never waits,
 * and returns a cudaError_t. All but gp_device_reduce_array make one launch at most. */
#ifndef GP_DEVICE_KERNELS_H
#define GP_DEVICE_KERNELS_H

#include "array.h"
#include "partial.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /* A fused reduction whose operands are no longer than this is done by one block. */
    GP_DEVICE_ONE_BLOCK_BYTES = 512 * 1024,
    /* Longer operands gain nothing from sharing a launch. */
    GP_DEVICE_FUSED_BYTES = 128 * 1024 * 1024,
    /* The blocks of a reduction meet in an area of scratch memory. One stream's reductions share
     * that memory, which is zero at first and is left ready by each launch. */
    GP_DEVICE_SCRATCH_AREAS = 128,
    GP_DEVICE_SCRATCH_AREA_BYTES = 5248,
    GP_DEVICE_SCRATCH_BYTES = GP_DEVICE_SCRATCH_AREAS * GP_DEVICE_SCRATCH_AREA_BYTES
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

/* Each source file's kernels are one module to CUDA. */
typedef enum gp_device_module {
    GP_VECTOR_KERNELS,
    GP_ARRAY_KERNELS,
    GP_KEY_KERNELS,
    GP_DEVICE_MODULES
} gp_device_module;

/* Loads every kernel of a module, so that no later launch has to. It fails if the build has no code
 * for the device. */
int gp_device_load(gp_device_module kernels);

/* One reduction of any length over the whole device. `reduction` is read during the call;
 * `outcome` is pinned memory. `over_link` says that an operand is host memory, for which a few
 * blocks are enough. A kernel on a stream of higher priority gets room within about 100 us. */
int gp_device_reduce(gp_formula formula, const gp_device_reduction *reduction, bool over_link,
                     int multiprocessors, void *scratch, gp_outcome *outcome, void *stream);

/* `count` independent reductions of up to GP_DEVICE_FUSED_BYTES an operand. If any is longer than
 * GP_DEVICE_ONE_BLOCK_BYTES, all must be, and there may be GP_DEVICE_SCRATCH_AREAS at most. Both
 * arrays are pinned memory, which the kernel reads and writes in place. */
int gp_device_reduce_many(gp_formula formula, const gp_device_reduction *reductions, size_t count,
                          int multiprocessors, void *scratch, gp_outcome *outcomes, void *stream);

typedef struct gp_device_workspace {
    void *memory;  /* as large as the work's plan says, with any contents */
    void *scratch; /* the stream's, if it has any: then flat work needs no `memory` */
    int multiprocessors;
    /* The list is in pinned memory until the work has ended. Otherwise the call reads it. */
    bool list_is_pinned;
} gp_device_workspace;

/* The device reaches everything that the work points to, apart from its list. */
int gp_device_reduce_array(const gp_array_work *work, const gp_device_workspace *workspace,
                           void *stream);
int gp_device_gather(const gp_gather *gather, void *stream);

/* These pass between the kernels' source files. */
int gp_device_load_arrays(void);
int gp_device_load_keys(void);
int gp_device_reduce_by_key(const gp_array_work *work, const gp_device_workspace *workspace,
                            void *stream);
int gp_device_reduce_flat(const gp_array_work *work, const gp_device_workspace *workspace,
                          void *stream);

/* `count` independent copies with any alignment, none longer than `longest` bytes. The array is
 * pinned memory. */
int gp_device_copy_many(const gp_device_copy *copies, size_t count, size_t longest, void *stream);

#ifdef __cplusplus
}
#endif

#endif
