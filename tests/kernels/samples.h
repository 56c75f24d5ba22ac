/* Arrays to reduce, each with its true answer. */
#ifndef TEST_SAMPLES_H
#define TEST_SAMPLES_H

#include "oracle.h"
#include "patterns.h"

/* Rounding hides all but a sum's first 53 bits. So some elements of a floating sum can be
 * replaced, to make the result hang on the others. An asum or a norm cannot cancel: both twists
 * fill it up to a tie between two doubles, one that rounds down and one that rounds up. */
typedef enum twist {
    AS_DRAWN,
    CANCELLED, /* they cancel the rest, to the last bit if the type can */
    TIED,      /* and then leave a total on or right beside a tie */
    TWIST_COUNT
} twist;

typedef struct sample {
    recipe formula;
    size_t n;
    size_t repeats; /* the n elements are those in `x` and `y`, this many times over */
    size_t bytes;   /* in `x` */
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
/* Makes it `times` times as long, at no cost. */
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
const char *sample_fast_mismatch(const sample *data, answer actual, bool on_gpu);

/* Fills memory around an operand with elements that would change the answer if they were read. */
void sample_poison(recipe what, void *memory, size_t n);

#endif
