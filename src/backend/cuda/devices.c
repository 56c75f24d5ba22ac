/* Which GPUs there are. Nothing here creates a context. */
#include "backend/cuda/engine.h"

#include <ctype.h>
#include <stdio.h>

/* CUDA gives one error for a missing driver and an old one, but only the first means no GPU. */
static gpupool_status explain_driver(void) {
    int version = 0;
    if (cudaDriverGetVersion(&version) == cudaSuccess && version > 0)
        return gp_fail(GPUPOOL_ERROR_NO_DEVICE,
                       "the NVIDIA driver supports CUDA %d.%d, but gpupool was built with CUDA %d: "
                       "update the driver, or build with an older toolkit",
                       version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
    gp_set_error("no NVIDIA driver is installed");
    return GPUPOOL_OK;
}

gpupool_status gp_cuda_count_devices(int *count, gp_locator *locator) {
    int found = 0;
    const cudaError_t error = cudaGetDeviceCount(&found);
    *count = 0;
    if (error == cudaErrorInsufficientDriver)
        return explain_driver();
    if (error == cudaErrorNoDevice || error == cudaErrorStubLibrary ||
        (error == cudaSuccess && found == 0)) {
        gp_set_error("the NVIDIA driver shows no GPU to this process");
        return GPUPOOL_OK;
    }
    if (error != cudaSuccess)
        return gp_fail(GPUPOOL_ERROR_NO_DEVICE, "CUDA cannot start: %s (%s)",
                       cudaGetErrorString(error), cudaGetErrorName(error));
    *count = found;
    return gp_cuda_find_driver(locator);
}

gpupool_status gp_cuda_describe_device(int device, gp_gpu *gpu) {
    struct cudaDeviceProp properties;
    *gpu = (gp_gpu){.device = device};
    cudaError_t error = cudaGetDeviceProperties(&properties, device);
    if (error == cudaSuccess)
        error = cudaDeviceGetPCIBusId(gpu->pci_bus_id, sizeof gpu->pci_bus_id, device);
    if (error != cudaSuccess)
        return gp_cuda_check(device, "describe itself", error);
    snprintf(gpu->name, sizeof gpu->name, "%.*s", (int)sizeof gpu->name - 1, properties.name);
    gpu->memory_bytes = properties.totalGlobalMem;
    for (char *at = gpu->pci_bus_id; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return GPUPOOL_OK;
}
