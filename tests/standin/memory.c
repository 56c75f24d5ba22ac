/* The calls that allocate, register and free memory. */
#include "internal.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ALLOCATION = CALL_CONTEXT | CALL_ALLOCATES | CALL_UNSAFE
};

static cudaError_t allocate(const char *name, model_region_kind kind, void **pointer,
                            size_t bytes) {
    cudaError_t error = model_enter(name, ALLOCATION);
    if (!error)
        error = model_add_region(kind, model_current_device(), NULL, bytes, pointer);
    return model_leave(error);
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
    return allocate(__func__, REGION_DEVICE, pointer, bytes);
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags) {
    (void)flags;
    return allocate(__func__, REGION_MANAGED, pointer, bytes);
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes) {
    return allocate(__func__, REGION_PINNED, pointer, bytes);
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    (void)flags;
    return allocate(__func__, REGION_PINNED, pointer, bytes);
}

/* The kernel adds 0 to the word at the address, or says that it cannot. */
static bool is_writable(const char *address) {
    uint32_t unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, NULL,
                   address - (uintptr_t)address % sizeof unused,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static cudaError_t register_range(void *pointer, size_t bytes, bool read_only) {
    const size_t into_page = (uintptr_t)pointer % (size_t)sysconf(_SC_PAGESIZE);
    if (!pointer || bytes == 0 || msync((char *)pointer - into_page, bytes + into_page, MS_ASYNC))
        return cudaErrorInvalidValue;
    const model_region *other = model_find_region(pointer, bytes);
    if (other && other->kind == REGION_REGISTERED)
        return cudaErrorHostMemoryAlreadyRegistered;
    if (other)
        return cudaErrorInvalidValue;
    if (!read_only && !(is_writable(pointer) && is_writable((char *)pointer + bytes - 1)))
        return cudaErrorInvalidValue;
    const cudaError_t error =
        model_add_region(REGION_REGISTERED, model_current_device(), NULL, bytes, &pointer);
    if (!error)
        model_find_region(pointer, 1)->read_only = read_only;
    return error;
}

cudaError_t cudaHostRegister(void *pointer, size_t bytes, unsigned flags) {
    const cudaError_t error = model_enter(__func__, ALLOCATION);
    return model_leave(error ? error
                             : register_range(pointer, bytes, flags & cudaHostRegisterReadOnly));
}

/* The live region that starts at `pointer`, if its kind has a bit in `kinds`. */
static model_region *find_allocation(const void *pointer, unsigned kinds) {
    model_region *region = model_find_region(pointer, 1);
    if (region && region->start == pointer && !region->released && (kinds & 1U << region->kind))
        return region;
    model_misuse("the pointer is not the start of such an allocation");
    return NULL;
}

/* Waits, as real CUDA may, for every device that could be using the memory. */
static cudaError_t free_now(void *pointer, unsigned kinds, cudaError_t if_unknown) {
    model_region *region = find_allocation(pointer, kinds);
    if (!region)
        return if_unknown;
    model_device *owner = region->device;
    model_release_region(region);
    if (!region->pool) {
        model.counts.stalls++;
        for (int i = 0; i < model.config.device_count; i++) {
            if (region->kind != REGION_DEVICE || &model.devices[i] == owner)
                model_drain_device(&model.devices[i]);
        }
    }
    model_remove_region(region);
    return model_health(owner);
}

cudaError_t cudaFree(void *pointer) {
    cudaError_t error = model_enter(__func__, pointer ? CALL_RELEASES | CALL_UNSAFE : CALL_CONTEXT);
    if (!error && pointer)
        error =
            free_now(pointer, 1U << REGION_DEVICE | 1U << REGION_MANAGED, cudaErrorInvalidValue);
    return model_leave(error);
}

cudaError_t cudaFreeHost(void *pointer) {
    cudaError_t error = model_enter(__func__, CALL_RELEASES | CALL_UNSAFE);
    if (!error && pointer)
        error = free_now(pointer, 1U << REGION_PINNED, cudaErrorInvalidValue);
    return model_leave(error);
}

cudaError_t cudaHostUnregister(void *pointer) {
    cudaError_t error = model_enter(__func__, CALL_RELEASES | CALL_UNSAFE);
    if (!error)
        error = model_start_device(model_current_device());
    if (!error)
        error = free_now(pointer, 1U << REGION_REGISTERED, cudaErrorHostMemoryNotRegistered);
    return model_leave(error);
}

void *standin_map(const standin_mapping *mapping) {
    void *pointer = NULL;
    const cudaError_t error = model_enter(__func__, ALLOCATION);
    (void)model_leave(error ? error : model_add_mapping(mapping, &pointer));
    return pointer;
}

void standin_unmap(void *pointer) {
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    const unsigned kinds = 1U << REGION_DEVICE | 1U << REGION_PINNED;
    (void)model_leave(error ? error : free_now(pointer, kinds, cudaErrorInvalidValue));
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *pointer) {
    cudaError_t error = model_enter(__func__, CALL_CONTEXT);
    const model_region *region = model_find_region(pointer, 1);
    if (!error &&
        (!region || region->kind != REGION_DEVICE || region->pool || region->mapping.bytes > 0))
        error = cudaErrorInvalidValue;
    if (!error)
        *handle = (cudaIpcMemHandle_t){{1}};
    return model_leave(error);
}

cudaError_t cudaHostGetDevicePointer(void **device_pointer, void *pointer, unsigned flags) {
    cudaError_t error = model_enter(__func__, CALL_CONTEXT);
    const model_region *region = model_find_region(pointer, 1);
    if (!error && (flags || !region || region->kind == REGION_DEVICE))
        error = cudaErrorInvalidValue;
    if (!error)
        *device_pointer = pointer;
    return model_leave(error);
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    const cudaError_t error = model_enter(__func__, CALL_CONTEXT);
    if (!error) {
        const model_device *device = model_current_device();
        *total_bytes = device->card.memory_bytes;
        *free_bytes = device->card.memory_bytes - device->used_bytes;
    }
    return model_leave(error);
}

static struct cudaPointerAttributes attributes_of(void *pointer) {
    static const enum cudaMemoryType types[] = {
        [REGION_DEVICE] = cudaMemoryTypeDevice,
        [REGION_MANAGED] = cudaMemoryTypeManaged,
        [REGION_PINNED] = cudaMemoryTypeHost,
        [REGION_REGISTERED] = cudaMemoryTypeHost,
    };
    const model_region *region = model_find_region(pointer, 1);
    if (!region)
        return (struct cudaPointerAttributes){.device = -2, .hostPointer = pointer};
    return (struct cudaPointerAttributes){
        .type = types[region->kind],
        .device = region->device->ordinal,
        .devicePointer = model_reaches(model_current_device(), region) ? pointer : NULL,
        .hostPointer = model_host_reaches(region) ? pointer : NULL,
    };
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes,
                                     const void *pointer) {
    const cudaError_t error = model_enter(__func__, 0);
    if (!error)
        *attributes = attributes_of((void *)pointer);
    return model_leave(error);
}

/* ---- Memory pools, which here keep nothing in reserve ---- */

void model_release_pool(cudaMemPool_t pool) {
    if (--pool->references == 0)
        free(pool);
}

static cudaError_t check_pool_device(int device) {
    if (device < 0 || device >= model.config.device_count)
        return cudaErrorInvalidValue;
    return model.devices[device].card.no_memory_pools ? cudaErrorNotSupported : cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const struct cudaMemPoolProps *properties) {
    cudaError_t error = model_enter(__func__, ALLOCATION);
    const bool host = properties->location.type == cudaMemLocationTypeHostNuma;
    if (!error && (properties->allocType != cudaMemAllocationTypePinned ||
                   (!host && properties->location.type != cudaMemLocationTypeDevice)))
        error = cudaErrorInvalidValue;
    if (!error)
        error = check_pool_device(properties->location.id);
    if (!error && model.devices[properties->location.id].card.no_room_for_pools)
        error = cudaErrorMemoryAllocation;
    if (!error) {
        *pool = model_allocate(sizeof **pool);
        (*pool)->device = properties->location.id;
        (*pool)->host = host;
        (*pool)->references = 1;
        model.counts.memory_pools++;
    }
    return model_leave(error);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device) {
    cudaError_t error = model_enter(__func__, 0);
    if (!error)
        error = check_pool_device(device);
    if (!error)
        *pool = &model.devices[device].default_pool;
    return model_leave(error);
}

static cudaError_t enter_on_pool(const char *name, unsigned traits, cudaMemPool_t pool) {
    const cudaError_t error = model_enter(name, traits);
    if (error || pool)
        return error;
    model_misuse("the memory pool is null");
    return cudaErrorInvalidValue;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    const cudaError_t error = enter_on_pool(__func__, CALL_RELEASES, pool);
    if (!error) {
        if (pool->reached_by && !pool->host && !pool->revoking_failed)
            model_misuse("a memory pool is destroyed while another device has access to it");
        model.counts.memory_pools--;
        model_release_pool(pool);
    }
    return model_leave(error);
}

static cudaError_t set_access(cudaMemPool_t pool, const struct cudaMemAccessDesc *access) {
    const int device = access->location.id;
    if (access->location.type != cudaMemLocationTypeDevice || check_pool_device(device))
        return cudaErrorInvalidValue;
    if (device != pool->device && model.devices[device].links[pool->device] == STANDIN_PEER_ABSENT)
        return cudaErrorInvalidDevice;
    if (access->flags == cudaMemAccessFlagsProtNone)
        pool->reached_by &= ~(1U << device);
    else
        pool->reached_by |= 1U << device;
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const struct cudaMemAccessDesc *list,
                                 size_t count) {
    cudaError_t error = enter_on_pool(__func__, 0, pool);
    for (size_t i = 0; i < count && !error; i++)
        error = set_access(pool, &list[i]);
    if (error && pool && list->flags == cudaMemAccessFlagsProtNone)
        pool->revoking_failed = true;
    return model_leave(error);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute,
                                    void *value) {
    (void)attribute;
    (void)value;
    return model_leave(enter_on_pool(__func__, 0, pool));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t bytes) {
    (void)bytes;
    return model_leave(enter_on_pool(__func__, CALL_RELEASES, pool));
}

/* A null pool is the default one of the stream's device. */
static cudaError_t allocate_from(cudaMemPool_t pool, cudaStream_t handle, size_t bytes,
                                 void **pointer) {
    model_stream *stream = NULL;
    cudaError_t error = model_use_stream(handle, &stream);
    if (error)
        return error;
    if (!pool)
        pool = &stream->device->default_pool;
    error = check_pool_device(pool->device);
    if (error)
        return error;
    error = model_add_region(pool->host ? REGION_PINNED : REGION_DEVICE,
                             &model.devices[pool->device], pool, bytes, pointer);
    if (!error && bytes > 0 && stream->capture != cudaStreamCaptureStatusNone)
        model_find_region(*pointer, 1)->in_graph = true;
    return error;
}

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream) {
    const cudaError_t error = model_enter(__func__, CALL_ALLOCATES);
    return model_leave(error ? error : allocate_from(NULL, stream, bytes, pointer));
}

cudaError_t cudaMallocFromPoolAsync(void **pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    const cudaError_t error = enter_on_pool(__func__, CALL_ALLOCATES, pool);
    return model_leave(error ? error : allocate_from(pool, stream, bytes, pointer));
}

static void finish_free(void *argument) {
    model_remove_region(*(model_region **)argument);
}

static cudaError_t free_later(void *pointer, cudaStream_t handle) {
    model_stream *stream = NULL;
    const cudaError_t error = model_find_stream(handle, &stream);
    if (error)
        return error;
    model_region *region = find_allocation(pointer, 1U << REGION_DEVICE | 1U << REGION_PINNED);
    if (!region)
        return cudaErrorInvalidValue;
    model_release_region(region);
    const model_work work = {.finish = finish_free};
    *(model_region **)model_enqueue(stream, work, sizeof(model_region *)) = region;
    return model_health(stream->device);
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream) {
    const cudaError_t error = model_enter(__func__, CALL_RELEASES);
    return model_leave(error || !pointer ? error : free_later(pointer, stream));
}
