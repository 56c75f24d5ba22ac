/* One answer: the same bits for any number of workers, on every route, in every kind of memory. */
#include "modes.h"
#include "reduce_support.h"

#include <stdio.h>

static const int WORKER_COUNTS[] = {1, 2, 3, 4, 16};

enum {
    POOL_COUNT = sizeof WORKER_COUNTS / sizeof *WORKER_COUNTS,
    MOST_SEGMENTS = 24
};

/* Any chunk that is lost, counted twice or rounded on its own changes the result. The period is
 * odd, so chunks begin all over it. */
static sample *fragile_sample(int turn, size_t bytes) {
    static const recipe recipes[] = {
        {GPUPOOL_DOT, GPUPOOL_F64},    {GPUPOOL_SUM, GPUPOOL_F64}, {GPUPOOL_SUM, GPUPOOL_F32},
        {GPUPOOL_ARGMIN, GPUPOOL_F32}, {GPUPOOL_DOT, GPUPOOL_F16}, {GPUPOOL_NORM, GPUPOOL_F64},
        {GPUPOOL_ASUM, GPUPOOL_BF16},  {GPUPOOL_SUM, GPUPOOL_I64}, {GPUPOOL_MAX, GPUPOOL_I32},
    };
    const recipe what = recipes[turn % (int)(sizeof recipes / sizeof *recipes)];
    const size_t repeats = bytes > 1 << 20 ? 1024 : 1;
    const int pattern = is_integer(what.type) ? 1 : pattern_named("plateaus");
    sample *data = sample_create(what, pattern, twist_count(what) > 1 ? TIED : AS_DRAWN,
                                 elements_in(what, bytes / repeats) | 1, (uint64_t)turn);
    sample_repeat(data, repeats);
    return data;
}

/* Long enough to be cut into several chunks. */
static size_t long_bytes(void) {
    return test_on(ON_REAL_GPU) ? 20 << 20 : 5 << 20;
}

static bool is_host_memory(test_memory_kind kind) {
    return test_on(ON_HOST) ||
           (kind != TEST_DEVICE && kind != TEST_CUDA_DEVICE && kind != TEST_MANAGED);
}

static void check_every_route(const staged *arrays, int workers) {
    const bool on_host = is_host_memory(arrays->x.where.kind) &&
                         (!arrays->y.data || is_host_memory(arrays->y.where.kind));
    for (gpupool_route route = GPUPOOL_ROUTE_AUTO; route <= GPUPOOL_ROUTE_GPU; route++) {
        if (route == GPUPOOL_ROUTE_GPU ? test_on(ON_HOST) : route && !on_host)
            continue;
        char how[96];
        snprintf(how, sizeof how, "%d workers, route %d, %s and %s memory", workers, (int)route,
                 test_memory_name(arrays->x.where.kind), test_memory_name(arrays->y.where.kind));
        gpupool_reduction reduction = reduction_of(arrays);
        reduction.route = route;
        const gpupool_route taken = check_reduction(arrays, &reduction, how).route;
        assert_int_not_equal(taken, GPUPOOL_ROUTE_AUTO);
        if (route != GPUPOOL_ROUTE_AUTO)
            assert_int_equal(taken, route);
    }
}

static void check_at(gpupool *pool, sample *data, site x, site y) {
    staged arrays = stage(pool, data, x, y);
    check_every_route(&arrays, test_worker_count(pool));
    unstage(&arrays);
    sample_destroy(data);
}

TEST(every_kind_of_memory, ON_ALL) {
    gpupool *pool = test_pool_of(2, NULL);
    for (test_memory_kind kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        const site where = {kind, 1, 1};
        check_at(pool, fragile_sample((int)kind, long_bytes()), where, where);
        for (int turn = 0; turn < 9; turn++)
            check_at(pool, fragile_sample(turn, 5000), where, where);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(special_values_and_overflow_survive_a_split, ON_ALL) {
    gpupool *pool = test_pool_of(3, NULL);
    for (int number = 0; number < known_count(); number++) {
        if (!takes_turn((uint64_t)number) && number % 9)
            continue;
        sample *data = known_create(number, 7);
        const size_t bytes = data->bytes + !data->bytes;
        sample_repeat(data, (3 << 20) / bytes);
        staged arrays = stage(pool, data, (site){TEST_PAGEABLE}, (site){TEST_PAGEABLE});
        gpupool_reduction reduction = reduction_of(&arrays);
        reduction.route = test_on(ON_GPUS) ? GPUPOOL_ROUTE_GPU : GPUPOOL_ROUTE_HOST;
        check_reduction(&arrays, &reduction, "split");
        reduction.mode = GPUPOOL_FAST;
        check_reduction(&arrays, &reduction, "split");
        unstage(&arrays);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(the_halves_of_a_dot_may_lie_anywhere, ON_GPUS) {
    static const site sites[] = {{TEST_PAGEABLE, 0, 1},
                                 {TEST_PINNED, 0, 0},
                                 {TEST_DEVICE, 0, 0},
                                 {TEST_DEVICE, 1, 2},
                                 {TEST_MANAGED, 1, 0}};
    const size_t count = sizeof sites / sizeof *sites;
    gpupool *pool = test_pool_of(2, NULL);
    for (size_t pair = 0; pair < count * count; pair++) {
        const site x = sites[pair / count];
        const site y = sites[pair % count];
        check_at(pool, fragile_sample(0, 9000), x, y);
        if (x.kind == TEST_DEVICE && x.worker == 0)
            check_at(pool, fragile_sample(0, long_bytes()), x, y);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(a_named_worker_does_it_all, ON_ALL) {
    gpupool *pool = test_pool_of(3, NULL);
    for (int worker = 0; worker < gpupool_worker_count(pool); worker++) {
        sample *data = fragile_sample(worker, long_bytes());
        staged arrays = stage(pool, data, (site){TEST_PINNED}, (site){TEST_PAGEABLE});
        gpupool_reduction reduction = reduction_of(&arrays);
        reduction.on = GPUPOOL_WORKER(worker);
        const uint64_t before = test_counters(pool, worker).bytes_reduced;
        check_reduction(&arrays, &reduction, "on one worker");
        assert_ok(gpupool_drain(pool));
        assert_true(test_counters(pool, worker).bytes_reduced - before >=
                    data->bytes * data->repeats);
        unstage(&arrays);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

/* ---- Segments ---- */

typedef struct pieces {
    gpupool_segment segments[MOST_SEGMENTS];
    test_memory_kind kinds[MOST_SEGMENTS];
} pieces;

/* Some pieces are empty, and every fifth lies in host memory. */
static pieces cut(gpupool *pool, const sample *data, const char *elements, size_t count,
                  size_t first_worker, uint64_t seed) {
    const size_t size = format_of(data->formula.type)->bytes;
    pieces list = {0};
    size_t left = elements ? data->n : 0;
    for (size_t piece = 0; piece < count; piece++) {
        const size_t share = draw(&seed) % 4 ? draw(&seed) % (left / 2 + 1) : 0;
        const size_t n = piece + 1 < count ? share : left;
        const int worker = (int)(first_worker + piece) % test_worker_count(pool);
        list.kinds[piece] = piece % 5 == 4 ? TEST_PAGEABLE : TEST_DEVICE;
        if (n)
            list.segments[piece] =
                (gpupool_segment){test_clone(pool, list.kinds[piece], worker,
                                             elements + (data->n - left) * size, n * size),
                                  n};
        left -= n;
    }
    return list;
}

static void check_in_segments(gpupool *pool, const sample *data, uint64_t seed) {
    const size_t count = 1 + seed % MOST_SEGMENTS;
    const pieces x = cut(pool, data, data->x, count, 0, seed);
    const pieces y = cut(pool, data, data->y, count, seed / 8 % 2, seed);
    const staged arrays = {.pool = pool, .data = data};
    check_reduction(&arrays,
                    GPUPOOL_REDUCTION(.op = data->formula.op, .type = data->formula.type,
                                      .x_segments = x.segments,
                                      .y_segments = data->y ? y.segments : NULL,
                                      .segment_count = count),
                    "in segments");
    for (size_t piece = 0; piece < count; piece++) {
        test_free(pool, x.kinds[piece], x.segments[piece].data);
        test_free(pool, y.kinds[piece], y.segments[piece].data);
    }
}

TEST(any_number_of_workers_on_every_route_and_in_segments, ON_ALL) {
    int turn = 0;
    for (int which = 0; which < POOL_COUNT; which++) {
        const int workers = WORKER_COUNTS[which];
        gpupool *pool = test_pool_of(workers, NULL);
        for (test_memory_kind kind = TEST_PAGEABLE; kind <= TEST_DEVICE; kind++) {
            const site where = {kind, workers - 1, (size_t)turn % 4};
            check_at(pool, fragile_sample(turn++, long_bytes()), where, where);
            check_at(pool, fragile_sample(turn, 3000), where, where);
        }
        for (int number = 0; number < FORMULA_COUNT; number++) {
            if (!test_on(ON_REAL_GPU) && number % POOL_COUNT != which)
                continue;
            const uint64_t seed = (uint64_t)which * FORMULA_COUNT + (uint64_t)number;
            sample *data = sample_draw(formula_at(number), 2000, seed);
            check_in_segments(pool, data, seed);
            sample_destroy(data);
        }
        assert_ok(gpupool_destroy(pool));
    }
}

/* With a stride of one, each term of a known case may be alone in its segment. */
TEST(known_answers_in_segments, ON_ALL) {
    gpupool *pool = test_pool_of(4, NULL);
    for (int number = 0; number < known_count(); number++) {
        sample *data = known_create(number, 1);
        check_in_segments(pool, data, 8 + (uint64_t)number % 8);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

/* ---- The caller's floating-point mode, which new threads inherit ---- */

static void check_in_mode(const staged *arrays, gpupool_route route, int mode) {
    gpupool_reduction reduction = reduction_of(arrays);
    gpupool_result result = {0};
    reduction.route = route;
    mode_enter(mode);
    const uint64_t before = mode_state();
    const gpupool_status status = gpupool_reduce(arrays->pool, &reduction, &result);
    const uint64_t after = mode_state();
    mode_leave();
    check_outcome(arrays->data, GPUPOOL_EXACT, status, &result, "in another mode");
    assert_int_equal(after >> MODE_FLAG_BITS, before >> MODE_FLAG_BITS);
}

TEST(any_floating_point_mode, ON_ALL) {
    const gpupool_route last = test_on(ON_GPUS) ? GPUPOOL_ROUTE_GPU : GPUPOOL_ROUTE_HOST;
    for (int mode = 1; mode < MODE_WITH_TRAPS; mode++) {
        mode_enter(mode);
        gpupool *pool = test_pool(NULL);
        mode_leave();
        for (int number = 0; number < known_count(); number++) {
            sample *data = known_create(number, 8);
            staged arrays = stage(pool, data, (site){TEST_PAGEABLE}, (site){TEST_PAGEABLE});
            for (gpupool_route route = GPUPOOL_ROUTE_AUTO; route <= last; route++) {
                if (route != GPUPOOL_ROUTE_GPU || number % 4 == mode % 4)
                    check_in_mode(&arrays, route, mode);
            }
            unstage(&arrays);
            sample_destroy(data);
        }
        assert_ok(gpupool_destroy(pool));
    }
}
