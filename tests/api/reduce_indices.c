/* Which element wins, in arrays so long that blocks, chunks and workers must agree on it. */
#include "reduce_support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const size_t BEYOND_32_BITS = ((size_t)1 << 32) + 1;

/* Zeros, among which `plant` puts winners. */
static sample *blank_sample(recipe what, size_t period, size_t repeats) {
    sample *data = sample_allocate(what, period);
    snprintf(data->name, sizeof data->name, "%s of %zu blank %s", op_name(what.op), period,
             format_of(what.type)->name);
    oracle_add(&data->truth, data->x, NULL, period);
    sample_repeat(data, repeats);
    return data;
}

/* Writes an element that beats zero, or a NaN, and gives the bits of a result that holds it. */
static uint64_t plant(const staged *arrays, size_t index, bool nan) {
    const recipe what = arrays->data->formula;
    const int sign = what.op == GPUPOOL_MIN || what.op == GPUPOOL_ARGMIN ? -1 : 1;
    const size_t size = format_of(what.type)->bytes;
    void *element = malloc(size);
    if (!element)
        test_fail("no memory");
    uint64_t bits = 0;
    if (is_integer(what.type)) {
        put_integer(what.type, element, 0, sign * (INT64_C(5) << 32));
        bits = (uint64_t)get_integer(what.type, element, 0);
    } else {
        put_float(what.type, element, 0, nan ? -NAN : sign * 5.0);
        bits = bits_of(nan ? NAN : sign * 5.0);
    }
    test_copy(arrays->x.data + index * size, element, size);
    free(element);
    return bits;
}

static void expect_winner(sample *data, const staged *arrays, gpupool_route route, uint64_t bits,
                          size_t index) {
    gpupool_reduction reduction = reduction_of(arrays);
    reduction.route = route;
    data->expected = (answer){GPUPOOL_OK, bits, index};
    check_reduction(arrays, &reduction, test_memory_name(arrays->x.where.kind));
}

/* Each equal is planted before the last one, and must take over. Then a later NaN must. */
static void walk_winner_forward(gpupool *pool, recipe what, site where, gpupool_route route,
                                uint64_t seed) {
    const size_t bytes = test_on(ON_REAL_GPU) ? 20 << 20 : 5 << 20;
    sample *data = blank_sample(what, 1021, elements_in(what, bytes) / 1021);
    staged arrays = stage(pool, data, where, where);
    expect_winner(data, &arrays, route, 0, 0);

    size_t index = data->n - 1;
    for (int step = 0; step < 6; step++) {
        expect_winner(data, &arrays, route, plant(&arrays, index, false), index);
        index -= 1 + draw(&seed) % (step % 2 ? data->n / 4 : (size_t)30 << 2 * step);
    }
    if (!is_integer(what.type)) {
        plant(&arrays, data->n - 2, true);
        index = data->n - 3 - draw(&seed) % (data->n / 3);
        expect_winner(data, &arrays, route, plant(&arrays, index, true), index);
    }
    unstage(&arrays);
    sample_destroy(data);
}

TEST(the_first_of_equals_wins_across_blocks, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        if (has_winner(what.op) && (test_on(ON_REAL_GPU) || number % 11 == 6))
            walk_winner_forward(pool, what, (site){TEST_DEVICE, 0, (size_t)number % 3},
                                GPUPOOL_ROUTE_AUTO, (uint64_t)number);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(the_first_of_equals_wins_across_chunks_and_workers, ON_ALL) {
    const gpupool_route route = test_on(ON_GPUS) ? GPUPOOL_ROUTE_GPU : GPUPOOL_ROUTE_HOST;
    gpupool *pool = test_pool_of(3, NULL);
    walk_winner_forward(pool, (recipe){GPUPOOL_ARGMIN, GPUPOOL_F64}, (site){TEST_PAGEABLE, 0, 1},
                        route, 1);
    walk_winner_forward(pool, (recipe){GPUPOOL_ARGMAX, GPUPOOL_F32}, (site){TEST_PINNED, 0, 3},
                        route, 2);
    walk_winner_forward(pool, (recipe){GPUPOOL_MAX, GPUPOOL_I64}, (site){TEST_PAGEABLE},
                        GPUPOOL_ROUTE_HOST, 3);
    assert_ok(gpupool_destroy(pool));
}

/* Half the card is left to others. */
static bool has_room(gpupool *pool, recipe what) {
    gpupool_worker_info *info = GPUPOOL_WORKER_INFO();
    assert_ok(gpupool_get_worker_info(pool, 0, info));
    const size_t operands = what.op == GPUPOOL_DOT ? 2 : 1;
    return BEYOND_32_BITS * format_of(what.type)->bytes * operands <= info->memory_bytes / 2;
}

static gpupool *roomy_pool(void) {
    gpupool *pool = test_pool(NULL);
    if (has_room(pool, (recipe){GPUPOOL_SUM, GPUPOOL_F16}))
        return pool;
    assert_ok(gpupool_destroy(pool));
    test_skip("the GPU has no room for 2^32 + 1 elements");
}

/* 2^32 + 1 is 641 times 6,700,417. */
TEST(sums_beyond_32_bits_of_length, ON_REAL_GPU) {
    static const recipe recipes[] = {{GPUPOOL_SUM, GPUPOOL_F16},
                                     {GPUPOOL_DOT, GPUPOOL_BF16},
                                     {GPUPOOL_NORM, GPUPOOL_F32},
                                     {GPUPOOL_SUM, GPUPOOL_I32},
                                     {GPUPOOL_ASUM, GPUPOOL_F64}};
    gpupool *pool = roomy_pool();
    for (size_t which = 0; which < sizeof recipes / sizeof *recipes; which++) {
        if (!has_room(pool, recipes[which]))
            continue;
        sample *data = sample_create(recipes[which], 0, AS_DRAWN, 641, which);
        sample_repeat(data, BEYOND_32_BITS / 641);
        assert_int_equal(data->n, BEYOND_32_BITS);
        check_on_device(pool, data, which % 2, which % 2);
        sample_destroy(data);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(an_index_beyond_32_bits, ON_REAL_GPU) {
    gpupool *pool = roomy_pool();
    sample *data = blank_sample((recipe){GPUPOOL_ARGMAX, GPUPOOL_F16}, 65537, 65537);
    staged arrays = stage_on_device(pool, data, 1, 0);
    const size_t indices[] = {data->n - 1, BEYOND_32_BITS - 1, BEYOND_32_BITS - 2, 77};
    for (size_t which = 0; which < sizeof indices / sizeof *indices; which++)
        expect_winner(data, &arrays, GPUPOOL_ROUTE_AUTO, plant(&arrays, indices[which], false),
                      indices[which]);
    unstage(&arrays);
    sample_destroy(data);
    assert_ok(gpupool_destroy(pool));
}
