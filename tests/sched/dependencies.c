/* Jobs that follow jobs. */
#include "stage.h"

#include <string.h>

enum {
    WORDS = 512,
    BYTES = WORDS * sizeof(uint64_t)
};

/* Each link mixes its own salt into pinned words, which every worker reaches. */
static void run_chain(gpupool *pool, int worker_count, uint64_t seed) {
    enum {
        LINKS = 150
    };
    uint64_t *words = counting_words(pool, TEST_PINNED, 0, WORDS, 0);
    uint64_t expected[WORDS];
    memcpy(expected, words, BYTES);
    kernel_work links[LINKS];
    gpupool_job *last = NULL;
    for (int i = 0; i < LINKS; i++) {
        links[i] = (kernel_work){.to = words, .from = words, .n = WORDS, .salt = i};
        test_enqueue_mix(NULL, expected, expected, expected, WORDS, i);
        gpupool_options *options = AFTER(last);
        options->priority = test_random(&seed) % 4 == 0 ? GPUPOOL_URGENT : GPUPOOL_NORMAL;
        gpupool_job *next =
            start(pool, (int)(test_random(&seed) % worker_count), launch_mix, &links[i], options);
        gpupool_job_release(last);
        last = next;
    }
    assert_ok(test_finish(last));
    assert_bytes(words, expected, BYTES);
}

TEST(a_chain_keeps_its_order_on_one_worker_and_across_all, ON_ALL) {
    gpupool *pool = test_pool_of(4, NULL);
    run_chain(pool, 1, 1);
    run_chain(pool, gpupool_worker_count(pool), 2);
    assert_ok(gpupool_destroy(pool));
}

static int launch_signal(const gpupool_context *context, void *place) {
    (void)context;
    sem_post(&((parking *)place)->entered);
    return 0;
}

TEST(links_on_one_gpu_are_enqueued_while_the_first_job_still_runs, ON_GPUS) {
    gpupool *pool = test_pool(NULL);
    uint64_t *words = counting_words(pool, TEST_DEVICE, 0, WORDS, 0);
    uint64_t *host = counting_words(pool, TEST_PINNED, 0, WORDS, 0);
    kernel_work fill = {.to = words, .n = WORDS, .salt = 900};
    test_gate *gate = test_gate_create();
    parking called;
    parking_init(&called);

    gpupool_job *jobs[5];
    jobs[0] = test_hold(pool, 0, gate);
    jobs[1] = start(pool, 0, launch_fill, &fill, AFTER(jobs[0]));
    assert_ok(gpupool_submit_reduce(pool,
                                    SUM_OF(words, WORDS, .op = GPUPOOL_MAX, .device_result = words),
                                    AFTER(jobs[1]), NULL, &jobs[2]));
    assert_ok(gpupool_submit_copy(pool, GPUPOOL_TRANSFER(.to = host, .from = words, .bytes = BYTES),
                                  AFTER(jobs[2]), &jobs[3]));
    jobs[4] = start(pool, 0, launch_signal, &called, AFTER(jobs[3]));
    parking_await(&called);
    assert_pending(jobs[4]);
    for (int i = 0; i < 5; i++) {
        assert_false(gpupool_job_test(jobs[i]));
        assert_status(gpupool_job_cancel(jobs[i]), GPUPOOL_ERROR_STARTED);
    }
    test_gate_open(gate);
    for (int i = 4; i >= 0; i--) {
        assert_ok(test_finish(jobs[i]));
    }
    assert_int_equal(host[0], 900 + WORDS - 1);
    assert_int_equal(host[1], 901);
    test_gate_destroy(gate);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_follower_on_another_worker_is_not_called_early, ON_ALL) {
    gpupool *pool = test_pool_of(2, NULL);
    test_gate *gate = test_gate_create();
    atomic_int calls = 0;
    gpupool_job *held = test_hold(pool, 0, gate);
    gpupool_job *follower = start(pool, 1, launch_count, &calls, AFTER(held));
    assert_ok(test_finish(start(pool, 1, test_launch_nothing, NULL, NULL)));
    assert_pending(follower);
    assert_int_equal(calls, 0);
    test_gate_open(gate);
    assert_ok(test_finish(follower));
    assert_int_equal(calls, 1);
    assert_ok(test_finish(held));
    test_gate_destroy(gate);
    assert_ok(gpupool_destroy(pool));
}

static int launch_check_result(const gpupool_context *context, void *result) {
    (void)context;
    return ((const gpupool_result *)result)->integer != counting_sum(WORDS, 3);
}

TEST(a_follower_sees_a_host_result, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    uint64_t *words = counting_words(pool, TEST_DEVICE, 0, WORDS, 3);
    for (int worker = 0; worker < gpupool_worker_count(pool); worker++) {
        gpupool_result result = {.integer = 0};
        gpupool_job *sum = NULL;
        assert_ok(gpupool_submit_reduce(pool, SUM_OF(words, WORDS), NULL, &result, &sum));
        assert_ok(test_finish(start(pool, worker, launch_check_result, &result, AFTER(sum))));
        assert_ok(test_finish(sum));
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(a_device_result_feeds_the_next_kernel, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    const double terms[] = {1e308, 1e308, 0.5, -1e308, -1e308};
    const double half = 0.5;
    uint64_t half_bits = 0;
    memcpy(&half_bits, &half, sizeof half);
    void *x = test_clone(pool, TEST_DEVICE, 0, terms, sizeof terms);
    uint64_t *cells = counting_words(pool, TEST_DEVICE, 0, 2, 40);
    kernel_work mix = {.to = cells, .from = cells + 1, .n = 1};
    gpupool_job *sum = NULL;
    assert_ok(gpupool_submit_reduce(
        pool, GPUPOOL_REDUCTION(.x = x, .n = 5, .device_result = cells + 1), NULL, NULL, &sum));
    assert_ok(test_finish(start(pool, 0, launch_mix, &mix, AFTER(sum))));
    assert_ok(test_finish(sum));
    const uint64_t expected[] = {test_mix(40, half_bits, 0), half_bits};
    assert_bytes(cells, expected, sizeof expected);
    assert_ok(gpupool_destroy(pool));
}

TEST(null_ended_and_repeated_predecessors_are_fine, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    gpupool_job *ended = start(pool, 0, test_launch_nothing, NULL, NULL);
    assert_ok(call_wait(ended));
    parking place;
    park(&place, pool, 0);
    gpupool_job *after[] = {NULL, place.job, ended, place.job, NULL};
    gpupool_job *follower = start(pool, 0, test_launch_nothing, NULL,
                                  GPUPOOL_OPTIONS(.after = after, .after_count = 5));
    /* The list was copied, and the handles in it may go. */
    memset(after, 0xff, sizeof after);
    gpupool_job_release(ended);
    assert_ok(unpark(&place));
    assert_ok(test_finish(follower));
    assert_ok(gpupool_destroy(pool));
}

TEST(a_failure_reaches_every_follower_and_none_of_them_runs, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    atomic_int calls = 0;
    outcome seen = {0};
    parking place;
    park(&place, pool, 0);
    gpupool_job *failing = start(pool, 0, launch_fail, NULL, GPUPOOL_OPTIONS(.label = "pivot"));
    gpupool_job *near = start(pool, 0, launch_count, &calls, AFTER(failing));
    gpupool_options *options = AFTER(near);
    options->callback = callback_record;
    options->user = &seen;
    gpupool_job *far = start(pool, spare_worker(pool), launch_count, &calls, options);
    assert_ok(unpark(&place));
    assert_status(test_finish(far), GPUPOOL_ERROR_PREDECESSOR);
    assert_ended_once(&seen, GPUPOOL_ERROR_PREDECESSOR);
    assert_error(test_finish(near), GPUPOOL_ERROR_PREDECESSOR, "pivot");
    assert_status(test_finish(start(pool, 0, launch_count, &calls, AFTER(failing))),
                  GPUPOOL_ERROR_PREDECESSOR);
    assert_status(test_finish(failing), GPUPOOL_ERROR_FUNCTION);
    assert_int_equal(calls, 0);
    assert_ok(gpupool_destroy(pool));
}

TEST(an_integer_sum_that_overflows_on_the_device_stops_its_follower, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    uint64_t *huge = counting_words(pool, TEST_DEVICE, 0, WORDS, UINT64_C(1) << 62);
    uint64_t *cell = counting_words(pool, TEST_DEVICE, 0, 1, 123);
    atomic_int calls = 0;
    parking place;
    park(&place, pool, 0);
    gpupool_job *sum = NULL;
    assert_ok(
        gpupool_submit_reduce(pool, SUM_OF(huge, WORDS, .device_result = cell), NULL, NULL, &sum));
    gpupool_job *follower = start(pool, 0, launch_count, &calls, AFTER(sum));
    assert_ok(unpark(&place));
    assert_status(test_finish(follower), GPUPOOL_ERROR_PREDECESSOR);
    assert_status(test_finish(sum), GPUPOOL_ERROR_OVERFLOW);
    assert_int_equal(calls, 0);
    assert_bytes(cell, &(uint64_t){123}, sizeof *cell);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_doomed_follower_outlasts_all_that_it_follows, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    const int spare = spare_worker(pool);
    test_gate *gate = test_gate_create();
    gpupool_job *after[] = {test_hold(pool, 0, gate), start(pool, spare, launch_fail, NULL, NULL)};
    const gpupool_options *options = GPUPOOL_OPTIONS(.after = after, .after_count = 2);
    gpupool_job *followers[] = {start(pool, 0, test_launch_nothing, NULL, options),
                                start(pool, spare, test_launch_nothing, NULL, options)};
    assert_status(test_finish(after[1]), GPUPOOL_ERROR_FUNCTION);
    assert_pending(followers[0]);
    assert_pending(followers[1]);
    test_gate_open(gate);
    assert_status(test_finish(followers[0]), GPUPOOL_ERROR_PREDECESSOR);
    assert_status(test_finish(followers[1]), GPUPOOL_ERROR_PREDECESSOR);
    assert_ok(test_finish(after[0]));
    test_gate_destroy(gate);
    assert_ok(gpupool_destroy(pool));
}

TEST(the_foot_of_a_diamond_waits_for_both_sides, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (int held_side = 0; held_side < 2; held_side++) {
        test_gate *gate = test_gate_create();
        gpupool_job *top = start(pool, 0, test_launch_nothing, NULL, NULL);
        gpupool_job *sides[2];
        for (int side = 0; side < 2; side++) {
            sides[side] = start(pool, 0, side == held_side ? test_launch_hold : test_launch_nothing,
                                gate, AFTER(top));
        }
        gpupool_job *foot = start(pool, 0, test_launch_nothing, NULL,
                                  GPUPOOL_OPTIONS(.after = sides, .after_count = 2));
        test_gate_await(gate);
        assert_pending(foot);
        test_gate_open(gate);
        assert_ok(test_finish(foot));
        gpupool_job *const above[] = {top, sides[0], sides[1]};
        for (int i = 0; i < 3; i++) {
            assert_true(gpupool_job_test(above[i]));
            assert_ok(test_finish(above[i]));
        }
        test_gate_destroy(gate);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(an_empty_job_still_follows_and_is_followed, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    parking place;
    park(&place, pool, spare_worker(pool));
    gpupool_result result = {.integer = -1};
    gpupool_job *copy = NULL;
    gpupool_job *sum = NULL;
    assert_ok(gpupool_submit_copy(pool, GPUPOOL_TRANSFER(.bytes = 0), AFTER(place.job), &copy));
    assert_ok(gpupool_submit_reduce(pool, SUM_OF(NULL, 0), AFTER(copy), &result, &sum));
    assert_pending(sum);
    assert_ok(unpark(&place));
    assert_ok(test_finish(sum));
    assert_ok(test_finish(copy));
    assert_int_equal(result.integer, 0);
    assert_ok(gpupool_destroy(pool));
}

TEST(pageable_memory_is_not_read_before_its_producer_has_ended, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    uint64_t host[WORDS] = {0};
    uint64_t *words = counting_words(pool, TEST_DEVICE, 0, WORDS, 0);
    uint64_t *source = counting_words(pool, TEST_DEVICE, 0, WORDS, 7);
    test_gate *gate = test_gate_create();
    gpupool_job *jobs[4] = {test_hold(pool, 0, gate)};
    gpupool_result result;
    assert_ok(gpupool_submit_copy(pool,
                                  GPUPOOL_TRANSFER(.to = host, .from = source, .bytes = BYTES),
                                  AFTER(jobs[0]), &jobs[1]));
    assert_ok(gpupool_submit_copy(pool, GPUPOOL_TRANSFER(.to = words, .from = host, .bytes = BYTES),
                                  AFTER(jobs[1]), &jobs[2]));
    assert_ok(gpupool_submit_reduce(pool, SUM_OF(words, WORDS), AFTER(jobs[2]), &result, &jobs[3]));
    assert_pending(jobs[3]);
    test_gate_open(gate);
    for (int i = 0; i < 4; i++) {
        assert_ok(test_finish(jobs[i]));
    }
    assert_int_equal(result.integer, counting_sum(WORDS, 7));
    test_gate_destroy(gate);
    assert_ok(gpupool_destroy(pool));
}
