#include "conjugate_gradient.h"

static __global__ void step_kernel(step work) {
    const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < work.n)
        step_element(&work, i);
}

int enqueue_step(const step *work, void *stream) {
    const unsigned threads = 256;
    const auto blocks = static_cast<unsigned>((work->n + threads - 1) / threads);
    step copy = *work;
    void *arguments[] = {&copy};
    return cudaLaunchKernel(step_kernel, blocks, threads, arguments, 0,
                            static_cast<cudaStream_t>(stream));
}
