/* The loops that need integer arithmetic alone; variant.h says what each computes. They are
 * written so that the compiler vectorises them. */
#ifndef GP_HOST_INTEGER_LOOPS_H
#define GP_HOST_INTEGER_LOOPS_H

#include "variant.h"

GP_FOLDED gp_window_sums add_i32_loop(const int32_t *x, size_t n) {
    int64_t sum = 0;
    for (size_t index = 0; index < n; index++)
        sum += x[index];
    return (gp_window_sums){.lower = sum};
}

/* The lower halves are what the upper halves leave of the wrapped sum. Flipping the sign bit adds
 * 2^63, and spares the signed shift that AVX2 lacks. */
GP_FOLDED gp_window_sums add_i64_loop(const uint64_t *x, size_t n) {
    uint64_t wrapped = 0;
    uint64_t upper = 0;
    for (size_t index = 0; index < n; index++) {
        wrapped += x[index];
        upper += (x[index] ^ GP_SIGN_BIT) >> 32;
    }
    upper -= (uint64_t)n << 31;
    return (gp_window_sums){(int64_t)upper, (int64_t)(wrapped - (upper << 32))};
}

/* In both functions `flip` is all ones for a minimum, and zero for a maximum. */

GP_FOLDED int64_t top_wide_rank(gpupool_type type, const int64_t *x, size_t n, int64_t flip) {
    int64_t top = INT64_MIN;
    for (size_t index = 0; index < n; index++) {
        const int64_t bits = x[index];
        int64_t rank = bits ^ flip;
        if (type == GPUPOOL_F64) {
            const int64_t magnitude = bits & INT64_MAX;
            const int64_t sign = -(int64_t)(rank < 0);
            const int64_t nan = -(int64_t)(magnitude > (int64_t)GP_INFINITY_BITS);
            rank = (((magnitude ^ sign) - sign) | nan) ^ (nan & INT64_MIN);
        }
        top = rank > top ? rank : top;
    }
    return top;
}

/* A 16-bit element is ranked as the upper half of a word. */
GP_FOLDED int64_t top_narrow_rank(gpupool_type type, const void *x, size_t n, int32_t flip) {
    const int32_t infinity = type == GPUPOOL_F16 ? 0x7c000000 : 0x7f800000;
    int32_t top = INT32_MIN;
    for (size_t index = 0; index < n; index++) {
        const int32_t bits = gp_type_size(type) == sizeof(int32_t)
                                 ? ((const int32_t *)x)[index]
                                 : (int32_t)((uint32_t)((const uint16_t *)x)[index] << 16);
        int32_t rank = bits ^ flip;
        if (type != GPUPOOL_I32) {
            const int32_t magnitude = bits & INT32_MAX;
            const int32_t sign = -(int32_t)(rank < 0);
            const int32_t nan = -(int32_t)(magnitude > infinity);
            rank = (((magnitude ^ sign) - sign) | nan) ^ (nan & INT32_MIN);
        }
        top = rank > top ? rank : top;
    }
    return top;
}

#endif
