/* The tables of a build without CUDA. */
#include "gpu/gpu.h"

const gpu_runtime_calls gpu_runtime = {.use_device = NULL};
const gpu_kernel_calls gpu_kernels = {.empty = NULL};
const gpu_blas_calls gpu_blas = {.open = NULL};
