#include <gpupool.h>

#include <iostream>
#include <memory>
#include <vector>

int main() {
    gpupool *created = nullptr;
    if (gpupool_create(GPUPOOL_CONFIG(.host_workers = 1), &created)) {
        std::cerr << gpupool_last_error() << '\n';
        return 1;
    }
    const std::unique_ptr<gpupool, decltype(&gpupool_destroy)> pool(created, gpupool_destroy);
    const std::vector<float> x{1e30F, 0.5F, -1e30F};
    gpupool_result sum{};
    if (gpupool_reduce(
            pool.get(),
            GPUPOOL_REDUCTION(.op = GPUPOOL_SUM, .type = GPUPOOL_F32, .x = x.data(), .n = x.size()),
            &sum))
        std::cerr << gpupool_last_error() << '\n';
    std::cout << sum.value << '\n';
}
