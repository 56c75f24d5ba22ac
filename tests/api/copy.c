/* Copies between every kind of memory. */
#include "common.h"

#include <stdio.h>

typedef struct shape {
    size_t bytes;
    size_t rows;
    size_t to_pitch;
    size_t from_pitch;
    size_t to_offset;
    size_t from_offset;
} shape;

static size_t span_of(const shape *s, size_t pitch, size_t offset) {
    const size_t guard = 64;
    return offset + (s->rows - 1) * pitch + s->bytes + guard;
}

/* Checks the whole destination, so that a byte written between or beyond the rows shows. */
static void check_copy(gpupool *pool, test_memory_kind to_kind, test_memory_kind from_kind,
                       const shape *s) {
    const size_t to_span = span_of(s, s->to_pitch, s->to_offset);
    const size_t from_span = span_of(s, s->from_pitch, s->from_offset);
    uint8_t *expected = random_bytes(to_span, s->bytes);
    uint8_t *source = random_bytes(from_span, ~s->bytes + to_kind);
    char *to = test_clone(pool, to_kind, test_worker_count(pool) - 1, expected, to_span);
    char *from = test_clone(pool, from_kind, 0, source, from_span);
    assert_ok(
        gpupool_copy(pool, GPUPOOL_TRANSFER(.to = to + s->to_offset, .from = from + s->from_offset,
                                            .bytes = s->bytes, .rows = s->rows,
                                            .to_pitch = s->to_pitch, .from_pitch = s->from_pitch)));
    for (size_t row = 0; row < s->rows; row++)
        memcpy(expected + s->to_offset + row * s->to_pitch,
               source + s->from_offset + row * s->from_pitch, s->bytes);
    char what[96];
    snprintf(what, sizeof what, "%s to %s, %zu rows", test_memory_name(from_kind),
             test_memory_name(to_kind), s->rows);
    test_check_bytes(to, expected, to_span, what, __LINE__);
    test_free(pool, to_kind, to);
    test_free(pool, from_kind, from);
    free(expected);
    free(source);
}

static void check_all_pairs(const shape *shapes, size_t count) {
    gpupool *pool = test_pool(NULL);
    for (test_memory_kind to = 0; to < TEST_MEMORY_KINDS; to++) {
        for (test_memory_kind from = 0; from < TEST_MEMORY_KINDS; from++) {
            for (size_t i = 0; i < count; i++)
                check_copy(pool, to, from, &shapes[i]);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(bytes_go_between_every_pair_of_kinds, ON_ALL) {
    static const shape shapes[] = {
        {.bytes = 1, .rows = 1, .to_offset = 3},
        {.bytes = 70001, .rows = 1, .to_offset = 1, .from_offset = 6},
    };
    check_all_pairs(shapes, COUNT(shapes));
}

TEST(tiles_go_between_every_pair_of_kinds, ON_ALL) {
    static const shape shapes[] = {
        {.bytes = 301, .rows = 37, .to_pitch = 333, .from_pitch = 1024, .from_offset = 5},
        {.bytes = 8, .rows = 100, .to_pitch = 8, .from_pitch = 72},
    };
    check_all_pairs(shapes, COUNT(shapes));
}

/* Each is cut into several staging chunks: within a row, between rows, and both. */
TEST(large_copies_and_tiles_are_staged, ON_ALL) {
    static const shape shapes[] = {
        {.bytes = 5 * MIB + 13, .rows = 1, .to_offset = 7, .from_offset = 2},
        {.bytes = 4099, .rows = 1100, .to_pitch = 4200, .from_pitch = 4111},
        {.bytes = 2 * MIB + 5, .rows = 2, .to_pitch = 2 * MIB + 64, .from_pitch = 2 * MIB + 9},
    };
    gpupool *pool = test_pool(NULL);
    for (size_t i = 0; i < COUNT(shapes); i++) {
        check_copy(pool, TEST_DEVICE, TEST_PAGEABLE, &shapes[i]);
        check_copy(pool, TEST_PAGEABLE, TEST_DEVICE, &shapes[i]);
        check_copy(pool, TEST_DEVICE, TEST_DEVICE, &shapes[i]);
    }
    check_copy(pool, TEST_PAGEABLE, TEST_PINNED, &shapes[0]);
    check_copy(pool, TEST_MANAGED, TEST_PAGEABLE, &shapes[0]);
    assert_ok(gpupool_destroy(pool));
}

/* Together they are more than the staging buffers hold, so they have to take turns. */
TEST(uploads_and_downloads_share_the_staging_buffers, ON_ONE_GPU) {
    enum {
        JOBS = 8
    };
    const size_t bytes = 10 * MIB + 1;
    uint8_t *pattern = random_bytes(bytes + JOBS, 1);
    gpupool *pool = test_pool(NULL);
    void *device[JOBS];
    void *back[JOBS];
    gpupool_job *downloads[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        device[i] = test_alloc(pool, TEST_DEVICE, 0, bytes);
        back[i] = test_alloc(pool, TEST_PAGEABLE, 0, bytes);
    }
    for (size_t i = 0; i < JOBS; i++) {
        gpupool_job *upload = submit_copy(pool, device[i], pattern + i, bytes, NULL);
        downloads[i] = submit_copy(pool, back[i], device[i], bytes, upload);
        gpupool_job_release(upload);
    }
    for (size_t i = 0; i < JOBS; i++) {
        assert_ok(test_finish(downloads[i]));
        assert_int_equal(memcmp(back[i], pattern + i, bytes), 0);
        free(back[i]);
    }
    assert_ok(gpupool_destroy(pool));
    free(pattern);
}

/* All become ready at one moment, when the job that they follow ends. */
static uint64_t launches_for_tiny_copies(gpupool *pool, test_memory_kind to_kind,
                                         test_memory_kind from_kind, size_t count) {
    const size_t slot = 320;
    const size_t bytes = count * slot;
    uint8_t *source = random_bytes(bytes, 1);
    uint8_t *expected = random_bytes(bytes, 2);
    char *from = test_clone(pool, from_kind, 0, source, bytes);
    char *to = test_clone(pool, to_kind, 0, expected, bytes);
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, gpupool_worker_count(pool) - 1, gate);
    const uint64_t before = test_counters(pool, 0).launches;
    for (size_t i = 0; i < count; i++) {
        const size_t to_at = i * slot + i % 17;
        const size_t from_at = i * slot + i % 19;
        const size_t length = 1 + i % 300;
        gpupool_job_release(submit_copy(pool, to + to_at, from + from_at, length, held));
        memcpy(expected + to_at, source + from_at, length);
    }
    test_gate_open(gate);
    assert_ok(test_finish(held));
    assert_ok(gpupool_drain(pool));
    assert_bytes(to, expected, bytes);
    test_gate_destroy(gate);
    test_free(pool, from_kind, from);
    test_free(pool, to_kind, to);
    free(source);
    free(expected);
    return test_counters(pool, 0).launches - before;
}

TEST(tiny_unaligned_copies_share_launches, ON_ALL) {
    enum {
        COPIES = 1200
    };
    static const test_memory_kind pairs[][2] = {{TEST_DEVICE, TEST_PINNED},
                                                {TEST_REGISTERED, TEST_DEVICE},
                                                {TEST_DEVICE, TEST_CUDA_DEVICE}};
    gpupool *pool = test_pool(NULL);
    for (size_t i = 0; i < COUNT(pairs); i++) {
        const uint64_t launches = launches_for_tiny_copies(pool, pairs[i][0], pairs[i][1], COPIES);
        if (test_on(ON_GPUS))
            assert_in_range(launches, 1, COPIES / 4);
    }
    launches_for_tiny_copies(pool, TEST_DEVICE, TEST_PAGEABLE, COPIES / 4);
    launches_for_tiny_copies(pool, TEST_PAGEABLE, TEST_DEVICE, COPIES / 4);
    assert_ok(gpupool_destroy(pool));
}

TEST(an_empty_copy_succeeds_and_touches_nothing, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    char byte = 1;
    assert_ok(gpupool_copy(pool, GPUPOOL_TRANSFER(.bytes = 0)));
    assert_ok(gpupool_copy(pool, GPUPOOL_TRANSFER(.to = &byte, .from = "", .bytes = 0, .rows = 9)));
    assert_ok(test_finish(submit_copy(pool, NULL, NULL, 0, NULL)));
    assert_int_equal(byte, 1);
    assert_ok(gpupool_destroy(pool));
}

static void refuse(gpupool *pool, const gpupool_transfer *transfer, const char *words) {
    gpupool_job *job = (gpupool_job *)pool;
    assert_error(gpupool_copy(pool, transfer), GPUPOOL_ERROR_INVALID, words);
    assert_error(gpupool_submit_copy(pool, transfer, NULL, &job), GPUPOOL_ERROR_INVALID, words);
    assert_null(job);
}

TEST(a_bad_copy_is_refused, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    char a[64] = {0};
    char b[64] = {0};
    refuse(pool, GPUPOOL_TRANSFER(.from = b, .bytes = 1), "to is null");
    refuse(pool, GPUPOOL_TRANSFER(.to = a, .bytes = 1), "from is null");
    refuse(pool, GPUPOOL_TRANSFER(.to = a, .from = b, .bytes = 8, .rows = 2, .to_pitch = 7),
           "to_pitch");
    refuse(pool, GPUPOOL_TRANSFER(.to = a, .from = b, .bytes = 8, .rows = 2, .from_pitch = 7),
           "from_pitch");
    refuse(pool, GPUPOOL_TRANSFER(.to = a, .from = b, .bytes = SIZE_MAX), "overflow");
    refuse(pool, GPUPOOL_TRANSFER(.to = a, .from = b, .bytes = 8, .rows = SIZE_MAX / 4),
           "overflow");
    refuse(
        pool,
        GPUPOOL_TRANSFER(.to = a, .from = b, .bytes = 1, .rows = 3, .to_pitch = SIZE_MAX / 2 + 1),
        "overflow");
    refuse(pool, GPUPOOL_TRANSFER(.to = a, .from = b, .bytes = 1, .on = GPUPOOL_WORKER(40)), "on ");
    check_usable(pool);
    assert_ok(gpupool_destroy(pool));
}

TEST(ranges_that_share_a_byte_are_refused, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    for (test_memory_kind kind = TEST_PAGEABLE; kind <= TEST_DEVICE; kind++) {
        char *p = test_alloc(pool, kind, 0, KIB);
        refuse(pool, GPUPOOL_TRANSFER(.to = p, .from = p, .bytes = 1), "overlap");
        refuse(pool, GPUPOOL_TRANSFER(.to = p + 99, .from = p, .bytes = 100), "overlap");
        refuse(pool, GPUPOOL_TRANSFER(.to = p, .from = p + 99, .bytes = 100), "overlap");
        refuse(pool,
               GPUPOOL_TRANSFER(.to = p + 195, .from = p, .bytes = 10, .rows = 3, .to_pitch = 100,
                                .from_pitch = 100),
               "overlap");
        refuse(pool,
               GPUPOOL_TRANSFER(.to = p + 20, .from = p, .bytes = 10, .rows = 4, .to_pitch = 90,
                                .from_pitch = 100),
               "overlap");
        test_free(pool, kind, p);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(tiles_side_by_side_in_one_matrix_do_not_overlap, ON_ONE_DEVICE) {
    enum {
        ROWS = 9,
        PITCH = 100,
        WIDTH = 50
    };
    const size_t bytes = (size_t)ROWS * PITCH;
    gpupool *pool = test_pool(NULL);
    for (test_memory_kind kind = TEST_PAGEABLE; kind <= TEST_DEVICE; kind++) {
        uint8_t *expected = random_bytes(bytes, kind);
        char *matrix = test_clone(pool, kind, 0, expected, bytes);
        assert_ok(gpupool_copy(pool, GPUPOOL_TRANSFER(.to = matrix + WIDTH, .from = matrix,
                                                      .bytes = WIDTH, .rows = ROWS,
                                                      .to_pitch = PITCH, .from_pitch = PITCH)));
        for (size_t row = 0; row < ROWS; row++)
            memcpy(expected + row * PITCH + WIDTH, expected + row * PITCH, WIDTH);
        assert_bytes(matrix, expected, bytes);
        test_free(pool, kind, matrix);
        free(expected);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(running_past_the_end_of_device_memory_is_refused, ON_ONE_GPU) {
    static const test_memory_kind kinds[] = {TEST_DEVICE, TEST_CUDA_DEVICE};
    gpupool *pool = test_pool(NULL);
    char *host = test_alloc(pool, TEST_PINNED, 0, 4 * MIB);
    gpupool_result result;
    for (size_t k = 0; k < COUNT(kinds); k++) {
        char *device = test_alloc(pool, kinds[k], 0, 2 * MIB);
        refuse(pool, GPUPOOL_TRANSFER(.to = device + 1, .from = host, .bytes = 2 * MIB),
               "to needs");
        refuse(
            pool,
            GPUPOOL_TRANSFER(.to = host, .from = device, .bytes = 1, .rows = 3, .from_pitch = MIB),
            "from needs");
        assert_error(
            gpupool_reduce(pool, GPUPOOL_REDUCTION(.x = device, .n = 2 * MIB / 8 + 1), &result),
            GPUPOOL_ERROR_INVALID, "x needs");
        test_free(pool, kinds[k], device);
    }
    check_usable(pool);
    assert_ok(gpupool_destroy(pool));
}

/* CUDA itself fails a copy that crosses the edge of a registration. */
TEST(a_buffer_that_is_partly_pinned_works, ON_ONE_GPU) {
    const size_t third = 64 * KIB;
    const size_t n = 3 * third / sizeof(double);
    double sum = 0;
    double *x = whole_numbers(n, 1, &sum);
    gpupool *pool = test_pool(NULL);
    char *buffer = aligned_alloc(third, 3 * third);
    void *device = test_alloc(pool, TEST_DEVICE, 0, 3 * third);
    for (size_t pinned = 0; pinned < 3; pinned++) {
        memcpy(buffer, x, 3 * third);
        assert_ok(gpupool_pin(pool, buffer + pinned * third, third));
        check_sum(pool, (const double *)(void *)buffer, n, GPUPOOL_ROUTE_GPU, sum);
        assert_ok(test_finish(submit_copy(pool, device, buffer, 3 * third, NULL)));
        memset(buffer, 0, 3 * third);
        assert_ok(test_finish(submit_copy(pool, buffer, device, 3 * third, NULL)));
        assert_memory_equal(buffer, x, 3 * third);
        assert_ok(gpupool_unpin(pool, buffer + pinned * third));
    }
    assert_ok(gpupool_destroy(pool));
    free(buffer);
    free(x);
}

TEST(a_copy_runs_on_the_worker_that_it_names, ON_ONE_GPU) {
    gpupool *pool = test_pool_of(2, NULL);
    void *device = test_alloc(pool, TEST_DEVICE, 0, KIB);
    void *pinned = memset(test_alloc(pool, TEST_PINNED, 0, KIB), 1, KIB);
    assert_ok(gpupool_copy(pool, GPUPOOL_TRANSFER(.to = device, .from = pinned, .bytes = KIB,
                                                  .on = GPUPOOL_WORKER(1))));
    assert_int_equal(test_counters(pool, 0).bytes_up, 0);
    assert_int_equal(test_counters(pool, 1).bytes_up, KIB);
    assert_ok(gpupool_destroy(pool));
}
