/* The helpers that cases call. */
#include "harness.h"
#include "backend.h"

#include <errno.h>
#include <string.h>
#include <time.h>

void test_check_contains(const char *text, const char *words, const char *file, int line) {
    if (!text || !strstr(text, words))
        test_fail("%s:%d: \"%s\" does not contain \"%s\"", file, line, text ? text : "(null)",
                  words);
}

void test_check_status(gpupool_status actual, gpupool_status expected, const char *words,
                       const char *call, const char *file, int line) {
    if (actual != expected) {
        test_fail("%s:%d: %s gave %s, not %s: %s", file, line, call, gpupool_status_name(actual),
                  gpupool_status_name(expected), actual ? gpupool_last_error() : "no error");
    }
    if (words)
        test_check_contains(gpupool_last_error(), words, file, line);
}

int test_device_count(void) {
    return test_on(ON_GPUS) ? backend_device_count() : 0;
}

gpupool_config test_config(const gpupool_config *config) {
    static const int first_device = 0;
    gpupool_config fitted = config ? *config : *GPUPOOL_CONFIG(.devices = NULL);
    if (fitted.gpus == GPUPOOL_GPUS_AUTO)
        fitted.gpus = test_on(ON_HOST) ? GPUPOOL_GPUS_NONE : GPUPOOL_GPUS_REQUIRED;
    if (fitted.host_workers == 0)
        fitted.host_workers = 2;
    if (fitted.gpus == GPUPOOL_GPUS_NONE || !test_on(ON_REAL_GPU))
        return fitted;
    backend_prepare();
    if (!fitted.devices) {
        fitted.devices = &first_device;
        fitted.device_count = 1;
    }
    return fitted;
}

gpupool *test_pool(const gpupool_config *config) {
    const gpupool_config fitted = test_config(config);
    gpupool *pool = NULL;
    assert_ok(gpupool_create(&fitted, &pool));
    return pool;
}

gpupool *test_pool_of(int workers, const gpupool_config *config) {
    gpupool_config sized = config ? *config : *GPUPOOL_CONFIG(.devices = NULL);
    const int device_count = test_device_count();
    if (device_count == 0) {
        sized.host_workers = workers;
        return test_pool(&sized);
    }
    int devices[GPUPOOL_MAX_GPU_WORKERS];
    assert_in_range(workers, 1, GPUPOOL_MAX_GPU_WORKERS);
    for (int i = 0; i < workers; i++)
        devices[i] = i % device_count;
    sized.devices = devices;
    sized.device_count = workers;
    return test_pool(&sized);
}

int test_worker_count(const gpupool *pool) {
    const int gpus = gpupool_gpu_count(pool);
    return gpus > 0 ? gpus : gpupool_worker_count(pool);
}

gpupool_counters test_counters(gpupool *pool, int worker) {
    gpupool_counters *counters = GPUPOOL_COUNTERS();
    assert_ok(gpupool_get_counters(pool, worker, counters));
    return *counters;
}

gpupool_status test_finish(gpupool_job *job) {
    const gpupool_status status = gpupool_job_wait(job, GPUPOOL_FOREVER);
    gpupool_job_release(job);
    return status;
}

gpupool_job *test_hold(gpupool *pool, int worker, test_gate *gate) {
    gpupool_job *job = NULL;
    const gpupool_call *call =
        GPUPOOL_CALL(.function = test_launch_hold, .argument = gate, .on = GPUPOOL_WORKER(worker));
    assert_ok(gpupool_submit_launch(pool, call, NULL, &job));
    test_gate_await(gate);
    return job;
}

/* SplitMix64. */
uint64_t test_random(uint64_t *state) {
    *state += 0x9e3779b97f4a7c15U;
    uint64_t bits = *state;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

void test_random_bytes(void *bytes, size_t count, uint64_t seed) {
    char *next = bytes;
    for (; count >= sizeof seed; count -= sizeof seed, next += sizeof seed) {
        const uint64_t word = test_random(&seed);
        memcpy(next, &word, sizeof word);
    }
    while (count-- > 0)
        *next++ = (char)test_random(&seed);
}

int64_t test_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void test_sleep_ns(int64_t duration_ns) {
    struct timespec left = {duration_ns / 1000000000, duration_ns % 1000000000};
    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}
