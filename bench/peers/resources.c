/* The pool and the buffers that the rows share, since pinning a GiB takes longer than most rows. */
#include "peers/peers.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double resident_bytes(void) {
    char line[128] = "";
    FILE *const file = fopen("/proc/self/statm", "re");
    if (!file)
        return NAN;
    const char *const second = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    fclose(file);
    return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

/* Device memory counts from an arbitrary zero, so only differences mean anything. */
static int take_footprint(bool on_gpu, footprint *held) {
    size_t free_bytes = 0;
    const int error = on_gpu ? gpu_runtime.free_memory(&free_bytes) : 0;
    *held = (footprint){.device = -(double)free_bytes, .host = resident_bytes()};
    return error;
}

bool peers_footprint(peers *self, footprint *held) {
    return fixture_cuda(&self->fixture, take_footprint(self->fixture.gpus > 0, held));
}

/* Starts CUDA on the devices that a pool would use, or on the first only, and leaves the first
 * current. A device that fails is left for the pool to explain. */
static integer_list start_cuda(const run_settings *settings, bool every_gpu, bool *started) {
    integer_list devices = settings->devices;
    int visible = 0;
    *started = gpu_runtime.count_devices && gpu_runtime.count_devices(&visible) == 0 && visible > 0;
    if (*started && devices.count == 0)
        for (; (int)devices.count < visible && devices.count < LIST_CAPACITY; devices.count++)
            devices.values[devices.count] = (int)devices.count;
    if (!every_gpu && devices.count > 1)
        devices.count = 1;
    for (size_t index = devices.count; *started && index > 0; index--)
        *started = gpu_runtime.use_device(devices.values[index - 1]) == 0;
    return devices;
}

/* Only the first pool of a process loads the kernels, so that is the one to time. */
static bool open_first_pool(peers *self, const integer_list *devices, bool on_gpu) {
    const gpupool_config *const config =
        GPUPOOL_CONFIG(.devices = devices->count ? devices->values : NULL,
                       .device_count = (int)devices->count);
    footprint before;
    footprint after;
    take_footprint(on_gpu, &before);
    const stopwatch watch = stopwatch_start();
    gpupool *const pool = run_create_pool(self->run, config);
    if (!pool)
        return false;
    self->started_gpus = gpupool_gpu_count(pool);
    stopwatch_stop(watch, self->started_gpus > 0 ? (size_t)self->started_gpus : 1,
                   &self->pool_start);
    take_footprint(on_gpu, &after);
    run_note_pool_devices(self->run, pool);

    int sharers = 1;
    for (size_t index = 1; index < devices->count; index++)
        sharers += devices->values[index] == devices->values[0];
    self->start_growth.device = (after.device - before.device) / sharers;
    self->start_growth.host = (after.host - before.host) / fmax(1, self->started_gpus);
    return run_close_pool(self->run, pool);
}

static void choose_sizes(peers *self) {
    self->large = self->quick ? 512 * KIB : 4 * GIB;
    self->transfer = self->quick ? 256 * KIB : GIB;
    const size_t device_room = self->fixture.gpus ? fixture_room(&self->fixture, 0) : SIZE_MAX;
    const size_t host_room = fixture_room(&self->fixture, PLACE_PAGEABLE);
    self->large = halve_to_fit(self->large, device_room, 64 * MIB);
    while (2 * self->transfer > self->large ||
           (4 * self->transfer > host_room && self->transfer > 32 * MIB))
        self->transfer /= 2;
}

bool peers_open(peers *self, bench_run *run, bool start_every_gpu) {
    const run_settings *const settings = run_get_settings(run);
    *self = (peers){.run = run, .fixture.run = run, .quick = settings->quick, .misses = ""};

    bool on_gpu = false;
    const double begin = wall_seconds();
    const integer_list devices = start_cuda(settings, start_every_gpu, &on_gpu);
    self->cuda_start_seconds = wall_seconds() - begin;
    const gpupool_config *const one_gpu =
        GPUPOOL_CONFIG(.devices = devices.count ? devices.values : NULL,
                       .device_count = devices.count > 0);
    if (!open_first_pool(self, &devices, on_gpu) || !fixture_open(&self->fixture, run, one_gpu))
        return false;
    choose_sizes(self);
    self->outputs = fixture_allocate(&self->fixture, PLACE_PINNED, PEERS_OUTPUT_BYTES);
    self->scratch = fixture_allocate(&self->fixture, 0, CUB_SCRATCH_BYTES);
    self->fixture.tolerant = true;
    return !atomic_load(&self->fixture.failed);
}

bool peers_close(peers *self) {
    if (self->blas)
        gpu_blas.close(self->blas);
    return fixture_close(&self->fixture);
}

gpupool *peers_new_pool(peers *self, int host_workers) {
    const gpupool_config *const config =
        GPUPOOL_CONFIG(.devices = self->fixture.gpus ? self->fixture.devices : NULL,
                       .device_count = self->fixture.gpus, .host_workers = host_workers);
    gpupool *pool = NULL;
    fixture_check(&self->fixture, gpupool_create(config, &pool));
    return pool;
}

char *peers_buffer(peers *self, int place) {
    void **const buffer = &self->buffers[-place];
    if (!*buffer)
        *buffer =
            fixture_allocate(&self->fixture, place, place == 0 ? self->large : 2 * self->transfer);
    return *buffer;
}

void *peers_doubles(peers *self, int place, size_t bytes) {
    char *const buffer = peers_buffer(self, place);
    return buffer && array_fill(&self->fixture, place, RANDOM_DOUBLES, buffer, bytes) ? buffer
                                                                                      : NULL;
}

char *peers_fill_device(peers *self, pattern source, size_t bytes) {
    char *const buffer = peers_buffer(self, 0);
    return buffer && !run_interrupted() && array_fill(&self->fixture, 0, source, buffer, bytes)
               ? buffer
               : NULL;
}

void *peers_blas(peers *self) {
    if (!self->blas && !self->no_blas) {
        const char *const failure = gpu_blas.open(self->fixture.queues[0].stream, &self->blas);
        self->no_blas = failure ? run_format(self->run, "no cuBLAS: %s", failure) : NULL;
    }
    return self->blas;
}

bool peers_blas_check(peers *self, const char *failure) {
    return !failure || fixture_fail(&self->fixture, "cuBLAS: %s", failure);
}

void peers_pause(long nanoseconds) {
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}
