/* Creating a pool, and what it says of itself. */
#include "common.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>

static void refuse(const gpupool_config *config, gpupool_status status, const char *words) {
    const gpupool_config fitted = test_config(config);
    gpupool *pool = (gpupool *)&pool;
    assert_error(gpupool_create(&fitted, &pool), status, words);
    assert_null(pool);
}

TEST(the_version_and_every_status_have_a_name, ON_HOST) {
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", GPUPOOL_VERSION_MAJOR, GPUPOOL_VERSION_MINOR,
             GPUPOOL_VERSION_PATCH);
    assert_string_equal(gpupool_version(), version);
    assert_string_equal(gpupool_status_name(GPUPOOL_OK), "GPUPOOL_OK");
    assert_string_equal(gpupool_status_name(GPUPOOL_ERROR_FORKED), "GPUPOOL_ERROR_FORKED");
    for (gpupool_status status = GPUPOOL_ERROR_INVALID; status <= GPUPOOL_ERROR_FORKED; status++) {
        assert_contains(gpupool_status_name(status), "GPUPOOL_ERROR_");
        assert_string_not_equal(gpupool_status_name(status), gpupool_status_name(status - 1));
    }
    assert_non_null(gpupool_status_name((gpupool_status)1000));
    assert_non_null(gpupool_last_error());
}

TEST(a_null_config_gives_a_pool_that_works, ON_ALL) {
    gpupool *pool = NULL;
    assert_ok(gpupool_create(NULL, &pool));
    assert_true(gpupool_gpu_count(pool) >= test_device_count());
    assert_true(gpupool_worker_count(pool) > gpupool_gpu_count(pool));
    assert_int_equal(gpupool_no_gpu_reason(pool) == NULL, gpupool_gpu_count(pool) > 0);
    check_usable(pool);
    assert_ok(gpupool_destroy(pool));
}

TEST(null_arguments_are_refused, ON_HOST) {
    void *pointer = NULL;
    gpupool_result result;
    assert_ok(gpupool_destroy(NULL));
    assert_error(gpupool_create(NULL, NULL), GPUPOOL_ERROR_INVALID, "pool");
    assert_error(gpupool_drain(NULL), GPUPOOL_ERROR_INVALID, "pool");
    assert_error(gpupool_alloc(NULL, GPUPOOL_ALLOCATION(.bytes = 1), &pointer),
                 GPUPOOL_ERROR_INVALID, "pool");
    assert_error(gpupool_reduce(NULL, GPUPOOL_REDUCTION(.n = 0), &result), GPUPOOL_ERROR_INVALID,
                 "pool");
    assert_error(gpupool_copy(NULL, GPUPOOL_TRANSFER(.bytes = 0)), GPUPOOL_ERROR_INVALID, "pool");
    assert_error(gpupool_get_counters(NULL, 0, GPUPOOL_COUNTERS()), GPUPOOL_ERROR_INVALID, "pool");
    assert_error(gpupool_job_wait(NULL, 0), GPUPOOL_ERROR_INVALID, "job");
    gpupool_job_release(NULL);

    gpupool *pool = test_pool(NULL);
    assert_error(gpupool_reduce(pool, NULL, &result), GPUPOOL_ERROR_INVALID, "reduction");
    assert_error(gpupool_copy(pool, NULL), GPUPOOL_ERROR_INVALID, "transfer");
    assert_error(gpupool_copy_segments(pool, NULL), GPUPOOL_ERROR_INVALID, "distribution");
    assert_error(gpupool_launch(pool, NULL), GPUPOOL_ERROR_INVALID, "call");
    assert_error(gpupool_launch(pool, GPUPOOL_CALL(.on = 0)), GPUPOOL_ERROR_INVALID, "function");
    assert_error(gpupool_alloc(pool, NULL, &pointer), GPUPOOL_ERROR_INVALID, "allocation");
    assert_error(gpupool_alloc(pool, GPUPOOL_ALLOCATION(.bytes = 1), NULL), GPUPOOL_ERROR_INVALID,
                 "pointer");
    assert_error(gpupool_get_worker_info(pool, 0, NULL), GPUPOOL_ERROR_INVALID, "info");
    assert_error(gpupool_get_counters(pool, 0, NULL), GPUPOOL_ERROR_INVALID, "counters");
    check_usable(pool);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_bad_config_is_refused_by_name, ON_ONE_DEVICE) {
    const gpupool_status invalid = GPUPOOL_ERROR_INVALID;
    refuse(GPUPOOL_CONFIG(.gpus = (gpupool_gpu_use)7), invalid, "gpus");
    refuse(GPUPOOL_CONFIG(.host_workers = -1), invalid, "host_workers");
    refuse(GPUPOOL_CONFIG(.compute_lanes = -1), invalid, "compute_lanes");
    refuse(GPUPOOL_CONFIG(.threads = (gpupool_thread_policy)99), invalid, "threads");
    refuse(GPUPOOL_CONFIG(.memory = (gpupool_memory_policy)99), invalid, "memory");
    refuse(GPUPOOL_CONFIG(.cpus = "3-1"), invalid, "cpus");
    refuse(GPUPOOL_CONFIG(.devices = (int[]){0}, .device_count = -1), invalid, "device_count");
    refuse(GPUPOOL_CONFIG(.gpus = GPUPOOL_GPUS_NONE, .devices = (int[]){0}, .device_count = 1),
           invalid, "devices");
    gpupool *pool = NULL;
    assert_error(gpupool_create(GPUPOOL_CONFIG(.device_count = 1), &pool), invalid, "devices");
}

TEST(a_config_beyond_the_limits_is_refused, ON_ONE_DEVICE) {
    static const int devices[GPUPOOL_MAX_GPU_WORKERS + 1];
    const gpupool_status limit = GPUPOOL_ERROR_LIMIT;
    refuse(GPUPOOL_CONFIG(.host_workers = GPUPOOL_MAX_HOST_WORKERS + 1), limit, "host_workers");
    refuse(GPUPOOL_CONFIG(.compute_lanes = GPUPOOL_MAX_COMPUTE_LANES + 1), limit, "compute_lanes");
    refuse(GPUPOOL_CONFIG(.queue_depth = GPUPOOL_MAX_QUEUE_DEPTH + 1), limit, "queue_depth");
    refuse(GPUPOOL_CONFIG(.gpus = GPUPOOL_GPUS_REQUIRED, .devices = devices,
                          .device_count = COUNT(devices)),
           limit, "device_count");
}

TEST(a_variable_counts_only_where_the_config_is_silent, ON_HOST) {
    const gpupool_config *silent = GPUPOOL_CONFIG(.gpus = GPUPOOL_GPUS_NONE);
    gpupool *pool = NULL;
    setenv("GPUPOOL_HOST_WORKERS", "many", 1);
    assert_error(gpupool_create(silent, &pool), GPUPOOL_ERROR_INVALID, "GPUPOOL_HOST_WORKERS");
    setenv("GPUPOOL_HOST_WORKERS", "5", 1);
    assert_ok(gpupool_create(silent, &pool));
    assert_int_equal(gpupool_worker_count(pool), 5);
    assert_ok(gpupool_destroy(pool));
    pool = test_pool_of(3, NULL);
    assert_int_equal(gpupool_worker_count(pool), 3);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_missing_device_is_named, ON_ALL) {
    refuse(GPUPOOL_CONFIG(.gpus = GPUPOOL_GPUS_REQUIRED, .devices = (int[]){99}, .device_count = 1),
           GPUPOOL_ERROR_NO_DEVICE, test_on(ON_GPUS) ? "99" : "GPU");
    gpupool *pool = NULL;
    assert_status(gpupool_create(GPUPOOL_CONFIG(.devices = (int[]){99}, .device_count = 1), &pool),
                  GPUPOOL_ERROR_NO_DEVICE);
}

TEST(a_config_may_be_shorter_or_longer, ON_HOST) {
    struct {
        gpupool_config known;
        uint64_t future;
    } longer = {.known = test_config(NULL)};
    gpupool *pool = NULL;
    longer.known.size = sizeof longer;
    assert_ok(gpupool_create(&longer.known, &pool));
    assert_ok(gpupool_destroy(pool));
    longer.future = 1;
    assert_error(gpupool_create(&longer.known, &pool), GPUPOOL_ERROR_INVALID, "config");
    longer.known.size = 0;
    assert_error(gpupool_create(&longer.known, &pool), GPUPOOL_ERROR_INVALID, "size");

    longer.known.size = offsetof(gpupool_config, compute_lanes);
    longer.known.compute_lanes = -1;
    assert_ok(gpupool_create(&longer.known, &pool));
    assert_int_equal(gpupool_worker_count(pool), 2);
    assert_ok(gpupool_destroy(pool));
}

TEST(reserved_fields_must_be_zero, ON_HOST) {
    const double x = 1;
    double y = 0;
    gpupool_result result;
    gpupool *pool = NULL;
    const gpupool_status invalid = GPUPOOL_ERROR_INVALID;
    assert_error(gpupool_create(GPUPOOL_CONFIG(.reserved[1] = 1), &pool), invalid,
                 "config.reserved");
    pool = test_pool(NULL);
    assert_error(gpupool_reduce(pool, GPUPOOL_REDUCTION(.x = &x, .n = 1, .reserved = 1), &result),
                 invalid, "reduction.reserved");
    assert_error(
        gpupool_copy(pool, GPUPOOL_TRANSFER(.to = &y, .from = &x, .bytes = 8, .reserved = 1)),
        invalid, "transfer.reserved");
    assert_error(gpupool_launch(pool, GPUPOOL_CALL(.function = test_launch_nothing, .reserved = 1)),
                 invalid, "call.reserved");
    assert_error(gpupool_submit_launch(pool, GPUPOOL_CALL(.function = test_launch_nothing),
                                       GPUPOOL_OPTIONS(.reserved[6] = 1), NULL),
                 invalid, "options.reserved");
    assert_ok(gpupool_destroy(pool));
}

TEST(a_shorter_struct_is_neither_read_nor_written_past_its_end, ON_HOST) {
    gpupool *pool = test_pool(NULL);
    char to[2] = {0};
    gpupool_transfer transfer = {.size = offsetof(gpupool_transfer, rows),
                                 .to = to,
                                 .from = "ab",
                                 .bytes = 1,
                                 .rows = 2,
                                 .on = -5};
    assert_ok(gpupool_copy(pool, &transfer));
    assert_string_equal(to, "a");

    gpupool_worker_info info = {.size = offsetof(gpupool_worker_info, device), .device = 77};
    assert_ok(gpupool_get_worker_info(pool, 0, &info));
    assert_string_equal(info.name, "host");
    assert_int_equal(info.device, 77);
    assert_int_equal(info.size, offsetof(gpupool_worker_info, device));
    assert_ok(gpupool_destroy(pool));
}

TEST(workers_describe_themselves, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    const int gpus = test_device_count();
    assert_int_equal(gpupool_gpu_count(pool), gpus);
    assert_int_equal(gpupool_worker_count(pool), gpus + 2);
    for (int worker = 0; worker < gpus; worker++) {
        const gpupool_worker_info info = info_of(pool, worker);
        assert_int_equal(info.device, worker);
        assert_int_equal(strstr(info.name, "stand-in") != NULL, test_on(ON_STANDIN));
        assert_int_equal(strlen(info.pci_bus_id), strlen("0000:3b:00.0"));
        assert_true(info.memory_bytes > 0 && info.placed && !info.faulted);
        assert_in_range(info.stream_count, 3, 8);
        assert_string_equal(info.actual_cpus, info.asked_cpus);
        assert_string_not_equal(info.memory_nodes, "");
    }
    const gpupool_worker_info host = info_of(pool, gpus + 1);
    assert_int_equal(host.device, -1);
    assert_string_equal(host.name, "host");
    assert_string_equal(host.pci_bus_id, "");
    assert_string_not_equal(host.asked_cpus, "");
    assert_error(gpupool_get_worker_info(pool, gpus + 2, GPUPOOL_WORKER_INFO()),
                 GPUPOOL_ERROR_INVALID, "worker");
    assert_error(gpupool_get_counters(pool, -1, GPUPOOL_COUNTERS()), GPUPOOL_ERROR_INVALID,
                 "worker");
    assert_ok(gpupool_destroy(pool));
}

typedef struct sighting {
    pthread_t thread;
    char name[16];
    cpu_set_t cpus;
    gpupool_context context;
} sighting;

static int look_around(const gpupool_context *context, void *argument) {
    sighting *seen = argument;
    seen->thread = pthread_self();
    seen->context = *context;
    return pthread_getname_np(seen->thread, seen->name, sizeof seen->name) ||
           sched_getaffinity(0, sizeof seen->cpus, &seen->cpus);
}

static sighting visit(gpupool *pool, int worker) {
    sighting seen;
    assert_ok(gpupool_launch(pool, GPUPOOL_CALL(.function = look_around, .argument = &seen,
                                                .on = GPUPOOL_WORKER(worker))));
    assert_int_equal(seen.context.worker, worker);
    return seen;
}

TEST(each_worker_is_one_named_thread_for_the_pools_life, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    sighting before = {.thread = pthread_self()};
    for (int worker = 0; worker < gpupool_worker_count(pool); worker++) {
        const sighting seen = visit(pool, worker);
        assert_contains(seen.name, "gpupool");
        assert_string_not_equal(seen.name, before.name);
        assert_false(pthread_equal(seen.thread, before.thread));
        assert_true(pthread_equal(seen.thread, visit(pool, worker).thread));
        assert_string_not_equal(info_of(pool, worker).actual_cpus, "");
        before = seen;
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(no_thread_of_the_pool_takes_a_signal_or_outlives_it, ON_HOST | ON_STANDIN) {
    gpupool *pool = test_pool(NULL);
    check_usable(pool);
    const thread_census census = take_census();
    assert_true(census.pool_threads > test_device_count());
    assert_int_equal(census.open_to_signals, 0);
    sigset_t ours;
    pthread_sigmask(SIG_SETMASK, NULL, &ours);
    assert_false(sigismember(&ours, SIGINT));
    assert_ok(gpupool_destroy(pool));
    await_no_pool_threads();
}

TEST(host_workers_start_on_first_need, ON_ONE_GPU) {
    gpupool *pool = test_pool(NULL);
    const int last = gpupool_worker_count(pool) - 1;
    assert_string_equal(info_of(pool, last).actual_cpus, "");
    const sighting seen = visit(pool, last);
    assert_null(seen.context.stream);
    assert_int_equal(seen.context.device, -1);
    assert_string_not_equal(info_of(pool, last).actual_cpus, "");
    assert_ok(gpupool_destroy(pool));
}

TEST(a_worker_runs_on_the_cpu_it_was_given, ON_ONE_GPU) {
    cpu_set_t ours;
    assert_int_equal(sched_getaffinity(0, sizeof ours, &ours), 0);
    int cpu = CPU_SETSIZE - 1;
    while (!CPU_ISSET(cpu, &ours))
        cpu--;
    char list[16];
    snprintf(list, sizeof list, "%d", cpu);
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.cpus = list));
    const sighting seen = visit(pool, 0);
    assert_true(CPU_COUNT(&seen.cpus) == 1 && CPU_ISSET(cpu, &seen.cpus));
    assert_string_equal(info_of(pool, 0).actual_cpus, list);
    assert_ok(gpupool_destroy(pool));
    cpu_set_t after;
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_EQUAL(&ours, &after));
}

TEST(a_device_listed_twice_has_two_workers, ON_GPUS) {
    const int device = test_device_count() - 1;
    gpupool *pool =
        test_pool(GPUPOOL_CONFIG(.devices = (int[]){device, device}, .device_count = 2));
    assert_int_equal(gpupool_gpu_count(pool), 2);
    const sighting first = visit(pool, 0);
    const sighting second = visit(pool, 1);
    assert_true(first.context.device == device && second.context.device == device);
    assert_ptr_not_equal(first.context.stream, second.context.stream);
    assert_string_equal(info_of(pool, 0).pci_bus_id, info_of(pool, 1).pci_bus_id);
    gpupool_peer_path path = GPUPOOL_PEER_BROKEN;
    assert_ok(gpupool_get_peer_path(pool, 0, 1, &path));
    assert_int_equal(path, GPUPOOL_PEER_SAME_DEVICE);
    check_usable(pool);
    assert_ok(gpupool_destroy(pool));
}

TEST(destroy_finishes_accepted_work, ON_ALL) {
    enum {
        N = 100000,
        JOBS = 20
    };
    double sum = 0;
    double *x = whole_numbers(N, 1, &sum);
    gpupool_result results[JOBS] = {0};
    gpupool *pool = test_pool(NULL);
    const double *resident = test_clone(pool, TEST_DEVICE, 0, x, N * sizeof *x);
    for (size_t i = 0; i < JOBS; i++)
        assert_ok(gpupool_submit_reduce(pool, GPUPOOL_REDUCTION(.x = i % 2 ? x : resident, .n = N),
                                        NULL, &results[i], NULL));
    assert_ok(gpupool_destroy(pool));
    for (size_t i = 0; i < JOBS; i++)
        assert_true(results[i].value == sum);
    free(x);
}
