/* gpupool.hpp and the macros under nvcc, with CUDA's own types and a kernel. */
#include <cuda_fp16.h>

#include "macros.cpp"

/* These come after gpupool.hpp and the one above comes before it, since both orders must work. */
#include <cuda_bf16.h>
#include <cuda_fp8.h>

namespace {

__global__ void count_up(__half *x) {
    x[threadIdx.x] = __uint2half_rn(threadIdx.x);
}

/* It lets the next kernel of its stream start at once, and writes long after that. */
__global__ void fill_late(float *x, size_t n, float value) {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    for (const long long start = clock64(); clock64() - start < 2000000;) {
    }
    for (size_t i = threadIdx.x; i < n; i += blockDim.x)
        x[i] = value;
}

template <class T> double sum_of_three(gp::pool &pool) {
    const std::vector<T> x = {T(1.5F), T(-4.0F), T(0.25F)};
    const gp::buffer<T> on_device = upload(pool, x);
    return pool.reduce({.x = on_device}).value;
}

} // namespace

TEST(the_types_of_cuda_are_deduced, ON_ALL) {
    gp::pool pool = make_pool();
    assert_true(sum_of_three<__half>(pool) == -2.25);
    assert_true(sum_of_three<__nv_bfloat16>(pool) == -2.25);
    assert_true(sum_of_three<__nv_fp8_e4m3>(pool) == -2.25);
    assert_true(sum_of_three<__nv_fp8_e5m2>(pool) == -2.25);

    const float x[] = {1, 2, 3, 5};
    __half mean[2];
    __nv_bfloat16 largest[2];
    pool.submit_reduce_array(
            {.x = {x, {2, 2}},
             .axes = GPUPOOL_AXIS(1),
             .outputs = {{GPUPOOL_MEAN, mean}, {GPUPOOL_MAX, largest}}},
            {.callback = [](const gp::outcome &ended) { assert_ok(ended.status); }})
        .wait();
    assert_true(__half2float(mean[0]) == 1.5F && __bfloat162float(largest[1]) == 5);
}

TEST(a_lambda_launches_a_kernel_and_returns_cudas_status, ON_REAL_GPU) {
    gp::pool pool = make_pool();
    gp::buffer<__half> x = pool.alloc<__half>(100);
    const auto with_threads = [&x](unsigned threads) {
        return [&x, threads](const gpupool_context &context) {
            count_up<<<1, threads, 0, static_cast<cudaStream_t>(context.stream)>>>(x.data());
            return cudaGetLastError();
        };
    };
    const gp::job fill = pool.submit_launch(with_threads(100));
    gpupool_result total{};
    pool.submit_reduce({.x = x}, total, {.after = {fill}}).wait();
    assert_true(total.value == 4950);
    assert_throws(pool.launch(with_threads(5000)), GPUPOOL_ERROR_FUNCTION, "returned");
}

/* The shapes take the kernels for one vector, for rows, for columns, and for rows in parts. */
TEST(a_reduction_in_a_stream_waits_for_a_kernel_that_lets_it_start_early, ON_REAL_GPU) {
    constexpr int64_t N = 1 << 20;
    const struct {
        int64_t rows;
        int axis;
        size_t groups;
    } shapes[] = {{1, 1, 1}, {1024, 1, 1024}, {8, 0, N / 8}, {2, 1, 2}};
    gp::pool pool = make_pool();
    gp::buffer<float> x = pool.alloc<float>(N);
    void *const stream = test_stream_create(0, true);
    float value = 0;
    for (const auto &shape : shapes) {
        gp::buffer<float> sums = pool.alloc<float>(shape.groups);
        const gp::array_reduction work = {.x = {x, {shape.rows, N / shape.rows}},
                                          .axes = GPUPOOL_AXIS(shape.axis),
                                          .outputs = {{GPUPOOL_SUM, sums}}};
        auto workspace = pool.alloc<std::byte>(gp::get_array_reduction_info(work).workspace_bytes);
        fill_late<<<1, 1024, 0, static_cast<cudaStream_t>(stream)>>>(x.data(), N, ++value);
        gp::enqueue_reduce_array(
            work, GPUPOOL_ENQUEUE_OPTIONS(.stream = stream, .workspace = workspace.data(),
                                          .workspace_bytes = workspace.size()));
        assert_int_equal(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), cudaSuccess);
        const float right = value * float(N / shape.groups);
        assert_true(download(pool, sums) == std::vector<float>(shape.groups, right));
    }
    test_stream_destroy(stream);
}
