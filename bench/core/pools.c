#include "core/pools.h"

#include "core/cuda_info.h"
#include "core/document.h"
#include "core/lifetime.h"
#include "core/nvml.h"
#include "core/room.h"

#include <string.h>

static gpupool_worker_info worker_info(gpupool *pool, int worker) {
    gpupool_worker_info info = *GPUPOOL_WORKER_INFO();
    if (gpupool_get_worker_info(pool, worker, &info) != GPUPOOL_OK)
        info = (gpupool_worker_info){.name = "", .pci_bus_id = "", .device = -1};
    return info;
}

void run_note_device(bench_run *run, const char *name, const char *pci_bus_id,
                     uint64_t memory_bytes) {
    json_t *machine = json_object_get(run->document, "machine");
    const json_t *devices = json_object_get(machine, "devices");
    if (strcasestr(name, "stand-in"))
        row_boolean(result_fields(run), "hardware", false);
    for (size_t i = 0; i < json_array_size(devices); i++)
        if (strcmp(text_at(json_array_get(devices, i), "pci_bus_id"), pci_bus_id) == 0)
            return;
    if (json_array_size(devices) == 0) {
        row_text((result_row *)machine, "driver_version", nvml_driver_version(run));
        row_text((result_row *)machine, "cuda_driver_version", cuda_driver_version(run));
        row_text((result_row *)machine, "cuda_runtime_version", cuda_runtime_version(run));
    }
    result_row *device = row_add_child((result_row *)machine, "devices");
    row_text(device, "name", name);
    row_text(device, "pci_bus_id", pci_bus_id);
    row_text(device, "uuid", cuda_find_gpu(run, pci_bus_id).uuid);
    row_integer(device, "memory_bytes", (int64_t)memory_bytes);
}

gpupool *run_create_pool(bench_run *run, const gpupool_config *config) {
    gpupool_config wanted = config ? *config : *GPUPOOL_CONFIG(.devices = NULL);
    const integer_list *devices = &run->settings.devices;
    if (wanted.device_count == 0 && wanted.gpus != GPUPOOL_GPUS_NONE && devices->count > 0) {
        wanted.devices = devices->values;
        wanted.device_count = (int)devices->count;
    }
    if (wanted.host_workers == 0)
        wanted.host_workers = run->settings.host_workers;

    if (!run_has_room_for_pool(run, &wanted))
        return NULL;

    gpupool *pool;
    run_progress(run, "starting the pool");
    const gpupool_status status = gpupool_create(&wanted, &pool);
    const bool asked_for_gpus = wanted.device_count > 0 || wanted.gpus == GPUPOOL_GPUS_REQUIRED;
    if (status == GPUPOOL_ERROR_INVALID || status == GPUPOOL_ERROR_LIMIT ||
        (status == GPUPOOL_ERROR_NO_DEVICE && asked_for_gpus))
        run_reject(run, "%s", gpupool_last_error());
    if (!run_check(run, status))
        return NULL;

    run->pools = run_grow(run, run->pools, run->pool_count, sizeof(gpupool *));
    run->pools[run->pool_count++] = pool;
    return pool;
}

void run_note_pool_devices(bench_run *run, gpupool *pool) {
    for (int worker = 0; worker < gpupool_gpu_count(pool); worker++) {
        const gpupool_worker_info info = worker_info(pool, worker);
        run_note_device(run, info.name, info.pci_bus_id, info.memory_bytes);
    }
}

gpupool *run_open_pool(bench_run *run, const gpupool_config *config) {
    gpupool *const pool = run_create_pool(run, config);
    if (pool)
        run_note_pool_devices(run, pool);
    return pool;
}

bool run_close_pool(bench_run *run, gpupool *pool) {
    for (size_t i = 0; i < run->pool_count; i++)
        if (run->pools[i] == pool)
            run->pools[i] = NULL;
    return run_check(run, gpupool_destroy(pool));
}

/* How many of the first `worker_count` workers are on `device`. */
static int workers_on(gpupool *pool, int worker_count, int device) {
    int count = 0;
    for (int worker = 0; worker < worker_count; worker++)
        count += worker_info(pool, worker).device == device;
    return count;
}

int pool_card_count(gpupool *pool, int worker_count) {
    int cards = 0;
    for (int worker = 0; worker < worker_count && worker < gpupool_gpu_count(pool); worker++)
        cards += workers_on(pool, worker, worker_info(pool, worker).device) == 0;
    return cards;
}

const char *pool_worker_name(bench_run *run, gpupool *pool, int worker) {
    const int gpu_workers = gpupool_gpu_count(pool);
    if (worker >= gpu_workers)
        return run_format(run, "host worker %d", worker);
    const int device = worker_info(pool, worker).device;
    if (workers_on(pool, gpu_workers, device) > 1)
        return run_format(run, "GPU %d (worker %d)", device, worker);
    return run_format(run, "GPU %d", device);
}

const char *pool_workers_phrase(bench_run *run, gpupool *pool, int worker_count) {
    const int cards = pool_card_count(pool, worker_count);
    if (cards == 0)
        return run_format(run, "%d host worker%s", worker_count, plural(worker_count));
    const char *gpus = run_format(run, "%d GPU%s", cards, plural(cards));
    return cards == worker_count ? gpus : run_format(run, "%d workers on %s", worker_count, gpus);
}
