/* Sums by key: the shapes that choose each method, the order of the elements, and errors. Random
 * problems with keys are in random.c. */
#include "keyed.h"
#include "trial.h"

#include <math.h>
#include <stdio.h>

static problem keyed(view x, uint64_t key_count, key_pattern drawn, pattern data) {
    problem self = problem_of(x, 0);
    self.data = data;
    problem_add_keys(&self, GPUPOOL_I32, key_count, drawn);
    problem_ask(&self, GPUPOOL_SUM, GPUPOOL_F32);
    return self;
}

static void check_on_device(gpupool *pool, problem source) {
    check_problem(pool, &source, all_in(TEST_DEVICE));
}

/* ---- Known values ---- */

static float sum_of_one_key(gpupool *pool, gpupool_op op, const float *values, int64_t count,
                            float held) {
    const int32_t key = 0;
    const int64_t no_stride = 0;
    void *x = test_clone(pool, TEST_DEVICE, 0, values, (size_t)count * sizeof *values);
    void *keys = test_clone(pool, TEST_DEVICE, 0, &key, sizeof key);
    assert_ok(gpupool_reduce_array(
        pool,
        GPUPOOL_ARRAY_REDUCTION(.x = GPUPOOL_ARRAY(x, GPUPOOL_F32, 1, {count}),
                                .keys = GPUPOOL_ARRAY(keys, GPUPOOL_I32, 1, {count}, &no_stride),
                                .key_count = 1, .accumulate = true, .output_count = 1,
                                .outputs = &(gpupool_output){op, GPUPOOL_F32, &held}),
        NULL));
    test_free(pool, TEST_DEVICE, x);
    test_free(pool, TEST_DEVICE, keys);
    return held;
}

/* Rounding the sum first would leave a tie, which goes down to 1. */
TEST(what_the_output_holds_is_added_before_the_one_rounding, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    const float terms[] = {0x1p-24F, 0x1p-60F};
    const float doubled[] = {0x1p-23F, 0x1p-59F};
    const float huge[] = {0x1p127F, 0x1p127F};
    assert_true(sum_of_one_key(pool, GPUPOOL_SUM, terms, 2, 1) == 0x1.000002p+0F);
    assert_true(sum_of_one_key(pool, GPUPOOL_MEAN, doubled, 2, 1) == 0x1.000002p+0F);
    assert_true(sum_of_one_key(pool, GPUPOOL_COUNT, terms, 2, 0.5F) == 2.5F);
    assert_true(sum_of_one_key(pool, GPUPOOL_MEAN, terms, 0, 7) == 7);
    assert_true(signbit(sum_of_one_key(pool, GPUPOOL_SUM, terms, 0, -0.0F)));
    assert_true(sum_of_one_key(pool, GPUPOOL_SUM, huge, 2, -0x1p127F) == 0x1p127F);
    assert_true(sum_of_one_key(pool, GPUPOOL_SUM, terms, 2, -INFINITY) == -INFINITY);
    assert_ok(gpupool_destroy(pool));
}

/* Every bit of the significand is set, so each addition fills its digits as far as it can. */
static void check_repeated_element(int64_t count) {
    gpupool *pool = test_pool(NULL);
    const double element = 0x1.fffffffffffffp+0;
    const int64_t key = 2;
    const int64_t no_stride = 0;
    double sums[3];
    double means[3];
    int64_t counts[3];
    const gpupool_output outputs[] = {{GPUPOOL_SUM, GPUPOOL_F64, sums},
                                      {GPUPOOL_MEAN, GPUPOOL_F64, means},
                                      {GPUPOOL_COUNT, GPUPOOL_I64, counts}};
    void *x = test_clone(pool, TEST_DEVICE, 0, &element, sizeof element);
    void *keys = test_clone(pool, TEST_DEVICE, 0, &key, sizeof key);
    assert_ok(gpupool_reduce_array(
        pool,
        GPUPOOL_ARRAY_REDUCTION(.x = GPUPOOL_ARRAY(x, GPUPOOL_F64, 1, {count}, &no_stride),
                                .keys = GPUPOOL_ARRAY(keys, GPUPOOL_I64, 1, {count}, &no_stride),
                                .key_count = 3, .outputs = outputs, .output_count = 3),
        NULL));
    assert_true(sums[2] == element * (double)count && means[2] == element && counts[2] == count);
    assert_true(sums[1] == 0 && isnan(means[1]) && counts[1] == 0);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_cell_holds_as_many_elements_as_there_are, ON_ONE_DEVICE) {
    check_repeated_element((1 << 21) - 1);
    check_repeated_element(1 << 21);
}

TEST(one_key_takes_more_than_four_billion_elements, ON_REAL_GPU) {
    check_repeated_element((INT64_C(1) << 32) + 1);
}

/* ---- Shapes ---- */

TEST(few_keys_and_many_in_every_distribution, ON_ONE_DEVICE) {
    static const uint64_t key_counts[] = {1, 256, 3000, 70000};
    gpupool *pool = test_pool(NULL);
    for (size_t i = 0; i < COUNT(key_counts) * KEY_PATTERN_COUNT; i++) {
        problem self = keyed(vector(i % 3 ? GPUPOOL_F32 : GPUPOOL_F64, 100003),
                             key_counts[i / KEY_PATTERN_COUNT],
                             (key_pattern)(i % KEY_PATTERN_COUNT), PATTERN_NORMAL);
        problem_ask(&self, GPUPOOL_MEAN, GPUPOOL_F64);
        check_on_device(pool, self);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(rows_of_every_width_with_rare_and_frequent_keys, ON_ONE_DEVICE) {
    static const int64_t widths[] = {2, 3, 31, 32, 33, 128, 257, 1030};
    gpupool *pool = test_pool(NULL);
    for (size_t i = 0; i < COUNT(widths); i++) {
        problem self = keyed(matrix((gpupool_type)(i % 4), widths[i] > 200 ? 900 : 3000, widths[i]),
                             i % 2 ? 5 : 60, KEYS_SKEWED, PATTERN_MIXED);
        self.accumulate = i % 3 == 0;
        check_on_device(pool, self);
    }
    assert_ok(gpupool_destroy(pool));
}

/* Such data needs some fifty digits for each group. */
TEST(the_whole_range_of_doubles_takes_several_batches, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    problem self = keyed(vector(GPUPOOL_F64, 150000), 200000, KEYS_UNIFORM, PATTERN_WHOLE_RANGE);
    self.requests[0].type = GPUPOOL_F64;
    self.accumulate = true;
    check_on_device(pool, self);
    self = keyed(matrix(GPUPOOL_F64, 6000, 7), 30000, KEYS_UNIFORM, PATTERN_WHOLE_RANGE);
    self.requests[0].type = GPUPOOL_F64;
    check_on_device(pool, self);
    assert_ok(gpupool_destroy(pool));
}

/* Only a GPU groups rows, and it takes this much to reach the limits of that. */
TEST(wide_rows_beyond_the_limits_of_one_pass, ON_REAL_GPU) {
    gpupool *pool = test_pool(NULL);
    check_on_device(pool,
                    keyed(matrix(GPUPOOL_F16, 5000, 32), 600000, KEYS_SKEWED, PATTERN_NORMAL));
    check_on_device(pool, keyed(matrix(GPUPOOL_I8, 2100000, 32), 50, KEYS_SKEWED, PATTERN_NORMAL));
    check_on_device(pool,
                    keyed(matrix(GPUPOOL_F64, 600, 110000), 2, KEYS_SORTED, PATTERN_WHOLE_RANGE));
    assert_ok(gpupool_destroy(pool));
}

TEST(results_pass_through_buffers_to_memory_out_of_reach, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (int turn = 0; turn < 2; turn++) {
        problem self = keyed(vector(GPUPOOL_F32, 20000), 70000, KEYS_UNIFORM, PATTERN_SPREAD);
        placement where = all_in(turn ? TEST_DEVICE : TEST_PAGEABLE);
        where.outputs[0].kind = turn ? TEST_PAGEABLE : TEST_DEVICE;
        problem_ask(&self, GPUPOOL_COUNT, GPUPOOL_I64);
        self.accumulate = true;
        check_problem(pool, &self, where);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(host_workers_share_the_rows_of_few_keys_and_else_the_keys, ON_HOST) {
    gpupool *pool = test_pool_of(3, NULL);
    for (uint64_t key_count = 7; key_count <= 7000; key_count *= 1000) {
        problem self = keyed(vector(GPUPOOL_F64, 200000), key_count, KEYS_UNIFORM, PATTERN_MIXED);
        self.accumulate = true;
        check_problem(pool, &self, all_in(TEST_PAGEABLE));
    }
    assert_ok(gpupool_destroy(pool));
}

/* The groups take several rounds of states. */
TEST(a_list_over_any_number_of_gpus_gives_one_answer, ON_ALL) {
    gpupool *pool = test_pool_of(MOST_SITES, NULL);
    problem self = problem_of_list(6, false);
    for (int64_t i = 0; i < self.array_count; i++)
        self.x.views[i] = matrix(i % 2 ? GPUPOOL_BF16 : GPUPOOL_F32, i == 2 ? 0 : 700 * i + 1, 3);
    self.data = PATTERN_MIXED;
    self.accumulate = true;
    problem_add_keys(&self, GPUPOOL_I64, 200, KEYS_SKEWED);
    problem_ask(&self, GPUPOOL_MEAN, GPUPOOL_F32);
    problem_build(&self);
    answers expected = solve(&self);
    for (placement where = all_in(TEST_DEVICE); where.extra_sites < MOST_SITES;
         where.extra_sites++) {
        where.x[where.extra_sites] = where.y[where.extra_sites] =
            (site){TEST_DEVICE, (int)where.extra_sites};
        check_answers(pool, &self, &expected, where);
    }
    answers_destroy(&expected);
    problem_destroy(&self);
    assert_ok(gpupool_destroy(pool));
}

TEST(shuffled_input_gives_the_same_bits, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    problem sources[] = {keyed(vector(GPUPOOL_F32, 100000), 5000, KEYS_SORTED, PATTERN_SPREAD),
                         keyed(matrix(GPUPOOL_F32, 3000, 40), 100, KEYS_SKEWED, PATTERN_SPREAD)};
    for (problem *self = sources; self < sources + COUNT(sources); self++) {
        problem_build(self);
        answers expected = solve(self);
        for (uint64_t seed = 0; seed < 3; seed++) {
            problem_shuffle_rows(self, seed);
            check_answers(pool, self, &expected, all_in(TEST_DEVICE));
        }
        answers_destroy(&expected);
        problem_destroy(self);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(the_workspace_is_bounded_whatever_the_keys, ON_HOST) {
    const gpupool_output output = {.op = GPUPOOL_MEAN, .type = GPUPOOL_F64};
    for (int turn = 0; turn < 13 * 13 * 4; turn++) {
        const int64_t rows = INT64_C(1) << 3 * (turn % 13);
        const gpupool_array x = {.rank = 2, .shape = {rows, INT64_C(1) << 5 * (turn / 169)}};
        const gpupool_array keys = {.type = GPUPOOL_I64, .rank = 1, .shape = {rows}};
        const uint64_t key_count = UINT64_C(1) << 3 * (turn / 13 % 13);
        gpupool_array_reduction_info *info = GPUPOOL_ARRAY_REDUCTION_INFO();
        assert_ok(gpupool_get_array_reduction_info(
            GPUPOOL_ARRAY_REDUCTION(.x = &x, .keys = &keys, .key_count = key_count,
                                    .outputs = &output, .output_count = 1),
            info));
        assert_int_equal(info->group_count, key_count * (uint64_t)x.shape[1]);
        assert_in_range(info->workspace_bytes, 1, 65 << 20);
    }
}

/* ---- Errors ---- */

static void check_bad_key(gpupool *pool, problem *self, placement where, uint64_t row,
                          int64_t key) {
    const int64_t good = self->key_values[row];
    char words[80];
    trial run;
    snprintf(words, sizeof words, "the key at position %zu is %lld,", (size_t)row, (long long)key);
    problem_set_key(self, row, key);
    trial_begin(&run, pool, self, where);
    assert_error(trial_run(&run), GPUPOOL_ERROR_INVALID, where.call == IN_STREAM ? NULL : words);
    trial_check_untouched(&run);
    trial_check_guards(&run);
    trial_end(&run);
    problem_set_key(self, row, good);
}

TEST(a_bad_key_is_named_and_no_output_is_touched, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    problem list = problem_of_list(2, false);
    list.x.views[0] = list.x.views[1] = vector(GPUPOOL_F32, 2000);
    problem_add_keys(&list, GPUPOOL_I64, 900, KEYS_UNIFORM);
    problem_ask(&list, GPUPOOL_SUM, GPUPOOL_F32);
    problem sources[] = {list, keyed(vector(GPUPOOL_F32, 150000), 4, KEYS_UNIFORM, PATTERN_NORMAL),
                         keyed(vector(GPUPOOL_F32, 150000), 9000, KEYS_UNIFORM, PATTERN_NORMAL),
                         keyed(matrix(GPUPOOL_F32, 4000, 40), 90, KEYS_SKEWED, PATTERN_NORMAL)};
    for (problem *self = sources; self < sources + COUNT(sources); self++) {
        self->accumulate = true;
        problem_build(self);
        for (placement where = all_in(TEST_DEVICE); where.call <= IN_STREAM; where.call++) {
            if (!is_allowed(self, &where))
                continue;
            check_bad_key(pool, self, where, 3999, (int64_t)self->key_count);
            check_bad_key(pool, self, where, 0, -1);
        }
        self->skip_negative_keys = true;
        check_bad_key(pool, self, all_in(TEST_PAGEABLE), 2500,
                      self->array_count ? INT64_C(1) << 32 : INT32_MAX);
        problem_destroy(self);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(an_integer_sum_that_overflows_names_its_group, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    const int64_t values[] = {INT64_MAX, 1, 1, -1};
    const int64_t keys[] = {1, 0, 1, 0};
    int64_t sums[2];
    const gpupool_array x = {
        test_clone(pool, TEST_DEVICE, 0, values, sizeof values), GPUPOOL_I64, 1, {4}};
    const gpupool_array by = {
        test_clone(pool, TEST_DEVICE, 0, keys, sizeof keys), GPUPOOL_I64, 1, {4}};
    const gpupool_output output = {GPUPOOL_SUM, GPUPOOL_I64, sums};
    assert_error(
        gpupool_reduce_array(pool,
                             GPUPOOL_ARRAY_REDUCTION(.x = &x, .keys = &by, .key_count = 2,
                                                     .outputs = &output, .output_count = 1),
                             NULL),
        GPUPOOL_ERROR_OVERFLOW, "group 1 ");
    assert_ok(gpupool_destroy(pool));
}

/* A good reduction, for a case to spoil. */
typedef struct fixture {
    trial good;
    gpupool_array_reduction reduction;
    gpupool_array x[2];
    gpupool_array keys[2];
    gpupool_output output;
} fixture;

static void restore(fixture *self) {
    self->x[0] = self->x[1] = *self->good.x;
    self->keys[0] = self->keys[1] = *self->good.keys;
    self->output = self->good.outputs[0];
    self->reduction = self->good.reduction;
    self->reduction.x = self->x;
    self->reduction.keys = self->keys;
    self->reduction.outputs = &self->output;
}

static void check_refused(fixture *self, const char *words) {
    assert_error(gpupool_reduce_array(self->good.pool, &self->reduction, NULL),
                 GPUPOOL_ERROR_INVALID, words);
    trial_check_untouched(&self->good);
    restore(self);
}

TEST(bad_arguments_are_named, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    problem source = keyed(matrix(GPUPOOL_F32, 40, 3), 5, KEYS_UNIFORM, PATTERN_NORMAL);
    fixture self;
    problem_build(&source);
    trial_begin(&self.good, pool, &source, all_in(TEST_DEVICE));
    restore(&self);
    self.keys->type = GPUPOOL_U32;
    check_refused(&self, "keys.type");
    self.keys->shape[0] = 39;
    check_refused(&self, "a key for each of the 40 rows of x");
    self.keys->data = NULL;
    check_refused(&self, "keys.data is null");
    self.keys->data = self.output.data;
    check_refused(&self, "outputs[0] overlaps keys");
    self.x->rank = 0;
    check_refused(&self, "x has rank 0");
    self.output.op = GPUPOOL_MAX;
    check_refused(&self, "with keys, outputs[0].op");
    self.output.type = GPUPOOL_STATE;
    self.reduction.accumulate = true;
    check_refused(&self, "outputs[0] is a state");
    self.reduction.axes = GPUPOOL_AXIS(0);
    check_refused(&self, "keys cannot be set with axes");
    self.reduction.keys = NULL;
    check_refused(&self, "keys is null");
    self.reduction.key_count = 0;
    check_refused(&self, "key_count is 0");
    self.reduction.key_count = UINT64_MAX / 2;
    check_refused(&self, "key_count is 9223372036854775807");
    self.reduction.array_count = 2;
    self.x[1].shape[1] = 2;
    check_refused(&self, "x[1] has 2 columns");
    self.reduction.array_count = 2;
    self.x[1].type = GPUPOOL_I32;
    check_refused(&self, "x[1].type differs");
    self.reduction.array_count = 2;
    assert_error(
        gpupool_enqueue_reduce_array(&self.reduction, GPUPOOL_ENQUEUE_OPTIONS(.stream = NULL)),
        GPUPOOL_ERROR_INVALID, "only a job takes such a list");
    restore(&self);
    if (test_on(ON_GPUS)) {
        self.keys->data = source.keys.block;
        check_refused(&self, "x and its keys must lie where");
    }
    trial_end(&self.good);
    problem_destroy(&source);
    assert_ok(gpupool_destroy(pool));
}

TEST(states_are_added_to_what_an_output_holds, ON_HOST) {
    gpupool *pool = test_pool(NULL);
    const float terms[] = {0x1p-23F, 0x1p-59F};
    gpupool_state state;
    float held[] = {1, 1};
    assert_ok(gpupool_reduce_array(
        pool,
        GPUPOOL_ARRAY_REDUCTION(.x = GPUPOOL_ARRAY(terms, GPUPOOL_F32, 1, {2}), .output_count = 1,
                                .outputs =
                                    &(gpupool_output){GPUPOOL_VARIANCE, GPUPOOL_STATE, &state}),
        NULL));
    assert_ok(
        gpupool_state_add_to_output(&state, 1, &(gpupool_output){GPUPOOL_MEAN, GPUPOOL_F32, held}));
    assert_ok(gpupool_state_add_to_output(&state, 1,
                                          &(gpupool_output){GPUPOOL_COUNT, GPUPOOL_F32, held + 1}));
    assert_error(
        gpupool_state_add_to_output(&state, 1, &(gpupool_output){GPUPOOL_NORM, GPUPOOL_F32, held}),
        GPUPOOL_ERROR_INVALID, "output.op");
    assert_true(held[0] == 0x1.000002p+0F && held[1] == 3);
    assert_ok(gpupool_destroy(pool));
}
