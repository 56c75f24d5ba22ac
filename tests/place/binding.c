/* Pools on the machine at hand: what is bound, what is refused, and what is said about it. */
#include "helpers.h"
#include "place/kernel.h"
#include "place/place.h"
#include "refusal.h"

#include <pthread.h>
#include <stdlib.h>

#define BOTH (ON_HOST | ON_STANDIN_1)

static gp_set last_own_cpu(void) {
    const gp_set all = own_cpus();
    if (gp_set_count(&all) < 2)
        test_skip("this process has one CPU");
    gp_set last = {0};
    GP_SET_FOR_EACH (cpu, &all) {
        last = (gp_set){0};
        gp_set_add(&last, cpu);
    }
    return last;
}

static void check_runs_on(gpupool *pool, int worker, const gp_set *cpus) {
    const gp_set seen = cpus_seen_on(pool, worker);
    const gpupool_worker_info info = worker_info(pool, worker);
    const gp_set asked = set_of(info.asked_cpus);
    assert_true(gp_set_equal(&seen, cpus));
    assert_true(gp_set_equal(&asked, cpus));
    assert_string_equal(info.actual_cpus, info.asked_cpus);
    assert_true(info.placed);
}

TEST(a_worker_runs_on_the_cpus_named_and_the_caller_stays, BOTH) {
    const gp_set before = own_cpus();
    const gp_set last = last_own_cpu();
    setenv("GPUPOOL_CPUS", gp_set_brief(&last).text, 1);
    gpupool *const pool = test_pool(GPUPOOL_CONFIG(.strict_placement = true));
    check_runs_on(pool, 0, &last);
    assert_ok(gpupool_destroy(pool));
    const gp_set after = own_cpus();
    assert_true(gp_set_equal(&before, &after));
}

/* The placement alone, since a sanitizer's own thread would widen the process's mask. */
TEST(no_policy_leaves_what_taskset_gave, ON_HOST) {
    const gp_set last = last_own_cpu();
    pin_self(&last);
    gp_set given;
    assert_true(gp_process_cpus(&given));
    if (!gp_set_equal(&given, &last))
        test_skip("another thread of this process has more CPUs");
    static const gpupool_thread_policy policies[] = {GPUPOOL_THREADS_NEAR, GPUPOOL_THREADS_SOCKET,
                                                     GPUPOOL_THREADS_CORE, GPUPOOL_THREADS_NONE};
    for (size_t i = 0; i < sizeof policies / sizeof *policies; i++) {
        gp_placement *placement = NULL;
        assert_ok(gp_placement_create(GPUPOOL_CONFIG(.threads = policies[i]),
                                      (const char *[]){"0000:e0:00.0"}, 1, &placement));
        assert_int_equal(gp_placement_host_workers(placement), 1);
        for (int worker = 0; worker < 2; worker++) {
            gpupool_worker_info info;
            gp_placement_describe(placement, worker, &info);
            assert_string_equal(info.asked_cpus, gp_set_brief(&last).text);
        }
        gp_placement_destroy(placement);
    }
    gpupool *pool = NULL;
    assert_error(gpupool_create(GPUPOOL_CONFIG(.cpus = "0-8191"), &pool), GPUPOOL_ERROR_NOT_PLACED,
                 "GPUPOOL_CPUS");
}

static void *create_while_pinned(void *pool) {
    const gp_set last = last_own_cpu();
    pin_self(&last);
    *(gpupool **)pool = test_pool(GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_NONE));
    const gp_set after = own_cpus();
    assert_true(gp_set_equal(&after, &last));
    return NULL;
}

TEST(a_pinned_creator_does_not_speak_for_the_process, BOTH) {
    gpupool *pool = NULL;
    pthread_t creator;
    assert_int_equal(pthread_create(&creator, NULL, create_while_pinned, &pool), 0);
    pthread_join(creator, NULL);
    const gp_set all = own_cpus();
    check_runs_on(pool, 0, &all);
    assert_ok(gpupool_destroy(pool));
}

static int wander_off(const gpupool_context *context, void *cpus) {
    (void)context;
    pin_self(cpus);
    return 0;
}

TEST(a_worker_that_was_moved_is_no_longer_placed, BOTH) {
    gp_set last = last_own_cpu();
    gpupool *const pool = test_pool(GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_NONE));
    assert_ok(gpupool_launch(
        pool, GPUPOOL_CALL(.function = wander_off, .argument = &last, .on = GPUPOOL_WORKER(0))));
    assert_false(worker_info(pool, 0).placed);
    assert_string_equal(worker_info(pool, 0).actual_cpus, gp_set_brief(&last).text);
    assert_ok(gpupool_destroy(pool));
}

static void check_runs_on_but_not_strictly(const char *reason) {
    log_book book = {0};
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.log = write_in_book, .user = &book));
    cpus_seen_on(pool, 0);
    assert_false(worker_info(pool, 0).placed);
    assert_string_not_equal(worker_info(pool, 0).actual_cpus, "");
    assert_ok(gpupool_destroy(pool));
    assert_contains(book.text, "worker 0 is not placed");
    assert_contains(book.text, reason);

    setenv("GPUPOOL_STRICT", "1", 1);
    const gpupool_config config = test_config(NULL);
    assert_error(gpupool_create(&config, &pool), GPUPOOL_ERROR_NOT_PLACED, reason);
}

TEST(a_refused_binding_is_reported_and_an_error_only_if_strict, BOTH) {
    if (!refuse_thread_binding())
        test_skip("the kernel has no seccomp filters");
    check_runs_on_but_not_strictly("refuse");
}

TEST(an_xml_topology_is_never_called_placed, BOTH) {
    setenv("HWLOC_XMLFILE", topology_path("one-node"), 1);
    check_runs_on_but_not_strictly("HWLOC_XMLFILE");
}

TEST(a_synthetic_topology_is_never_called_placed, BOTH) {
    setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 core:2 pu:1", 1);
    check_runs_on_but_not_strictly("HWLOC_SYNTHETIC");
}

TEST(host_workers_are_spread_over_whole_nodes, ON_HOST) {
    static const char *const expected[][2] = {
        {"0-1", "0"}, {"2-3", "1"}, {"4-5", "2"}, {"6-7", "3"}, {"0-1", "0"}};
    setenv("HWLOC_XMLFILE", topology_path("four-nodes"), 1);
    gpupool *const pool =
        test_pool(GPUPOOL_CONFIG(.host_workers = 5, .threads = GPUPOOL_THREADS_CORE));
    for (int worker = 0; worker < 5; worker++) {
        assert_string_equal(worker_info(pool, worker).asked_cpus, expected[worker][0]);
        assert_string_equal(worker_info(pool, worker).memory_nodes, expected[worker][1]);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(far_is_an_error_on_one_node_even_without_a_gpu, BOTH) {
    setenv("HWLOC_XMLFILE", topology_path("one-node"), 1);
    const gpupool_config config = test_config(GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_FAR));
    gpupool *pool = NULL;
    assert_error(gpupool_create(&config, &pool), GPUPOOL_ERROR_NOT_PLACED, "GPUPOOL_THREADS");
}

TEST(large_mappings_are_aligned_and_too_large_ones_refused, ON_HOST) {
    const size_t huge_page = (size_t)2 << 20;
    gp_placement *placement = NULL;
    assert_ok(gp_placement_create(GPUPOOL_CONFIG(.host_workers = 1), NULL, 0, &placement));
    void *memory = NULL;
    assert_ok(gp_placement_map(placement, 0, GPUPOOL_MEMORY_DEFAULT, 0, huge_page + 1, &memory));
    assert_int_equal((uintptr_t)memory % huge_page, 0);
    assert_int_equal(((char *)memory)[huge_page], 0);
    gp_placement_unmap(memory, huge_page + 1);
    assert_status(gp_placement_map(placement, 0, GPUPOOL_MEMORY_DEFAULT, 0, SIZE_MAX, &memory),
                  GPUPOOL_ERROR_NO_MEMORY);
    assert_error(gp_placement_map(placement, 0, GPUPOOL_MEMORY_NODE, 5000, 1, &memory),
                 GPUPOOL_ERROR_NOT_PLACED, "node 5000");
    assert_null(memory);
    gp_placement_destroy(placement);
}
