/* Results that are known without the oracle, and the oracle's own check against them. */
#include "trial.h"

#include <math.h>
#include <string.h>

typedef struct known {
    gpupool_type type;
    gpupool_op op;
    gpupool_type output;
    int length;
    double values[4];
    uint64_t bits;
} known;

static const known KNOWN[] = {
    /* Rounding the nearest double again would give 1. */
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F32, 3, {1, 0x1p-24, 0x1p-60}, 0x3f800001},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F32, 2, {1, 0x1p-24}, 0x3f800000},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F32, 2, {1, 0x3p-24}, 0x3f800002},
    {GPUPOOL_F64, GPUPOOL_SUM, GPUPOOL_F64, 3, {1, 0x1p-53, 0x1p-1074}, 0x3ff0000000000001},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_BF16, 3, {1, 0x1p-8, 0x1p-100}, 0x3f81},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F16, 2, {65504, 16}, 0x7c00},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F16, 3, {65504, 16, -0x1p-90}, 0x7bff},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F16, 1, {-0x1p-25}, 0x8000},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F16, 2, {0x1p-25, 0x1p-99}, 0x0001},
    {GPUPOOL_F32, GPUPOOL_SUM, GPUPOOL_F32, 2, {-0.0, -0.0}, 0},
    {GPUPOOL_F32, GPUPOOL_MIN, GPUPOOL_F32, 2, {-0.0, 0.0}, 0x80000000},
    {GPUPOOL_F16, GPUPOOL_ARGMAX, GPUPOOL_I64, 4, {1, 3, 3, 2}, 1},
    {GPUPOOL_F64, GPUPOOL_NORM, GPUPOOL_F64, 2, {0x3p1000, 0x4p1000}, 0x7e94000000000000},
    {GPUPOOL_F64, GPUPOOL_NORM, GPUPOOL_F64, 2, {1, 1}, 0x3ff6a09e667f3bcd},
    {GPUPOOL_I8, GPUPOOL_MEAN, GPUPOOL_F32, 3, {-127, 126, 2}, 0x3eaaaaab},
    {GPUPOOL_U8, GPUPOOL_VARIANCE, GPUPOOL_F32, 4, {1, 2, 3, 4}, 0x3fa00000},
    {GPUPOOL_BF16, GPUPOOL_STDDEV, GPUPOOL_F16, 2, {1, 7}, 0x4200},
    {GPUPOOL_F8_E4M3FN, GPUPOOL_SUM, GPUPOOL_F32, 2, {448, 0x1p-9}, 0x43e00040},
    {GPUPOOL_F8_E5M2, GPUPOOL_ASUM, GPUPOOL_F32, 2, {-57344, 0.25}, 0x47600040},
    {GPUPOOL_I16, GPUPOOL_SUM, GPUPOOL_I64, 2, {-3, 1}, (uint64_t)-2},
    {GPUPOOL_F32, GPUPOOL_MEAN, GPUPOOL_F16, 0, {0}, 0x7e00},
    {GPUPOOL_I32, GPUPOOL_MIN, GPUPOOL_BF16, 0, {0}, 0x7fc0},
    {GPUPOOL_F32, GPUPOOL_ARGMIN, GPUPOOL_I64, 0, {0}, UINT64_MAX},
    {GPUPOOL_F32, GPUPOOL_NORM, GPUPOOL_F32, 0, {0}, 0},
};

static problem known_problem(const known *example) {
    problem self = problem_of(vector(example->type, example->length), 0);
    const size_t size = format_of(example->type)->size;
    problem_ask(&self, example->op, example->output);
    problem_build(&self);
    for (int i = 0; i < example->length; i++)
        store_bits(self.x.block + (size_t)i * size, size,
                   encode(example->type, example->values[i]));
    return self;
}

TEST(the_oracle_gives_the_known_results, ON_HOST) {
    for (size_t i = 0; i < COUNT(KNOWN); i++) {
        problem source = known_problem(&KNOWN[i]);
        answers solved = solve(&source);
        assert_int_equal(solved.bits[0][0], KNOWN[i].bits);
        answers_destroy(&solved);
        problem_destroy(&source);
    }
}

/* A twelfth of the groups aim at the very tie of each output type. */
TEST(the_tie_patterns_land_on_ties_of_every_output_type, ON_HOST) {
    static const gpupool_op ops[] = {GPUPOOL_SUM, GPUPOOL_MEAN, GPUPOOL_NORM, GPUPOOL_VARIANCE,
                                     GPUPOOL_STDDEV};
    for (size_t turn = 0; turn < 2 * COUNT(ops); turn++) {
        problem source = problem_of(matrix((gpupool_type)(turn % 2), 600, 50), GPUPOOL_AXIS(1));
        source.data = (pattern)(PATTERN_SUM_TIE + turn / 2);
        source.correction = 1;
        for (gpupool_type output = 0; output <= GPUPOOL_BF16; output++)
            problem_ask(&source, ops[turn / 2], output);
        problem_build(&source);
        answers solved = solve(&source);
        for (size_t i = 0; i < source.request_count; i++)
            assert_in_range(solved.ties[i], 20, 600);
        answers_destroy(&solved);
        problem_destroy(&source);
    }
}

TEST(the_library_gives_the_known_results, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (size_t i = 0; i < COUNT(KNOWN); i++) {
        problem source = known_problem(&KNOWN[i]);
        uint64_t bits = KNOWN[i].bits;
        const answers expected = {.bits = {&bits}};
        check_answers(pool, &source, &expected, all_in(TEST_PAGEABLE));
        check_answers(pool, &source, &expected, all_in(TEST_DEVICE));
        problem_destroy(&source);
    }
    assert_ok(gpupool_destroy(pool));
}

/* The other columns are zeros, whose results no estimate can doubt. */
TEST(a_column_among_zeros_gives_the_known_sum, ON_ALL) {
    enum {
        COLUMNS = 64,
        CHOSEN = 37
    };
    gpupool *pool = test_pool(NULL);
    for (const known *example = KNOWN; example < KNOWN + COUNT(KNOWN); example++) {
        if (example->op != GPUPOOL_SUM)
            continue;
        const size_t size = format_of(example->type)->size;
        problem source =
            problem_of(matrix(example->type, example->length, COLUMNS), GPUPOOL_AXIS(0));
        problem_ask(&source, GPUPOOL_SUM, example->output);
        problem_build(&source);
        for (size_t i = 0; i < (size_t)example->length * COLUMNS; i++)
            store_bits(
                source.x.block + i * size, size,
                encode(example->type, i % COLUMNS == CHOSEN ? example->values[i / COLUMNS] : 0));
        uint64_t bits[COLUMNS] = {[CHOSEN] = example->bits};
        const answers expected = {.bits = {bits}};
        check_answers(pool, &source, &expected, all_in(TEST_PAGEABLE));
        check_answers(pool, &source, &expected, all_in(TEST_DEVICE));
        problem_destroy(&source);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(a_large_mean_leaves_the_variance_alone, ON_ALL) {
    enum {
        SAMPLES = 100000
    };
    gpupool *pool = test_pool(NULL);
    problem source = problem_of(vector(GPUPOOL_F64, SAMPLES), 0);
    problem_ask(&source, GPUPOOL_VARIANCE, GPUPOOL_F64);
    problem_build(&source);
    double *samples = (double *)source.x.block;
    for (size_t i = 0; i < SAMPLES; i++)
        samples[i] += 1e9;
    answers expected = solve(&source);
    double variance = 0;
    memcpy(&variance, expected.bits[0], sizeof variance);
    assert_true(fabs(variance - 1) < 0.02);
    check_answers(pool, &source, &expected, all_in(TEST_PAGEABLE));
    check_answers(pool, &source, &expected, all_in(TEST_DEVICE));
    answers_destroy(&expected);
    problem_destroy(&source);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_list_of_many_pieces_takes_few_launches, ON_ONE_GPU) {
    gpupool *pool = test_pool(NULL);
    problem source = problem_of_list(GPUPOOL_MAX_ARRAYS, false);
    for (size_t i = 0; i < GPUPOOL_MAX_ARRAYS; i++) {
        source.x.views[i] = vector(GPUPOOL_F64, test_on(ON_REAL_GPU) ? 256 : 8);
        source.x.views[i].misalignment = 1;
    }
    problem_ask(&source, GPUPOOL_SUM, GPUPOOL_F64);
    check_problem(pool, &source, all_in(TEST_DEVICE));
    assert_ok(gpupool_drain(pool));
    assert_in_range(test_counters(pool, 0).launches, 1, 64);
    assert_ok(gpupool_destroy(pool));
}

TEST(integers_have_dots_and_norms_and_a_dot_may_mix_types, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    const int32_t *integers = test_clone(pool, TEST_DEVICE, 0, (int32_t[]){3, -4}, 8);
    const float *floats = test_clone(pool, TEST_DEVICE, 0, (float[]){0x1p60F, 1, -0x1p60F}, 12);
    const double *doubles = test_clone(pool, TEST_DEVICE, 0, (double[]){0.3, 0.1, 0.3}, 24);
    gpupool_result result;
    gpupool_reduction *scalar =
        GPUPOOL_REDUCTION(.op = GPUPOOL_NORM, .type = GPUPOOL_I32, .x = integers, .n = 2);
    assert_ok(gpupool_reduce(pool, scalar, &result));
    assert_true(result.value == 5);
    scalar->op = GPUPOOL_DOT;
    scalar->y = integers;
    assert_ok(gpupool_reduce(pool, scalar, &result));
    assert_int_equal(result.integer, 25);

    double dot = 0;
    const gpupool_array x = {.data = floats, .type = GPUPOOL_F32, .rank = 1, .shape = {3}};
    const gpupool_array y = {.data = doubles, .type = GPUPOOL_F64, .rank = 1, .shape = {3}};
    const gpupool_output output = {GPUPOOL_DOT, GPUPOOL_F64, &dot};
    assert_ok(gpupool_reduce_array(
        pool, GPUPOOL_ARRAY_REDUCTION(.x = &x, .y = &y, .outputs = &output, .output_count = 1),
        NULL));
    assert_true(dot == 0.1);
    assert_ok(gpupool_destroy(pool));
}

/* `source` asks for a double and, if the result is an integer or an index, for that too. */
static void check_scalar_call(gpupool *pool, const problem *source, test_memory_kind kind) {
    const gpupool_op op = source->requests->op;
    answers expected = solve(source);
    trial self;
    trial_begin(&self, pool, source, all_in(kind));
    const gpupool_reduction *reduction =
        GPUPOOL_REDUCTION(.op = op, .type = self.x->type, .x = self.x->data,
                          .y = self.y ? self.y->data : NULL, .n = (size_t)self.x->shape[0]);
    gpupool_result result = {0};
    gpupool_job *job = NULL;
    gpupool_status status = GPUPOOL_OK;
    if (source->seed % 2) {
        status = gpupool_reduce(pool, reduction, &result);
    } else {
        assert_ok(gpupool_submit_reduce(pool, reduction, NULL, &result, &job));
        status = test_finish(job);
    }
    assert_status(status, expected.errors[1] ? GPUPOOL_ERROR_OVERFLOW : GPUPOOL_OK);
    if (!status)
        check_results(source, &expected, 0, is_index(op) ? (void *)&result.index : &result.value,
                      &self.where);
    if (!status && source->request_count > 1)
        check_results(source, &expected, 1, &result.integer, &self.where);
    trial_end(&self);
    answers_destroy(&expected);
}

TEST(the_scalar_calls_take_every_statistic_and_type, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (uint64_t turn = 0; turn < TYPE_COUNT * OP_COUNT; turn++) {
        const gpupool_type type = (gpupool_type)(turn % TYPE_COUNT);
        const gpupool_op op = (gpupool_op)(turn / TYPE_COUNT);
        problem source = problem_of(vector(type, 1000 + (int64_t)turn), 0);
        source.seed = turn;
        source.data = turn % 7 ? PATTERN_NORMAL : PATTERN_WHOLE_RANGE;
        if (op == GPUPOOL_DOT)
            problem_add_y(&source, type);
        problem_ask(&source, op, is_index(op) ? GPUPOOL_I64 : GPUPOOL_F64);
        if (has_integer_result(&source, op))
            problem_ask(&source, op, GPUPOOL_I64);
        problem_build(&source);
        check_scalar_call(pool, &source, TEST_PAGEABLE);
        check_scalar_call(pool, &source, TEST_DEVICE);
        problem_destroy(&source);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(every_type_has_its_size_and_nothing_else_has_one, ON_HOST) {
    for (gpupool_type type = 0; type <= GPUPOOL_F8_E5M2; type++)
        assert_int_equal(gpupool_type_size(type), format_of(type)->size);
    assert_int_equal(gpupool_type_size(GPUPOOL_STATE), sizeof(gpupool_state));
    assert_int_equal(gpupool_type_size((gpupool_type)TYPE_COUNT), 0);
}
