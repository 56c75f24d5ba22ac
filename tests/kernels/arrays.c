/* Array reductions by every variant of the host kernels that this CPU can run, in every
 * floating-point mode, against the exact accumulator when it is fed one term at a time. */
#include "modes.h"

#include <host/variant.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    PROBLEMS = 3000, /* of each layout */
    MOST_VARIANTS = 4,
    MOST_GROUPS = 40,
    MOST_LENGTH = 150,
    TYPE_COUNT = GPUPOOL_F8_E5M2 + 1,
    OP_COUNT = GPUPOOL_STDDEV + 1,
    PRINTED_FAILURES = 5
};

typedef enum layout {
    ROWS,
    COLUMNS,
    ONE_GROUP,
    LAYOUT_COUNT
} layout;

typedef struct results {
    uint64_t bits[GPUPOOL_MAX_OUTPUTS][MOST_GROUPS];
} results;

static uint64_t random_state;

static uint64_t random_bits(void) {
    uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static int below(int bound) {
    return (int)(random_bits() % (uint64_t)(bound > 1 ? bound : 1));
}

/* How a group's elements are drawn. Short fractions make ties, a narrow spread makes sums cancel,
 * and the ends of the exponent's range make products underflow and overflow. */
typedef struct style {
    int field;
    int spread;
    int fraction_bits;
    bool is_signed;
    bool has_specials;
    bool repeats; /* most elements are one value, so that a variance cancels */
} style;

static int field_count(gp_format format) {
    return gp_is_integer_format(format) ? 8 * format.size : 2 * gp_bias(format) + 1;
}

static style draw_style(gp_format format) {
    static const int spreads[] = {1, 3, 12, 28, 56, 110, 2048};
    const int fields = field_count(format);
    const int quarters[] = {0, 1, 2, 2, 2, 3, 4};
    const int spread = spreads[below(7)];
    return (style){.field = quarters[below(7)] * fields / 4 - spread / 2 + below(40) - 20,
                   .spread = spread,
                   .fraction_bits = below(2) ? below(3) : format.fraction_bits,
                   .is_signed = below(3) > 0,
                   .has_specials = below(12) == 0,
                   .repeats = below(4) == 0};
}

static uint64_t draw_element(gp_format format, style how) {
    const int last = field_count(format) - 1;
    const int drawn = how.field + below(how.spread);
    const int field = drawn < 0 ? 0 : drawn < last ? drawn : last;
    const bool negative = how.is_signed && below(2);
    if (gp_is_integer_format(format)) {
        const uint64_t magnitude = random_bits() >> (63 - field);
        return negative ? 0 - magnitude : magnitude;
    }
    const uint64_t sign = negative ? gp_sign_bit(format) : 0;
    if (below(10) == 0)
        return sign;
    if (how.has_specials && below(20) == 0)
        return sign | (below(2) ? gp_infinity_bits(format) : gp_sign_bit(format) - 1);
    const int kept =
        how.fraction_bits < format.fraction_bits ? how.fraction_bits : format.fraction_bits;
    const uint64_t fraction = random_bits() >> 1 >> (63 - kept) << (format.fraction_bits - kept);
    return sign | (uint64_t)field << format.fraction_bits | fraction;
}

static int64_t place_of(const gp_box *box, uint64_t group, uint64_t position) {
    return (int64_t)group * box->kept.axes[0].strides[GP_X] +
           (int64_t)position * box->reduced.axes[0].strides[GP_X];
}

/* The allocation has no room to spare, so that a sanitizer sees any load beyond it. */
static void *draw_operand(const gp_box *box, gpupool_type type) {
    const gp_format format = gp_format_of(type);
    void *const data = malloc(box->group_count * box->end * format.size + (box->end == 0));
    if (!data)
        abort();
    for (uint64_t group = 0; group < box->group_count; group++) {
        const style how = draw_style(format);
        const uint64_t usual = draw_element(format, how);
        for (uint64_t position = 0; position < box->end; position++)
            gp_store_bits(format.size, data, (uint64_t)place_of(box, group, position),
                          how.repeats && below(16) ? usual : draw_element(format, how));
    }
    return data;
}

static gpupool_type draw_type(void) {
    return (gpupool_type)below(below(4) ? GPUPOOL_BF16 + 1 : TYPE_COUNT);
}

static gp_box draw_shape(layout how) {
    const int64_t groups = how == ONE_GROUP ? 1 : 1 + below(MOST_GROUPS);
    const int64_t length = below(how == ONE_GROUP ? 20 * MOST_LENGTH : below(2) ? 12 : MOST_LENGTH);
    const int64_t across = how == COLUMNS ? 1 : length;
    const int64_t along = how == COLUMNS ? groups : 1;
    return (gp_box){.group_count = (uint64_t)groups,
                    .end = (uint64_t)length,
                    .kept = {1, {{groups, {across, across}}}},
                    .reduced = {1, {{length, {along, along}}}}};
}

static gp_statistics draw_statistics(void) {
    gp_statistics statistics = {.skip_nan = below(4) == 0,
                                .scaled_correction = (uint64_t)below(4) * 128};
    for (int count = 1 + below(3); count > 0; count--) {
        const gpupool_op op = (gpupool_op)below(OP_COUNT);
        const bool is_index = gp_statistic_of(op).result == GP_INDEX_RESULT;
        gp_statistics_add(
            &statistics,
            (gpupool_output){op, is_index ? GPUPOOL_I64 : (gpupool_type)below(GPUPOOL_BF16 + 1)});
    }
    return statistics;
}

static void point_to(results *to, gp_statistics *statistics) {
    memset(to, 0xa5, sizeof *to);
    for (int i = 0; i < statistics->count; i++)
        statistics->outputs[i].data = to->bits[i];
}

static gp_term term_at(const gp_box *box, int operand, uint64_t group, uint64_t position) {
    const gp_format format = gp_format_of(box->types[operand]);
    return gp_decode(format,
                     gp_load_bits(format.size, box->data[operand], place_of(box, group, position)));
}

static void reduce_by_terms(const gp_array_work *work, gpupool_output output, uint64_t group) {
    const gp_box *const box = &work->box;
    gp_statistics one = {.scaled_correction = work->statistics.scaled_correction};
    gp_statistics_add(&one, output);
    int64_t sum[GP_DIGIT_COUNT] = {0};
    int64_t squares[GP_DIGIT_COUNT] = {0};
    gp_exact exact = {
        .census.type = gp_census_type(one.needs, box->types[GP_X], box->types[GP_Y]),
        .sum = {sum, 1, 0, GP_DIGIT_COUNT - 1},
        .squares = {squares, 1, 0, GP_DIGIT_COUNT - 1},
    };
    for (uint64_t position = 0; position < box->end; position++)
        gp_exact_add(
            &exact, one.needs, work->statistics.skip_nan, term_at(box, GP_X, group, position),
            term_at(box, output.op == GPUPOOL_DOT ? GP_Y : GP_X, group, position), 64, position);
    exact = gp_exact_within(exact.census, one.needs, sum, squares);
    (void)gp_exact_finish(&exact, one.needs, &one, group);
}

/* Returns what is wrong, or null. */
static const char *run_variant(const gp_variant *variant, int mode, gp_array_work *work,
                               const results *expected) {
    results actual;
    point_to(&actual, &work->statistics);
    mode_enter(mode);
    const uint64_t before = mode_state();
    gp_variant_reduce_array(variant, work);
    const uint64_t after = mode_state();
    mode_leave();
    if (after != before)
        return "the mode or its flags changed";
    return memcmp(&actual, expected, sizeof actual) != 0 ? "a result differs" : NULL;
}

/* Adds to the failures of each variant. */
static void check_problem(layout how, uint64_t seed, int *failures) {
    random_state = seed * LAYOUT_COUNT + how;
    gp_array_work work = {.box = draw_shape(how)};
    gp_box *const box = &work.box;
    work.statistics = draw_statistics();
    const bool has_y = work.statistics.needs & GP_NEEDS_PRODUCTS;
    box->types[GP_X] = draw_type();
    box->types[GP_Y] = has_y && below(4) == 0 ? draw_type() : box->types[GP_X];
    void *const x = draw_operand(box, box->types[GP_X]);
    void *const y = has_y ? draw_operand(box, box->types[GP_Y]) : NULL;
    box->data[GP_X] = x;
    box->data[GP_Y] = has_y ? y : x;

    results expected;
    point_to(&expected, &work.statistics);
    for (int i = 0; i < work.statistics.count; i++)
        for (uint64_t group = 0; group < box->group_count; group++)
            reduce_by_terms(&work, work.statistics.outputs[i], group);
    for (int run = 0; gp_variants[run]; run++) {
        for (int mode = 0; mode < MODE_COUNT && gp_variant_supported(gp_variants[run]); mode++) {
            const char *const wrong = run_variant(gp_variants[run], mode, &work, &expected);
            if (wrong && failures[run]++ < PRINTED_FAILURES)
                printf("# %s, seed %" PRIu64 ", mode %d: %s\n", gp_variants[run]->name, seed, mode,
                       wrong);
        }
    }
    free(x);
    free(y);
}

int main(void) {
    static const char *const names[LAYOUT_COUNT] = {"rows", "columns", "one group"};
    int count = 0;
    bool failed = false;
    for (layout how = 0; how < LAYOUT_COUNT; how++) {
        int failures[MOST_VARIANTS] = {0};
        for (uint64_t seed = 0; seed < PROBLEMS; seed++)
            check_problem(how, seed, failures);
        for (int run = 0; gp_variants[run]; run++) {
            printf("%s %d - %s: %s in every mode%s\n", failures[run] ? "not ok" : "ok", ++count,
                   gp_variants[run]->name, names[how],
                   gp_variant_supported(gp_variants[run])
                       ? ""
                       : " # SKIP this CPU lacks the instructions");
            failed = failed || failures[run];
        }
        fflush(stdout);
    }
    printf("1..%d\n", count);
    return failed;
}
