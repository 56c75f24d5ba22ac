/* The stated limits, from both sides, and chains too long for recursion. */
#include "stage.h"

#include <limits.h>
#include <stdlib.h>

static void assert_config_is_refused(const gpupool_config *config, const char *field) {
    const gpupool_config fitted = test_config(config);
    gpupool *pool = NULL;
    assert_error(gpupool_create(&fitted, &pool), GPUPOOL_ERROR_LIMIT, field);
    assert_null(pool);
}

TEST(a_config_beyond_a_limit_is_refused_by_name, ON_ALL) {
    assert_config_is_refused(GPUPOOL_CONFIG(.host_workers = GPUPOOL_MAX_HOST_WORKERS + 1),
                             "host_workers");
    assert_config_is_refused(GPUPOOL_CONFIG(.host_workers = INT_MAX), "host_workers");
    assert_config_is_refused(GPUPOOL_CONFIG(.compute_lanes = GPUPOOL_MAX_COMPUTE_LANES + 1),
                             "compute_lanes");
    assert_config_is_refused(GPUPOOL_CONFIG(.queue_depth = GPUPOOL_MAX_QUEUE_DEPTH + 1),
                             "queue_depth");
    assert_config_is_refused(GPUPOOL_CONFIG(.queue_depth = SIZE_MAX), "queue_depth");
    if (test_on(ON_GPUS)) {
        static const int devices[GPUPOOL_MAX_GPU_WORKERS + 1] = {0};
        assert_config_is_refused(
            GPUPOOL_CONFIG(.devices = devices, .device_count = GPUPOOL_MAX_GPU_WORKERS + 1),
            "device_count");
    }
}

TEST(the_most_lanes_and_the_deepest_queue_work, ON_ALL) {
    gpupool *pool = test_pool_of(1, GPUPOOL_CONFIG(.compute_lanes = GPUPOOL_MAX_COMPUTE_LANES,
                                                   .queue_depth = GPUPOOL_MAX_QUEUE_DEPTH));
    atomic_int calls = 0;
    for (int i = 0; i < 100; i++) {
        assert_ok(submit_count(pool, 0, &calls, NULL));
    }
    assert_ok(gpupool_destroy(pool));
    assert_int_equal(calls, 100);
}

TEST(a_job_follows_the_most_predecessors_and_no_more, ON_HOST | ON_STANDIN_1 | ON_REAL_GPU) {
    const size_t most = GPUPOOL_MAX_PREDECESSORS;
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.queue_depth = 2 * most));
    gpupool_job **after = calloc(most + 1, sizeof(gpupool_job *));
    assert_non_null(after);
    atomic_int calls = 0;
    parking place;
    park(&place, pool, spare_worker(pool));
    for (size_t i = 0; i < most; i++) {
        after[i] = start(pool, spare_worker(pool), launch_count, &calls, NULL);
    }
    assert_status(
        submit_count(pool, 0, &calls, GPUPOOL_OPTIONS(.after = after, .after_count = most + 1)),
        GPUPOOL_ERROR_LIMIT);
    assert_status(
        submit_count(pool, 0, &calls, GPUPOOL_OPTIONS(.after = after, .after_count = SIZE_MAX)),
        GPUPOOL_ERROR_LIMIT);
    gpupool_job *last = start(pool, 0, test_launch_nothing, NULL,
                              GPUPOOL_OPTIONS(.after = after, .after_count = most));
    for (size_t i = 0; i < most; i++) {
        gpupool_job_release(after[i]);
    }
    free(after);
    assert_ok(unpark(&place));
    assert_ok(test_finish(last));
    assert_int_equal(calls, most);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_sum_has_the_most_segments_and_no_more, ON_HOST | ON_STANDIN_1 | ON_REAL_GPU) {
    const size_t most = GPUPOOL_MAX_SEGMENTS;
    gpupool *pool = test_pool(NULL);
    uint64_t *words = counting_words(pool, TEST_DEVICE, 0, most + 1, 1);
    gpupool_segment *segments = malloc((most + 1) * sizeof *segments);
    assert_non_null(segments);
    for (size_t i = 0; i <= most; i++) {
        segments[i] = (gpupool_segment){.data = words + i, .n = 1};
    }
    gpupool_result result;
    gpupool_reduction *sum = SUM_OF(NULL, 0, .x_segments = segments, .segment_count = most + 1);
    assert_status(gpupool_reduce(pool, sum, &result), GPUPOOL_ERROR_LIMIT);
    sum->segment_count = most;
    assert_ok(gpupool_reduce(pool, sum, &result));
    assert_int_equal(result.integer, counting_sum(most, 1));
    free(segments);
    assert_ok(gpupool_destroy(pool));
}

/* The whole chain is in the pool before its head ends with `code`. */
static void run_long_chain(int code) {
    const int links = SANITIZED ? 100000 : 1000000;
    gpupool *pool = test_pool(GPUPOOL_CONFIG(.queue_depth = links + 1));
    atomic_int calls = 0;
    parking place;
    park(&place, pool, 0);
    place.code = code;
    gpupool_job *last = place.job;
    for (int i = 0; i < links; i++) {
        gpupool_job *next = start(pool, 0, launch_count, &calls, AFTER(last));
        gpupool_job_release(last);
        last = next;
    }
    parking_open(&place);
    if (code) {
        assert_error(test_finish(last), GPUPOOL_ERROR_PREDECESSOR, "77");
    } else {
        assert_ok(test_finish(last));
    }
    assert_int_equal(calls, code ? 0 : links);
    assert_status(gpupool_destroy(pool), code ? GPUPOOL_ERROR_FUNCTION : GPUPOOL_OK);
}

TEST(a_chain_of_a_million_jobs_completes, ON_HOST) {
    run_long_chain(0);
}

TEST(a_chain_of_a_million_jobs_completes_on_a_gpu, ON_GPUS | ON_REQUEST) {
    run_long_chain(0);
}

TEST(a_chain_of_a_million_jobs_fails, ON_STANDIN_1 | ON_HOST) {
    run_long_chain(FAILURE_CODE);
}
