/* What a reduction must give, worked out by MPFR with no rounding on the way. */
#ifndef TEST_ORACLE_H
#define TEST_ORACLE_H

#include "formats.h"

#include <mpfr.h>

/* Enough for any sum of 2^64 products of doubles. */
enum {
    ORACLE_PRECISION = 4400
};

typedef struct answer {
    gpupool_status status;
    uint64_t bits; /* of a double, or of an int64_t for integer types */
    uint64_t index;
} answer;

typedef struct oracle {
    recipe formula;
    uint64_t n;
    mpfr_t sum;       /* of the terms; for a norm, of the squares */
    mpfr_t magnitude; /* at least the sum of their absolute values */
    mpfr_t term;
    answer winner;
} oracle;

void oracle_open(oracle *truth, recipe what);
void oracle_close(oracle *truth);

/* Takes n more elements. Only a dot reads `y`. */
void oracle_add(oracle *truth, const void *x, const void *y, size_t n);
/* As if all the elements so far came `times` times over. */
void oracle_repeat(oracle *truth, unsigned long times);

answer oracle_answer(const oracle *truth);

/* Whether `value` is within the manual's bound for GPUPOOL_FAST. */
bool oracle_allows(const oracle *truth, double value, bool on_gpu);

#endif
