/* One GPU worker's CUDA objects, shared by the files of this backend. */
#ifndef GP_CUDA_ENGINE_H
#define GP_CUDA_ENGINE_H

#include "backend/gpu.h"
#include "device.h"

#include <cuda_runtime_api.h>
#include <stdatomic.h>

enum {
    GP_TABLE_BYTES = GP_BATCH_WEIGHT * (sizeof(gp_device_reduction) + sizeof(gp_outcome)),
    GP_PATTERN_BYTES = 64 * 1024
};

typedef struct gp_cuda_slot {
    cudaEvent_t begin;
    cudaEvent_t loud;         /* a thread can sleep on it, at the price of an interrupt each time */
    cudaEvent_t quiet;        /* raises none */
    _Atomic(cudaEvent_t) end; /* the one of those two that ends the batch */
    char *table;              /* pinned: the batch's descriptors and results */
    bool enqueued;            /* the stream may hold work of this batch */
    bool begin_recorded;
    bool end_recorded;
} gp_cuda_slot;

/* The best speed that a lane has seen for one kind of long batch. */
typedef struct gp_cuda_pace {
    double ns_per_byte;
    unsigned samples;
} gp_cuda_pace;

typedef struct gp_cuda_lane {
    cudaStream_t stream;
    void *scratch;
    void *landing; /* GP_LANDING_BYTES of device memory, from its first use */
    bool may_land;
    gp_cuda_slot slots[GP_LANE_SLOTS];
    /* The watcher's: the latest event that it timed, and when that happened on the host's clock. */
    cudaEvent_t reference;
    int64_t reference_ns;
    cudaStream_t aside;  /* where it sleeps on a quiet event after all; made on first need */
    int64_t lateness_ns; /* of a timer, after a long sleep */
    gp_cuda_pace paces[GP_ROLE_COUNT][3]; /* of reductions, copies, and copies both ways */
} gp_cuda_lane;

typedef struct gp_cuda_engine {
    int device;
    int multiprocessors;
    size_t largest_pitch;
    cudaStream_t memory_stream; /* never waits for a job or for the application */
    cudaMemPool_t memory_pool;  /* null on a device that has none */
    void *scratch;
    char *pinned; /* one mapping: the first staging buffers, two patterns, the tables */
    size_t pinned_bytes;
    bool registered;
    int lane_count;
    gp_cuda_lane lanes[];
} gp_cuda_engine;

static inline char *gp_cuda_patterns(const gp_cuda_engine *engine) {
    return engine->pinned + (size_t)GP_FIRST_STAGING_BUFFERS * GP_STAGING_BYTES;
}

/* status.c */

/* Turns the result of `action` into a status and a message, and clears CUDA's last error. */
gpupool_status gp_cuda_check(int device, const char *action, cudaError_t error);
bool gp_cuda_is_fault(cudaError_t error);

/* engine.c */

gpupool_status gp_cuda_open(const gp_engine_setup *setup, void **handle);
void gp_cuda_close(void *handle);
void gp_cuda_resume(void *handle);
/* Readies one of the pool's threads for calls on `device`. */
cudaError_t gp_cuda_enter(int device);

/* devices.c */

gpupool_status gp_cuda_count_devices(int *count, gp_locator *locator);
gpupool_status gp_cuda_describe_device(int device, gp_gpu *gpu);

/* start.c and wait.c */

void gp_cuda_start(void *handle, gp_batch *batch, const gpupool_context *context);
void gp_cuda_wait(void *handle, gp_batch *batch);
/* Readies a watcher's thread, the first time. */
void gp_cuda_begin_watching(const gp_cuda_engine *engine);
gpupool_status gp_cuda_finish_hook(void *handle);
/* Sleeps until the memory stream is empty. */
cudaError_t gp_cuda_settle(const gp_cuda_engine *engine);

/* pace.c: the lane's watcher calls these around its wait. */

bool gp_cuda_approach(void *handle, const gp_batch *batch);
/* Gives brief work a moment to end, and returns what a query of its event then says. */
cudaError_t gp_cuda_gather(cudaEvent_t event);
void gp_cuda_pace_learn(gp_cuda_lane *lane, const gp_batch *batch);

/* memory.c and peer.c */

gpupool_status gp_cuda_allocate(void *handle, size_t bytes, void **pointer);
void gp_cuda_release(void *handle, void *pointer);
gpupool_status gp_cuda_pin(void *handle, void *pointer, size_t bytes);
gpupool_status gp_cuda_unpin(void *handle, void *pointer);
gpupool_status gp_cuda_check_peer(void *from_engine, void *to_engine, gpupool_peer_path *path);

/* caller.c */

gpupool_status gp_cuda_find_driver(gp_locator *locator);
gp_locator gp_cuda_find_loaded_locator(void);
gp_location gp_cuda_locate(gp_locator locator, const void *address);
gpupool_status gp_cuda_mark_stream(void *stream, void **event);
void gp_cuda_drop_mark(void *event);
gpupool_status gp_cuda_precede(void *handle, int lane, unsigned slot, void *stream);

#endif
