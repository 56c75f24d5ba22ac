/* A fixed shape for each way in which the kernels divide their work. */
#include "trial.h"

enum {
    ROWS = GPUPOOL_AXIS(1),
    COLUMNS = GPUPOOL_AXIS(0),
    MOST_STATES = 1000
};

/* The sets of statistics, since a kernel may do only the work that its outputs need. */
typedef enum question {
    ASK_SUM,
    ASK_MOMENTS,
    ASK_NORM,
    ASK_DOT,
    ASK_EXTREMES,
    ASK_SUMMARY,
    ASK_ALL,
    QUESTIONS
} question;

static void ask(problem *self, question asked, gpupool_type type) {
    switch (asked) {
    case ASK_SUM:
    case ASK_NORM:
        problem_ask(self, asked == ASK_SUM ? GPUPOOL_SUM : GPUPOOL_NORM, type);
        break;
    case ASK_DOT:
        problem_add_y(self, self->x.views->type);
        problem_ask(self, GPUPOOL_DOT, type);
        break;
    case ASK_EXTREMES:
        problem_ask(self, GPUPOOL_MAX, type);
        if (self->seed & 1)
            problem_ask(self, GPUPOOL_ARGMIN, GPUPOOL_I64);
        break;
    case ASK_SUMMARY:
        self->skip_nan = true;
        problem_ask(self, GPUPOOL_COUNT, GPUPOOL_I64);
        problem_ask(self, GPUPOOL_MIN, type);
        problem_ask(self, GPUPOOL_MAX, type);
        /* fall through */
    case ASK_MOMENTS:
        self->correction = 1;
        problem_ask(self, GPUPOOL_MEAN, type);
        problem_ask(self, GPUPOOL_VARIANCE, type);
        break;
    default:
        problem_ask_all(self, type);
    }
}

/* Only a real GPU's kernels change their way at the full sizes. */
static int64_t scaled(int64_t extent) {
    return test_on(ON_REAL_GPU) ? extent : extent / 8 + 1;
}

static pattern pattern_for(question asked, uint64_t turn) {
    static const pattern hard[QUESTIONS] = {
        PATTERN_SUM_TIE,    PATTERN_VARIANCE_TIE, PATTERN_NORM_TIE, PATTERN_CANCELLING,
        PATTERN_FEW_VALUES, PATTERN_NAN,          PATTERN_SPREAD};
    return turn % 3 == 0 ? PATTERN_NORMAL : turn % 3 == 1 ? hard[asked] : PATTERN_MIXED;
}

/* Successive turns go through the tuned types, the questions and the patterns. Now and then a turn
 * has a general type, a misaligned start or the exact path. */
static void check_turn(gpupool *pool, problem self, uint64_t turn) {
    const gpupool_type type = (gpupool_type)(turn % 11 == 10 ? 4 + turn / 11 % 11 : turn % 4);
    const question asked = (question)(turn % QUESTIONS);
    for (size_t i = 0; i < view_count(&self); i++) {
        self.x.views[i].type = type;
        self.x.views[i].misalignment += turn % 5 == 4;
    }
    self.seed = turn;
    self.data = pattern_for(asked, turn);
    ask(&self, asked, type == GPUPOOL_F64 || turn % 13 == 5 ? GPUPOOL_F64 : GPUPOOL_F32);
    if (turn % 17 == 3 && total_groups(&self) <= MOST_STATES)
        problem_force_exact(&self);
    placement where = all_in(TEST_DEVICE);
    where.call = test_on(ON_GPUS) && turn / 4 % 2 ? IN_STREAM : BLOCKING;
    check_problem(pool, &self, where);
}

typedef struct shape {
    view x;
    uint32_t axes;
} shape;

static void check_shapes(const shape *shapes, size_t count, uint64_t turns_each) {
    gpupool *pool = test_pool(NULL);
    for (uint64_t turn = 0; turn < count * turns_each; turn++) {
        const shape *chosen = &shapes[turn / turns_each];
        check_turn(pool, problem_of(chosen->x, chosen->axes), turn);
    }
    assert_ok(gpupool_destroy(pool));
}

static shape rows(int64_t count, int64_t length) {
    return (shape){matrix(GPUPOOL_F64, count, length), ROWS};
}

static shape columns(int64_t length, int64_t count) {
    return (shape){matrix(GPUPOOL_F64, length, count), COLUMNS};
}

static shape box(int64_t planes, int64_t height, int64_t width, uint32_t axes) {
    return (shape){{.rank = 3, .shape = {planes, height, width}}, axes};
}

TEST(many_short_rows, ON_ONE_DEVICE) {
    shape shapes[40];
    for (size_t i = 0; i < COUNT(shapes); i++)
        shapes[i] = rows(scaled(3001), (int64_t)i + 1);
    check_shapes(shapes, COUNT(shapes), 3);
    check_shapes((shape[]){rows(scaled(4099), 32)}, 1, 28);
    check_shapes((shape[]){rows(scaled(300000), 4)}, 1, 2);
}

TEST(rows_of_middling_length, ON_ONE_DEVICE) {
    check_shapes((shape[]){rows(scaled(150), 1024)}, 1, 28);
    const shape shapes[] = {rows(scaled(1000), 100), rows(scaled(500), 257),
                            rows(scaled(2200), 1024), rows(scaled(40), 5003)};
    check_shapes(shapes, COUNT(shapes), 3);
}

TEST(a_few_very_long_rows, ON_ONE_DEVICE) {
    const shape shapes[] = {rows(5, scaled(65536)), rows(3, scaled(300007))};
    check_shapes(shapes, COUNT(shapes), 7);
}

TEST(one_flat_run, ON_ONE_DEVICE) {
    check_shapes((shape[]){{vector(GPUPOOL_F64, scaled(200003)), 0}}, 1, 14);
    check_shapes((shape[]){{vector(GPUPOOL_F64, scaled(4 << 20)), 0}}, 1, 2);
}

TEST(wide_and_short_columns, ON_ONE_DEVICE) {
    const shape shapes[] = {columns(2, scaled(20001)), columns(8, scaled(32768)),
                            columns(70, scaled(4100))};
    check_shapes(shapes, COUNT(shapes), 7);
}

TEST(narrow_and_tall_columns, ON_ONE_DEVICE) {
    const shape shapes[] = {columns(scaled(100003), 3), columns(scaled(10000), 32),
                            columns(scaled(333), 1001), columns(scaled(512), 1024)};
    check_shapes(shapes, COUNT(shapes), 7);
    check_shapes((shape[]){columns(scaled(100000), 32)}, 1, 2);
}

/* A thread takes several of these columns at once. Every question meets every tuned type. */
TEST(adjacent_columns, ON_ONE_DEVICE) {
    const shape shapes[] = {columns(5, 4 * scaled(1500)), columns(scaled(6007), 12)};
    check_shapes(shapes, COUNT(shapes), 56);
}

TEST(the_interior_of_a_grid_with_a_halo, ON_ONE_DEVICE) {
    shape shapes[] = {box(scaled(64), 64, 64, 0), box(scaled(16), 24, 510, 0),
                      box(scaled(40), 37, 101, GPUPOOL_AXIS(1) | GPUPOOL_AXIS(2))};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        view *x = &shapes[i].x;
        x->strided = true;
        x->strides[2] = 1;
        x->strides[1] = x->shape[2] + 2;
        x->strides[0] = (x->shape[1] + 2) * x->strides[1];
        x->misalignment = (size_t)(x->strides[0] + x->strides[1] + 1);
    }
    check_shapes(shapes, COUNT(shapes), 7);
}

TEST(a_middle_axis, ON_ONE_DEVICE) {
    const shape shapes[] = {box(scaled(24), 100, 64, GPUPOOL_AXIS(1)),
                            box(scaled(2000), 17, 3, GPUPOOL_AXIS(1)),
                            box(2, scaled(3000), 33, GPUPOOL_AXIS(1))};
    check_shapes(shapes, COUNT(shapes), 7);
}

TEST(the_outer_and_inner_axes, ON_ONE_DEVICE) {
    const uint32_t axes = GPUPOOL_AXIS(0) | GPUPOOL_AXIS(2);
    const shape shapes[] = {box(scaled(32), 16, 784, axes), box(scaled(400), 130, 3, axes),
                            box(3, scaled(1000), 49, axes)};
    check_shapes(shapes, COUNT(shapes), 7);
}

TEST(short_and_empty_groups_among_a_few_very_long_ones, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    for (uint64_t turn = 0; turn < QUESTIONS; turn++) {
        const size_t groups = (size_t)scaled(20000);
        int64_t *offsets = test_zeroed(groups + 1, sizeof *offsets);
        uint64_t random = turn;
        for (size_t i = 0; i < groups; i++) {
            const bool is_long = i == 0 || i == groups / 2 || i == groups / 2 + 1;
            const uint64_t bound = i % 500 == 7 ? 5000 : 12;
            offsets[i + 1] =
                offsets[i] + (is_long ? scaled(200001) : (int64_t)(test_random(&random) % bound));
        }
        problem self = problem_of(vector(GPUPOOL_F64, offsets[groups]), 0);
        self.offsets = offsets;
        self.offset_count = groups + 1;
        self.offset_type = turn & 1 ? GPUPOOL_I32 : GPUPOOL_I64;
        check_turn(pool, self, turn);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(a_list_of_the_most_pieces, ON_ALL) {
    gpupool *pool = test_pool(NULL);
    for (uint64_t turn = 0; turn < 4; turn++) {
        const problem self = problem_of_list(GPUPOOL_MAX_ARRAYS, turn % 2);
        for (size_t i = 0; i < GPUPOOL_MAX_ARRAYS; i++)
            self.x.views[i] = vector(GPUPOOL_F64, i % 9001 ? (int64_t)(i % 7) : 20000);
        check_turn(pool, self, 2 * turn);
    }
    assert_ok(gpupool_destroy(pool));
}

TEST(many_dots_against_one_vector, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    for (uint64_t turn = 0; turn < 8; turn++) {
        const gpupool_type type = (gpupool_type)(turn % 4);
        const int64_t length = scaled(turn == 0 ? 100000 : 10000) + (int64_t)turn / 2;
        const bool by_rows = turn < 6;
        problem self = by_rows ? problem_of(matrix(type, 30, length), ROWS)
                               : problem_of(matrix(type, length, 30), COLUMNS);
        *problem_add_y(&self, type) =
            by_rows ? vector(turn == 5 ? GPUPOOL_F64 : type, length) : matrix(type, length, 1);
        self.seed = turn;
        self.data = turn & 4 ? PATTERN_SPREAD : PATTERN_NORMAL;
        problem_ask(&self, GPUPOOL_DOT, GPUPOOL_F64);
        check_problem(pool, &self, all_in(TEST_DEVICE));
    }
    assert_ok(gpupool_destroy(pool));
}

/* One problem has every statistic in one output type, so four cover each pair. */
TEST(every_type_and_pattern_with_every_statistic_and_output_type, ON_ONE_DEVICE) {
    gpupool *pool = test_pool(NULL);
    uint64_t seed = 0;
    for (gpupool_type type = 0; type <= GPUPOOL_F8_E5M2; type++) {
        for (pattern data = 0; data < PATTERN_MIXED; data++) {
            for (gpupool_type output = 0; output <= GPUPOOL_BF16; output++, seed++) {
                if (type > GPUPOOL_BF16 && (type + data + output) % 4 != 0)
                    continue;
                problem self = seed / 4 % 2 ? problem_of(matrix(type, 48, 64), ROWS)
                                            : problem_of(matrix(type, 64, 48), COLUMNS);
                self.seed = seed;
                self.data = data;
                problem_add_y(&self, type);
                problem_ask_all(&self, output);
                check_problem(pool, &self, all_in(TEST_DEVICE));
            }
        }
    }
    assert_ok(gpupool_destroy(pool));
}
