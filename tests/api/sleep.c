/* Nothing busy-waits: not a waiter, not a worker, not an idle pool, and not CUDA for them. */
#include "common.h"

#include <pthread.h>
#include <sys/resource.h>
#include <time.h>

static const int64_t watch_ns = 200 * MILLISECOND;

typedef struct usage {
    int64_t cpu_ns;
    long switches;
    long own_switches;
} usage;

static usage usage_so_far(void) {
    struct timespec cpu;
    struct rusage process;
    struct rusage thread;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    getrusage(RUSAGE_SELF, &process);
    getrusage(RUSAGE_THREAD, &thread);
    return (usage){(int64_t)cpu.tv_sec * 1000 * MILLISECOND + cpu.tv_nsec, process.ru_nvcsw,
                   thread.ru_nvcsw};
}

/* Waits until the pool's threads have dealt with what they were given. One that spins never has. */
static thread_census await_stillness(void) {
    thread_census before = take_census();
    /* CUDA's threads may have taken their names from the pool's, and do wake. */
    if (test_on(ON_REAL_GPU)) {
        test_sleep_ns(watch_ns);
        return before;
    }
    for (int tries = 0; tries < 500; tries++) {
        test_sleep_ns(20 * MILLISECOND);
        const thread_census now = take_census();
        if (now.awake == 0 && now.switches == before.switches)
            return now;
        before = now;
    }
    test_fail("the pool's threads never fall asleep");
}

/* A spinning thread shows in the CPU time, and a polling one in the switches. The allowances are
 * for the threads of CUDA and of the sanitizers. */
static void check_quiet_since(usage before) {
    const usage after = usage_so_far();
    assert_in_range(after.cpu_ns - before.cpu_ns, 0, watch_ns / 10);
    assert_in_range(after.switches - before.switches, 0, 30);
    assert_in_range(after.own_switches - before.own_switches, 0, 4);
}

TEST(an_idle_pool_never_wakes, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    check_usable(pool);
    for (int worker = 0; worker < gpupool_worker_count(pool); worker++)
        assert_ok(gpupool_launch(
            pool, GPUPOOL_CALL(.function = test_launch_nothing, .on = GPUPOOL_WORKER(worker))));
    const thread_census census = await_stillness();
    const uint64_t wakeups = total_counters(pool).wakeups;
    const usage before = usage_so_far();
    test_sleep_ns(watch_ns);
    check_quiet_since(before);
    assert_int_equal(total_counters(pool).wakeups, wakeups);
    assert_true(test_on(ON_REAL_GPU) || take_census().switches == census.switches);
    assert_ok(gpupool_destroy(pool));
}

static void *drain(void *pool) {
    assert_ok(gpupool_drain(pool));
    return NULL;
}

static void *launch_when_there_is_room(void *pool) {
    assert_ok(gpupool_launch(pool, GPUPOOL_CALL(.function = test_launch_nothing)));
    return NULL;
}

TEST(workers_waiters_and_submitters_sleep_while_a_job_runs, ON_ALL) {
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.queue_depth = 2));
    char *device = test_alloc(pool, TEST_DEVICE, 0, KIB);
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, 0, gate);
    gpupool_job *follower = submit_copy(pool, device, device + 1, 1, held);
    pthread_t threads[2];
    assert_int_equal(pthread_create(&threads[0], NULL, drain, pool), 0);
    assert_int_equal(pthread_create(&threads[1], NULL, launch_when_there_is_room, pool), 0);
    await_stillness();

    const usage before = usage_so_far();
    assert_status(gpupool_job_wait(follower, watch_ns), GPUPOOL_ERROR_TIMEOUT);
    check_quiet_since(before);

    test_gate_open(gate);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_ok(test_finish(follower));
    assert_ok(test_finish(held));
    assert_ok(gpupool_destroy(pool));
    test_gate_destroy(gate);
}

#if TEST_HAS_STANDIN
TEST(a_blocking_launch_waits_once_and_wakes_no_completion_thread, ON_STANDIN_1) {
    enum {
        LAUNCHES = 50
    };
    int64_t duration_ns = 150000;
    const gpupool_call *call = GPUPOOL_CALL(.function = test_launch_busy, .argument = &duration_ns);
    gpupool *pool = test_pool(NULL);
    assert_ok(gpupool_launch(pool, call));
    const thread_census before = await_stillness();
    const uint64_t waits = standin_call_count("cuEventSynchronize");
    for (int i = 0; i < LAUNCHES; i++)
        assert_ok(gpupool_launch(pool, call));
    assert_int_not_equal(before.completion_switches, 0);
    assert_int_equal(take_census().completion_switches, before.completion_switches);
    assert_int_equal(standin_call_count("cuEventSynchronize") - waits, LAUNCHES);
    assert_int_equal(standin_call_count("cudaEventQuery"), 0);
    assert_ok(gpupool_destroy(pool));
}

/* The list passes through a staging buffer. The mean takes a second batch, to store its result. */
TEST(a_blocking_job_of_one_chunk_wakes_no_completion_thread, ON_STANDIN_1) {
    const double values[] = {1, 2, 3, 5, 0};
    gpupool *pool = test_pool(NULL);
    double *x = test_clone(pool, TEST_DEVICE, 0, values, sizeof values);
    const gpupool_array list[] = {{x, GPUPOOL_F64, 1, {1}}, {x + 2, GPUPOOL_F64, 1, {2}}};
    double sum = 0;
    const gpupool_output output = {GPUPOOL_SUM, GPUPOOL_F64, &sum};
    const gpupool_array_reduction *reduction =
        GPUPOOL_ARRAY_REDUCTION(.x = list, .array_count = 2, .outputs = &output, .output_count = 1);
    gpupool_result result;
    const gpupool_reduction *mean =
        GPUPOOL_REDUCTION(.op = GPUPOOL_MEAN, .x = x, .n = 3, .device_result = x + 4);
    assert_ok(gpupool_reduce_array(pool, reduction, NULL));
    assert_ok(gpupool_reduce(pool, mean, &result));
    const thread_census before = await_stillness();
    for (int i = 0; i < 50; i++) {
        sum = 0;
        assert_ok(gpupool_reduce_array(pool, reduction, NULL));
        assert_true(sum == 9);
        assert_ok(gpupool_reduce(pool, mean, &result));
    }
    assert_int_not_equal(before.completion_switches, 0);
    assert_int_equal(take_census().completion_switches, before.completion_switches);
    double stored = 0;
    assert_ok(
        gpupool_copy(pool, GPUPOOL_TRANSFER(.to = &stored, .from = x + 4, .bytes = sizeof stored)));
    assert_true(result.value == 2 && stored == 2);
    assert_ok(gpupool_destroy(pool));
}

/* The cards are slow, so that every wait finds its work unfinished, and the tiny jobs are more than
 * CUDA's launch queue holds. */
TEST(no_job_makes_a_cuda_call_that_spins_or_stalls, ON_STANDIN) {
    const size_t bytes = 3 * MIB;
    standin_config slow = {.device_count = test_device_count()};
    for (int i = 0; i < slow.device_count; i++)
        slow.cards[i].speed = 1;
    standin_reset(&slow);
    gpupool *pool = test_pool(NULL);
    const int last = test_worker_count(pool) - 1;
    void *zeros = calloc(1, bytes);
    char *to[TEST_MEMORY_KINDS];
    char *from[TEST_MEMORY_KINDS];
    for (test_memory_kind kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        to[kind] = test_alloc(pool, kind, last, bytes);
        from[kind] = test_clone(pool, kind, 0, zeros, bytes);
        check_sum(pool, (const double *)(void *)from[kind], bytes / sizeof(double),
                  GPUPOOL_ROUTE_GPU, 0);
    }
    for (size_t i = 0; i < COUNT(to) * COUNT(from); i++) {
        const size_t length = i % 2 ? bytes : 100;
        assert_ok(test_finish(
            submit_copy(pool, to[i / COUNT(from)], from[i % COUNT(from)], length, NULL)));
    }
    int64_t duration_ns = 10000;
    for (int i = 0; i < 3000; i++)
        assert_ok(
            gpupool_submit_launch(pool,
                                  GPUPOOL_CALL(.function = test_launch_busy,
                                               .argument = &duration_ns, .on = GPUPOOL_WORKER(0)),
                                  NULL, NULL));
    test_free(pool, TEST_DEVICE, test_alloc(pool, TEST_DEVICE, 0, 100 * MIB));
    assert_ok(gpupool_drain(pool));
    assert_int_equal(standin_get_counts().stalls, 0);
    for (test_memory_kind kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        test_free(pool, kind, to[kind]);
        test_free(pool, kind, from[kind]);
    }
    assert_ok(gpupool_destroy(pool));
    assert_int_equal(standin_get_counts().spins, 0);
    free(zeros);
}
#endif
