#include "gpu/fixture.h"

#include "core/room.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_HELPERS = 64
};

bool fixture_fail(fixture *self, const char *format, ...) {
    if (atomic_exchange(&self->failed, true))
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->error, sizeof self->error, format, arguments);
    va_end(arguments);
    return !self->tolerant && run_fail(self->run, "%s", self->error);
}

bool fixture_check(fixture *self, gpupool_status status) {
    return status == GPUPOOL_OK || fixture_fail(self, "%s", gpupool_last_error());
}

bool fixture_cuda(fixture *self, int error) {
    return error == 0 || fixture_fail(self, "CUDA: %s", gpu_runtime.error_text(error));
}

bool fixture_use(fixture *self, int worker) {
    return fixture_cuda(self, gpu_runtime.use_device(self->devices[worker]));
}

bool fixture_finish(fixture *self, gpupool_job **job) {
    const bool succeeded = !*job || fixture_check(self, gpupool_job_wait(*job, GPUPOOL_FOREVER));
    gpupool_job_release(*job);
    *job = NULL;
    return succeeded;
}

bool fixture_drain(fixture *self, bool submitted) {
    return fixture_check(self, gpupool_drain(self->pool)) && submitted;
}

team *fixture_start_team(fixture *self, int member_count) {
    team *const threads = team_start(member_count);
    if (!threads)
        fixture_fail(self, "cannot start %d threads", member_count);
    return threads;
}

bool fixture_is_device(const fixture *self, int place) {
    return place >= 0 && place < self->gpus;
}

static void *allocate_in_pool(fixture *self, gpupool_memory_kind kind, int worker, size_t bytes) {
    const gpupool_allocation *const wanted =
        GPUPOOL_ALLOCATION(.bytes = bytes, .kind = kind, .on = GPUPOOL_WORKER(worker));
    void *data = NULL;
    return fixture_check(self, gpupool_alloc(self->pool, wanted, &data)) ? data : NULL;
}

void *fixture_allocate_near(fixture *self, int place, int worker, size_t bytes) {
    if (place == PLACE_PINNED)
        return allocate_in_pool(self, GPUPOOL_PINNED, worker, bytes);
    void *const data = malloc(bytes);
    if (!data) {
        fixture_fail(self, "out of memory for a buffer of %zu bytes", bytes);
        return NULL;
    }
    self->pageable = run_grow(self->run, self->pageable, self->pageable_count, sizeof data);
    self->pageable[self->pageable_count++] = data;
    return data;
}

void *fixture_allocate(fixture *self, int place, size_t bytes) {
    return place >= 0 ? allocate_in_pool(self, GPUPOOL_DEVICE, place, bytes)
                      : fixture_allocate_near(self, place, 0, bytes);
}

size_t fixture_room(fixture *self, int place) {
    if (!fixture_is_device(self, place))
        return run_host_room(self->run);
    size_t bytes = 0;
    if (!fixture_use(self, place) || !fixture_cuda(self, gpu_runtime.free_memory(&bytes)))
        return 0;
    size_t sharers = 1;
    for (int worker = 0; worker < self->gpus; worker++)
        sharers += worker != place && self->devices[worker] == self->devices[place];
    return bytes / 4 * 3 / sharers;
}

gpupool_counters fixture_worker_counters(gpupool *pool, int worker) {
    gpupool_counters counters = *GPUPOOL_COUNTERS();
    gpupool_get_counters(pool, worker, &counters);
    return counters;
}

gpupool_counters fixture_counters(gpupool *pool) {
    gpupool_counters total = *GPUPOOL_COUNTERS();
    for (int worker = 0; worker < gpupool_worker_count(pool); worker++) {
        const gpupool_counters counters = fixture_worker_counters(pool, worker);
        total.launches += counters.launches;
        total.wakeups += counters.wakeups;
    }
    return total;
}

static bool open_queue(fixture *self, int worker) {
    gpupool_worker_info info = *GPUPOOL_WORKER_INFO();
    if (!fixture_check(self, gpupool_get_worker_info(self->pool, worker, &info)))
        return false;
    self->devices[worker] = info.device;
    return fixture_use(self, worker) &&
           fixture_cuda(self, gpu_runtime.open_queue(&self->queues[worker]));
}

static int helper_count(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > MOST_HELPERS)
        return MOST_HELPERS;
    return CPU_COUNT(&allowed);
}

bool fixture_open(fixture *self, bench_run *run, const gpupool_config *config) {
    *self = (fixture){.run = run, .pool = run_open_pool(run, config)};
    if (!self->pool)
        return false;
    self->gpus = gpupool_gpu_count(self->pool);
    self->host_workers = gpupool_worker_count(self->pool) - self->gpus;
    self->devices = run_allocate(run, (size_t)self->gpus + 1, sizeof *self->devices);
    self->queues = run_allocate(run, (size_t)self->gpus + 1, sizeof *self->queues);
    /* Backwards, so that the first device ends up current. */
    for (int worker = self->gpus - 1; worker >= 0; worker--)
        if (!open_queue(self, worker))
            return false;
    self->helper_count = helper_count();
    self->helpers = fixture_start_team(self, self->helper_count);
    if (!self->helpers)
        return false;
    self->parts = fixture_allocate(self, PLACE_PINNED, GPU_REFERENCE_PARTS * sizeof(reference));
    return self->parts != NULL;
}

bool fixture_has_gpu(fixture *self, const char *otherwise) {
    if (self->gpus == 0) {
        result_left_out(self->run, "%s. There is no GPU: %s.", otherwise,
                        gpupool_no_gpu_reason(self->pool));
    }
    return self->gpus > 0;
}

bool fixture_close(fixture *self) {
    team_stop(self->helpers);
    for (int worker = 0; worker < self->gpus; worker++)
        if (self->queues[worker].stream && gpu_runtime.use_device(self->devices[worker]) == 0)
            gpu_runtime.close_queue(&self->queues[worker]);
    const bool closed = run_close_pool(self->run, self->pool);
    while (self->pageable_count > 0)
        free(self->pageable[--self->pageable_count]);
    *self = (fixture){.run = self->run};
    return closed;
}
