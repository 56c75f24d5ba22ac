/* The exact state of one group, and the results that it gives. It is shared by C11 and CUDA device
 * code, and all its arithmetic is on integers. */
#ifndef GP_EXACT_H
#define GP_EXACT_H

#include "accumulator.h"
#include "array.h"

/* ---- Terms ---- */

/* An element is magnitude * 2^exponent, unless it has a GP_SAW_* flag. */
typedef struct gp_term {
    uint64_t magnitude;
    int exponent;
    bool negative;
    uint32_t flag;
} gp_term;

GP_INLINE gp_term gp_decode(gp_format format, uint64_t bits) {
    gp_term term = {0, 0, false, 0};
    if (gp_is_integer_format(format)) {
        const uint64_t wide = gp_widen_integer(format, bits);
        term.negative = format.encoding == GP_SIGNED && (wide & GP_SIGN_BIT);
        term.magnitude = term.negative ? 0 - wide : wide;
        return term;
    }
    const uint64_t hidden = UINT64_C(1) << format.fraction_bits;
    const uint64_t unsigned_bits = bits & (gp_sign_bit(format) - 1);
    const int field = (int)(unsigned_bits >> format.fraction_bits);
    term.negative = bits != unsigned_bits;
    term.magnitude = (bits & (hidden - 1)) | (field ? hidden : 0);
    term.exponent = (field ? field : 1) - gp_bias(format) - format.fraction_bits;
    if (format.encoding == GP_IEEE_FINITE ? unsigned_bits == gp_sign_bit(format) - 1
                                          : unsigned_bits > gp_infinity_bits(format))
        term.flag = GP_SAW_NAN;
    else if (format.encoding == GP_IEEE && unsigned_bits == gp_infinity_bits(format))
        term.flag = term.negative ? GP_SAW_MINUS_INFINITY : GP_SAW_PLUS_INFINITY;
    return term;
}

/* The nearest value of a floating format. */
GP_INLINE uint64_t gp_encode(gp_format format, gp_term term) {
    if (term.flag == GP_SAW_NAN)
        return gp_nan_bits(format);
    const uint64_t bits = term.flag ? gp_infinity_bits(format)
                                    : gp_nearest(format, term.magnitude, term.exponent, false);
    return term.negative ? bits | gp_sign_bit(format) : bits;
}

/* The flag of a product in which some factor has one. */
GP_INLINE uint32_t gp_flag_of_product(gp_term x, gp_term y) {
    if (((x.flag | y.flag) & GP_SAW_NAN) || !x.magnitude || !y.magnitude)
        return GP_SAW_NAN;
    return x.negative != y.negative ? GP_SAW_MINUS_INFINITY : GP_SAW_PLUS_INFINITY;
}

/* ---- Numbers ---- */

/* Digits low to high of a gp_partial's 136, `stride` apart in memory. The others are 0. */
typedef struct gp_number {
    int64_t *digits; /* digit `low` */
    int stride;
    int low;
    int high;
} gp_number;

GP_INLINE int64_t *gp_digit(gp_number number, int k) {
    return &number.digits[(k - number.low) * number.stride];
}

/* The magnitude is below 2^bits. */
GP_INLINE void gp_number_add(gp_number number, uint64_t magnitude, int bits, int exponent,
                             bool negative) {
    const gp_pieces pieces = gp_split(magnitude, exponent, negative);
    int64_t *const first = gp_digit(number, pieces.first);
    first[0] += pieces.amount[0];
    first[number.stride] += pieces.amount[1];
    if (bits > GP_DIGIT_BITS)
        first[2 * number.stride] += pieces.amount[2];
}

/* Each magnitude is below 2^bits. */
GP_INLINE void gp_number_add_product(gp_number number, gp_term x, gp_term y, int bits) {
    const int exponent = x.exponent + y.exponent;
    const bool negative = x.negative != y.negative;
    gp_number_add(number, x.magnitude * y.magnitude, 2 * bits, exponent, negative);
    if (2 * bits > 64)
        gp_number_add(number, gp_multiply_high(x.magnitude, y.magnitude), 2 * bits - 64,
                      exponent + 64, negative);
}

/* Moves all carries up, which leaves every digit but the top one in [0, 2^32). If `negates`, it
 * also negates the number. */
GP_INLINE void gp_number_normalise(gp_number number, bool negates) {
    int64_t carry = 0;
    GP_ROLLED
    for (int k = number.low; k <= number.high; k++) {
        const int64_t total = negates ? carry - *gp_digit(number, k) : carry + *gp_digit(number, k);
        *gp_digit(number, k) = k < number.high ? total & (int64_t)GP_DIGIT_MASK : total;
        carry = total >> GP_DIGIT_BITS;
    }
}

GP_INLINE void gp_number_carry(gp_number number) {
    gp_number_normalise(number, false);
}

/* Replaces the number by its magnitude, with all carries made, and says whether it was negative. */
GP_INLINE bool gp_number_drop_sign(gp_number number) {
    const bool negative =
        gp_digits_are_negative(number.digits, number.stride, number.low, number.high);
    gp_number_normalise(number, negative);
    return negative;
}

enum {
    /* Whatever the first of so many digits is, they fill a gp_head. */
    GP_HEAD_DIGITS = 5
};

/* Whether any digit up to `k` is not 0. */
GP_INLINE bool gp_has_digits_up_to(gp_number number, int k) {
    GP_ROLLED
    while (k >= number.low && !*gp_digit(number, k))
        k--;
    return k >= number.low;
}

/* The number has no sign. */
GP_INLINE gp_head gp_number_head(gp_number number) {
    int top = number.high;
    GP_ROLLED
    while (top >= number.low && !*gp_digit(number, top))
        top--;
    const int first = top - number.low < GP_HEAD_DIGITS ? number.low : top - GP_HEAD_DIGITS + 1;
    gp_head head = gp_read_digits(gp_digit(number, first), number.stride, first, top);
    head.inexact = head.inexact || gp_has_digits_up_to(number, first - 1);
    return head;
}

/* The head of number / first / second. The number has no sign, and the divisors are below 2^96. */
GP_INLINE gp_head gp_number_divide(gp_number number, __uint128_t first, __uint128_t second) {
    int64_t quotient[GP_HEAD_DIGITS] = {0};
    __uint128_t first_rest = 0;
    __uint128_t second_rest = 0;
    int missing = GP_HEAD_DIGITS;
    int k = number.high;
    GP_ROLLED
    for (; missing > 0 && (k >= number.low || first_rest || second_rest); k--) {
        first_rest = first_rest << GP_DIGIT_BITS | (k >= number.low ? *gp_digit(number, k) : 0);
        if (first_rest < first && second_rest == 0 && missing == GP_HEAD_DIGITS)
            continue;
        second_rest = second_rest << GP_DIGIT_BITS | first_rest / first;
        first_rest %= first;
        const int64_t digit = (int64_t)(second_rest / second);
        second_rest %= second;
        if (digit || missing < GP_HEAD_DIGITS)
            quotient[--missing] = digit;
    }
    gp_head head = gp_read_digits(quotient + missing, 1, k + 1, k + GP_HEAD_DIGITS - missing);
    head.inexact = head.inexact || first_rest || second_rest || gp_has_digits_up_to(number, k);
    return head;
}

/* ---- A group ---- */

typedef struct gp_winner {
    uint64_t bits;  /* in the wide type of the elements */
    uint64_t place; /* 1 + its index, or 0 while there is none */
} gp_winner;

enum {
    GP_LEAST = 0,
    GP_GREATEST = 1
};

/* All that is known of a group, apart from its sums. */
typedef struct gp_census {
    uint64_t count;
    uint32_t flags;
    gpupool_type type; /* the wide type of the elements; F64 for a dot with a floating factor */
    gp_winner winners[2];
} gp_census;

GP_INLINE void gp_census_consider(gp_census *census, int side, gp_winner rival) {
    const gp_formula formula = {side == GP_LEAST ? GPUPOOL_MIN : GPUPOOL_MAX, census->type,
                                GPUPOOL_EXACT};
    gp_winner *const held = &census->winners[side];
    if (rival.place &&
        (!held->place || gp_beats(formula, rival.bits, rival.place, held->bits, held->place)))
        *held = rival;
}

GP_INLINE void gp_census_merge(gp_census *total, const gp_census *other) {
    total->count += other->count;
    total->flags |= other->flags;
    gp_census_consider(total, GP_LEAST, other->winners[GP_LEAST]);
    gp_census_consider(total, GP_GREATEST, other->winners[GP_GREATEST]);
}

/* The wide type of a pass over elements of these types. */
GP_INLINE gpupool_type gp_census_type(uint32_t needs, gpupool_type x, gpupool_type y) {
    if (needs & GP_NEEDS_PRODUCTS)
        return gp_is_integer_type(x) && gp_is_integer_type(y) ? GPUPOOL_I64 : GPUPOOL_F64;
    return gp_wide_type(x);
}

/* The sums have two digits to spare above their terms. If both are needed, `squares` also has room
 * for the square of `sum`. */
typedef struct gp_exact {
    gp_census census;
    gp_number sum;
    gp_number squares;
} gp_exact;

enum {
    GP_SPARE_DIGITS = 2,
    /* The digit of 1. The product of digits i and j falls in digit i + j - GP_UNIT_DIGIT. */
    GP_UNIT_DIGIT = GP_DIGIT_BIAS / GP_DIGIT_BITS,
    /* Carries are made this often, so that the digits of 256 threads can still be added up. */
    GP_TERMS_PER_CARRY = 1 << 19
};

/* Widens a range of digits for squares to hold the square of a sum. */
GP_INLINE void gp_make_room_for_square(gp_number sum, int *low, int *high) {
    const int lowest = 2 * sum.low - GP_UNIT_DIGIT;
    const int highest = 2 * sum.high - GP_UNIT_DIGIT + 1;
    if (sum.low > sum.high)
        return;
    if (lowest < *low)
        *low = lowest < 0 ? 0 : lowest;
    if (highest > *high)
        *high = highest < GP_DIGIT_COUNT ? highest : GP_DIGIT_COUNT - 1;
}

/* Adds one element, or one pair for a dot. No magnitude has more than `bits` bits. */
GP_INLINE void gp_exact_add(gp_exact *group, uint32_t needs, bool skip_nan, gp_term x, gp_term y,
                            int bits, uint64_t index) {
    gp_census *const census = &group->census;
    if (skip_nan && ((x.flag | y.flag) & GP_SAW_NAN))
        return;
    if (++census->count % GP_TERMS_PER_CARRY == 0) {
        gp_number_carry(group->sum);
        gp_number_carry(group->squares);
    }
    if (needs & GP_NEEDS_WINNERS) {
        const uint64_t integer = x.negative ? 0 - x.magnitude : x.magnitude;
        const gp_winner rival = {
            census->type == GPUPOOL_F64 ? gp_encode(gp_format_of(GPUPOOL_F64), x) : integer,
            index + 1};
        gp_census_consider(census, GP_LEAST, rival);
        gp_census_consider(census, GP_GREATEST, rival);
    }
    if (x.flag | y.flag) {
        census->flags |= needs & GP_NEEDS_PRODUCTS ? gp_flag_of_product(x, y) : x.flag;
    } else if (x.magnitude && y.magnitude) {
        if (needs & (GP_NEEDS_SUM | GP_NEEDS_MAGNITUDES))
            gp_number_add(group->sum, x.magnitude, bits, x.exponent,
                          x.negative && (needs & GP_NEEDS_SUM));
        if (needs & (GP_NEEDS_PRODUCTS | GP_NEEDS_SQUARES))
            gp_number_add_product(needs & GP_NEEDS_PRODUCTS ? group->sum : group->squares, x, y,
                                  bits);
    }
}

/* ---- Unrounded state ---- */

enum {
    /* It changes whenever the layout does, so that other versions' bytes are refused. */
    GP_STATE_VERSION = 0x67705301
};

/* The layout of a gpupool_state. */
typedef struct gp_state {
    uint32_t version; /* 0 while it stands for no elements of no statistic */
    uint32_t reserved;
    uint64_t needs;
    gp_census census;
    int64_t sum[GP_DIGIT_COUNT];
    int64_t squares[GP_DIGIT_COUNT];
} gp_state;

GP_INLINE void gp_number_export(gp_number number, bool wanted, int64_t *digits) {
    GP_ROLLED
    for (int k = 0; k < GP_DIGIT_COUNT; k++)
        digits[k] = wanted && k >= number.low && k <= number.high ? *gp_digit(number, k) : 0;
}

GP_INLINE void gp_exact_export(const gp_exact *group, uint32_t needs, gp_state *state) {
    state->version = GP_STATE_VERSION;
    state->reserved = 0;
    state->needs = needs;
    state->census = group->census;
    gp_number_export(group->sum, needs & GP_NEEDS_ANY_SUM, state->sum);
    gp_number_export(group->squares, needs & GP_NEEDS_SQUARES, state->squares);
}

/* The range of all 136 digits that are not 0, with one above for their carry, and the spare ones.
 */
GP_INLINE gp_number gp_number_within(int64_t *digits) {
    int low = 0;
    int high = GP_DIGIT_COUNT - 1;
    while (low < GP_DIGIT_COUNT && !digits[low])
        low++;
    while (high > low && !digits[high])
        high--;
    if (low <= high)
        high += 1 + GP_SPARE_DIGITS;
    int64_t *const lowest = digits + low;
    const gp_number number = {lowest, 1, low, high < GP_DIGIT_COUNT ? high : GP_DIGIT_COUNT - 1};
    return number;
}

/* A group whose sums are in two arrays of 136 digits. Those that it does not need are not read. */
GP_INLINE gp_exact gp_exact_within(gp_census census, uint32_t needs, int64_t *sum,
                                   int64_t *squares) {
    const gp_number none = {sum, 1, 1, 0};
    gp_exact group = {census, needs & GP_NEEDS_ANY_SUM ? gp_number_within(sum) : none, none};
    if (needs & GP_NEEDS_SQUARES) {
        group.squares = gp_number_within(squares);
        gp_make_room_for_square(group.sum, &group.squares.low, &group.squares.high);
        group.squares.digits = squares + group.squares.low;
    }
    return group;
}

/* ---- Results ---- */

/* Replaces the sum of squares by n times it, less the square of the sum. Neither has a sign. */
GP_INLINE void gp_exact_center(const gp_exact *group) {
    const gp_number sum = group->sum;
    const gp_number squares = group->squares;
    __uint128_t carry = 0;
    GP_ROLLED
    for (int k = squares.low; k <= squares.high; k++) {
        carry += (__uint128_t)(uint64_t)*gp_digit(squares, k) * group->census.count;
        *gp_digit(squares, k) = (int64_t)(carry & GP_DIGIT_MASK);
        carry >>= GP_DIGIT_BITS;
    }
    GP_ROLLED
    for (int i = sum.low; i <= sum.high; i++) {
        const uint64_t left = (uint64_t)*gp_digit(sum, i);
        GP_ROLLED
        for (int j = sum.low; left && j <= sum.high; j++) {
            const uint64_t product = left * (uint64_t)*gp_digit(sum, j);
            const int k = i + j - GP_UNIT_DIGIT;
            if (product && k >= squares.low && k < squares.high) {
                *gp_digit(squares, k) -= (int64_t)(product & GP_DIGIT_MASK);
                *gp_digit(squares, k + 1) -= (int64_t)(product >> GP_DIGIT_BITS);
            }
        }
    }
    (void)gp_number_drop_sign(squares);
}

typedef struct gp_result {
    uint64_t bits;
    gp_data_fault fault;
} gp_result;

GP_INLINE gp_result gp_make_result(uint64_t bits, gp_data_fault fault) {
    const gp_result result = {bits, fault};
    return result;
}

GP_INLINE gp_result gp_round_term(gp_format format, gp_term term) {
    if (!gp_is_integer_format(format))
        return gp_make_result(gp_encode(format, term), GP_DATA_IS_SOUND);
    const bool fits = gp_fits_integer(format, term.magnitude, term.negative);
    return gp_make_result(term.negative ? 0 - term.magnitude : term.magnitude,
                          fits ? GP_DATA_IS_SOUND : GP_RESULT_OVERFLOWS);
}

GP_INLINE gp_result gp_winner_result(const gp_census *census, gpupool_op op, gp_format format) {
    const gp_winner winner =
        gp_picks_least(op) ? census->winners[GP_LEAST] : census->winners[GP_GREATEST];
    if (gp_statistic_of(op).result == GP_INDEX_RESULT)
        return gp_make_result(winner.place - 1, GP_DATA_IS_SOUND);
    if (winner.place)
        return gp_round_term(format, gp_decode(gp_checked_format(census->type), winner.bits));
    return gp_is_integer_format(format) ? gp_make_result(0, GP_GROUP_IS_EMPTY)
                                        : gp_make_result(gp_nan_bits(format), GP_DATA_IS_SOUND);
}

/* The sums have lost their signs, and `negative` is that of the first. For a variance or a standard
 * deviation, gp_exact_center has been called. `needs` covers those of `op`, and a caller that
 * passes a constant keeps no code for other statistics. */
GP_INLINE gp_result gp_exact_result(const gp_exact *group, uint32_t needs, bool negative,
                                    gpupool_op op, gp_format format, uint64_t scaled_correction) {
    const gp_census *const census = &group->census;
    const gp_term count = {census->count, 0, false, 0};
    const __uint128_t scaled_count = (__uint128_t)census->count << GP_CORRECTION_BITS;
    const bool has_squares = (needs & GP_NEEDS_SQUARES) != 0;
    const bool is_spread = has_squares && (op == GPUPOOL_VARIANCE || op == GPUPOOL_STDDEV);
    if (op == GPUPOOL_COUNT)
        return gp_round_term(format, count);
    if ((needs & GP_NEEDS_WINNERS) && gp_picks_winner(op))
        return gp_winner_result(census, op, format);
    if ((op == GPUPOOL_MEAN && census->count == 0) ||
        (is_spread && (census->flags || scaled_count <= scaled_correction)))
        return gp_make_result(gp_nan_bits(format), GP_DATA_IS_SOUND);
    if (census->flags)
        return gp_make_result(gp_round_flags(format, op, census->flags), GP_DATA_IS_SOUND);

    const bool of_squares = is_spread || (has_squares && op == GPUPOOL_NORM);
    const gp_number number = of_squares ? group->squares : group->sum;
    gp_head head = is_spread || op == GPUPOOL_MEAN
                       ? gp_number_divide(number, census->count,
                                          is_spread ? scaled_count - scaled_correction : 1)
                       : gp_number_head(number);
    head.exponent += is_spread ? GP_CORRECTION_BITS : 0;
    head.negative = negative && !of_squares;
    if (of_squares && op != GPUPOOL_VARIANCE)
        return gp_make_result(gp_round_root(format, head), GP_DATA_IS_SOUND);
    if (!gp_is_integer_format(format))
        return gp_make_result(gp_round_head(format, head), GP_DATA_IS_SOUND);
    gp_result result = {0, GP_DATA_IS_SOUND};
    if (!gp_head_to_integer(format, head, &result.bits))
        result.fault = GP_RESULT_OVERFLOWS;
    return result;
}

/* Writes element `index` of every output, and uses up the group's digits. `needs` is that of
 * the statistics. */
GP_INLINE gp_data_fault gp_exact_finish(const gp_exact *group, uint32_t needs,
                                        const gp_statistics *statistics, uint64_t index) {
    const uint32_t moments = GP_NEEDS_SUM | GP_NEEDS_SQUARES;
    gp_data_fault fault = GP_DATA_IS_SOUND;
    GP_ROLLED
    for (int i = 0; statistics->has_state && i < statistics->count; i++) {
        const gpupool_output output = statistics->outputs[i];
        if (output.type == GPUPOOL_STATE)
            gp_exact_export(group, gp_statistic_of(output.op).needs,
                            (gp_state *)output.data + index);
    }
    const bool negative = gp_number_drop_sign(group->sum);
    gp_number_carry(group->squares);
    /* A norm needs the squares as they are, so variances come in a second round. */
    const int rounds = (needs & moments) == moments ? 2 : 1;
    GP_ROLLED
    for (int round = 0; round < rounds; round++) {
        if (round == 1 && !group->census.flags)
            gp_exact_center(group);
        GP_ROLLED
        for (int i = 0; i < statistics->count; i++) {
            const gpupool_output output = statistics->outputs[i];
            const gp_format format = gp_format_of(output.type);
            /* A state has no format, and was written above. */
            if (format.size == 0 || (gp_statistic_of(output.op).needs == moments) != (round == 1))
                continue;
            const gp_result result = gp_exact_result(group, needs, negative, output.op, format,
                                                     statistics->scaled_correction);
            gp_store_bits(format.size, output.data, index, result.bits);
            fault = result.fault ? result.fault : fault;
        }
    }
    return fault;
}

#endif
