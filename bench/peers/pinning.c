/* Allocating pinned memory: how long it takes, and how long it holds up another thread's copies.
 * Each trial has a pool of its own, so that no allocation comes from a cache. */
#include "gpu/transfers.h"
#include "peers/peers.h"

#include <pthread.h>

enum {
    URGENT_BYTES = 4096
};

static const double STALL_LIMIT_SECONDS = 0.060;

typedef struct pinning {
    peers *shared;
    size_t bytes;
    gpupool *pool;
    void *memory;
    atomic_bool done; /* the other thread's allocation has returned */
} pinning;

static bool open_pool(void *context) {
    pinning *const work = context;
    work->memory = NULL;
    work->pool = peers_new_pool(work->shared, work->shared->fixture.host_workers);
    return work->pool != NULL;
}

static bool close_pool(pinning *work) {
    const gpupool_status status = gpupool_destroy(work->pool);
    work->pool = NULL;
    return fixture_check(&work->shared->fixture, status);
}

static bool allocate_in_pool(void *context, trial *figures) {
    (void)figures;
    pinning *const work = context;
    const gpupool_allocation *const wanted =
        GPUPOOL_ALLOCATION(.bytes = work->bytes, .kind = GPUPOOL_PINNED);
    return fixture_check(&work->shared->fixture, gpupool_alloc(work->pool, wanted, &work->memory));
}

static bool allocate_with_cuda(void *context, trial *figures) {
    (void)figures;
    pinning *const work = context;
    return fixture_cuda(&work->shared->fixture,
                        gpu_runtime.allocate_pinned(&work->memory, work->bytes));
}

/* A kernel can write the memory's last bytes only if they are pinned. */
static bool is_pinned(const pinning *work) {
    fixture *const owner = &work->shared->fixture;
    char *const end = (char *)work->memory + work->bytes - URGENT_BYTES;
    return array_fill(owner, 0, RANDOM_DOUBLES, end, URGENT_BYTES) &&
           array_verify(owner, PLACE_PINNED, RANDOM_DOUBLES, end, URGENT_BYTES);
}

static bool check_and_close(void *context) {
    const bool right = is_pinned(context);
    return close_pool(context) && right;
}

static bool check_and_free(void *context) {
    const pinning *const work = context;
    const bool right = is_pinned(work);
    return fixture_cuda(&work->shared->fixture, gpu_runtime.free_pinned(work->memory)) && right;
}

static size_t size_that_fits(peers *self, size_t wanted) {
    const size_t room = fixture_room(&self->fixture, PLACE_PINNED);
    return halve_to_fit(self->quick ? wanted / KIB : wanted, room, MIB);
}

void rows_memory_pin(peers *self) {
    pinning work = {.shared = self, .bytes = size_that_fits(self, 8 * GIB)};
    const comparison sides = {
        .name = "allocate",
        .target = 6,
        .ours = {"pool", open_pool, allocate_in_pool, check_and_close, &work},
        .peer = {"cudaHostAlloc", NULL, allocate_with_cuda, check_and_free, &work},
        .without_spinning = true,
        .note = run_quantity(self->run, (double)work.bytes, UNIT_BYTES),
    };
    peers_compare(self, sides, peers_few_rounds(self));
    close_pool(&work);
}

static void *allocate_beside(void *context) {
    pinning *const work = context;
    allocate_in_pool(work, NULL);
    work->done = true;
    return NULL;
}

static bool copy_urgently(const pinning *work, const copy_spec *data, trial *longest) {
    fixture *const owner = &work->shared->fixture;
    const gpupool_transfer *const copy =
        GPUPOOL_TRANSFER(.to = data->to, .from = data->from, .bytes = URGENT_BYTES);
    gpupool_job *job = NULL;
    trial times = {0};
    const stopwatch watch = stopwatch_start();
    const bool copied =
        fixture_check(owner,
                      gpupool_submit_copy(work->pool, copy,
                                          GPUPOOL_OPTIONS(.priority = GPUPOOL_URGENT), &job)) &&
        fixture_finish(owner, &job);
    stopwatch_stop(watch, 1, &times);
    if (times.seconds > longest->seconds)
        *longest = times;
    return copied;
}

/* Copies follow each other for as long as the allocation lasts, and the longest one counts. */
static bool time_longest_copy(void *context, trial *figures) {
    pinning *const work = context;
    peers *const self = work->shared;
    const copy_spec data = {.to = peers_buffer(self, 0), .from = self->outputs, .place = 0};
    pthread_t thread;
    work->done = false;
    if (!data.to ||
        !array_fill(&self->fixture, PLACE_PINNED, RANDOM_DOUBLES, self->outputs, URGENT_BYTES) ||
        !copy_urgently(work, &data, &(trial){0}) ||
        !array_clear(&self->fixture, 0, data.to, URGENT_BYTES))
        return false;
    if (pthread_create(&thread, NULL, allocate_beside, work) != 0)
        return fixture_fail(&self->fixture, "cannot start a thread");
    bool copied = copy_urgently(work, &data, figures);
    while (copied && !work->done)
        copied = copy_urgently(work, &data, figures);
    pthread_join(thread, NULL);
    return copied && work->memory &&
           array_verify(&self->fixture, 0, RANDOM_DOUBLES, data.to, URGENT_BYTES);
}

void rows_memory_stall(peers *self) {
    pinning work = {.shared = self, .bytes = size_that_fits(self, GIB)};
    variant side = {"urgent copies", open_pool, time_longest_copy, check_and_close, &work};
    if (measure(self->run, &side, 1)) {
        const char *const note =
            run_format(self->run, "the longest copy while %s is allocated",
                       run_quantity(self->run, (double)work.bytes, UNIT_BYTES));
        result_row *const row =
            peers_add_limit_row(self, "urgent copy", series_median(&side.seconds),
                                STALL_LIMIT_SECONDS, UNIT_SECONDS, note);
        row_number(row, "ours_cpu", series_median(&side.cpu_seconds));
    }
    close_pool(&work);
}
