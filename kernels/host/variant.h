/* The inner loops of the CPU kernels, compiled once for each instruction set. */
#ifndef GP_HOST_VARIANT_H
#define GP_HOST_VARIANT_H

#include "element.h"

/* A window is a fixed-point field of GP_WINDOW_BITS bits. A pair of windows under the scale S
 * takes terms below 2^S, in units of 2^(S - 51) and 2^(S - 102). The rounding errors of products
 * of doubles go to a second pair, whose scale is GP_ERROR_SHIFT lower. */
enum {
    GP_WINDOW_BITS = 51,
    GP_ERROR_SHIFT = 53,
    GP_GREATEST_SCALE = 1021,
    GP_LEAST_SCALE = GP_LEAST_EXPONENT + 2 * GP_WINDOW_BITS,
    GP_WINDOW_TERMS = 2048, /* as many as a window's int64_t sum can take */
    GP_INTEGER_TERMS = 1 << 20
};

/* Elements of a floating type. `y` is `x` unless the operation is a dot. A term is an element, its
 * magnitude or a product, as the operation says. */
typedef struct gp_slice {
    gpupool_op op;
    gpupool_type type;
    const void *x;
    const void *y;
    size_t n;
} gp_slice;

/* Each term, rounded to a double, is below 2^(greatest + 1), and is zero or at least 2^least.
 * Infinity and NaN have the exponent 1024; a subnormal or underflowed term has -1023. */
typedef struct gp_range {
    int greatest;
    int least;
} gp_range;

typedef struct gp_window_sums {
    int64_t upper;
    int64_t lower;
} gp_window_sums;

typedef struct gp_tally {
    gp_window_sums terms;
    gp_window_sums errors;
    gp_range range;
} gp_tally;

enum {
    GP_MOST_LANES = 8,
    GP_MOST_COLUMNS = 512,
    /* A longer row outweighs the start and the rounding of an exact sum. */
    GP_LONGEST_ROW = 4096
};

/* A matrix of a tuned type whose rows are contiguous. `y` is `x` unless the operation is a dot. */
typedef struct gp_tile {
    gpupool_type type;
    const void *data[2];
    int64_t row_strides[2];
    int64_t next; /* for the loops over columns: how far on in x the next tile starts */
    size_t rows;
    size_t columns; /* at least GP_MOST_LANES, and for the loops over columns a multiple of it */
    bool skip_nan;
} gp_tile;

/* A running sum for each column, in the terms of gp_ball_of_pair. `least` has the exponent field of
 * the least factor that is not 0, or of one just below it, in the place of a double's. */
typedef struct gp_column_sums {
    double high[GP_MOST_COLUMNS];
    double low[GP_MOST_COLUMNS];
    double drift[GP_MOST_COLUMNS];
    uint64_t least[GP_MOST_COLUMNS];
    /* A tile's elements that are no wider than a float are first added up in one double. This is
     * the greatest mass of such a sum, or 0. */
    double peak[GP_MOST_COLUMNS];
} gp_column_sums;

/* For each column, its NaNs and its candidates for the least and the greatest. */
typedef struct gp_column_census {
    uint64_t nans[GP_MOST_COLUMNS];
    double values[2][GP_MOST_COLUMNS];
    uint64_t places[2][GP_MOST_COLUMNS];
} gp_column_census;

/* Loops over doubles take a multiple of `lanes` elements, in the default floating-point mode. */
typedef struct gp_variant {
    const char *name;
    size_t lanes;
    bool has_fma; /* without it, `tally` and `expand` cannot do products of doubles */

    /* The sum of the terms, rounding as it goes. */
    double (*add)(const gp_slice *slice);
    gp_range (*survey)(const gp_slice *slice);
    /* Sums the terms in windows. The sums are exact if the range turns out to fit the scale. To
     * save time, the range counts a zero product of doubles as an underflowed one. */
    gp_tally (*tally)(const gp_slice *slice, int scale);
    /* Stores the n terms, and after them the n rounding errors of products of doubles. */
    void (*expand)(const gp_slice *slice, double *terms);
    /* Moves what a pair of windows can hold out of the terms. The range is of what is left. */
    gp_tally (*peel)(double *terms, size_t n, int scale);

    /* The sum is upper * 2^32 + lower. It takes up to GP_INTEGER_TERMS elements. */
    gp_window_sums (*add_integers)(gpupool_type type, const void *x, size_t n);
    /* The highest rank among n elements, at least one. Ranks are ordered as gp_winner_rank's. */
    int64_t (*top_rank)(gp_formula formula, const void *x, size_t n);

    /* Adds the terms of a sum, asum, dot or norm to their columns. */
    void (*add_columns)(gpupool_op op, const gp_tile *tile, gp_column_sums *sums);
    /* Gives the same for each row. The type is not F64, and NaNs are not skipped. */
    void (*add_rows)(gpupool_op op, const gp_tile *tile, gp_ball *balls);
    /* The tile's first row has the place `first_place`. */
    void (*count_columns)(const gp_tile *tile, uint64_t first_place, gp_column_census *census);
} gp_variant;

extern const gp_variant gp_variant_portable;
#ifdef __x86_64__
extern const gp_variant gp_variant_avx2;
extern const gp_variant gp_variant_avx512;
#endif

/* Whether a term needs two doubles. */
GP_FOLDED bool gp_has_errors(gpupool_op op, gpupool_type type) {
    return type == GPUPOOL_F64 && (op == GPUPOOL_DOT || op == GPUPOOL_NORM);
}

/* The variants of this build, fastest first, then null. */
extern const gp_variant *const gp_variants[];

/* Whether this CPU can run it. */
bool gp_variant_supported(const gp_variant *variant);

/* The fastest one that this CPU can run. */
const gp_variant *gp_best_variant(void);

/* gp_host_reduce with a given variant. */
void gp_variant_reduce(const gp_variant *variant, gp_formula formula, const void *x, const void *y,
                       size_t n, gp_partial *partial);

/* gp_host_reduce_array with a given variant. */
void gp_variant_reduce_array(const gp_variant *variant, const gp_array_work *work);

#endif
