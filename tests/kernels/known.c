/* The rules of the manual, one short case each. */
#include "samples.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define TINY 0x1p-1074

typedef struct known_float {
    recipe formula;
    size_t n;
    double x[4];
    double y[4];
    double value;
    uint64_t index;
} known_float;

static const known_float floats[] = {
    /* Ties go to even, and anything beyond a tie counts. */
    {{GPUPOOL_SUM}, 2, {1, 0x1p-53}, .value = 1},
    {{GPUPOOL_SUM}, 2, {0x1.0000000000001p0, 0x1p-53}, .value = 0x1.0000000000002p0},
    {{GPUPOOL_SUM}, 3, {1, 0x1p-53, TINY}, .value = 0x1.0000000000001p0},
    {{GPUPOOL_SUM}, 3, {-1, -0x1p-53, -TINY}, .value = -0x1.0000000000001p0},
    {{GPUPOOL_SUM}, 3, {0x1.0000000000001p0, 0x1p-53, -TINY}, .value = 0x1.0000000000001p0},
    {{GPUPOOL_SUM}, 2, {1, -0x1p-54}, .value = 1},
    {{GPUPOOL_SUM}, 3, {1, -0x1p-54, -TINY}, .value = 0x1.fffffffffffffp-1},
    {{GPUPOOL_ASUM}, 3, {-1, 0x1p-53, -TINY}, .value = 0x1.0000000000001p0},
    {{GPUPOOL_DOT}, 3, {1, 0x1p-53, TINY}, {1, 1, TINY}, .value = 0x1.0000000000001p0},
    {{GPUPOOL_DOT}, 2, {0x1.0000000000001p0, -1}, {0x1.ffffffffffffep-1, 1}, .value = -0x1p-104},

    /* Only the total can overflow. */
    {{GPUPOOL_SUM}, 3, {1e308, 1e308, -1e308}, .value = 1e308},
    {{GPUPOOL_SUM}, 2, {-1e308, -1e308}, .value = -INFINITY},
    {{GPUPOOL_SUM}, 2, {DBL_MAX, 0x1p970}, .value = INFINITY},
    {{GPUPOOL_SUM}, 3, {DBL_MAX, 0x1p970, -TINY}, .value = DBL_MAX},
    {{GPUPOOL_SUM}, 3, {DBL_MAX, TINY, -DBL_MAX}, .value = TINY},
    {{GPUPOOL_DOT}, 3, {DBL_MAX, 3, DBL_MAX}, {DBL_MAX, 5, -DBL_MAX}, .value = 15},
    {{GPUPOOL_DOT}, 1, {1e200}, {-1e200}, .value = -INFINITY},

    /* Products below the range of a double count. */
    {{GPUPOOL_DOT}, 4, {TINY, TINY, TINY, TINY}, {0.25, 0.25, 0.25, 0.25}, .value = TINY},
    {{GPUPOOL_DOT}, 1, {TINY}, {0.5}, .value = 0},
    {{GPUPOOL_DOT}, 1, {TINY}, {1.5}, .value = 2 * TINY},
    {{GPUPOOL_DOT}, 2, {TINY, TINY}, {0.5, TINY}, .value = TINY},
    {{GPUPOOL_DOT}, 1, {TINY}, {0x1p1023}, .value = 0x1p-51},
    {{GPUPOOL_DOT}, 1, {-TINY}, {TINY}, .value = -0.0},
    {{GPUPOOL_SUM}, 2, {DBL_MIN, -TINY}, .value = 0x0.fffffffffffffp-1022},

    /* An exact zero is +0. */
    {{GPUPOOL_SUM}, 0, .value = 0},
    {{GPUPOOL_SUM}, 2, {-0.0, -0.0}, .value = 0},
    {{GPUPOOL_DOT}, 2, {-1, 0}, {0, -1}, .value = 0},

    /* Infinities and NaNs. */
    {{GPUPOOL_SUM}, 3, {-DBL_MAX, -DBL_MAX, INFINITY}, .value = INFINITY},
    {{GPUPOOL_SUM}, 2, {INFINITY, -INFINITY}, .value = NAN},
    {{GPUPOOL_SUM}, 2, {-NAN, INFINITY}, .value = NAN},
    {{GPUPOOL_ASUM}, 2, {INFINITY, -INFINITY}, .value = INFINITY},
    {{GPUPOOL_DOT}, 2, {1, INFINITY}, {1, -0.0}, .value = NAN},
    {{GPUPOOL_DOT}, 2, {1e300, INFINITY}, {1e300, -TINY}, .value = -INFINITY},
    {{GPUPOOL_DOT}, 2, {-INFINITY, INFINITY}, {-INFINITY, 2}, .value = INFINITY},
    {{GPUPOOL_DOT, GPUPOOL_F16}, 1, {0}, {INFINITY}, .value = NAN},
    {{GPUPOOL_DOT, GPUPOOL_F32}, 1, {0x1p-149}, {INFINITY}, .value = INFINITY},
    {{GPUPOOL_NORM}, 2, {1, -INFINITY}, .value = INFINITY},
    {{GPUPOOL_NORM}, 2, {INFINITY, NAN}, .value = NAN},

    /* A norm neither overflows nor underflows on the way. */
    {{GPUPOOL_NORM}, 2, {0x3p1000, -0x4p1000}, .value = 0x5p1000},
    {{GPUPOOL_NORM}, 2, {3 * TINY, 4 * TINY}, .value = 5 * TINY},
    {{GPUPOOL_NORM}, 2, {TINY, TINY}, .value = TINY},
    {{GPUPOOL_NORM}, 2, {1, 1}, .value = 0x1.6a09e667f3bcdp0},
    {{GPUPOOL_NORM}, 3, {1, 0x1p-26, 0x1p-53}, .value = 1},
    {{GPUPOOL_NORM}, 4, {1, 0x1p-26, 0x1p-53, TINY}, .value = 0x1.0000000000001p0},
    {{GPUPOOL_NORM}, 1, {-DBL_MAX}, .value = DBL_MAX},
    {{GPUPOOL_NORM}, 2, {DBL_MAX, DBL_MAX}, .value = INFINITY},

    /* The narrow types, at both ends of their ranges. */
    {{GPUPOOL_SUM, GPUPOOL_F32}, 3, {FLT_MAX, 0x1p-149, -FLT_MAX}, .value = 0x1p-149},
    {{GPUPOOL_DOT, GPUPOOL_F32}, 1, {0x1p-149}, {-0x1p-149}, .value = -0x1p-298},
    {{GPUPOOL_NORM, GPUPOOL_F32}, 2, {0x3p125, 0x4p125}, .value = 0x5p125},
    {{GPUPOOL_NORM, GPUPOOL_F32}, 2, {0x3p-149, 0x4p-149}, .value = 0x5p-149},
    {{GPUPOOL_SUM, GPUPOOL_F16}, 3, {65504, 65504, 0x1p-24}, .value = 131008 + 0x1p-24},
    {{GPUPOOL_DOT, GPUPOOL_F16}, 3, {65504, 0x1p-24, 65504}, {65504, 0x1p-24, -65504}, 0x1p-48},
    {{GPUPOOL_SUM, GPUPOOL_BF16}, 3, {0x1.fep127, 0x1p-133, -0x1.fep127}, .value = 0x1p-133},
    {{GPUPOOL_DOT, GPUPOOL_BF16}, 1, {0x1p127}, {0x1p127}, .value = 0x1p254},

    /* The first index wins, -0 equals +0, and a NaN beats everything. */
    {{GPUPOOL_ARGMAX}, 4, {1, 7, 7, 2}, .value = 7, .index = 1},
    {{GPUPOOL_MIN}, 3, {1, 0, -0.0}, .value = 0, .index = 1},
    {{GPUPOOL_MAX}, 3, {-1, -0.0, 0}, .value = -0.0, .index = 1},
    {{GPUPOOL_ARGMIN}, 4, {-INFINITY, 1, -NAN, NAN}, .value = NAN, .index = 2},
    {{GPUPOOL_MAX}, 2, {-INFINITY, -INFINITY}, .value = -INFINITY},
    {{GPUPOOL_MAX}, 3, {0, TINY, -TINY}, .value = TINY, .index = 1},
    {{GPUPOOL_MIN, GPUPOOL_F32}, 3, {0, 0x1p-149, -0x1p-149}, .value = -0x1p-149, .index = 2},
    {{GPUPOOL_ARGMAX, GPUPOOL_F16}, 3, {INFINITY, -NAN, NAN}, .value = NAN, .index = 1},
    {{GPUPOOL_MIN, GPUPOOL_F16}, 3, {0x1p-24, -0.0, 0}, .value = -0.0, .index = 1},
    {{GPUPOOL_MAX, GPUPOOL_BF16}, 2, {-0x1p-132, -0x1p-133}, .value = -0x1p-133, .index = 1},
};

typedef struct known_integer {
    gpupool_op op;
    gpupool_status status;
    size_t n;
    int64_t x[4];
    int64_t value;
    uint64_t index;
} known_integer;

static const known_integer integers[] = {
    {GPUPOOL_SUM, GPUPOOL_OK, 3, {INT64_MAX, INT64_MAX, -INT64_MAX}, INT64_MAX},
    {GPUPOOL_SUM, GPUPOOL_OK, 2, {-INT64_MAX, -1}, INT64_MIN},
    {GPUPOOL_SUM, GPUPOOL_OK, 4, {INT64_MIN, INT64_MIN, INT64_MAX, INT64_MAX}, -2},
    {GPUPOOL_SUM, GPUPOOL_ERROR_OVERFLOW, 2, {INT64_MAX, 1}},
    {GPUPOOL_SUM, GPUPOOL_ERROR_OVERFLOW, 2, {INT64_MIN, -1}},
    {GPUPOOL_SUM, GPUPOOL_ERROR_OVERFLOW, 2, {INT64_MIN, INT64_MIN}},
    {GPUPOOL_ARGMAX, GPUPOOL_OK, 3, {INT64_MAX - 1, INT64_MAX, INT64_MAX}, INT64_MAX, 1},
    {GPUPOOL_MAX, GPUPOOL_OK, 2, {INT64_MIN, INT64_MIN}, INT64_MIN},
    {GPUPOOL_MIN, GPUPOOL_OK, 2, {INT64_MAX, INT64_MAX}, INT64_MAX},
    {GPUPOOL_ARGMIN, GPUPOOL_ERROR_EMPTY},
};

enum {
    FLOAT_COUNT = sizeof floats / sizeof *floats,
    INTEGER_COUNT = sizeof integers / sizeof *integers
};

int known_count(void) {
    return FLOAT_COUNT + INTEGER_COUNT;
}

/* Sums are padded with zeros, and the others with repeats, which lose their ties. */
static bool is_filled(gpupool_op op, size_t index, size_t stride) {
    return has_winner(op) || index % stride == 0;
}

static sample *spread_floats(const known_float *known, size_t stride) {
    sample *const data = sample_allocate(known->formula, known->n * stride);
    for (size_t index = 0; index < data->n; index++) {
        if (!is_filled(known->formula.op, index, stride))
            continue;
        put_float(known->formula.type, data->x, index, known->x[index / stride]);
        if (data->y)
            put_float(known->formula.type, data->y, index, known->y[index / stride]);
    }
    data->expected = (answer){GPUPOOL_OK, bits_of(known->value), known->index * stride};
    return data;
}

static sample *spread_integers(const known_integer *known, size_t stride) {
    sample *const data = sample_allocate((recipe){known->op, GPUPOOL_I64}, known->n * stride);
    for (size_t index = 0; index < data->n; index++) {
        if (is_filled(known->op, index, stride))
            put_integer(GPUPOOL_I64, data->x, index, known->x[index / stride]);
    }
    data->expected = (answer){known->status, (uint64_t)known->value, known->index * stride};
    return data;
}

sample *known_create(int number, size_t stride) {
    sample *const data = number < FLOAT_COUNT
                             ? spread_floats(&floats[number], stride)
                             : spread_integers(&integers[number - FLOAT_COUNT], stride);
    snprintf(data->name, sizeof data->name, "known case %d, a %s of %s with stride %zu", number,
             op_name(data->formula.op), format_of(data->formula.type)->name, stride);
    oracle_add(&data->truth, data->x, data->y, data->n);
    return data;
}
