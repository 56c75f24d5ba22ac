/* The outputs other than a gpupool_result: eight bytes in any memory, and partials. */
#include "reduce_support.h"

#include <string.h>

static const uint64_t UNTOUCHED[3] = {11, 22, 33};

/* The result goes to the middle word, and only on success. */
static void check_device_result(const staged *arrays, test_memory_kind kind, int worker,
                                bool with_result) {
    const sample *data = arrays->data;
    const bool wants_index =
        data->formula.op == GPUPOOL_ARGMIN || data->formula.op == GPUPOOL_ARGMAX;
    uint64_t *words = test_clone(arrays->pool, kind, worker, UNTOUCHED, sizeof UNTOUCHED);
    gpupool_reduction reduction = reduction_of(arrays);
    reduction.device_result = words + 1;
    if (with_result)
        check_reduction(arrays, &reduction, "with a device result");
    else
        assert_status(gpupool_reduce(arrays->pool, &reduction, NULL), data->expected.status);

    uint64_t expected[3] = {UNTOUCHED[0], UNTOUCHED[1], UNTOUCHED[2]};
    if (data->expected.status == GPUPOOL_OK)
        expected[1] = wants_index ? data->expected.index : data->expected.bits;
    assert_bytes(words, expected, sizeof expected);
    test_free(arrays->pool, kind, words);
}

TEST(a_device_result_for_every_formula, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (int number = 0; number < FORMULA_COUNT + known_count(); number++) {
        sample *data = number < FORMULA_COUNT
                           ? sample_draw(formula_at(number), 1500, (uint64_t)number)
                           : known_create(number - FORMULA_COUNT, 3);
        if (number < FORMULA_COUNT && takes_turn((uint64_t)number) && number % 3)
            sample_repeat(data, 256);
        staged arrays = stage_on_device(pool, data, 0, 0);
        check_device_result(&arrays, TEST_DEVICE, 0, number % 2);
        unstage(&arrays);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(a_device_result_in_any_memory_from_any_memory, ON_ALL) {
    gpupool *pool = test_pool_of(2, NULL);
    for (int turn = 0; turn < 6; turn++) {
        const site where = {(test_memory_kind)(turn % 3), 0, 1};
        const recipe what = {turn % 2 ? GPUPOOL_ARGMAX : GPUPOOL_SUM, GPUPOOL_F64};
        sample *data = sample_create(what, pattern_named("uniform"), AS_DRAWN, 1001, 1);
        sample_repeat(data, turn < 3 ? 1 : 400);
        staged arrays = stage(pool, data, where, where);
        for (test_memory_kind kind = 0; kind < TEST_MEMORY_KINDS; kind++)
            check_device_result(&arrays, kind, (int)kind % 2 == turn % 2, kind % 3 == 0);
        unstage(&arrays);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

/* ---- Partials ---- */

enum {
    SLICES = 7
};

static void reduce_slice(const staged *arrays, size_t first, size_t end, gpupool_partial *partial) {
    const size_t skipped = first * format_of(arrays->data->formula.type)->bytes;
    gpupool_reduction reduction = reduction_of(arrays);
    reduction.x = arrays->x.data + skipped;
    reduction.y = arrays->y.data ? arrays->y.data + skipped : NULL;
    reduction.n = end - first;
    reduction.first_index = first;
    reduction.partial = partial;
    memset(partial, 0x55, sizeof *partial);
    assert_ok(gpupool_reduce(arrays->pool, &reduction, NULL));
}

static void check_partial(const sample *data, const gpupool_partial *partial, const char *how) {
    gpupool_result result = {0};
    const gpupool_status status = gpupool_partial_round(partial, &result);
    check_outcome(data, GPUPOOL_EXACT, status, &result, how);
}

/* Slices come from the device and from the host in turn, and merge in pairs picked at random. */
static void check_in_slices(gpupool *pool, const sample *data, uint64_t seed) {
    staged sides[2] = {stage_on_device(pool, data, 0, 0),
                       stage(pool, data, (site){TEST_PAGEABLE}, (site){TEST_PAGEABLE})};
    gpupool_partial partials[SLICES + 1] = {0};
    size_t first = 0;
    for (size_t slice = 0; slice < SLICES; slice++) {
        const size_t left = data->n - first;
        const size_t end = first + (slice + 1 < SLICES ? draw(&seed) % (left / 2 + 2) : left);
        reduce_slice(&sides[slice % 2], first, end < data->n ? end : data->n, &partials[slice]);
        first = end < data->n ? end : data->n;
    }
    for (size_t count = SLICES + 1; count > 1; count--) {
        const size_t taken = draw(&seed) % count;
        const gpupool_partial other = partials[taken];
        partials[taken] = partials[count - 1];
        assert_ok(gpupool_partial_merge(&partials[draw(&seed) % (count - 1)], &other));
    }
    check_partial(data, &partials[0], "from partials");
    unstage(&sides[0]);
    unstage(&sides[1]);
}

TEST(partials_merge_in_any_order, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    const uint64_t trials = (uint64_t)FORMULA_COUNT * (test_on(ON_REAL_GPU) ? 6 : 1);
    for (uint64_t seed = 0; seed < trials; seed++) {
        sample *data = sample_draw(formula_at((int)(seed % FORMULA_COUNT)), 2001, seed);
        if (seed % 5 == 0 && takes_turn(seed))
            sample_repeat(data, 1024);
        check_in_slices(pool, data, seed);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

/* Slices may be empty, or overflow on their own: only the rounding of the total may fail. */
TEST(known_answers_from_partials, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (int number = 0; number < known_count(); number++) {
        sample *data = known_create(number, 1);
        check_in_slices(pool, data, (uint64_t)number);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(all_three_outputs_at_once_count_from_first_index, ON_ALL) {
    const uint64_t first_index = (UINT64_C(1) << 40) + 5;
    gpupool *pool = test_pool(NULL);
    for (int outputs = 0; outputs < 8; outputs++) {
        sample *data = sample_create((recipe){GPUPOOL_ARGMIN, GPUPOOL_F32}, 0, AS_DRAWN, 999, 1);
        const site where = {outputs & 4 ? TEST_PAGEABLE : TEST_DEVICE};
        staged arrays = stage(pool, data, where, where);
        data->expected.index += first_index;
        uint64_t *word = test_alloc(pool, TEST_DEVICE, 0, sizeof *word);
        gpupool_partial partial;
        gpupool_reduction reduction = reduction_of(&arrays);
        reduction.first_index = first_index;
        reduction.partial = outputs & 1 ? &partial : NULL;
        reduction.device_result = outputs & 2 ? word : NULL;

        check_reduction(&arrays, &reduction, "from a first index");
        if (reduction.partial)
            check_partial(data, &partial, "from a first index");
        if (reduction.device_result)
            assert_bytes(word, &data->expected.index, sizeof *word);
        test_free(pool, TEST_DEVICE, word);
        unstage(&arrays);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(a_partial_can_be_merged_with_itself_again_and_again, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    sample *data =
        sample_create((recipe){GPUPOOL_DOT, GPUPOOL_F64}, pattern_named("wide"), TIED, 500, 1);
    staged arrays = stage_on_device(pool, data, 0, 0);
    gpupool_partial total;
    reduce_slice(&arrays, 0, data->n, &total);
    for (int doubling = 0; doubling < 50; doubling++) {
        assert_ok(gpupool_partial_merge(&total, &total));
        sample_repeat(data, 2);
        check_partial(data, &total, "doubled");
    }
    unstage(&arrays);
    sample_destroy(data);
    assert_ok(gpupool_destroy(pool));
}
