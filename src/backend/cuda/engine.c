/* Creating and destroying one GPU worker's CUDA objects. */
#include "backend/cuda/engine.h"

#include <pthread.h>
#include <stdlib.h>

static gpupool_status open_context(gp_cuda_engine *engine) {
    int pitch = 0;
    int same_address = 0;
    int shares_managed = 0;
    cudaError_t error = gp_cuda_enter(engine->device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&engine->multiprocessors, cudaDevAttrMultiProcessorCount,
                                       engine->device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&pitch, cudaDevAttrMaxPitch, engine->device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&same_address, cudaDevAttrCanUseHostPointerForRegisteredMem,
                                       engine->device);
    if (error == cudaSuccess)
        error = cudaDeviceGetAttribute(&shares_managed, cudaDevAttrConcurrentManagedAccess,
                                       engine->device);
    if (error == cudaSuccess)
        error = (cudaError_t)gp_driver.get_context(&engine->context);
    engine->pins_in_place = same_address;
    engine->shares_managed = shares_managed;
    engine->largest_pitch = (size_t)pitch;
    return gp_cuda_check(engine->device, "create its context", error);
}

typedef struct kernel_loader {
    int device;
    gp_device_module kernels;
    cudaError_t error;
    bool has_thread;
    pthread_t thread;
} kernel_loader;

static void *load_kernels(void *argument) {
    kernel_loader *const loader = argument;
    loader->error = gp_cuda_enter(loader->device);
    if (loader->error == cudaSuccess)
        loader->error = (cudaError_t)gp_device_load(loader->kernels);
    return NULL;
}

/* The thread inherits the worker's blocked signals and its CPUs. If it cannot start, the worker
 * does the loading. */
static void start_loader(kernel_loader *loader, int device, gp_device_module kernels) {
    *loader = (kernel_loader){.device = device, .kernels = kernels};
    loader->has_thread = pthread_create(&loader->thread, NULL, load_kernels, loader) == 0;
    if (!loader->has_thread)
        load_kernels(loader);
}

/* Returns the loader's failure if it has one, and else `status`. */
static gpupool_status join_loader(const kernel_loader *loader, gpupool_status status) {
    if (loader->has_thread)
        pthread_join(loader->thread, NULL);
    if (loader->error == cudaSuccess)
        return status;
    const bool unbuilt = loader->error == cudaErrorNoKernelImageForDevice;
    return gp_cuda_check(loader->device,
                         unbuilt ? "load the kernels, because this build has no code for this card "
                                   "(see -Dgpu_architectures)"
                                 : "load the kernels",
                         loader->error);
}

static gpupool_status create_stream(const gp_cuda_engine *engine, unsigned flags, bool goes_ahead,
                                    cudaStream_t *stream) {
    int low = 0;
    int high = 0;
    cudaError_t error = cudaDeviceGetStreamPriorityRange(&low, &high);
    if (error == cudaSuccess)
        error = cudaStreamCreateWithPriority(stream, flags, goes_ahead ? high : low);
    return gp_cuda_check(engine->device, "create a stream", error);
}

/* The small kernels of the copy lanes go ahead of long computing ones, as urgent work does. */
gpupool_status gp_cuda_open_lane(void *handle, int lane) {
    gp_cuda_engine *const engine = handle;
    cudaStream_t *const stream = &engine->lanes[lane].stream;
    const bool goes_ahead = lane == gp_lane_of(GP_ROLE_URGENT, engine->compute_lanes) ||
                            lane >= gp_lane_of(GP_ROLE_UPLOAD, engine->compute_lanes);
    return *stream ? GPUPOOL_OK : create_stream(engine, engine->stream_flags, goes_ahead, stream);
}

/* Most pools never use the forced lane, and without it the streams match the hardware's queues. */
static gpupool_status create_streams(gp_cuda_engine *engine) {
    gpupool_status status =
        create_stream(engine, cudaStreamNonBlocking, true, &engine->memory_stream);
    for (int lane = 0; lane < engine->lane_count && status == GPUPOOL_OK; lane++)
        if (lane != gp_lane_of(GP_ROLE_FORCED, engine->compute_lanes))
            status = gp_cuda_open_lane(engine, lane);
    return status;
}

/* A memory pool may put off reserving its addresses until its first allocation. */
static gpupool_status create_scratch(gp_cuda_engine *engine) {
    const size_t bytes = (size_t)engine->lane_count * GP_DEVICE_SCRATCH_BYTES;
    gpupool_status status = gp_cuda_allocate(engine, bytes, &engine->scratch);
    if (status == GPUPOOL_ERROR_NO_MEMORY && engine->memory_pool) {
        gp_cuda_destroy_memory_pool(engine);
        status = gp_cuda_allocate(engine, bytes, &engine->scratch);
    }
    if (status != GPUPOOL_OK)
        return status;
    for (int lane = 0; lane < engine->lane_count; lane++)
        engine->lanes[lane].scratch =
            (char *)engine->scratch + (size_t)lane * GP_DEVICE_SCRATCH_BYTES;
    cudaError_t error = cudaMemsetAsync(engine->scratch, 0, bytes, engine->memory_stream);
    if (error == cudaSuccess)
        error = gp_cuda_sleep_on(engine->memory_stream);
    return gp_cuda_check(engine->device, "clear its scratch memory", error);
}

static gpupool_status create_pinned(gp_cuda_engine *engine, const gp_engine_setup *setup) {
    const size_t tables_at = (size_t)2 * GP_PATTERN_BYTES;
    void *pages = NULL;
    engine->pinned_bytes = tables_at + (size_t)engine->lane_count * GP_LANE_SLOTS * GP_TABLE_BYTES;
    gpupool_status status =
        engine->pins_in_place
            ? gp_placement_map(setup->placement, setup->worker, GPUPOOL_MEMORY_DEFAULT, 0,
                               engine->pinned_bytes, &pages)
            : gp_cuda_allocate_pinned(engine, engine->pinned_bytes, &pages);
    if (status != GPUPOOL_OK)
        return status;
    engine->pinned = pages;
    char *table = engine->pinned + tables_at;
    for (int lane = 0; lane < engine->lane_count; lane++)
        for (int slot = 0; slot < GP_LANE_SLOTS; slot++, table += GP_TABLE_BYTES)
            engine->lanes[lane].slots[slot].table = table;
    if (!engine->pins_in_place)
        return GPUPOOL_OK;
    status = gp_cuda_pin(engine, pages, engine->pinned_bytes, false);
    engine->registered = status == GPUPOOL_OK;
    return status;
}

/* Loading the kernels takes longer than all the rest, so a thread for each module does it
 * meanwhile. */
static gpupool_status create_objects(gp_cuda_engine *engine, const gp_engine_setup *setup) {
    kernel_loader loaders[GP_DEVICE_MODULES];
    for (int i = 0; i < GP_DEVICE_MODULES; i++)
        start_loader(&loaders[i], engine->device, (gp_device_module)i);
    gpupool_status status = create_streams(engine);
    if (status == GPUPOOL_OK)
        status = gp_cuda_create_memory_pool(engine);
    if (status == GPUPOOL_OK)
        status = create_scratch(engine);
    if (status == GPUPOOL_OK)
        status = create_pinned(engine, setup);
    for (int i = 0; i < GP_DEVICE_MODULES; i++)
        status = join_loader(&loaders[i], status);
    return status;
}

gpupool_status gp_cuda_open(const gp_engine_setup *setup, void **handle) {
    const int lane_count = gp_lane_of(GP_ROLE_COUNT, setup->compute_lanes);
    gp_cuda_engine *const engine =
        calloc(1, sizeof *engine + (size_t)lane_count * sizeof *engine->lanes);
    if (!engine)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory to start GPU %d", setup->device);
    engine->device = setup->device;
    engine->lane_count = lane_count;
    engine->compute_lanes = setup->compute_lanes;
    engine->stream_flags = setup->nonblocking_streams ? cudaStreamNonBlocking : cudaStreamDefault;

    gpupool_status status = open_context(engine);
    if (status == GPUPOOL_OK)
        status = create_objects(engine, setup);
    if (status != GPUPOOL_OK) {
        gp_failure failure;
        gp_failure_capture(&failure,
                           status == GPUPOOL_ERROR_CUDA ? GPUPOOL_ERROR_NO_DEVICE : status);
        gp_cuda_close(engine);
        return gp_failure_raise(&failure);
    }
    *handle = engine;
    return GPUPOOL_OK;
}

static void destroy_event(cudaEvent_t event) {
    if (event)
        (void)cudaEventDestroy(event);
}

static void close_lane(const gp_cuda_lane *lane) {
    for (int slot = 0; slot < GP_LANE_SLOTS; slot++) {
        destroy_event(lane->slots[slot].begin);
        destroy_event(lane->slots[slot].end);
    }
    if (lane->stream)
        (void)cudaStreamDestroy(lane->stream);
}

/* After a fault these calls fail, and there is nothing better to do than to go on. */
void gp_cuda_close(void *handle) {
    gp_cuda_engine *const engine = handle;
    gp_cuda_restore_device(engine);
    for (int lane = 0; lane < engine->lane_count; lane++) {
        close_lane(&engine->lanes[lane]);
        if (engine->lanes[lane].workspace)
            gp_cuda_release(engine, engine->lanes[lane].workspace);
        if (engine->lanes[lane].large_workspace)
            gp_cuda_release(engine, engine->lanes[lane].large_workspace);
    }
    if (engine->upload_buffer)
        gp_cuda_release(engine, engine->upload_buffer);
    if (engine->scratch)
        gp_cuda_release(engine, engine->scratch);
    gp_cuda_destroy_memory_pool(engine);
    if (engine->memory_stream)
        (void)cudaStreamDestroy(engine->memory_stream);
    if (engine->registered)
        (void)gp_cuda_unpin(engine, engine->pinned);
    if (engine->pins_in_place)
        gp_placement_unmap(engine->pinned, engine->pinned_bytes);
    else if (engine->pinned)
        gp_cuda_release_pinned(engine, engine->pinned);
    free(engine);
}
