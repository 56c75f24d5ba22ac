/* The CUDA calls made on the application's threads. They go to the driver, because the runtime
 * would create a context on device 0 and could overwrite the thread's last error. */
#include "backend/cuda/engine.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

typedef void (*any_function)(void);
typedef CUresult (*pointer_query)(unsigned count, CUpointer_attribute *attributes, void **values,
                                  CUdeviceptr address);

typedef enum entry {
    POINTER_ATTRIBUTES,
    STREAM_CONTEXT,
    STREAM_IS_CAPTURING,
    STREAM_WAIT_EVENT,
    CONTEXT_PUSH,
    CONTEXT_POP,
    EVENT_CREATE,
    EVENT_RECORD,
    EVENT_DESTROY,
    ENTRY_COUNT
} entry;

static const char *const entry_names[ENTRY_COUNT] = {
    [POINTER_ATTRIBUTES] = "cuPointerGetAttributes",
    [STREAM_CONTEXT] = "cuStreamGetCtx",
    [STREAM_IS_CAPTURING] = "cuStreamIsCapturing",
    [STREAM_WAIT_EVENT] = "cuStreamWaitEvent",
    [CONTEXT_PUSH] = "cuCtxPushCurrent",
    [CONTEXT_POP] = "cuCtxPopCurrent",
    [EVENT_CREATE] = "cuEventCreate",
    [EVENT_RECORD] = "cuEventRecord",
    [EVENT_DESTROY] = "cuEventDestroy",
};

/* Every pool stores the same addresses. */
static _Atomic(any_function) entries[ENTRY_COUNT];

/* The version whose signatures this file uses. */
enum {
    DRIVER_INTERFACE = 12000
};

static any_function as_function(void *address) {
    any_function function = NULL;
    memcpy((void *)&function, (const void *)&address, sizeof function);
    return function;
}

gpupool_status gp_cuda_find_driver(gp_locator *locator) {
    for (int i = 0; i < ENTRY_COUNT; i++) {
        void *address = NULL;
#if CUDART_VERSION >= 12050
        const cudaError_t error = cudaGetDriverEntryPointByVersion(
            entry_names[i], &address, DRIVER_INTERFACE, cudaEnableLegacyStream, NULL);
#else
        const cudaError_t error =
            cudaGetDriverEntryPoint(entry_names[i], &address, cudaEnableLegacyStream, NULL);
#endif
        if (error != cudaSuccess || !address)
            return gp_fail(GPUPOOL_ERROR_NO_DEVICE, "the NVIDIA driver does not provide %s (%s)",
                           entry_names[i], cudaGetErrorName(error));
        entries[i] = as_function(address);
    }
    *locator = entries[POINTER_ATTRIBUTES];
    return GPUPOOL_OK;
}

/* The library stays loaded, so that the address stays good. */
gp_locator gp_cuda_find_loaded_locator(void) {
    void *const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return driver ? as_function(dlsym(driver, entry_names[POINTER_ATTRIBUTES])) : NULL;
}

gp_location gp_cuda_locate(gp_locator locator, const void *address) {
    const CUdeviceptr at = (CUdeviceptr)(uintptr_t)address;
    unsigned type = 0;
    unsigned managed = 0;
    int device = 0;
    CUdeviceptr alias = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    void *values[] = {&type, &managed, &device, &alias, &start, &size};
    gp_location location = {.kind = GP_PAGEABLE, .device = -1, .owner = -1, .room = SIZE_MAX};
    const unsigned count = sizeof attributes / sizeof *attributes;
    const CUresult result = ((pointer_query)locator)(count, attributes, values, at);
    /* A stub, or a driver that has not been started, owns no memory. */
    if (result != CUDA_ERROR_NOT_INITIALIZED && (int)result != (int)cudaErrorStubLibrary)
        location.refusal = (int)result;
    if (result != CUDA_SUCCESS || type == 0)
        return location;

    /* Pinned memory that a kernel knows by another address is of no use in place. */
    const bool host = type == CU_MEMORYTYPE_HOST && !managed;
    if (host && alias != 0 && alias != at)
        return location;
    if (host)
        location.kind = GP_PINNED;
    else
        location.kind = managed ? GP_MANAGED : GP_DEVICE;
    location.device = device;
    if (at >= start && at - start < size)
        location.room = size - (size_t)(at - start);
    return location;
}

static gpupool_status check_driver(const char *action, CUresult result) {
    if (result == CUDA_SUCCESS)
        return GPUPOOL_OK;
    /* The driver and the runtime number their errors alike. */
    const cudaError_t error = (cudaError_t)result;
    return gp_fail(gp_cuda_is_fault(error) ? GPUPOOL_ERROR_DEVICE_FAULT : GPUPOOL_ERROR_CUDA,
                   "could not %s: %s (%s)", action, cudaGetErrorString(error),
                   cudaGetErrorName(error));
}

/* Makes the stream's context current until leave_stream. The pool's work cannot become part of a
 * graph, so a stream that is being captured is refused. */
static gpupool_status enter_stream(CUstream stream) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUcontext context = NULL;
    CUresult result =
        ((CUresult(*)(CUstream, CUstreamCaptureStatus *))entries[STREAM_IS_CAPTURING])(stream,
                                                                                       &capture);
    if (result == CUDA_SUCCESS && capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return gp_fail(GPUPOOL_ERROR_INVALID, "the stream is being captured into a graph");
    if (result == CUDA_SUCCESS)
        result = ((CUresult(*)(CUstream, CUcontext *))entries[STREAM_CONTEXT])(stream, &context);
    if (result == CUDA_SUCCESS)
        result = ((CUresult(*)(CUcontext))entries[CONTEXT_PUSH])(context);
    return check_driver("use the application's stream", result);
}

static void leave_stream(void) {
    CUcontext context = NULL;
    (void)((CUresult(*)(CUcontext *))entries[CONTEXT_POP])(&context);
}

gpupool_status gp_cuda_mark_stream(void *stream, void **event) {
    const gpupool_status status = enter_stream(stream);
    if (status != GPUPOOL_OK)
        return status;
    CUevent mark = NULL;
    CUresult result =
        ((CUresult(*)(CUevent *, unsigned))entries[EVENT_CREATE])(&mark, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) {
        result = ((CUresult(*)(CUevent, CUstream))entries[EVENT_RECORD])(mark, stream);
        if (result == CUDA_SUCCESS)
            *event = mark;
        else
            gp_cuda_drop_mark(mark);
    }
    leave_stream();
    return check_driver("record an event on options.after_stream", result);
}

void gp_cuda_drop_mark(void *event) {
    (void)((CUresult(*)(CUevent))entries[EVENT_DESTROY])(event);
}

gpupool_status gp_cuda_precede(void *handle, int lane, unsigned slot, void *stream) {
    const gp_cuda_engine *const engine = handle;
    const gpupool_status status = enter_stream(stream);
    if (status != GPUPOOL_OK)
        return status;
    const CUresult result = ((CUresult(*)(CUstream, CUevent, unsigned))entries[STREAM_WAIT_EVENT])(
        stream, (CUevent)engine->lanes[lane].slots[slot].end, 0);
    leave_stream();
    return check_driver("make the stream wait", result);
}
