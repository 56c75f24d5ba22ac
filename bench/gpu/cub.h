/* The CUB entries of gpu_kernels, apart because they are slow to compile. */
#ifndef POOLBENCH_CUB_H
#define POOLBENCH_CUB_H

#include "gpu/gpu.h"

bool cub_has(gpupool_op op);
int cub_reduce(const operands *of, void *scratch, cub_result *result, void *stream);

#endif
