/* Every variant of the host kernels that this CPU can run, against the oracle. */
#include "digits.h"
#include "modes.h"
#include "samples.h"

#include <host.h>
#include <host/variant.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_VARIANTS = 4,
    WIDEST_VECTOR = 64 /* bytes */
};

/* A sample costs more to judge than to reduce, so each goes through all the variants at once. */
static struct {
    const gp_variant *variant;
    bool supported;
    int failures;
} runs[MOST_VARIANTS];

static void complain(int run, const char *what, const char *detail) {
    if (detail && runs[run].failures++ < 5)
        printf("# %s, %s: %s\n", runs[run].variant->name, what, detail);
}

/* A copy that ends where its allocation does, `offset` elements past a vector boundary. */
static void *shifted(const sample *data, const void *operand, size_t offset, void **allocation) {
    const size_t gap = offset * format_of(data->formula.type)->bytes;
    if (!operand)
        return NULL;
    if (posix_memalign(allocation, WIDEST_VECTOR, gap + data->bytes * data->repeats + !data->n))
        abort();
    sample_poison(data->formula, *allocation, offset);
    char *const start = (char *)*allocation + gap;
    for (size_t copy = 0; copy < data->repeats; copy++)
        memcpy(start + copy * data->bytes, operand, data->bytes);
    return start;
}

static void check_run(int run, const sample *data, const void *x, const void *y, int mode) {
    const gp_formula exact = {data->formula.op, data->formula.type, GPUPOOL_EXACT};
    const gp_formula fast = {data->formula.op, data->formula.type, GPUPOOL_FAST};
    gp_partial partial;
    gp_partial fast_partial;

    mode_enter(mode);
    const uint64_t before = mode_state();
    gp_variant_reduce(runs[run].variant, exact, x, y, data->n, &partial);
    gp_variant_reduce(runs[run].variant, fast, x, y, data->n, &fast_partial);
    const answer rounded = answer_of(gp_partial_round(exact, &partial));
    const answer fast_rounded = answer_of(gp_partial_round(fast, &fast_partial));
    const uint64_t after = mode_state();
    mode_leave();

    complain(run, "exact", sample_mismatch(data, rounded));
    complain(run, "wrong digits", digits_match(&partial, &data->truth) ? NULL : data->name);
    complain(run, "fast", sample_fast_mismatch(data, fast_rounded, false));
    complain(run, "changed the mode or flags", before == after ? NULL : data->name);
}

/* The entry that picks the best variant has a short cut of its own. */
static void check_entry(int run, const sample *data, const void *x, const void *y, int mode) {
    const gp_formula fast = {data->formula.op, data->formula.type, GPUPOOL_FAST};
    mode_enter(mode);
    const uint64_t before = mode_state();
    const answer rounded = answer_of(gp_host_reduce_rounded(fast, x, y, data->n));
    const uint64_t after = mode_state();
    mode_leave();
    complain(run, "fast and rounded", sample_fast_mismatch(data, rounded, false));
    complain(run, "changed the mode or flags", before == after ? NULL : data->name);
}

static void check_at(const sample *data, size_t x_offset, size_t y_offset, int mode) {
    void *allocations[2] = {NULL, NULL};
    const void *const x = shifted(data, data->x, x_offset, &allocations[0]);
    const void *const y = shifted(data, data->y, y_offset, &allocations[1]);
    int best = 0;
    while (!runs[best].supported)
        best++;
    check_entry(best, data, x, y, mode);
    for (int run = best; runs[run].variant; run++)
        check_run(run, data, x, y, mode);
    free(allocations[0]);
    free(allocations[1]);
}

/* Checks a sample at some offsets and in some mode, and destroys it. */
static void check(sample *data) {
    static uint64_t random;
    const size_t x_offset = draw(&random) % 32;
    const size_t y_offset = draw(&random) % 32;
    check_at(data, x_offset, y_offset, draw_between(&random, 0, MODE_COUNT - 1));
    sample_destroy(data);
}

static void known_answers_in_every_mode(void) {
    static const size_t strides[] = {1, 8, 129, 2049};
    for (int number = 0; number < known_count(); number++) {
        for (size_t which = 0; which < sizeof strides / sizeof *strides; which++) {
            sample *const data = known_create(number, strides[which]);
            complain(0, "the oracle", sample_mismatch(data, oracle_answer(&data->truth)));
            for (int mode = 0; mode < MODE_COUNT; mode++)
                check_at(data, 0, 0, mode);
            sample_destroy(data);
        }
    }
}

static void every_pattern(void) {
    static const size_t lengths[] = {7, 64, 130, 300, 1100, 4300};
    uint64_t seed = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        for (int variety = 0; variety < pattern_count(what.type) * twist_count(what); variety++) {
            const int pattern = variety / twist_count(what);
            const twist how = (twist)(variety % twist_count(what));
            for (size_t which = 0; which < sizeof lengths / sizeof *lengths; which++)
                check(sample_create(what, pattern, how, lengths[which], seed++));
        }
    }
}

static void every_short_length(void) {
    for (int number = 0; number < FORMULA_COUNT; number++) {
        for (size_t n = 0; n <= 140; n++)
            check(sample_draw(formula_at(number), n, n * FORMULA_COUNT + (size_t)number));
    }
}

static void every_offset_around_the_block_widths(void) {
    static const size_t widths[] = {512, 1024, 2048, 4096, 16384};
    uint64_t seed = 0;
    for (int number = 0; number < FORMULA_COUNT; number++) {
        for (size_t which = 0; which < 3 * sizeof widths / sizeof *widths; which++) {
            const size_t n = widths[which / 3] + which % 3 - 1;
            sample *const data = sample_draw(formula_at(number), n, seed++);
            for (size_t offset = 0; offset <= 8; offset++)
                check_at(data, offset, offset * 3, 0);
            sample_destroy(data);
        }
    }
}

/* A first block sets the scale, and one element of a later block tries it from above and below.
 * That element has all its bits, and so has the rounding error of its square. */
static void one_element_at_every_distance(void) {
    enum {
        LENGTH = 160
    };
    for (int number = 0; number < FORMULA_COUNT; number++) {
        const recipe what = formula_at(number);
        if (has_winner(what.op) || is_integer(what.type))
            continue;
        const double odd = 2 - ldexp(1, 1 - format_of(what.type)->precision);
        for (int distance = -110; distance <= 40; distance++) {
            sample *const data = sample_allocate(what, LENGTH);
            for (size_t index = 0; index < LENGTH; index++) {
                put_float(what.type, data->x, index, index == 140 ? ldexp(odd, distance) : odd);
                if (data->y)
                    put_float(what.type, data->y, index, index == 140 ? odd / 2 + 0.125 : odd);
            }
            snprintf(data->name, sizeof data->name, "%s of %s at distance %d", op_name(what.op),
                     format_of(what.type)->name, distance);
            oracle_add(&data->truth, data->x, data->y, LENGTH);
            data->expected = oracle_answer(&data->truth);
            check(data);
        }
    }
}

static void many_seeds_of_doubles(void) {
    for (uint64_t seed = 0; seed < 8000; seed++)
        check(sample_draw((recipe){(gpupool_op)(seed % 4), GPUPOOL_F64}, 136 + seed % 97, seed));
}

static void long_enough_to_carry(void) {
    for (int number = 0; number < FORMULA_COUNT; number++) {
        sample *const data = sample_draw(formula_at(number), 2053, (uint64_t)number);
        sample_repeat(data, 520);
        check(data);
    }
}

static const struct {
    const char *name;
    void (*body)(void);
} cases[] = {
    {"known answers in every mode", known_answers_in_every_mode},
    {"every pattern", every_pattern},
    {"every short length", every_short_length},
    {"every offset around the block widths", every_offset_around_the_block_widths},
    {"one element at every distance", one_element_at_every_distance},
    {"many seeds of doubles", many_seeds_of_doubles},
    {"long enough to carry", long_enough_to_carry},
};

int main(void) {
    int count = 0;
    bool failed = false;
    for (int run = 0; gp_variants[run]; run++) {
        runs[run].variant = gp_variants[run];
        runs[run].supported = gp_variant_supported(gp_variants[run]);
    }
    for (size_t which = 0; which < sizeof cases / sizeof *cases; which++) {
        cases[which].body();
        for (int run = 0; runs[run].variant; run++) {
            printf("%s %d - %s: %s%s\n", runs[run].failures ? "not ok" : "ok", ++count,
                   runs[run].variant->name, cases[which].name,
                   runs[run].supported ? "" : " # SKIP this CPU lacks the instructions");
            failed = failed || runs[run].failures;
            runs[run].failures = 0;
        }
        fflush(stdout);
    }
    printf("1..%d\n", count);
    return failed;
}
