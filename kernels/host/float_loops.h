/* The vector loops over floating terms; variant.h says what each computes.
 *
 * A window of unit u has the anchor 1.5 * 2^52 * u. Adding it to a term of at most 2^51 * u rounds
 * the term to a whole number of units, and that number is the difference between the bits of the
 * sum and of the anchor. So a window is summed by integer additions, which cannot round. */
#ifndef GP_HOST_FLOAT_LOOPS_H
#define GP_HOST_FLOAT_LOOPS_H

#include "variant.h"
#include "vectors.h"

enum {
    EXPONENT_BIAS = 1023,
    LINE_DOUBLES = 8,
    /* The exact loops are too long for the core to run far enough ahead of memory by itself. */
    PREFETCH_BYTES = 2048
};

/* ---- Terms ---- */

typedef struct factors {
    doubles x;
    doubles y;
} factors;

GP_FOLDED bool multiplies(gpupool_op op) {
    return op == GPUPOOL_DOT || op == GPUPOOL_NORM;
}

GP_FOLDED factors load_factors(gp_slice slice, size_t index) {
    doubles x = load(slice.type, gp_address(slice.type, slice.x, index));
    if (slice.op == GPUPOOL_ASUM)
        x = (doubles)magnitude_bits(x);
    if (slice.op == GPUPOOL_DOT)
        return (factors){x, load(slice.type, gp_address(slice.type, slice.y, index))};
    return (factors){x, x};
}

/* The address may lie beyond the array, so it is not formed as a pointer into it. */
GP_FOLDED void prefetch_beyond(const void *address) {
    __builtin_prefetch((const void *)((uintptr_t)address + PREFETCH_BYTES));
}

GP_FOLDED void prefetch_factors(gp_slice slice, size_t index) {
    prefetch_beyond(gp_address(slice.type, slice.x, index));
    if (slice.op == GPUPOOL_DOT)
        prefetch_beyond(gp_address(slice.type, slice.y, index));
}

GP_FOLDED doubles terms_of(gpupool_op op, factors pair) {
    return multiplies(op) ? pair.x * pair.y : pair.x;
}

GP_FOLDED doubles errors_of(factors pair, doubles products) {
    return multiply_add(pair.x, pair.y, -products);
}

/* ---- Ranges ---- */

/* The exponents lie in the upper half of each lane; the lower halves mean nothing. */
typedef struct extremes {
    words greatest;
    words least;
} extremes;

GP_FOLDED extremes no_extremes(void) {
    return (extremes){.least = ~(words){0}};
}

GP_FOLDED void watch(extremes *seen, words for_greatest, words for_least) {
    seen->greatest = greater_halves(seen->greatest, for_greatest);
    seen->least = lesser_halves(seen->least, for_least);
}

/* Subtracting one wraps a zero round to the top, out of the minimum's way. */
GP_FOLDED void watch_nonzero(extremes *seen, doubles terms) {
    const words magnitudes = magnitude_bits(terms);
    watch(seen, magnitudes, magnitudes - 1);
}

GP_FOLDED gp_range range_of(extremes seen) {
    uint64_t greatest = 0;
    uint64_t least = UINT64_MAX;
    for (size_t lane = 0; lane < LANES; lane++) {
        greatest = seen.greatest[lane] > greatest ? seen.greatest[lane] : greatest;
        least = seen.least[lane] < least ? seen.least[lane] : least;
    }
    return (gp_range){(int)(greatest >> GP_FRACTION_BITS) - EXPONENT_BIAS,
                      (int)(least >> GP_FRACTION_BITS) - EXPONENT_BIAS};
}

/* ---- Windows ---- */

typedef struct windows {
    double upper_anchor;
    double lower_anchor; /* three units of the upper window */
    words upper;
    words lower;
} windows;

GP_FOLDED double anchor_under(int scale) {
    const uint64_t field = (uint64_t)scale + 1 + EXPONENT_BIAS;
    return gp_double_of(field << GP_FRACTION_BITS | GP_HIDDEN_BIT / 2);
}

GP_FOLDED windows open_windows(int scale) {
    return (windows){.upper_anchor = anchor_under(scale),
                     .lower_anchor = anchor_under(scale - GP_WINDOW_BITS)};
}

/* The sum of the anchors is exact, and so is the difference: it is the lower anchor less what the
 * upper window took. Only the last addition can lose bits, those below the lower window. */
GP_FOLDED void deposit(windows *pair, doubles terms) {
    const doubles upper = terms + pair->upper_anchor;
    const doubles lower = terms + ((pair->upper_anchor + pair->lower_anchor) - upper);
    pair->upper += (words)upper;
    pair->lower += (words)lower;
}

/* Returns the bits below the lower window. */
GP_FOLDED doubles deposit_part(windows *pair, doubles terms) {
    const doubles upper = terms + pair->upper_anchor;
    const doubles rest = terms - (upper - pair->upper_anchor);
    const doubles lower = rest + pair->lower_anchor;
    pair->upper += (words)upper;
    pair->lower += (words)lower;
    return rest - (lower - pair->lower_anchor);
}

GP_FOLDED int64_t units_in(words sums, double anchor, size_t terms) {
    uint64_t total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return (int64_t)(total - terms * gp_bits_of(anchor));
}

GP_FOLDED gp_window_sums close_windows(windows pair, size_t terms) {
    return (gp_window_sums){units_in(pair.upper, pair.upper_anchor, terms),
                            units_in(pair.lower, pair.lower_anchor, terms)};
}

/* ---- The loops ---- */

GP_FOLDED doubles add_terms(doubles sums, gp_slice slice, size_t index) {
    const factors pair = load_factors(slice, index);
    return multiplies(slice.op) ? multiply_add(pair.x, pair.y, sums) : sums + pair.x;
}

GP_FOLDED double add_loop(gp_slice slice) {
    enum {
        CHAINS = 8 /* independent sums, to cover the latency of an addition */
    };
    doubles sums[CHAINS] = {{0}};
    size_t index = 0;
    for (; index + CHAINS * LANES <= slice.n; index += CHAINS * LANES) {
        for (size_t chain = 0; chain < CHAINS; chain++)
            sums[chain] = add_terms(sums[chain], slice, index + chain * LANES);
    }
    doubles all =
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
    for (; index < slice.n; index += LANES)
        all = add_terms(all, slice, index);
    double total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += all[lane];
    return total;
}

GP_FOLDED gp_range survey_loop(gp_slice slice) {
    extremes seen = no_extremes();
    for (size_t index = 0; index < slice.n; index += LANES) {
        const factors pair = load_factors(slice, index);
        const doubles terms = terms_of(slice.op, pair);
        prefetch_factors(slice, index);
        if (gp_has_errors(slice.op, slice.type)) {
            const words truly_zero = (words)(pair.x == 0) | (words)(pair.y == 0);
            watch(&seen, magnitude_bits(terms), magnitude_bits(terms) | truly_zero);
        } else {
            watch_nonzero(&seen, terms);
        }
    }
    return range_of(seen);
}

typedef struct tallies {
    windows terms;
    windows errors;
    extremes seen;
} tallies;

GP_FOLDED void tally_vector(tallies *running, gp_slice slice, size_t index) {
    const factors pair = load_factors(slice, index);
    const doubles terms = terms_of(slice.op, pair);
    deposit(&running->terms, terms);
    if (gp_has_errors(slice.op, slice.type)) {
        deposit(&running->errors, errors_of(pair, terms));
        watch(&running->seen, magnitude_bits(terms), magnitude_bits(terms));
    } else {
        watch_nonzero(&running->seen, terms);
    }
}

GP_FOLDED gp_tally tally_loop(gp_slice slice, int scale) {
    const bool has_errors = gp_has_errors(slice.op, slice.type);
    tallies running = {open_windows(scale),
                       open_windows(has_errors ? scale - GP_ERROR_SHIFT : scale), no_extremes()};
    size_t index = 0;
    for (; index + LINE_DOUBLES <= slice.n; index += LINE_DOUBLES) {
        prefetch_factors(slice, index);
        for (size_t step = 0; step < LINE_DOUBLES; step += LANES)
            tally_vector(&running, slice, index + step);
    }
    for (; index < slice.n; index += LANES)
        tally_vector(&running, slice, index);
    return (gp_tally){close_windows(running.terms, slice.n),
                      close_windows(running.errors, has_errors ? slice.n : 0),
                      range_of(running.seen)};
}

GP_FOLDED void expand_loop(gp_slice slice, double *stored) {
    for (size_t index = 0; index < slice.n; index += LANES) {
        const factors pair = load_factors(slice, index);
        const doubles terms = terms_of(slice.op, pair);
        memcpy(stored + index, &terms, sizeof terms);
        if (gp_has_errors(slice.op, slice.type)) {
            const doubles errors = errors_of(pair, terms);
            memcpy(stored + slice.n + index, &errors, sizeof errors);
        }
    }
}

GP_FOLDED gp_tally peel_loop(double *stored, size_t n, int scale) {
    windows pair = open_windows(scale);
    extremes seen = no_extremes();
    for (size_t index = 0; index < n; index += LANES) {
        const doubles rest = deposit_part(&pair, load(GPUPOOL_F64, stored + index));
        memcpy(stored + index, &rest, sizeof rest);
        watch_nonzero(&seen, rest);
    }
    return (gp_tally){.terms = close_windows(pair, n), .range = range_of(seen)};
}

#endif
