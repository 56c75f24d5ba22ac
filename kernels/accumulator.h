/* The exact accumulator, shared by C11 and CUDA device code: terms go into a gp_partial's digits,
 * and digits are rounded to an outcome. Doubles travel as their bits and all arithmetic is on
 * integers, so nothing here reads the floating-point mode or raises a flag. */
#ifndef GP_ACCUMULATOR_H
#define GP_ACCUMULATOR_H

#include "partial.h"

#define GP_SIGN_BIT UINT64_C(0x8000000000000000)
#define GP_INFINITY_BITS UINT64_C(0x7ff0000000000000)
#define GP_NAN_BITS UINT64_C(0x7ff8000000000000)
#define GP_HIDDEN_BIT UINT64_C(0x0010000000000000)
#define GP_DIGIT_MASK UINT64_C(0xffffffff)

enum {
    GP_FRACTION_BITS = 52,
    GP_LEAST_EXPONENT = -1074, /* of the last bit of a subnormal double */
    GP_PIECE_COUNT = 3
};

/* `value` is not 0. */
GP_INLINE int gp_leading_zeros(uint64_t value) {
#ifdef __CUDA_ARCH__
    return __clzll((long long)value);
#else
    return __builtin_clzll(value);
#endif
}

GP_INLINE uint64_t gp_multiply_high(uint64_t left, uint64_t right) {
#ifdef __CUDA_ARCH__
    return __umul64hi(left, right);
#else
    return (uint64_t)((__uint128_t)left * right >> 64);
#endif
}

GP_INLINE bool gp_picks_winner(gpupool_op op) {
    return op == GPUPOOL_MIN || op == GPUPOOL_MAX || op == GPUPOOL_ARGMIN || op == GPUPOOL_ARGMAX;
}

GP_INLINE bool gp_picks_least(gpupool_op op) {
    return op == GPUPOOL_MIN || op == GPUPOOL_ARGMIN;
}

/* ---- Taking doubles apart ---- */

GP_INLINE bool gp_is_nan(uint64_t bits) {
    return (bits & ~GP_SIGN_BIT) > GP_INFINITY_BITS;
}

/* A finite double's magnitude is gp_significand(bits) * 2^gp_exponent(bits). */
GP_INLINE uint64_t gp_significand(uint64_t bits) {
    const uint64_t fraction = bits & (GP_HIDDEN_BIT - 1);
    return (bits & GP_INFINITY_BITS) ? fraction | GP_HIDDEN_BIT : fraction;
}

GP_INLINE int gp_exponent(uint64_t bits) {
    const int field = (int)((bits & GP_INFINITY_BITS) >> GP_FRACTION_BITS);
    return (field ? field - 1 : 0) + GP_LEAST_EXPONENT;
}

/* The GP_SAW_* flag of a term; 0 if it is finite. */
GP_INLINE uint32_t gp_term_flag(uint64_t bits) {
    if ((bits & GP_INFINITY_BITS) != GP_INFINITY_BITS)
        return 0;
    if (gp_is_nan(bits))
        return GP_SAW_NAN;
    return (bits & GP_SIGN_BIT) ? GP_SAW_MINUS_INFINITY : GP_SAW_PLUS_INFINITY;
}

/* The GP_SAW_* flag of a product; 0 if both factors are finite. */
GP_INLINE uint32_t gp_product_flag(uint64_t x, uint64_t y) {
    const uint32_t flags = gp_term_flag(x) | gp_term_flag(y);
    if (!flags)
        return 0;
    if ((flags & GP_SAW_NAN) || !(x & ~GP_SIGN_BIT) || !(y & ~GP_SIGN_BIT))
        return GP_SAW_NAN;
    return ((x ^ y) & GP_SIGN_BIT) ? GP_SAW_MINUS_INFINITY : GP_SAW_PLUS_INFINITY;
}

/* ---- From terms to digits ---- */

/* amount[i] is to be added to digit first + i, and is below 2^32 in magnitude. So a digit takes
 * 2^30 terms before it reaches the 2^62 that a partial allows. */
typedef struct gp_pieces {
    int64_t amount[GP_PIECE_COUNT];
    int first;
} gp_pieces;

/* The pieces of magnitude * 2^exponent, for an exponent from -2176 to 2111. */
GP_INLINE gp_pieces gp_split(uint64_t magnitude, int exponent, bool negative) {
    const unsigned position = (unsigned)(exponent + GP_DIGIT_BIAS);
    const unsigned shift = position % GP_DIGIT_BITS;
    const uint64_t upper = magnitude >> (GP_DIGIT_BITS - shift);
    const int64_t flip = -(int64_t)negative;
    gp_pieces pieces;
    pieces.amount[0] = ((int64_t)((magnitude << shift) & GP_DIGIT_MASK) ^ flip) - flip;
    pieces.amount[1] = ((int64_t)(upper & GP_DIGIT_MASK) ^ flip) - flip;
    pieces.amount[2] = ((int64_t)(upper >> GP_DIGIT_BITS) ^ flip) - flip;
    pieces.first = (int)(position / GP_DIGIT_BITS);
    return pieces;
}

/* The pieces of value * 2^exponent. */
GP_INLINE gp_pieces gp_split_integer(int64_t value, int exponent) {
    return gp_split(value < 0 ? 0 - (uint64_t)value : (uint64_t)value, exponent, value < 0);
}

/* The pieces of a finite double times 2^scale, for a scale from -1102 to 1140. */
GP_INLINE gp_pieces gp_split_double(uint64_t bits, int scale) {
    return gp_split(gp_significand(bits), gp_exponent(bits) + scale, (bits & GP_SIGN_BIT) != 0);
}

/* The product of any two finite doubles is the sum of `low` and `high`. */
GP_INLINE void gp_split_product(uint64_t x, uint64_t y, gp_pieces *low, gp_pieces *high) {
    const uint64_t left = gp_significand(x);
    const uint64_t right = gp_significand(y);
    const int exponent = gp_exponent(x) + gp_exponent(y);
    const bool negative = ((x ^ y) & GP_SIGN_BIT) != 0;
    *low = gp_split(left * right, exponent, negative);
    *high = gp_split(gp_multiply_high(left, right), exponent + 64, negative);
}

/* ---- From digits to a value ---- */

/* The first 128 bits of a number: (high * 2^64 + low) * 2^exponent, and a little more if
 * `inexact`. The top bit of `high` is set unless the number is 0. */
typedef struct gp_head {
    uint64_t high;
    uint64_t low;
    int exponent;
    bool inexact;
    bool negative;
} gp_head;

/* A digit plus the carry from below. It wraps, so that no bytes are undefined as a partial. */
GP_INLINE int64_t gp_add_wrapping(int64_t left, int64_t right) {
    return (int64_t)((uint64_t)left + (uint64_t)right);
}

/* Five carried digits, of which the highest is digit `top`, and whether any below them is not 0. */
typedef struct gp_digit_window {
    uint64_t upper;
    uint64_t lower;
    uint32_t tail;
    uint32_t dropped;
    int top;
} gp_digit_window;

GP_INLINE void gp_window_slide(gp_digit_window *window, uint32_t digit) {
    window->dropped |= window->tail;
    window->tail = (uint32_t)window->lower;
    window->lower = window->lower >> GP_DIGIT_BITS | window->upper << GP_DIGIT_BITS;
    window->upper = window->upper >> GP_DIGIT_BITS | (uint64_t)digit << GP_DIGIT_BITS;
    window->top++;
}

/* Whether the sum of digits low to high, both included, is negative. There are none if low > high.
 * They lie `stride` apart, and `digits` points to the lowest. */
GP_INLINE bool gp_digits_are_negative(const int64_t *digits, int stride, int low, int high) {
    int64_t carry = 0;
    GP_ROLLED
    for (int k = low; k <= high; k++)
        carry = gp_add_wrapping(digits[(k - low) * stride], carry) >> GP_DIGIT_BITS;
    return carry < 0;
}

/* The head of the sum of some digits, which are given as for gp_digits_are_negative. */
GP_INLINE gp_head gp_read_digits(const int64_t *digits, int stride, int low, int high) {
    gp_head head = {0, 0, 0, false, gp_digits_are_negative(digits, stride, low, high)};
    gp_digit_window latest = {0, 0, 0, 0, low - 1};
    gp_digit_window leading = latest; /* as it was at the last digit that is not 0 */
    int64_t carry = 0;
    GP_ROLLED
    for (int k = low; k <= high || carry > 0; k++) {
        const uint64_t digit = k <= high ? (uint64_t)digits[(k - low) * stride] : 0;
        const int64_t sum = gp_add_wrapping((int64_t)(head.negative ? 0 - digit : digit), carry);
        carry = sum >> GP_DIGIT_BITS;
        gp_window_slide(&latest, (uint32_t)sum);
        if ((uint32_t)sum)
            leading = latest;
    }
    if (!leading.upper)
        return head;
    const int shift = gp_leading_zeros(leading.upper);
    const uint64_t tail = (uint64_t)leading.tail << shift;
    head.high = leading.upper << shift | leading.lower >> 1 >> (63 - shift);
    head.low = leading.lower << shift | tail >> GP_DIGIT_BITS;
    head.exponent = (leading.top - 3) * GP_DIGIT_BITS - GP_DIGIT_BIAS - shift;
    head.inexact = (leading.dropped | (uint32_t)tail) != 0;
    return head;
}

/* The value of a floating format that is nearest to magnitude * 2^exponent, ties to even. `inexact`
 * says that the number is a little larger than that, and needs a magnitude of at least 54 bits. */
GP_INLINE uint64_t gp_nearest(gp_format format, uint64_t magnitude, int exponent, bool inexact) {
    const int least_exponent = 1 - gp_bias(format) - format.fraction_bits;
    if (!magnitude)
        return 0;
    const int zeros = gp_leading_zeros(magnitude);
    magnitude <<= zeros;
    exponent -= zeros;
    if (exponent + 63 > gp_bias(format))
        return gp_infinity_bits(format);

    int surplus = 63 - format.fraction_bits;
    if (exponent + surplus < least_exponent)
        surplus = least_exponent - exponent;
    if (surplus > 64)
        return 0;
    const uint64_t kept = magnitude >> 1 >> (surplus - 1);
    const uint64_t rest = magnitude << (64 - surplus);
    const bool up = rest > GP_SIGN_BIT || (rest == GP_SIGN_BIT && (inexact || (kept & 1)));
    /* The hidden bit, and a carry out of the fraction, step the exponent field, up to infinity. */
    return ((uint64_t)(exponent + surplus - least_exponent) << format.fraction_bits) + kept + up;
}

/* A negative number too small for the format gives -0, and an exact zero +0. */
GP_INLINE uint64_t gp_round_head(gp_format format, gp_head head) {
    const uint64_t bits =
        gp_nearest(format, head.high, head.exponent + 64, head.inexact || head.low != 0);
    return head.negative ? bits | gp_sign_bit(format) : bits;
}

/* The correctly rounded square root, worked out a bit at a time. */
GP_INLINE uint64_t gp_round_root(gp_format format, gp_head head) {
    enum {
        ROOT_BITS = 56
    };
    if (!head.high)
        return 0;
    if (head.exponent & 1) {
        head.inexact = head.inexact || (head.low & 1);
        head.low = head.low >> 1 | head.high << 63;
        head.high >>= 1;
        head.exponent++;
    }
    uint64_t root = 0;
    uint64_t remainder = 0;
    for (int bit = 0; bit < ROOT_BITS; bit++) {
        remainder = remainder << 2 | head.high >> 62;
        head.high = head.high << 2 | head.low >> 62;
        head.low <<= 2;
        const uint64_t trial = root << 2 | 1;
        const uint64_t fits = remainder >= trial;
        remainder -= trial & (0 - fits);
        root = root << 1 | fits;
    }
    return gp_nearest(format, root, head.exponent / 2 + 64 - ROOT_BITS,
                      head.inexact || (remainder | head.high) != 0);
}

/* The format is that of I64 or U64, here and below. */
GP_INLINE bool gp_fits_integer(gp_format format, uint64_t magnitude, bool negative) {
    if (format.encoding == GP_UNSIGNED)
        return !negative || !magnitude;
    return magnitude <= (negative ? GP_SIGN_BIT : GP_SIGN_BIT - 1);
}

/* Whether a whole number fits; if so, its bits. */
GP_INLINE bool gp_head_to_integer(gp_format format, gp_head head, uint64_t *bits) {
    const int surplus = -head.exponent - 64;
    if (head.high && surplus < 0)
        return false;
    const uint64_t magnitude = head.high && surplus < 64 ? head.high >> surplus : 0;
    if (!gp_fits_integer(format, magnitude, head.negative))
        return false;
    *bits = head.negative ? 0 - magnitude : magnitude;
    return true;
}

/* The result of a sum, asum, dot, norm or mean that has met a NaN or an infinity. */
GP_INLINE uint64_t gp_round_flags(gp_format format, gpupool_op op, uint32_t flags) {
    const bool has_signs = op != GPUPOOL_ASUM && op != GPUPOOL_NORM;
    const bool minus = has_signs && (flags & GP_SAW_MINUS_INFINITY);
    if ((flags & GP_SAW_NAN) || (minus && (flags & GP_SAW_PLUS_INFINITY)))
        return gp_nan_bits(format);
    return gp_infinity_bits(format) | (minus ? gp_sign_bit(format) : 0);
}

/* The type of a gpupool_result's value, and of gpupool_reduction.device_result if that is no index.
 */
GP_INLINE gpupool_type gp_scalar_type(gp_formula formula) {
    const bool is_real = formula.op == GPUPOOL_NORM || formula.op > GPUPOOL_COUNT;
    return formula.op == GPUPOOL_COUNT || (gp_is_integer_type(formula.type) && !is_real)
               ? GPUPOOL_I64
               : GPUPOOL_F64;
}

/* The outcome of a sum, asum, dot or norm, in a result type. Digits outside low to high count as 0
 * and are not read, and the time taken follows the width of that range. */
GP_INLINE gp_outcome gp_round_digits(gpupool_op op, gpupool_type type, const int64_t *digits,
                                     int low, int high, uint32_t flags) {
    const gp_format format = gp_format_of(type);
    gp_outcome outcome = {0, 0, GPUPOOL_OK, 0};
    if (flags & (GP_SAW_NAN | GP_SAW_PLUS_INFINITY | GP_SAW_MINUS_INFINITY)) {
        outcome.bits = gp_round_flags(format, op, flags);
        return outcome;
    }
    const gp_head head = gp_read_digits(digits + low, 1, low, high);
    if (op == GPUPOOL_NORM)
        outcome.bits = gp_round_root(format, head);
    else if (!gp_is_integer_format(format))
        outcome.bits = gp_round_head(format, head);
    else if (!gp_head_to_integer(format, head, &outcome.bits))
        outcome.status = GPUPOOL_ERROR_OVERFLOW;
    return outcome;
}

/* ---- Minimum and maximum ---- */

/* Orders winner_bits so that the higher rank wins: NaNs share the top, and -0 equals +0. */
GP_INLINE int64_t gp_winner_rank(gp_formula formula, uint64_t bits) {
    int64_t order = (int64_t)(formula.type == GPUPOOL_U64 ? bits ^ GP_SIGN_BIT : bits);
    if (!gp_is_integer_type(formula.type)) {
        if (gp_is_nan(bits))
            return INT64_MAX;
        if (bits & GP_SIGN_BIT)
            order = -(int64_t)(bits & ~GP_SIGN_BIT);
    }
    return gp_picks_least(formula.op) ? ~order : order;
}

/* Whether the first element displaces its rival. */
GP_INLINE bool gp_beats(gp_formula formula, uint64_t bits, uint64_t index, uint64_t rival_bits,
                        uint64_t rival_index) {
    const int64_t rank = gp_winner_rank(formula, bits);
    const int64_t rival_rank = gp_winner_rank(formula, rival_bits);
    return rank > rival_rank || (rank == rival_rank && index < rival_index);
}

GP_INLINE gp_outcome gp_round_winner(gp_formula formula, uint64_t bits, uint64_t index) {
    const bool nan = !gp_is_integer_type(formula.type) && gp_is_nan(bits);
    const bool overflows = formula.type == GPUPOOL_U64 && (bits & GP_SIGN_BIT);
    const gp_outcome outcome = {nan ? GP_NAN_BITS : bits, index,
                                (uint32_t)(overflows ? GPUPOOL_ERROR_OVERFLOW : GPUPOOL_OK), 0};
    return outcome;
}

/* What gpupool_reduction.device_result receives. */
GP_INLINE uint64_t gp_result_bytes(gp_formula formula, gp_outcome outcome) {
    const bool wants_index = formula.op == GPUPOOL_ARGMIN || formula.op == GPUPOOL_ARGMAX;
    return wants_index ? outcome.index : outcome.bits;
}

/* Writes those bytes to host memory, if `to` is not null and the outcome is no error. */
static inline void gp_outcome_store(gp_formula formula, gp_outcome outcome, void *to) {
    const uint64_t bytes = gp_result_bytes(formula, outcome);
    if (to && outcome.status == GPUPOOL_OK)
        __builtin_memcpy(to, &bytes, sizeof bytes);
}

#endif
