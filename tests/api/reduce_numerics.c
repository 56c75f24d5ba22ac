/* The arithmetic, on data that lies on one device. The sizes follow the CUDA kernels: a block reads
 * tiles of 16 KiB, one block takes up to 512 KiB, and a longer array is shared by a grid. */
#include "reduce_support.h"

#include <stdlib.h>

enum {
    KIB = 1024,
    ONE_BLOCK_BYTES = 512 * KIB
};

/* Half the time, both operands lie alike, which is what lets a dot use wide loads. */
static void check_somewhere(gpupool *pool, const sample *data, uint64_t seed) {
    const size_t x_offset = draw(&seed) & 1 ? 0 : draw(&seed) % 64;
    check_on_device(pool, data, x_offset, draw(&seed) & 1 ? x_offset : draw(&seed) % 64);
}

TEST(known_answers, ON_ALL) {
    static const size_t strides[] = {1, 33, 4099};
    gpupool *pool = test_pool(NULL);
    for (int number = 0; number < known_count(); number++) {
        for (size_t which = 0; which < sizeof strides / sizeof *strides; which++) {
            if (which && !takes_turn(3 * (uint64_t)number + which))
                continue;
            sample *data = known_create(number, strides[which]);
            check_on_device(pool, data, 0, 0);
            sample_destroy(data);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

/* Repeating by a power of four keeps a cancelled sum cancelled, and a tie a tie, in a norm too. */
static void sweep_patterns(size_t bytes, size_t repeats, uint64_t seed) {
    gpupool *pool = test_pool(NULL);
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        for (int variety = 0; variety < pattern_count(what.type) * twist_count(what); variety++) {
            if (!takes_turn(++seed))
                continue;
            sample *data = sample_create(what, variety / twist_count(what),
                                         (twist)(variety % twist_count(what)),
                                         elements_in(what, bytes) + seed % 61, seed);
            check_somewhere(pool, data, seed);
            if (repeats > 1) {
                sample_repeat(data, repeats);
                check_somewhere(pool, data, ~seed);
            }
            sample_destroy(data);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(every_pattern_within_a_tile, ON_ALL) {
    sweep_patterns(1500, 1, 0);
}

TEST(every_pattern_over_several_tiles_and_blocks, ON_ALL) {
    sweep_patterns(37 * KIB, 16, 10000);
}

TEST(every_short_length, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    uint64_t seed = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        for (size_t n = 0; n <= 66; n++) {
            if (!takes_turn(++seed) && n)
                continue;
            sample *data = sample_draw(formula_at(number), n, seed);
            check_somewhere(pool, data, seed);
            sample_destroy(data);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

/* Any element that is dropped or read twice shows in these, and poison in a minimum or maximum. */
static sample *plain_sample(recipe what, size_t n, uint64_t seed) {
    return sample_create(what, is_integer(what.type) ? 1 : pattern_named("uniform"), AS_DRAWN, n,
                         seed);
}

TEST(lengths_around_the_warp_block_and_tile_widths, ON_ALL) {
    static const size_t widths[] = {512, 2 * KIB, 4 * KIB, 8 * KIB, 16 * KIB, 24 * KIB, 48 * KIB};
    gpupool *pool = test_pool(NULL);
    uint64_t seed = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        for (size_t which = 0; which < 3 * sizeof widths / sizeof *widths; which++) {
            if (!takes_turn(++seed))
                continue;
            const size_t n = elements_in(what, widths[which / 3]) + which % 3 - 1;
            sample *data = plain_sample(what, n, seed);
            check_on_device(pool, data, 0, 0);
            check_on_device(pool, data, 1, 1 + seed % 2);
            sample_destroy(data);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(every_offset_in_a_cache_line, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    uint64_t turn = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        if (what.op == GPUPOOL_MIN || what.op == GPUPOOL_ARGMAX)
            continue;
        sample *data = plain_sample(what, elements_in(what, 32 * KIB - 64), (uint64_t)number);
        for (size_t offset = 0; offset <= elements_in(what, 128); offset++) {
            if (!takes_turn(++turn))
                continue;
            check_on_device(pool, data, offset, offset % elements_in(what, 16));
            if (data->y)
                check_on_device(pool, data, offset / 8, offset);
        }
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

/* One block's threads then hold as many terms as they ever do, all as large as can be. */
TEST(the_longest_job_of_one_block_has_headroom, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    uint64_t seed = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        for (int trial = 0; trial < twist_count(what) + 1; trial++) {
            if (has_winner(what.op) || !takes_turn(++seed))
                continue;
            const int pattern = is_integer(what.type) ? 2 + trial : pattern_named("brimful");
            const size_t n = elements_in(what, ONE_BLOCK_BYTES) + (trial == TWIST_COUNT);
            sample *data =
                sample_create(what, pattern, (twist)(trial % twist_count(what)), n, seed);
            check_on_device(pool, data, 0, 0);
            check_on_device(pool, data, 3, 3);
            sample_destroy(data);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

/* Each thread's scale has to move many times, or cannot hold its terms at all. */
TEST(magnitudes_that_change_along_one_block, ON_ALL) {
    static const char *const patterns[] = {"rising", "falling", "plateaus", "any finite"};
    gpupool *pool = test_pool(NULL);
    uint64_t seed = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        for (size_t which = 0; which < sizeof patterns / sizeof *patterns; which++) {
            if (twist_count(what) == 1 || what.op == GPUPOOL_ASUM || !takes_turn(++seed))
                continue;
            sample *data = sample_create(what, pattern_named(patterns[which]), CANCELLED,
                                         elements_in(what, 250 * KIB), seed);
            check_somewhere(pool, data, seed);
            sample_destroy(data);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(more_blocks_than_run_at_once, ON_REAL_GPU) {
    gpupool *pool = test_pool(NULL);
    for (uint64_t seed = 0; seed < 3 * FORMULA_COUNT; seed++) {
        const recipe what = formula_at((int)(seed % FORMULA_COUNT));
        sample *data = sample_draw(what, elements_in(what, 16 * KIB) + 1 + seed, seed);
        sample_repeat(data, seed < FORMULA_COUNT ? 16384 : 1024);
        check_somewhere(pool, data, seed);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

/* ---- Many jobs at once ---- */

typedef struct flight {
    sample *data;
    staged arrays;
    gpupool_mode mode;
    gpupool_result result;
    gpupool_job *job;
} flight;

/* The jobs follow one that is held on a host worker, so that they all become ready together. */
static void fly_together(gpupool *pool, flight *flights, size_t count) {
    test_gate *gate = test_gate_create();
    gpupool_job *held = test_hold(pool, gpupool_gpu_count(pool), gate);
    const uint64_t launches = test_counters(pool, 0).launches;
    for (flight *one = flights; one < flights + count; one++) {
        gpupool_reduction reduction = reduction_of(&one->arrays);
        reduction.mode = one->mode;
        assert_ok(gpupool_submit_reduce(pool, &reduction,
                                        GPUPOOL_OPTIONS(.after = &held, .after_count = 1),
                                        &one->result, &one->job));
    }
    test_gate_open(gate);
    assert_ok(test_finish(held));
    for (flight *one = flights; one < flights + count; one++) {
        const gpupool_status status = test_finish(one->job);
        check_outcome(one->data, one->mode, status, &one->result, "among many");
    }
    if (test_on(ON_GPUS))
        assert_true(test_counters(pool, 0).launches - launches < count);
    test_gate_destroy(gate);
}

/* Runs of one formula, as a solver would submit, with every tenth job something else. */
TEST(fused_jobs_keep_their_own_results, ON_ALL) {
    const size_t run = test_on(ON_REAL_GPU) ? 60 : 8;
    const size_t count = run * FORMULA_COUNT;
    gpupool *pool = test_pool(NULL);
    flight *flights = calloc(count, sizeof *flights);
    if (!flights)
        test_fail("no memory");
    uint64_t random = 1;
    for (size_t index = 0; index < count; index++) {
        flight *one = &flights[index];
        const bool stray = index % 10 == 9;
        const recipe what = formula_at((int)(stray ? draw(&random) % FORMULA_COUNT : index / run));
        const size_t n = 1 + draw(&random) % (index % 16 ? 600 : 12000);
        one->data = sample_draw(what, n, draw(&random));
        one->arrays = stage_on_device(pool, one->data, index % 5, index % 3);
        one->mode = index % run >= run * 3 / 4 ? GPUPOOL_FAST : GPUPOOL_EXACT;
    }
    fly_together(pool, flights, count);
    for (size_t index = 0; index < count; index++) {
        unstage(&flights[index].arrays);
        sample_destroy(flights[index].data);
    }
    free(flights);
    assert_ok(gpupool_destroy(pool));
}
