/* Copies of one large buffer, against CUDA's own. */
#include "peers/peers.h"

/* Uploads go from the first half of the host's buffer to that of the device's, and downloads from
 * the second half of the device's to that of the host's. */
typedef struct copies {
    peers *shared;
    int host_place;
    size_t count;
    gpupool_transfer transfers[2];
    int destinations[2];
    gpu_queue queues[2];
} copies;

static bool clear_destinations(bench_run *run, void *context) {
    (void)run;
    const copies *const work = context;
    bool cleared = true;
    for (size_t index = 0; index < work->count && cleared; index++) {
        const gpupool_transfer *const transfer = &work->transfers[index];
        cleared = array_clear(&work->shared->rig, work->destinations[index], transfer->to,
                              transfer->bytes);
    }
    return cleared;
}

static bool check_destinations(bench_run *run, void *context) {
    (void)run;
    const copies *const work = context;
    bool right = true;
    for (size_t index = 0; index < work->count && right; index++) {
        const gpupool_transfer *const transfer = &work->transfers[index];
        right = array_verify(&work->shared->rig, work->destinations[index], PEERS_DOUBLES,
                             transfer->to, transfer->bytes);
    }
    return right;
}

static bool copy_in_pool(bench_run *run, void *context, trial *figures) {
    (void)run;
    (void)figures;
    const copies *const work = context;
    rig *const owner = &work->shared->rig;
    gpupool_status status = GPUPOOL_OK;
    for (size_t index = 0; index < work->count && status == GPUPOOL_OK; index++) {
        status = gpupool_submit_copy(owner->pool, &work->transfers[index], NULL, NULL);
    }
    return rig_drain(owner, rig_check(owner, status));
}

static bool copy_with_cuda(bench_run *run, void *context, trial *figures) {
    (void)run;
    (void)figures;
    const copies *const work = context;
    const gpupool_transfer *const transfers = work->transfers;
    if (work->host_place == PLACE_PAGEABLE) {
        return rig_cuda(&work->shared->rig,
                        gpu_runtime.copy(transfers->to, transfers->from, transfers->bytes));
    }
    int error = 0;
    for (size_t index = 0; index < work->count && !error; index++) {
        error = gpu_runtime.copy_async(transfers[index].to, transfers[index].from,
                                       transfers[index].bytes, work->queues[index].stream);
    }
    for (size_t index = 0; index < work->count && !error; index++) {
        error = gpu_runtime.spin(&work->queues[index]);
    }
    return rig_cuda(&work->shared->rig, error);
}

static void compare_copies(copies *work, const char *name, bool up, bool down, double target) {
    peers *const self = work->shared;
    const size_t bytes = self->transfer;
    char *const host = peers_buffer(self, work->host_place);
    char *const device = peers_buffer(self, 0);
    work->count = 0;
    if (up) {
        work->destinations[work->count] = 0;
        work->transfers[work->count++] =
            *GPUPOOL_TRANSFER(.to = device, .from = host, .bytes = bytes);
    }
    if (down) {
        work->destinations[work->count] = work->host_place;
        work->transfers[work->count++] =
            *GPUPOOL_TRANSFER(.to = host + bytes, .from = device + bytes, .bytes = bytes);
    }
    const char *const peer = work->host_place == PLACE_PINNED ? "cudaMemcpyAsync" : "cudaMemcpy";
    variant sides[] = {
        {name, clear_destinations, copy_in_pool, check_destinations, work},
        {peer, clear_destinations, copy_with_cuda, check_destinations, work},
    };
    if (measure(self->run, sides, 2)) {
        peers_compare(self, &(comparison){.name = name,
                                          .peer_name = peer,
                                          .target = target,
                                          .ours = sides[0].seconds,
                                          .peer = sides[1].seconds,
                                          .bytes = (double)(bytes * work->count)});
    }
    peers_settle(self, name);
}

static bool fill_sources(peers *self, int host_place) {
    char *const device = peers_buffer(self, 0);
    return device && peers_doubles(self, host_place, self->transfer) &&
           array_fill(&self->rig, 0, PEERS_DOUBLES, device + self->transfer, self->transfer);
}

void rows_copy_pinned(peers *self) {
    copies work = {.shared = self, .host_place = PLACE_PINNED, .queues = {self->rig.queues[0]}};
    if (fill_sources(self, PLACE_PINNED) &&
        rig_cuda(&self->rig, gpu_runtime.open_queue(&work.queues[1]))) {
        compare_copies(&work, "up", true, false, 0.98);
        compare_copies(&work, "down", false, true, 0.98);
        compare_copies(&work, "both", true, true, 0.98);
        gpu_runtime.close_queue(&work.queues[1]);
    }
}

void rows_copy_pageable(peers *self) {
    copies work = {.shared = self, .host_place = PLACE_PAGEABLE};
    if (fill_sources(self, PLACE_PAGEABLE)) {
        compare_copies(&work, "up", true, false, 4);
        compare_copies(&work, "down", false, true, 2.5);
    }
}
