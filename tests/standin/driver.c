/* The driver API. Its errors have the runtime's numbers, and leave the last error alone. */
#include "internal.h"

#include <cuda.h>
#include <string.h>

static CUresult leave(cudaError_t error) {
    model_unlock();
    return (CUresult)error;
}

/* Unlike the runtime, the driver never makes a context current by itself. */
static cudaError_t enter_in_context(const char *name, unsigned traits, bool needs_context) {
    const cudaError_t error = model_enter(name, traits);
    if (!error && needs_context && !model_self.context)
        return cudaErrorDeviceUninitialized;
    return error;
}

static cudaError_t enter_on_stream(const char *name, CUstream stream) {
    return enter_in_context(name, 0, (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD);
}

/* What CUDA says of a pointer. All is zero for one that it does not know. */
typedef struct pointer_facts {
    CUcontext context;
    unsigned type;
    unsigned managed;
    int device;
    CUdeviceptr alias;
    const void *host_alias;
    unsigned access;
    cudaMemPool_t pool;
    CUdeviceptr start;
    size_t bytes;
    CUdeviceptr mapping_start;
    size_t mapping_bytes;
} pointer_facts;

static pointer_facts facts_of(const char *pointer) {
    const model_region *region = model_find_region(pointer, 1);
    if (!region || region->in_graph)
        return (pointer_facts){.device = -2};
    const bool host = region->kind == REGION_PINNED || region->kind == REGION_REGISTERED;
    const size_t range = region->mapping.range_bytes ? region->mapping.range_bytes : region->bytes;
    const unsigned access = region->read_only ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ
                                              : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
    pointer_facts facts = {
        .context = region->pool || region->mapping.bytes > 0 ? NULL : region->device,
        .type = host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
        .managed = region->kind == REGION_MANAGED,
        .device = model_device_at(region, pointer)->ordinal,
        .host_alias = model_host_reaches(region) ? pointer : NULL,
        .pool = region->pool,
        .start = (uintptr_t)pointer - (size_t)(pointer - region->start) % range,
        .bytes = range,
    };
    const size_t offset = (size_t)(pointer - region->start);
    facts.mapping_bytes = region->mapping.piece_bytes ? region->mapping.piece_bytes : range;
    facts.mapping_start = (uintptr_t)pointer - offset % facts.mapping_bytes;
    if (region->mapping.unmapped)
        return (pointer_facts){
            .device = -2, .host_alias = pointer, .start = facts.start, .bytes = range};
    /* CUDA gives no start for memory from a pool on the host. */
    if (region->pool && region->pool->host)
        facts.start = 0;
    const bool elsewhere = region->kind == REGION_REGISTERED && model.config.wsl;
    if (model_self.context && (elsewhere || model_reaches(model_self.context, region))) {
        facts.alias = (uintptr_t)pointer + (elsewhere ? region->bytes : 0);
        facts.access = access;
    }
    return facts;
}

static cudaError_t get_attribute(CUpointer_attribute attribute, void *value,
                                 const pointer_facts *facts) {
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = facts->context;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = facts->type;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = facts->managed;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = facts->device;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = facts->alias;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(const void **)value = facts->host_alias;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        *(unsigned *)value = facts->access;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(void **)value = facts->pool;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = facts->start;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = facts->bytes;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        *(CUdeviceptr *)value = facts->mapping_start;
        return cudaSuccess;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = facts->mapping_bytes;
        return cudaSuccess;
    }
    return cudaErrorInvalidValue;
}

static CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                       void **values, CUdeviceptr address) {
    const char *pointer = NULL;
    memcpy(&pointer, &address, sizeof pointer);
    cudaError_t error = model_enter(__func__, 0);
    const pointer_facts facts = facts_of(pointer);
    for (unsigned i = 0; i < count && !error; i++)
        error = get_attribute(attributes[i], values[i], &facts);
    return leave(error);
}

static CUresult cuCtxGetCurrent(CUcontext *context) {
    const cudaError_t error = model_enter(__func__, 0);
    if (!error)
        *context = model_self.context;
    return leave(error);
}

static CUresult cuCtxGetDevice(CUdevice *device) {
    const cudaError_t error = enter_in_context(__func__, 0, true);
    if (!error)
        *device = model_self.context->ordinal;
    return leave(error);
}

static CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    if (!error) {
        const enum cudaStreamCaptureMode before = model_self.capture_mode;
        model_self.capture_mode = (enum cudaStreamCaptureMode) * mode;
        *mode = (CUstreamCaptureMode)before;
    }
    return leave(error);
}

static CUresult cuCtxPushCurrent(CUcontext context) {
    cudaError_t error = model_enter(__func__, 0);
    if (!error && (!context || model_self.pushed_count == CONTEXT_STACK_DEPTH))
        error = cudaErrorDeviceUninitialized;
    if (!error) {
        model_self.pushed[model_self.pushed_count++] = model_self.context;
        model_self.context = context;
    }
    return leave(error);
}

static CUresult cuCtxPopCurrent(CUcontext *context) {
    const cudaError_t error = enter_in_context(__func__, CALL_RELEASES, true);
    if (!error) {
        if (context)
            *context = model_self.context;
        model_self.context =
            model_self.pushed_count > 0 ? model_self.pushed[--model_self.pushed_count] : NULL;
    }
    return leave(error);
}

static CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    cudaError_t error = enter_on_stream(__func__, stream);
    if (!error)
        error = model_find_stream(stream, &stream);
    if (!error)
        *context = stream->device;
    return leave(error);
}

static CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    cudaError_t error = enter_on_stream(__func__, stream);
    if (!error)
        error = model_find_stream(stream, &stream);
    if (!error)
        *id = stream->id;
    return leave(error);
}

static CUresult cuStreamQuery(CUstream stream) {
    const cudaError_t error = model_enter(__func__, CALL_UNSAFE);
    return leave(error ? error : model_query_stream(stream));
}

static CUresult cuStreamSynchronize(CUstream stream) {
    const cudaError_t error = model_enter(__func__, CALL_UNSAFE);
    return leave(error ? error : model_synchronize_stream(stream));
}

static CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    enum cudaStreamCaptureStatus found = cudaStreamCaptureStatusNone;
    cudaError_t error = enter_on_stream(__func__, stream);
    if (!error)
        error = model_capture_status(stream, &found);
    if (!error)
        *status = (CUstreamCaptureStatus)found;
    return leave(error);
}

static CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    (void)flags;
    const cudaError_t error = enter_on_stream(__func__, stream);
    return leave(error ? error : model_wait_for_event(stream, event));
}

static CUresult cuEventCreate(CUevent *event, unsigned flags) {
    cudaError_t error = enter_in_context(__func__, CALL_ALLOCATES, true);
    if (!error)
        error = model_health(model_self.context);
    return leave(error ? error : model_create_event(event, flags));
}

static CUresult cuEventRecord(CUevent event, CUstream stream) {
    const cudaError_t error = enter_on_stream(__func__, stream);
    return leave(error ? error : model_record_event(event, stream));
}

static CUresult cuEventSynchronize(CUevent event) {
    const cudaError_t error = model_enter(__func__, CALL_UNSAFE);
    return leave(error ? error : model_synchronize_event(event));
}

static CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    const cudaError_t error = model_enter(__func__, 0);
    return leave(error ? error : model_measure_events(milliseconds, start, end));
}

static CUresult cuEventDestroy(CUevent event) {
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    return leave(error ? error : model_destroy_event(event));
}

typedef void (*any_function)(void);

static any_function look_up(const char *symbol) {
#define ROW(function)                                                                              \
    { #function, (any_function)(function) }
    static const struct {
        const char *name;
        any_function function;
    } table[] = {
        ROW(cuPointerGetAttributes), ROW(cuCtxGetCurrent),
        ROW(cuCtxPushCurrent),       ROW(cuCtxPopCurrent),
        ROW(cuStreamGetCtx),         ROW(cuStreamIsCapturing),
        ROW(cuStreamWaitEvent),      ROW(cuEventCreate),
        ROW(cuEventRecord),          ROW(cuEventDestroy),
        ROW(cuCtxGetDevice),         ROW(cuThreadExchangeStreamCaptureMode),
        ROW(cuStreamGetId),          ROW(cuStreamQuery),
        ROW(cuStreamSynchronize),    ROW(cuEventSynchronize),
        ROW(cuEventElapsedTime),
    };
    for (size_t i = 0; i < sizeof table / sizeof table[0]; i++) {
        if (strcmp(table[i].name, symbol) == 0)
            return table[i].function;
    }
    return NULL;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *found) {
    (void)flags;
    cudaError_t error = model_enter(__func__, 0);
    if (!error && version >= 12050 && strcmp(symbol, "cuStreamGetCtx") == 0) {
        model_misuse("from version 12050 on, cuStreamGetCtx may have a third argument");
        error = cudaErrorInvalidValue;
    }
    if (!error) {
        const any_function entry = look_up(symbol);
        memcpy(function, &entry, sizeof entry);
        if (found)
            *found = entry ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    }
    return model_leave(error);
}
