/* The value of a partial's digits, for the oracle to compare. */
#ifndef TEST_DIGITS_H
#define TEST_DIGITS_H

#include "oracle.h"

#include <partial.h>

/* `value` has ORACLE_PRECISION bits. */
static inline void digits_value(mpfr_t value, const gp_partial *partial) {
    MPFR_DECL_INIT(digit, 64);
    mpfr_set_zero(value, 1);
    for (int k = 0; k < GP_DIGIT_COUNT; k++) {
        if (!partial->digits[k])
            continue;
        mpfr_set_sj_2exp(digit, partial->digits[k], k * GP_DIGIT_BITS - GP_DIGIT_BIAS, MPFR_RNDN);
        mpfr_add(value, value, digit, MPFR_RNDN);
    }
}

/* Whether the digits hold the oracle's sum to the last bit, where there is a finite one. */
static inline bool digits_match(const gp_partial *partial, const oracle *truth) {
    MPFR_DECL_INIT(value, ORACLE_PRECISION);
    if (has_winner(truth->formula.op) || !mpfr_number_p(truth->sum))
        return true;
    digits_value(value, partial);
    return mpfr_equal_p(value, truth->sum);
}

static inline answer answer_of(gp_outcome outcome) {
    return (answer){(gpupool_status)outcome.status, outcome.bits, outcome.index};
}

#endif
