/* Unrounded states: exported in parts, merged in any order, and rounded. */
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARTS = 6,
    GROUPS = 9
};

static void reduce_to_states(gpupool *pool, gpupool_array_reduction reduction, gpupool_op op,
                             gpupool_state *states) {
    reduction.outputs = &(gpupool_output){op, GPUPOOL_STATE, states};
    reduction.output_count = 1;
    assert_ok(gpupool_reduce_array(pool, &reduction, NULL));
}

/* Merges random pairs of the parts until the first holds them all. */
static void merge_shuffled(gpupool_state *parts, size_t groups, uint64_t random) {
    for (size_t left = PARTS; left > 1; left--) {
        const size_t from = test_random(&random) % left;
        const size_t to = (from + 1 + test_random(&random) % (left - 1)) % left;
        assert_ok(gpupool_state_merge(&parts[to * groups], &parts[from * groups], groups));
        memmove(&parts[from * groups], &parts[(left - 1) * groups], groups * sizeof *parts);
    }
}

static void check_rounded(const problem *source, const gpupool_state *states) {
    answers expected = solve(source);
    for (size_t i = 0; i < source->request_count; i++) {
        void *results = test_zeroed(GROUPS, sizeof(uint64_t));
        const gpupool_output output = {source->requests[i].op, source->requests[i].type, results};
        const gpupool_status status =
            gpupool_state_round(states, total_groups(source), source->correction, &output);
        assert_status(status, expected.errors[i] ? GPUPOOL_ERROR_OVERFLOW : GPUPOOL_OK);
        if (!status)
            check_results(source, &expected, i, results, NULL);
        free(results);
    }
    answers_destroy(&expected);
}

/* Asks for all that the states of `op` determine. */
static void ask_from(problem *source, gpupool_op op) {
    if (op == GPUPOOL_DOT)
        problem_add_y(source, source->x.views->type);
    for (gpupool_type type = 0; type <= GPUPOOL_BF16 && !is_index(op); type++)
        problem_ask(source, op, type);
    if (is_index(op) || has_integer_result(source, op))
        problem_ask(source, op, GPUPOOL_I64);
    if (op == GPUPOOL_VARIANCE) {
        problem_ask(source, GPUPOOL_COUNT, GPUPOOL_U64);
        problem_ask(source, GPUPOOL_SUM, GPUPOOL_F64);
        problem_ask(source, GPUPOOL_MEAN, GPUPOOL_F32);
        problem_ask(source, GPUPOOL_NORM, GPUPOOL_F64);
        problem_ask(source, GPUPOOL_STDDEV, GPUPOOL_F64);
    }
}

static gpupool_array column_range(const gpupool_array *whole, const int64_t *strides, int64_t first,
                                  int64_t end) {
    gpupool_array part = *whole;
    part.data = (const char *)whole->data + (size_t)first * format_of(whole->type)->size;
    part.shape[1] = end - first;
    part.strides = strides;
    return part;
}

TEST(the_states_of_parts_of_rows_merge_in_any_order, ON_ALL) {
    static const int64_t cuts[PARTS + 1] = {0, 1, 1, 40, 41, 170, 200};
    gpupool *pool = test_pool(NULL);
    gpupool_state *parts = test_zeroed(PARTS * GROUPS, sizeof *parts);
    for (uint64_t turn = 0; turn < 6 * OP_COUNT; turn++) {
        const gpupool_op op = (gpupool_op)(turn / 6);
        const gpupool_type type = (gpupool_type)(turn % 6 < 2 ? turn % 6 : turn % TYPE_COUNT);
        problem source = problem_of(matrix(type, GROUPS, cuts[PARTS]), GPUPOOL_AXIS(1));
        source.seed = turn;
        source.data = PATTERN_MIXED;
        source.skip_nan = turn % 5 == 0;
        source.correction = (double)(turn % 3) / 2;
        ask_from(&source, op);
        problem_build(&source);
        trial self;
        trial_begin(&self, pool, &source, all_in(turn % 4 ? TEST_DEVICE : TEST_PAGEABLE));
        for (size_t i = 0; i < PARTS; i++) {
            const int64_t *strides = source.x.views->strides;
            const gpupool_array x = column_range(self.x, strides, cuts[i], cuts[i + 1]);
            const gpupool_array y =
                self.y ? column_range(self.y, strides, cuts[i], cuts[i + 1]) : x;
            gpupool_array_reduction reduction = self.reduction;
            reduction.x = &x;
            reduction.y = self.y ? &y : NULL;
            reduction.first_index = (uint64_t)cuts[i];
            reduce_to_states(pool, reduction, op, &parts[i * GROUPS]);
        }
        merge_shuffled(parts, GROUPS, turn);
        check_rounded(&source, parts);
        trial_end(&self);
        problem_destroy(&source);
    }
    free(parts);
    assert_ok(gpupool_destroy(pool));
}

TEST(the_states_of_different_floating_types_merge, ON_ALL) {
    static const gpupool_type types[PARTS] = {GPUPOOL_BF16, GPUPOOL_F32,       GPUPOOL_F64,
                                              GPUPOOL_F16,  GPUPOOL_F8_E4M3FN, GPUPOOL_F8_E5M2};
    gpupool *pool = test_pool(NULL);
    for (uint64_t turn = 0; turn < 3 * OP_COUNT; turn++) {
        const gpupool_op op = (gpupool_op)(turn / 3);
        problem source = problem_of_list(PARTS, false);
        for (size_t i = 0; i < PARTS; i++)
            source.x.views[i] = vector(types[(i + turn) % PARTS], 100);
        source.seed = turn;
        source.data = (pattern[]){PATTERN_NORMAL, PATTERN_SPREAD, PATTERN_FEW_VALUES}[turn % 3];
        ask_from(&source, op);
        problem_build(&source);
        trial self;
        trial_begin(&self, pool, &source, all_in(TEST_DEVICE));
        gpupool_state parts[PARTS];
        for (size_t i = 0; i < PARTS; i++) {
            reduce_to_states(pool,
                             *GPUPOOL_ARRAY_REDUCTION(.x = &self.x[i],
                                                      .y = self.y ? &self.y[i] : NULL,
                                                      .first_index = 100 * i),
                             op, &parts[i]);
        }
        merge_shuffled(parts, 1, turn);
        check_rounded(&source, parts);
        trial_end(&self);
        problem_destroy(&source);
    }
    assert_ok(gpupool_destroy(pool));
}

static gpupool_state state_of(gpupool *pool, gpupool_op op, gpupool_type type, const void *x) {
    gpupool_state state;
    const gpupool_array array = {.data = x, .type = type, .rank = 1, .shape = {2}};
    reduce_to_states(pool, *GPUPOOL_ARRAY_REDUCTION(.x = &array), op, &state);
    return state;
}

TEST(zero_bytes_stand_for_no_elements, ON_HOST) {
    gpupool *pool = test_pool(NULL);
    const gpupool_state none = {0};
    const gpupool_state some = state_of(pool, GPUPOOL_MEAN, GPUPOOL_F32, (float[]){1, 4});
    gpupool_state total = none;
    uint64_t bits = 0;
    assert_ok(
        gpupool_state_round(&total, 1, 0, &(gpupool_output){GPUPOOL_MEAN, GPUPOOL_F64, &bits}));
    assert_int_equal(bits, format_of(GPUPOOL_F64)->nan);
    assert_ok(gpupool_state_merge(&total, &some, 1));
    assert_ok(gpupool_state_merge(&total, &none, 1));
    assert_ok(
        gpupool_state_round(&total, 1, 0, &(gpupool_output){GPUPOOL_MEAN, GPUPOOL_F64, &bits}));
    assert_int_equal(bits, encode(GPUPOOL_F64, 2.5));
    assert_ok(gpupool_destroy(pool));
}

TEST(states_that_do_not_belong_together_are_refused_and_change_nothing, ON_HOST) {
    gpupool *pool = test_pool(NULL);
    const gpupool_state sum = state_of(pool, GPUPOOL_SUM, GPUPOOL_F32, (float[]){1, 4});
    gpupool_state unknown = sum;
    unknown.version += 1000;
    const gpupool_state strangers[] = {
        state_of(pool, GPUPOOL_MAX, GPUPOOL_F32, (float[]){1, 4}),
        state_of(pool, GPUPOOL_SUM, GPUPOOL_I32, (int32_t[]){1, 4}),
        unknown,
    };
    for (size_t i = 0; i < COUNT(strangers); i++) {
        gpupool_state totals[] = {sum, sum};
        const gpupool_state others[] = {sum, strangers[i]};
        assert_status(gpupool_state_merge(totals, others, 2), GPUPOOL_ERROR_INVALID);
        assert_bytes(&totals[0], &sum, sizeof sum);
        assert_bytes(&totals[1], &sum, sizeof sum);
    }
    double result = 0;
    const gpupool_output as_sum = {GPUPOOL_SUM, GPUPOOL_F64, &result};
    const gpupool_output as_variance = {GPUPOOL_VARIANCE, GPUPOOL_F64, &result};
    assert_error(gpupool_state_round(&unknown, 1, 0, &as_sum), GPUPOOL_ERROR_INVALID, "version");
    assert_status(gpupool_state_round(&sum, 1, 0, &as_variance), GPUPOOL_ERROR_INVALID);
    assert_true(result == 0);
    assert_ok(gpupool_destroy(pool));
}

/* The sanitizers watch the arithmetic on each state that is accepted. */
static size_t count_refusals(const gpupool_state *sound, gpupool_output output, uint64_t damage) {
    size_t refusals = 0;
    for (size_t word = 0; word < COUNT(sound->opaque); word++) {
        gpupool_state damaged = *sound;
        gpupool_state total = *sound;
        damaged.opaque[word] ^= damage;
        const gpupool_status rounded = gpupool_state_round(&damaged, 1, 1, &output);
        assert_true(rounded == GPUPOOL_OK || rounded == GPUPOOL_ERROR_INVALID ||
                    rounded == GPUPOOL_ERROR_OVERFLOW || rounded == GPUPOOL_ERROR_EMPTY);
        if (gpupool_state_merge(&total, &damaged, 1) != GPUPOOL_OK)
            assert_bytes(&total, sound, sizeof total);
        refusals += rounded == GPUPOOL_ERROR_INVALID;
    }
    return refusals;
}

TEST(a_damaged_state_is_refused_or_gives_some_result, ON_HOST) {
    static const uint64_t damages[] = {1, UINT32_MAX, UINT64_C(1) << 61, UINT64_MAX << 62,
                                       UINT64_MAX};
    gpupool *pool = test_pool(NULL);
    for (gpupool_op op = 0; op <= GPUPOOL_STDDEV; op++) {
        for (int integers = 0; op != GPUPOOL_DOT && integers < 2; integers++) {
            const bool is_whole = op != GPUPOOL_NORM && op < GPUPOOL_MEAN;
            const gpupool_state sound = integers
                                            ? state_of(pool, op, GPUPOOL_I32, (int32_t[]){1, -4})
                                            : state_of(pool, op, GPUPOOL_F32, (float[]){1, -4});
            uint64_t bits = 0;
            const gpupool_output output = {
                op, is_index(op) || (integers && is_whole) ? GPUPOOL_I64 : GPUPOOL_F64, &bits};
            size_t refusals = 0;
            for (size_t i = 0; i < COUNT(damages); i++)
                refusals += count_refusals(&sound, output, damages[i]);
            assert_true(refusals > 0);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

/* The mark of a NaN is what tells the states of {NaN, 0} and {0, 0} apart. */
TEST(a_state_of_integers_cannot_have_met_a_nan, ON_HOST) {
    gpupool *pool = test_pool(NULL);
    const gpupool_state zeros = state_of(pool, GPUPOOL_SUM, GPUPOOL_F32, (float[]){0, 0});
    const gpupool_state marked = state_of(pool, GPUPOOL_SUM, GPUPOOL_F32, (float[]){NAN, 0});
    gpupool_state integers = state_of(pool, GPUPOOL_SUM, GPUPOOL_I32, (int32_t[]){1, 4});
    for (size_t word = 0; word < COUNT(integers.opaque); word++)
        integers.opaque[word] |= zeros.opaque[word] ^ marked.opaque[word];
    int64_t sum = 0;
    assert_error(
        gpupool_state_round(&integers, 1, 0, &(gpupool_output){GPUPOOL_SUM, GPUPOOL_I64, &sum}),
        GPUPOOL_ERROR_INVALID, "states[0]");
    assert_ok(gpupool_destroy(pool));
}

/* The last bit of this float is the highest of a digit, so each one adds the most that it can. */
TEST(the_state_of_terms_that_fill_a_digit_is_valid, ON_ALL) {
    enum {
        ROWS = 2,
        LONGEST = 4096
    };
    const float term = 0x1.fffffep22F;
    gpupool *pool = test_pool(NULL);
    float *data = test_alloc(pool, TEST_PINNED, 0, ROWS * LONGEST * sizeof *data);
    gpupool_state states[ROWS];
    double sums[ROWS];
    for (size_t i = 0; i < ROWS * LONGEST; i++)
        data[i] = term;
    for (int64_t length = 16; length <= LONGEST; length += length < 256 ? 16 : 480) {
        for (int axis = 0; axis < 2; axis++) {
            const gpupool_array x = {
                data, GPUPOOL_F32, 2, {axis ? ROWS : length, axis ? length : ROWS}};
            reduce_to_states(pool,
                             *GPUPOOL_ARRAY_REDUCTION(.x = &x, .axes = GPUPOOL_AXIS(axis),
                                                      .on = GPUPOOL_WORKER(0)),
                             GPUPOOL_SUM, states);
            assert_ok(gpupool_state_round(states, ROWS, 0,
                                          &(gpupool_output){GPUPOOL_SUM, GPUPOOL_F64, sums}));
            assert_true(sums[0] == (double)length * term && sums[1] == sums[0]);
        }
    }
    assert_ok(gpupool_destroy(pool));
}
