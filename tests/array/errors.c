/* Bad arguments, which touch no output, and bad data, which stays within the outputs. */
#include "trial.h"

#include <math.h>

/* A good reduction of the rows of a 6 by 10 matrix of floats, for a case to spoil. */
typedef struct fixture {
    problem source;
    trial good;
    gpupool_array_reduction reduction;
    gpupool_array x;
    gpupool_array y;
    gpupool_output outputs[GPUPOOL_MAX_OUTPUTS + 1];
} fixture;

static void restore(fixture *self) {
    self->x = *self->good.x;
    self->y = *self->good.y;
    for (size_t i = 0; i < COUNT(self->outputs); i++)
        self->outputs[i] = self->good.outputs[i % 2];
    self->reduction = self->good.reduction;
    self->reduction.x = &self->x;
    self->reduction.y = &self->y;
    self->reduction.outputs = self->outputs;
}

static void set_up(fixture *self, test_memory_kind kind) {
    self->source = problem_of(matrix(GPUPOOL_F32, 6, 10), GPUPOOL_AXIS(1));
    problem_add_y(&self->source, GPUPOOL_F32);
    problem_ask(&self->source, GPUPOOL_DOT, GPUPOOL_F32);
    problem_ask(&self->source, GPUPOOL_VARIANCE, GPUPOOL_F32);
    problem_build(&self->source);
    trial_begin(&self->good, test_pool(NULL), &self->source, all_in(kind));
    restore(self);
}

/* The pool must still do the good reduction. */
static void tear_down(fixture *self) {
    answers expected = solve(&self->source);
    trial_check(&self->good, &expected, trial_run(&self->good));
    answers_destroy(&expected);
    trial_end(&self->good);
    problem_destroy(&self->source);
    assert_ok(gpupool_destroy(self->good.pool));
}

static void check_refused(fixture *self, gpupool_status status, const char *words, int line) {
    gpupool *pool = self->good.pool;
    gpupool_job *job = NULL;
    test_check_status(gpupool_reduce_array(pool, &self->reduction, NULL), status, words,
                      "the blocking call", __FILE__, line);
    test_check_status(gpupool_submit_reduce_array(pool, &self->reduction, NULL, &job), status,
                      words, "the submit call", __FILE__, line);
    assert_null(job);
    assert_ok(gpupool_drain(pool));
    trial_check_untouched(&self->good);
    restore(self);
}

#define assert_invalid(self, words) check_refused(self, GPUPOOL_ERROR_INVALID, words, __LINE__)
#define assert_beyond_limit(self, words) check_refused(self, GPUPOOL_ERROR_LIMIT, words, __LINE__)

TEST(bad_groups_are_refused, ON_ONE_DEVICE) {
    fixture self;
    set_up(&self, TEST_DEVICE);
    self.reduction.axes = GPUPOOL_AXIS(2);
    assert_invalid(&self, "axes");
    self.reduction.axes |= GPUPOOL_AXIS(31);
    assert_invalid(&self, "axes");
    self.reduction.array_count = 1;
    assert_invalid(&self, "axes");
    self.reduction.each_array = true;
    assert_invalid(&self, "each_array");
    self.reduction.first_group = 7;
    assert_invalid(&self, "first_group");
    self.reduction.first_group = 2;
    self.reduction.group_count = 5;
    assert_invalid(&self, "group_count");
    self.reduction.first_group = 2;
    self.reduction.group_count = UINT64_MAX;
    assert_invalid(&self, "group_count");
    tear_down(&self);
}

TEST(bad_views_are_refused, ON_ONE_DEVICE) {
    fixture self;
    set_up(&self, TEST_DEVICE);
    self.reduction.x = NULL;
    assert_invalid(&self, "x");
    self.x.data = NULL;
    assert_invalid(&self, "x");
    self.x.data = (const char *)self.x.data + 1;
    self.x.shape[0] = self.y.shape[0] = 5;
    assert_invalid(&self, "x");
    self.x.type = (gpupool_type)TYPE_COUNT;
    assert_invalid(&self, "x");
    self.x.type = GPUPOOL_STATE;
    assert_invalid(&self, "x");
    self.x.rank = -1;
    assert_invalid(&self, "x");
    self.x.shape[1] = -10;
    assert_invalid(&self, "x");
    self.reduction.y = NULL;
    assert_invalid(&self, "y");
    self.y.shape[1] = 9;
    assert_invalid(&self, "y");
    self.y = (gpupool_array){.data = self.y.data, .type = GPUPOOL_F32, .rank = 1, .shape = {6}};
    assert_invalid(&self, "y");
    self.y.rank = 3;
    self.y.shape[0] = 2;
    self.y.shape[1] = 1;
    self.y.shape[2] = 10;
    assert_invalid(&self, "y");
    tear_down(&self);
}

TEST(sizes_that_overflow_are_refused, ON_ONE_DEVICE) {
    fixture self;
    set_up(&self, TEST_PAGEABLE);
    self.x.shape[0] = self.x.shape[1] = INT64_C(1) << 32;
    self.y.rank = 0;
    assert_invalid(&self, "x");
    self.x.strides = (int64_t[]){INT64_MAX / 4, 1};
    assert_invalid(&self, "x");
    self.y.strides = (int64_t[]){10, INT64_MIN};
    assert_invalid(&self, "y");
    tear_down(&self);
}

TEST(a_view_that_leaves_its_allocation_is_refused, ON_ONE_GPU) {
    fixture self;
    set_up(&self, TEST_CUDA_DEVICE);
    self.x.strides = (int64_t[]){INT64_C(1) << 24, 1};
    assert_invalid(&self, "x");
    self.y.strides = (int64_t[]){-(INT64_C(1) << 24), 1};
    assert_invalid(&self, "y");
    tear_down(&self);
}

TEST(bad_outputs_are_refused, ON_ONE_DEVICE) {
    fixture self;
    set_up(&self, TEST_DEVICE);
    self.reduction.output_count = 0;
    assert_invalid(&self, "output");
    self.reduction.output_count = GPUPOOL_MAX_OUTPUTS + 1;
    assert_beyond_limit(&self, "output");
    self.outputs[1].data = NULL;
    assert_invalid(&self, "outputs[1]");
    self.outputs[1].op = (gpupool_op)OP_COUNT;
    assert_invalid(&self, "outputs[1]");
    self.outputs[1].type = GPUPOOL_I64;
    assert_invalid(&self, "outputs[1]");
    self.outputs[1].type = GPUPOOL_F8_E5M2;
    assert_invalid(&self, "outputs[1]");
    self.outputs[1].op = GPUPOOL_ARGMAX;
    assert_invalid(&self, "outputs[1]");
    const double corrections[] = {-1, 0.3, NAN, INFINITY};
    for (size_t i = 0; i < COUNT(corrections); i++) {
        self.reduction.correction = corrections[i];
        assert_invalid(&self, "correction");
    }
    tear_down(&self);
}

TEST(an_output_that_overlaps_is_refused, ON_ONE_DEVICE) {
    for (test_memory_kind kind = TEST_PAGEABLE; kind <= TEST_DEVICE; kind++) {
        fixture self;
        set_up(&self, kind);
        self.outputs[1].data = (float *)self.x.data + 54;
        assert_invalid(&self, "outputs[1]");
        self.outputs[0].data = (float *)self.y.data;
        assert_invalid(&self, "outputs[0]");
        self.outputs[1].data = (float *)self.outputs[0].data + 5;
        assert_invalid(&self, "outputs[1]");
        tear_down(&self);
    }
}

TEST(a_bad_member_of_a_list_is_named, ON_ONE_DEVICE) {
    fixture self;
    set_up(&self, TEST_DEVICE);
    for (int turn = 0; turn < 3; turn++) {
        gpupool_array list[20];
        for (size_t i = 0; i < COUNT(list); i++)
            list[i] = self.x;
        if (turn == 0)
            list[17].data = NULL;
        else if (turn == 1)
            list[17].shape[0] = -1;
        else
            list[17].type = GPUPOOL_I32;
        self.reduction = *GPUPOOL_ARRAY_REDUCTION(.x = list, .array_count = COUNT(list),
                                                  .outputs = &self.outputs[1], .output_count = 1);
        assert_invalid(&self, "x[17]");
    }
    self.reduction.axes = 0;
    self.reduction.array_count = GPUPOOL_MAX_ARRAYS + 1;
    assert_beyond_limit(&self, "array_count");
    tear_down(&self);
}

static void use_offsets(fixture *self, const gpupool_array *offsets) {
    self->x.rank = self->y.rank = 1;
    self->reduction.axes = 0;
    self->reduction.offsets = offsets;
}

TEST(offsets_of_the_wrong_form_are_refused, ON_ONE_DEVICE) {
    static const int64_t values[] = {0, 1, 2, 3, 4, 5};
    const gpupool_array wrong[] = {
        {.data = values, .type = GPUPOOL_F64, .rank = 1, .shape = {3}},
        {.data = values, .type = GPUPOOL_I64, .rank = 2, .shape = {3, 1}},
        {.data = values, .type = GPUPOOL_I64, .rank = 1, .shape = {0}},
        {.data = NULL, .type = GPUPOOL_I64, .rank = 1, .shape = {3}},
        {.data = values, .type = GPUPOOL_I64, .rank = 1, .shape = {3}, .strides = &values[2]},
    };
    const gpupool_array right = {.data = values, .type = GPUPOOL_I64, .rank = 1, .shape = {3}};
    fixture self;
    set_up(&self, TEST_DEVICE);
    for (size_t i = 0; i < COUNT(wrong); i++) {
        use_offsets(&self, &wrong[i]);
        assert_invalid(&self, "offsets");
    }
    self.reduction.axes = 0;
    self.reduction.offsets = &right;
    assert_invalid(&self, "offsets");
    use_offsets(&self, &right);
    self.reduction.axes = GPUPOOL_AXIS(0);
    assert_invalid(&self, "offsets");
    tear_down(&self);
}

TEST(offsets_refuse_a_route_that_cannot_read_x_in_place, ON_ONE_GPU) {
    const gpupool_array offsets = {(int64_t[]){0, 1, 2}, GPUPOOL_I64, 1, {3}};
    for (int on_device = 0; on_device < 2; on_device++) {
        fixture self;
        set_up(&self, on_device ? TEST_DEVICE : TEST_PAGEABLE);
        use_offsets(&self, &offsets);
        self.reduction.route = on_device ? GPUPOOL_ROUTE_HOST : GPUPOOL_ROUTE_GPU;
        assert_invalid(&self, NULL);
        tear_down(&self);
    }
}

typedef struct bad_offset {
    size_t position;
    int64_t value;
    const char *words;
} bad_offset;

static void check_bad_offset(gpupool *pool, bad_offset bad, gpupool_type type, placement where) {
    problem source = problem_of(vector(GPUPOOL_F32, 5000), 0);
    source.offset_type = type;
    source.offset_count = 1001;
    source.offsets = test_zeroed(source.offset_count, sizeof *source.offsets);
    for (size_t i = 0; i < source.offset_count; i++)
        source.offsets[i] = 5 * (int64_t)i;
    problem_ask(&source, GPUPOOL_SUM, GPUPOOL_F32);
    problem_ask(&source, GPUPOOL_ARGMAX, GPUPOOL_I64);
    problem_build(&source);
    source.offsets[bad.position] = bad.value;
    if (is_allowed(&source, &where)) {
        trial self;
        trial_begin(&self, pool, &source, where);
        assert_error(trial_run(&self), GPUPOOL_ERROR_INVALID,
                     where.call == IN_STREAM ? NULL : bad.words);
        trial_check_guards(&self);
        trial_end(&self);
    }
    problem_destroy(&source);
}

TEST(a_bad_offset_is_named_with_its_value, ON_ONE_DEVICE) {
    static const bad_offset cases[] = {
        {2, 3, "offsets[2] is 3"},
        {0, -1, "offsets[0] is -1"},
        {1000, 5001, "offsets[1000] is 5001"},
        {700, INT32_MIN, "offsets[700] is -2147483648"},
        {600, INT32_MAX, "offsets[600] is 2147483647"},
    };
    gpupool *pool = test_pool(NULL);
    for (size_t i = 0; i < COUNT(cases); i++) {
        for (test_memory_kind kind = TEST_PAGEABLE; kind <= TEST_DEVICE; kind++) {
            placement where = all_in(kind);
            for (where.call = BLOCKING; where.call <= IN_STREAM; where.call++)
                check_bad_offset(pool, cases[i], (i + kind) % 2 ? GPUPOOL_I32 : GPUPOOL_I64, where);
        }
    }
    assert_ok(gpupool_destroy(pool));
}

static void check_integer_error(gpupool *pool, view x, request wanted, gpupool_status status) {
    problem source = problem_of(x, GPUPOOL_AXIS(1));
    source.data = PATTERN_EXTREME;
    problem_ask(&source, wanted.op, wanted.type);
    problem_build(&source);
    const answers expected = {.errors = {1U << status}};
    for (test_memory_kind kind = TEST_PAGEABLE; kind <= TEST_DEVICE; kind++) {
        placement where = all_in(kind);
        for (where.call = BLOCKING; where.call <= IN_STREAM; where.call++) {
            if (is_allowed(&source, &where))
                check_answers(pool, &source, &expected, where);
        }
    }
    problem_destroy(&source);
}

TEST(an_integer_result_that_overflows_or_is_empty_is_an_error, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    check_integer_error(pool, matrix(GPUPOOL_I64, 50, 3), (request){GPUPOOL_SUM, GPUPOOL_I64},
                        GPUPOOL_ERROR_OVERFLOW);
    check_integer_error(pool, matrix(GPUPOOL_I8, 50, 3), (request){GPUPOOL_SUM, GPUPOOL_U64},
                        GPUPOOL_ERROR_OVERFLOW);
    check_integer_error(pool, matrix(GPUPOOL_U64, 50, 3), (request){GPUPOOL_MAX, GPUPOOL_I64},
                        GPUPOOL_ERROR_OVERFLOW);
    check_integer_error(pool, matrix(GPUPOOL_I32, 50, 0), (request){GPUPOOL_MIN, GPUPOOL_I64},
                        GPUPOOL_ERROR_EMPTY);
    assert_ok(gpupool_destroy(pool));
}
