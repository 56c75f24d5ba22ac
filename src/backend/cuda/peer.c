/* Whether one GPU's writes really reach another. Some machines offer peer access and then lose the
 * writes in an IOMMU or a PCIe switch. */
#include "backend/cuda/engine.h"

#include "observe/clock.h"

#include <string.h>

/* Access is shared with the application, so it may be on already and is never turned off. */
static cudaError_t enable_access(const gp_cuda_engine *from, const gp_cuda_engine *to) {
    const struct cudaMemAccessDesc access = {
        .location = {.type = cudaMemLocationTypeDevice, .id = from->device},
        .flags = cudaMemAccessFlagsProtReadWrite,
    };
    cudaError_t error = cudaDeviceEnablePeerAccess(to->device, 0);
    if (error == cudaErrorPeerAccessAlreadyEnabled)
        error = cudaSuccess;
    if (error == cudaSuccess && to->memory_pool)
        error = cudaMemPoolSetAccess(to->memory_pool, &access, 1);
    return error;
}

static gpupool_status copy_pattern(const gp_cuda_engine *engine, void *to, const void *from) {
    cudaError_t error = gp_cuda_enter(engine->device);
    if (error == cudaSuccess)
        error =
            cudaMemcpyAsync(to, from, GP_PATTERN_BYTES, cudaMemcpyDefault, engine->memory_stream);
    if (error == cudaSuccess)
        error = gp_cuda_settle(engine);
    return gp_cuda_check(engine->device, "copy the peer test pattern", error);
}

static gpupool_status send_pattern(gp_cuda_engine *from, gp_cuda_engine *to, bool *arrived) {
    uint64_t *const sent = (uint64_t *)(void *)gp_cuda_patterns(from);
    char *const received = gp_cuda_patterns(from) + GP_PATTERN_BYTES;
    void *source = NULL;
    void *target = NULL;

    /* The seed differs each time, so what an earlier check left in the target cannot pass. */
    const uint64_t seed = (uint64_t)gp_now_ns();
    for (size_t i = 0; i < GP_PATTERN_BYTES / sizeof *sent; i++)
        sent[i] = (seed + i) * UINT64_C(0x9E3779B97F4A7C15);

    gpupool_status status = gp_cuda_allocate(from, GP_PATTERN_BYTES, &source);
    if (status == GPUPOOL_OK)
        status = gp_cuda_allocate(to, GP_PATTERN_BYTES, &target);
    if (status == GPUPOOL_OK)
        status = copy_pattern(from, source, sent);
    if (status == GPUPOOL_OK)
        status = copy_pattern(from, target, source);
    if (status == GPUPOOL_OK)
        status = copy_pattern(to, received, target);
    *arrived = status == GPUPOOL_OK && memcmp(sent, received, GP_PATTERN_BYTES) == 0;
    if (source)
        gp_cuda_release(from, source);
    if (target)
        gp_cuda_release(to, target);
    return status;
}

gpupool_status gp_cuda_check_peer(void *from_engine, void *to_engine, gpupool_peer_path *path) {
    gp_cuda_engine *const from = from_engine;
    gp_cuda_engine *const to = to_engine;
    int offered = 0;
    cudaError_t error = gp_cuda_enter(from->device);
    if (error == cudaSuccess)
        error = cudaDeviceCanAccessPeer(&offered, from->device, to->device);
    if (error != cudaSuccess)
        return gp_cuda_check(from->device, "ask about peer access", error);

    /* A refusal, as beyond eight peers, only means the way through the host. */
    *path = GPUPOOL_PEER_UNSUPPORTED;
    if (!offered)
        return GPUPOOL_OK;
    gpupool_status status =
        gp_cuda_check(from->device, "enable peer access", enable_access(from, to));
    if (status != GPUPOOL_OK)
        return status == GPUPOOL_ERROR_DEVICE_FAULT ? status : GPUPOOL_OK;

    bool arrived = false;
    status = send_pattern(from, to, &arrived);
    *path = arrived ? GPUPOOL_PEER_DIRECT : GPUPOOL_PEER_BROKEN;
    return status;
}
