/* Timed and checked copies between pinned buffers and GPUs, one GPU or several at once. */
#ifndef POOLBENCH_SHUTTLE_H
#define POOLBENCH_SHUTTLE_H

#include "core/bench.h"

/* Every buffer holds one pattern between trials. Uploads go to `target`, and downloads come from
 * `source`. */
typedef struct shuttle_end {
    int worker;
    int32_t *source;
    int32_t *target;
} shuttle_end;

typedef struct shuttle_leg {
    const shuttle_end *end;
    int32_t *host;
} shuttle_leg;

typedef struct shuttle {
    gpupool *pool;
    const shuttle_leg *legs; /* copied at once */
    int leg_count;
    size_t bytes; /* of each leg; at least SHUTTLE_LEAST_BYTES */
    bool up;

    /* Kept by the trials. */
    int32_t stamp;
    bool strayed; /* a worker was seen off its CPUs */
} shuttle;

enum {
    SHUTTLE_LEAST_BYTES = 8
};

/* The pool owns the memory that these two give. */
int32_t *shuttle_host_buffer(bench_run *run, gpupool *pool, gpupool_allocation allocation);
bool shuttle_open_end(bench_run *run, gpupool *pool, int worker, const int32_t *host, size_t bytes,
                      shuttle_end *end);

variant shuttle_variant(const char *name, shuttle *copies);

/* All legs together, in bytes per second. */
series shuttle_rate(bench_run *run, const variant *measured);

#endif
