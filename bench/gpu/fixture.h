/* A pool, with what is needed to give it data and to check its results independently: buffers, a
 * stream of poolbench's own on each GPU, and threads for work on host arrays. */
#ifndef POOLBENCH_FIXTURE_H
#define POOLBENCH_FIXTURE_H

#include "core/bench.h"
#include "gpu/gpu.h"
#include "gpu/team.h"

#include <stdatomic.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* A `place` is the index of the worker whose memory it is, or one of these. */
enum {
    PLACE_PINNED = -1,
    PLACE_PAGEABLE = -2
};

/* Functions that return false or null have failed the fixture. */
typedef struct fixture {
    bench_run *run;
    gpupool *pool;
    int gpus; /* GPU workers */
    int host_workers;
    int *devices;      /* by GPU worker */
    gpu_queue *queues; /* the same */

    /* If set, a failure is only kept in `error`, and the run goes on. */
    bool tolerant;
    atomic_bool failed;
    char error[320];

    team *helpers;
    int helper_count;
    reference *parts; /* pinned: GPU_REFERENCE_PARTS of them */
    void **pageable;  /* the buffers from malloc */
    size_t pageable_count;
} fixture;

/* Call fixture_close whatever this returns. */
bool fixture_open(fixture *self, bench_run *run, const gpupool_config *config);

/* Frees all that was allocated through the fixture, after the jobs that use it. */
bool fixture_close(fixture *self);

/* Any thread may call these four. They return false for a failure, and keep the first message. */
bool fixture_fail(fixture *self, const char *format, ...) PRINTF_LIKE(2);
bool fixture_check(fixture *self, gpupool_status status);
bool fixture_cuda(fixture *self, int error);
/* Makes a GPU worker's device current on the calling thread. */
bool fixture_use(fixture *self, int worker);

/* Waits for a job, and releases it. A null job is fine. Any thread may call it. */
bool fixture_finish(fixture *self, gpupool_job **job);

/* Waits for the pool's jobs even if `submitted` is false, which it then returns. */
bool fixture_drain(fixture *self, bool submitted);

/* team_start, which fails the fixture if the threads cannot be had. */
team *fixture_start_team(fixture *self, int member_count);

void *fixture_allocate(fixture *self, int place, size_t bytes);

/* Host memory, PLACE_PINNED or PLACE_PAGEABLE, that is near a worker if it is pinned. */
void *fixture_allocate_near(fixture *self, int place, int worker, size_t bytes);

/* How much can be allocated at a place without crowding the machine. Workers on one card share
 * its room, and pinned and pageable memory share theirs. */
size_t fixture_room(fixture *self, int place);

bool fixture_is_device(const fixture *self, int place);

/* If not, tells the reader what is left out, and why. */
bool fixture_has_gpu(fixture *self, const char *otherwise);

gpupool_counters fixture_worker_counters(gpupool *pool, int worker);

/* The launches and the wake-ups of all workers together. */
gpupool_counters fixture_counters(gpupool *pool);

#endif
