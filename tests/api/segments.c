/* Arrays that are spread over the workers. */
#include "common.h"

#include <math.h>

enum {
    WORKERS = 4
};

static void free_segments(gpupool *pool, const gpupool_segment *segments, size_t count) {
    for (size_t i = 0; i < count; i++)
        assert_ok(gpupool_free(pool, segments[i].data, NULL));
}

static gpupool_distribution distribution_of(const gpupool_segment *segments, size_t element_size,
                                            void *to, const void *from) {
    return *GPUPOOL_DISTRIBUTION(.to = to, .from = from, .segments = segments,
                                 .segment_count = WORKERS, .element_size = element_size);
}

static void check_shares(gpupool *pool, size_t n, const double *weights) {
    gpupool_segment segments[WORKERS];
    assert_ok(gpupool_alloc_segments(pool, n, 1, weights, WORKERS, segments));
    double total_weight = 0;
    for (size_t i = 0; i < WORKERS; i++)
        total_weight += weights ? weights[i] / WORKERS : 1.0 / WORKERS;
    size_t total = 0;
    for (size_t i = 0; i < WORKERS; i++) {
        const double fair = (weights ? weights[i] : 1) / WORKERS / total_weight * (double)n;
        assert_true(fabs((double)segments[i].n - fair) <= 1);
        assert_true(fair > 0 || segments[i].n == 0);
        assert_int_equal(segments[i].data == NULL, segments[i].n == 0);
        total += segments[i].n;
    }
    assert_int_equal(total, n);
    free_segments(pool, segments, WORKERS);
}

TEST(shares_follow_the_weights_for_any_length, ON_HOST | ON_STANDIN_4 | ON_REAL_GPU) {
    static const size_t lengths[] = {0, 1, 3, 4, 5, 1003, 100003};
    static const double weights[][WORKERS] = {
        {1, 4, 0, 2}, {0, 0, 1e-300, 0}, {1e308, 1e308, 1e308, 0}, {0.1, 0.2, 0.3, 0.4}};
    gpupool *pool = test_pool_of(WORKERS, NULL);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        check_shares(pool, lengths[i], NULL);
        for (size_t w = 0; w < COUNT(weights); w++)
            check_shares(pool, lengths[i], weights[w]);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(bad_shares_are_refused, ON_ONE_DEVICE) {
    const double weights[][2] = {{1, -1}, {0, 0}, {NAN, 1}, {1, INFINITY}};
    const gpupool_status invalid = GPUPOOL_ERROR_INVALID;
    gpupool *pool = test_pool(NULL);
    gpupool_segment segments[9];
    for (size_t i = 0; i < COUNT(weights); i++)
        assert_error(gpupool_alloc_segments(pool, 10, 8, weights[i], 2, segments), invalid,
                     "weight");
    assert_error(gpupool_alloc_segments(pool, 10, 8, NULL, 0, segments), invalid, "segment_count");
    assert_error(gpupool_alloc_segments(pool, 10, 8, NULL, 9, segments), invalid, "segment_count");
    assert_error(gpupool_alloc_segments(pool, 10, 0, NULL, 1, segments), invalid, "element_size");
    assert_error(gpupool_alloc_segments(pool, 10, 8, NULL, 1, NULL), invalid, "segments");
    assert_status(gpupool_alloc_segments(pool, SIZE_MAX / 4, 8, NULL, 1, segments), invalid);
    assert_ok(gpupool_destroy(pool));
}

static void check_round_trip(gpupool *pool, test_memory_kind kind, size_t n) {
    const size_t element = 12;
    static const double weights[WORKERS] = {3, 0, 1, 7};
    uint8_t *pattern = random_bytes(n * element, n + kind);
    void *from = test_clone(pool, kind, 0, pattern, n * element);
    void *to = test_alloc(pool, kind, WORKERS - 1, n * element);
    gpupool_segment segments[WORKERS];
    assert_ok(gpupool_alloc_segments(pool, n, element, weights, WORKERS, segments));
    const gpupool_distribution scatter = distribution_of(segments, element, NULL, from);
    const gpupool_distribution gather = distribution_of(segments, element, to, NULL);
    gpupool_job *jobs[2];
    assert_ok(gpupool_submit_copy_segments(pool, &scatter, NULL, &jobs[0]));
    assert_ok(gpupool_submit_copy_segments(
        pool, &gather, GPUPOOL_OPTIONS(.after = jobs, .after_count = 1), &jobs[1]));
    assert_ok(test_finish(jobs[1]));
    assert_ok(test_finish(jobs[0]));
    assert_bytes(to, pattern, n * element);
    size_t at = 0;
    for (size_t i = 0; i < WORKERS; at += segments[i++].n)
        assert_bytes(segments[i].data, pattern + at * element, segments[i].n * element);
    free_segments(pool, segments, WORKERS);
    test_free(pool, kind, from);
    test_free(pool, kind, to);
    free(pattern);
}

TEST(any_array_is_scattered_and_gathered, ON_ALL) {
    gpupool *pool = test_pool_of(WORKERS, NULL);
    for (test_memory_kind kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        check_round_trip(pool, kind, 0);
        check_round_trip(pool, kind, 2);
        check_round_trip(pool, kind, 10007);
    }
    check_round_trip(pool, TEST_PAGEABLE, 600011);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_bad_distribution_is_refused, ON_ONE_DEVICE) {
    const gpupool_status invalid = GPUPOOL_ERROR_INVALID;
    gpupool *pool = test_pool(NULL);
    char array[64] = {0};
    gpupool_segment segments[WORKERS] = {{test_alloc(pool, TEST_DEVICE, 0, 64), 8}};
    gpupool_distribution wanted = distribution_of(segments, 8, array, array);
    assert_error(gpupool_copy_segments(pool, &wanted), invalid, "from");
    wanted = distribution_of(segments, 8, NULL, NULL);
    assert_error(gpupool_copy_segments(pool, &wanted), invalid, "from");
    wanted = distribution_of(segments, 0, NULL, array);
    assert_error(gpupool_copy_segments(pool, &wanted), invalid, "element_size");
    wanted = distribution_of(NULL, 8, NULL, array);
    assert_error(gpupool_copy_segments(pool, &wanted), invalid, "segments");
    wanted = distribution_of(segments, 8, NULL, array);
    wanted.segment_count = GPUPOOL_MAX_SEGMENTS + 1;
    assert_error(gpupool_copy_segments(pool, &wanted), GPUPOOL_ERROR_LIMIT, "segment_count");
    wanted.segment_count = WORKERS;
    segments[1] = (gpupool_segment){NULL, 1};
    assert_error(gpupool_copy_segments(pool, &wanted), invalid, "segment 1");
    segments[1] = (gpupool_segment){array, SIZE_MAX / 4};
    assert_status(gpupool_copy_segments(pool, &wanted), invalid);
    segments[0].data = array;
    segments[1].n = 0;
    assert_error(gpupool_copy_segments(pool, &wanted), invalid, "overlap");
    check_usable(pool);
    assert_ok(gpupool_destroy(pool));
}

TEST(each_segment_is_reduced_where_it_lies, ON_STANDIN_4 | ON_REAL_GPU) {
    enum {
        N = 10007
    };
    static const double weights[WORKERS] = {1, 2, 3, 4};
    double sum = 0;
    double *x = whole_numbers(N, 1, &sum);
    gpupool *pool = test_pool_of(WORKERS, NULL);
    gpupool_segment segments[WORKERS];
    gpupool_result result;
    assert_ok(gpupool_alloc_segments(pool, N, sizeof *x, weights, WORKERS, segments));
    const gpupool_distribution scatter = distribution_of(segments, sizeof *x, NULL, x);
    assert_ok(gpupool_copy_segments(pool, &scatter));
    assert_ok(gpupool_reduce(
        pool, GPUPOOL_REDUCTION(.x_segments = segments, .segment_count = WORKERS), &result));
    assert_true(result.value == sum);
    assert_int_equal(result.route, GPUPOOL_ROUTE_GPU);
    for (int worker = 0; worker < WORKERS; worker++) {
        const gpupool_counters counters = test_counters(pool, worker);
        assert_int_equal(counters.bytes_reduced, segments[worker].n * sizeof *x);
        assert_int_equal(counters.bytes_down + counters.bytes_peer, 0);
    }
    assert_ok(gpupool_destroy(pool));
    free(x);
}
