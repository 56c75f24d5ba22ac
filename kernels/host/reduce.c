#include "accumulator.h"
#include "host.h"

#include <string.h>

static uint64_t widen(uint32_t raw, int exponent_bits, int fraction_bits) {
    const uint32_t top = (1U << exponent_bits) - 1;
    const uint32_t field = (raw >> fraction_bits) & top;
    const uint64_t fraction = raw & ((1U << fraction_bits) - 1);
    const uint64_t sign = (uint64_t)(raw >> (exponent_bits + fraction_bits)) << 63;
    if (field == top)
        return sign | (fraction ? GP_NAN_BITS : GP_INFINITY_BITS);
    const int exponent = (int)(field ? field : 1) - (int)(top / 2) - fraction_bits;
    return sign | gp_nearest_double(field ? fraction | 1U << fraction_bits : fraction, exponent, 0);
}

static uint64_t element(gpupool_type type, const void *data, size_t index) {
    uint64_t raw = 0;
    memcpy(&raw, (const char *)data + index * gp_type_size(type), gp_type_size(type));
    switch (type) {
    case GPUPOOL_F32:
        return widen((uint32_t)raw, 8, 23);
    case GPUPOOL_F16:
        return widen((uint32_t)raw, 5, 10);
    case GPUPOOL_BF16:
        return widen((uint32_t)raw, 8, 7);
    case GPUPOOL_I32:
        return (uint64_t)(int64_t)(int32_t)raw;
    default:
        return raw;
    }
}

static void add(gp_partial *partial, gp_pieces pieces) {
    for (int i = 0; i < GP_PIECE_COUNT; i++)
        partial->digits[pieces.first + i] += pieces.amount[i];
}

void gp_host_reduce(gp_formula formula, const void *x, const void *y, size_t n,
                    gp_partial *partial) {
    static const gp_partial nothing;
    *partial = nothing;
    for (size_t i = 0; i < n; i++) {
        uint64_t left = element(formula.type, x, i);
        if (gp_picks_winner(formula.op)) {
            if (!i || gp_beats(formula, left, i, partial->winner_bits, partial->winner_index)) {
                partial->winner_bits = left;
                partial->winner_index = i;
                partial->flags = GP_HAS_WINNER;
            }
        } else if (gp_is_integer_type(formula.type)) {
            add(partial, gp_split_integer((int64_t)left, 0));
        } else if (formula.op == GPUPOOL_SUM || formula.op == GPUPOOL_ASUM) {
            left &= formula.op == GPUPOOL_ASUM ? ~GP_SIGN_BIT : UINT64_MAX;
            partial->flags |= gp_term_flag(left);
            add(partial, gp_split_double(left, 0));
        } else {
            const uint64_t right = formula.op == GPUPOOL_DOT ? element(formula.type, y, i) : left;
            gp_pieces low;
            gp_pieces high;
            partial->flags |= gp_product_flag(left, right);
            gp_split_product(left, right, &low, &high);
            add(partial, low);
            add(partial, high);
        }
        if (i % (1U << 28) == (1U << 28) - 1)
            gp_partial_merge(formula, partial, &nothing, 0);
    }
}

gp_outcome gp_host_reduce_rounded(gp_formula formula, const void *x, const void *y, size_t n) {
    gp_partial partial;
    gp_host_reduce(formula, x, y, n, &partial);
    return gp_partial_round(formula, &partial);
}
