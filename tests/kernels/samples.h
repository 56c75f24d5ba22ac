/* Arrays to reduce, each with its true answer. */
#ifndef TEST_SAMPLES_H
#define TEST_SAMPLES_H

#include "oracle.h"
#include "patterns.h"

/* Rounding hides all but a sum's first 53 bits. So some of the elements of a floating sum or dot
 * can be replaced, to bring the others to light. */
typedef enum twist {
    AS_DRAWN,
    CANCELLED, /* they cancel the rest, to the last bit if the type can */
    TIED,      /* and then leave a total on or right beside a tie between two doubles */
    TWIST_COUNT
} twist;

typedef struct sample {
    recipe formula;
    size_t n;
    size_t bytes; /* of one operand */
    void *x;
    void *y; /* null unless it is a dot */
    oracle truth;
    answer expected;
    char name[112]; /* enough to make it again */
} sample;

/* 1, or TWIST_COUNT where twists make a difference. */
int twist_count(recipe what);

sample *sample_create(recipe what, int pattern, twist how, size_t n, uint64_t seed);
/* The seed picks the pattern and the twist too. */
sample *sample_draw(recipe what, size_t n, uint64_t seed);
/* Makes it `times` times as long, at little cost to the oracle. */
void sample_repeat(sample *data, size_t times);
void sample_destroy(sample *data);

/* Short cases whose answers are written out, and so do not rest on the oracle. Their elements lie
 * `stride` apart, with padding that changes nothing in between. */
int known_count(void);
sample *known_create(int number, size_t stride);

/* For known.c: a sample of zeros, to fill in and then judge. */
sample *sample_allocate(recipe what, size_t n);

/* Null if `actual` is the expected answer. If not, what is wrong, until the thread's next call. */
const char *sample_mismatch(const sample *data, answer actual);
/* The same under GPUPOOL_FAST; see oracle_allows. */
const char *sample_fast_mismatch(const sample *data, answer actual, const format *working,
                                 bool strict);

/* Fills memory around an operand with elements that would change the answer if they were read. */
void sample_poison(recipe what, void *memory, size_t n);

#endif
