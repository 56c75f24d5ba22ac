/* The plans for ranks, and gpupool_bind on the machine at hand. */
#include "helpers.h"
#include "refusal.h"
#include "standin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Checks every rank's plan against "gpu:cpus/nodes ...". A star marks a rank that shares cores. */
static void check_ranks(const char *topology, const gpupool_config *config, int count,
                        const char *expected) {
    gpupool_machine *const machine = open_topology(topology);
    char text[1024] = "";
    for (int rank = 0; rank < count; rank++) {
        gpupool_binding_info *const plan = GPUPOOL_BINDING_INFO();
        assert_ok(gpupool_machine_plan_binding(
            machine, GPUPOOL_BINDING(.config = config, .rank = rank, .rank_count = count), plan));
        const size_t length = strlen(text);
        snprintf(text + length, sizeof text - length, "%s%d:%s/%s%s", rank ? " " : "", plan->gpu,
                 plan->cpus, plan->memory_nodes, plan->shares_cores ? "*" : "");
    }
    gpupool_machine_destroy(machine);
    assert_string_equal(text, expected);
}

TEST(ranks_divide_whole_cores_and_share_only_when_they_must, ON_HOST) {
    check_ranks("two-sockets", NULL, 1, "0:0-1,4-5/0");
    check_ranks("two-sockets", NULL, 2, "0:0,4/0 1:1,5/0");
    check_ranks("two-sockets", NULL, 4, "0:0,4/0* 1:1,5/0* 2:0,4/0* 3:2-3,6-7/1");
    check_ranks("interleaved", NULL, 2, "0:1/1 1:3/1");
}

TEST(ranks_wrap_around_the_gpus, ON_HOST) {
    check_ranks("four-nodes", NULL, 3, "0:2/1 1:6-7/3 0:3/1");
}

TEST(ranks_follow_the_policy, ON_HOST) {
    check_ranks("four-nodes", GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_CORE), 2, "0:2/1 1:6/3");
    check_ranks("four-nodes", GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_SOCKET), 3,
                "0:0-1/1 1:4-7/3 0:2-3/1");
    check_ranks("four-nodes", GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_NONE), 2,
                "0:0-7/1 1:0-7/3");
}

TEST(ranks_whose_cpus_overlap_in_part_still_get_their_own, ON_HOST) {
    check_ranks("four-nodes", GPUPOOL_CONFIG(.cpus = "0-3;0-1"), 4, "0:2/1 1:0/3 0:3/1 1:1/3");
    check_ranks("one-of-two", NULL, 2, "0:0/0 1:1/0");
}

TEST(bad_bindings_are_named, ON_HOST) {
    assert_error(gpupool_bind(GPUPOOL_BINDING(.rank = 2, .rank_count = 2), NULL),
                 GPUPOOL_ERROR_INVALID, "binding.rank is 2");
    assert_error(gpupool_bind(GPUPOOL_BINDING(.near = GPUPOOL_GPU(0), .rank_count = 2), NULL),
                 GPUPOOL_ERROR_INVALID, "both");
    assert_error(gpupool_bind(GPUPOOL_BINDING(.scope = (gpupool_bind_scope)7), NULL),
                 GPUPOOL_ERROR_INVALID, "scope");
    assert_error(gpupool_machine_plan_binding(NULL, NULL, GPUPOOL_BINDING_INFO()),
                 GPUPOOL_ERROR_INVALID, "machine");
}

static void *bind_this_thread(void *cpus) {
    int device = -1;
    assert_ok(gpupool_bind(GPUPOOL_BINDING(.rank = 5, .rank_count = 4096), &device));
    assert_int_equal(device, 1);
    *(gp_set *)cpus = own_cpus();
    return NULL;
}

static void *bind_the_process(void *cpus) {
    const gpupool_config *const config = GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_CORE);
    assert_ok(gpupool_bind(
        GPUPOOL_BINDING(.config = config, .near = GPUPOOL_GPU(2), .scope = GPUPOOL_BIND_PROCESS),
        NULL));
    *(gp_set *)cpus = own_cpus();
    return NULL;
}

static gp_set cpus_of_thread(void *(*body)(void *cpus)) {
    gp_set cpus = {0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, body, &cpus), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return cpus;
}

TEST(binding_moves_the_thread_or_the_process_and_makes_no_context, ON_STANDIN_4) {
    const gp_set before = own_cpus();
    const gp_set of_thread = cpus_of_thread(bind_this_thread);
    if (gp_set_equal(&of_thread, &before) && gp_set_count(&before) <= 2)
        test_skip("this process has only one core");
    assert_true(gp_set_count(&of_thread) < gp_set_count(&before));
    gp_set now = own_cpus();
    assert_true(gp_set_equal(&now, &before));

    const gp_set of_process = cpus_of_thread(bind_the_process);
    now = own_cpus();
    assert_true(gp_set_equal(&now, &of_process) && !gp_set_equal(&now, &before));
    assert_int_equal(standin_get_counts().contexts, 0);
}

TEST(a_refused_binding_is_logged_and_fails_only_if_strict, ON_STANDIN_1) {
    if (!refuse_thread_binding())
        test_skip("the kernel has no seccomp filters");
    log_book book = {0};
    gpupool_config *const config = GPUPOOL_CONFIG(.log = write_in_book, .user = &book);
    int device = -1;
    assert_ok(gpupool_bind(GPUPOOL_BINDING(.config = config), &device));
    assert_int_equal(device, 0);
    assert_contains(book.text, "not placed: the system refused CPUs");
    config->strict_placement = true;
    assert_error(gpupool_bind(GPUPOOL_BINDING(.config = config), NULL), GPUPOOL_ERROR_NOT_PLACED,
                 "refused");
}
