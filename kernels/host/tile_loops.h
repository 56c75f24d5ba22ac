/* The vector loops over the columns and the rows of a tile; variant.h says what each computes. */
#ifndef GP_HOST_TILE_LOOPS_H
#define GP_HOST_TILE_LOOPS_H

#include "float_loops.h"

_Static_assert(GP_MOST_LANES % LANES == 0, "a tile is whole vectors");

GP_FOLDED doubles load_doubles(const double *from) {
    return load(GPUPOOL_F64, from);
}

GP_FOLDED words load_words(const uint64_t *from) {
    return (words)load(GPUPOOL_F64, from);
}

GP_FOLDED words select_words(words mask, words chosen, words otherwise) {
    return (chosen & mask) | (otherwise & ~mask);
}

GP_FOLDED doubles load_cell(gpupool_type type, const gp_tile *tile, int operand, size_t row,
                            size_t column) {
    const int64_t offset = (int64_t)row * tile->row_strides[operand] + (int64_t)column;
    return load(type, gp_step(tile->data[operand], gp_type_size(type), offset));
}

/* The rows of a tile lie too far apart for the CPU to foresee the next tile's. The address may lie
 * beyond the array, so it is not formed as a pointer into it. */
GP_FOLDED void prefetch_next_tile(gpupool_type type, const gp_tile *tile, size_t column) {
    const size_t size = gp_type_size(type);
    if (column * size % (LINE_DOUBLES * sizeof(double)) != 0)
        return;
    for (size_t row = 0; row < tile->rows; row++) {
        const int64_t offset =
            tile->next + (int64_t)row * tile->row_strides[GP_X] + (int64_t)column;
        __builtin_prefetch((const void *)((uintptr_t)tile->data[GP_X] + (uintptr_t)offset * size),
                           0, 2);
    }
}

GP_FOLDED words is_number(doubles x, doubles y) {
    /* NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself. */
    return (words)(x == x) & (words)(y == y);
}

GP_FOLDED factors load_pair(gpupool_type type, gpupool_op op, bool skip_nan, const gp_tile *tile,
                            size_t row, size_t column) {
    const doubles x = load_cell(type, tile, GP_X, row, column);
    const doubles y = op == GPUPOOL_DOT ? load_cell(type, tile, GP_Y, row, column) : x;
    const words kept = skip_nan ? is_number(x, y) : ~(words){0};
    return (factors){(doubles)((words)x & kept), (doubles)((words)y & kept)};
}

/* The running sums of one vector of columns. */
typedef struct pair_sums {
    doubles high;
    doubles low;
    doubles drift;
} pair_sums;

GP_FOLDED void add_to_pair(pair_sums *sums, doubles terms, const doubles *errors) {
    const doubles sum = sums->high + terms;
    const doubles taken = sum - sums->high;
    const doubles error = (sums->high - (sum - taken)) + (terms - taken);
    sums->high = sum;
    sums->low += errors ? error + *errors : error;
    sums->drift += (doubles)magnitude_bits(sums->low);
}

GP_FOLDED void add_columns_loop(gpupool_type type, gpupool_op op, bool skip_nan, gp_tile tile,
                                gp_column_sums *sums) {
    const bool adds_tile_first = type != GPUPOOL_F64 && !multiplies(op);
    for (size_t column = 0; column < tile.columns; column += LANES) {
        pair_sums running = {load_doubles(sums->high + column), load_doubles(sums->low + column),
                             load_doubles(sums->drift + column)};
        words least = load_words(sums->least + column);
        doubles sum = {0};
        doubles mass = {0};
        prefetch_next_tile(type, &tile, column);
        for (size_t row = 0; row < tile.rows; row++) {
            const factors pair = load_pair(type, op, skip_nan, &tile, row, column);
            const doubles size = (doubles)magnitude_bits(pair.x);
            const doubles terms = op == GPUPOOL_ASUM ? size : terms_of(op, pair);
            const doubles errors = gp_has_errors(op, type) ? errors_of(pair, terms) : (doubles){0};
            least = lesser_halves(least, (words)size - 1);
            if (op == GPUPOOL_DOT)
                least = lesser_halves(least, magnitude_bits(pair.y) - 1);
            if (adds_tile_first) {
                sum += terms;
                mass += size;
            } else {
                add_to_pair(&running, terms, gp_has_errors(op, type) ? &errors : NULL);
            }
        }
        if (adds_tile_first) {
            /* The greater of each half of two positive doubles is at least either of them. */
            const words peak =
                greater_halves((words)load_doubles(sums->peak + column), (words)mass);
            memcpy(sums->peak + column, &peak, sizeof peak);
            add_to_pair(&running, sum, NULL);
        }
        memcpy(sums->high + column, &running.high, sizeof running.high);
        memcpy(sums->low + column, &running.low, sizeof running.low);
        memcpy(sums->drift + column, &running.drift, sizeof running.drift);
        memcpy(sums->least + column, &least, sizeof least);
    }
}

GP_FOLDED void count_columns_loop(gpupool_type type, gp_tile tile, uint64_t first_place,
                                  gp_column_census *census) {
    for (size_t column = 0; column < tile.columns; column += LANES) {
        words nans = load_words(census->nans + column);
        prefetch_next_tile(type, &tile, column);
        doubles values[2];
        words places[2];
        for (int side = GP_LEAST; side <= GP_GREATEST; side++) {
            values[side] = load_doubles(census->values[side] + column);
            places[side] = load_words(census->places[side] + column);
        }
        for (size_t row = 0; row < tile.rows; row++) {
            const doubles x = load_cell(type, &tile, GP_X, row, column);
            const words place = (words){0} + (first_place + row);
            const words wins[2] = {(words)(x < values[GP_LEAST]), (words)(x > values[GP_GREATEST])};
            nans += ~is_number(x, load_cell(type, &tile, GP_Y, row, column)) & 1;
            for (int side = GP_LEAST; side <= GP_GREATEST; side++) {
                values[side] = (doubles)select_words(wins[side], (words)x, (words)values[side]);
                places[side] = select_words(wins[side], place, places[side]);
            }
        }
        memcpy(census->nans + column, &nans, sizeof nans);
        for (int side = GP_LEAST; side <= GP_GREATEST; side++) {
            memcpy(census->values[side] + column, &values[side], sizeof values[side]);
            memcpy(census->places[side] + column, &places[side], sizeof places[side]);
        }
    }
}

/* ---- Rows ---- */

/* The running sums of one row, in the terms of gp_ball_of_sum. */
typedef struct row_sums {
    doubles sum;
    doubles mass;
    words least;
} row_sums;

GP_FOLDED void add_to_row(row_sums *row, gpupool_op op, doubles terms) {
    const words magnitudes = magnitude_bits(terms);
    row->sum += op == GPUPOOL_ASUM ? (doubles)magnitudes : terms;
    row->mass += (doubles)magnitudes;
    row->least = lesser_halves(row->least, magnitudes - 1);
}

GP_FOLDED doubles row_terms(gpupool_type type, gpupool_op op, const gp_tile *tile, size_t row,
                            size_t column) {
    return terms_of(op, load_pair(type, op, false, tile, row, column));
}

/* The last vector ends with the row, and leaves out the lanes that the one before it has taken. */
GP_FOLDED void add_rows_loop(gpupool_type type, gpupool_op op, gp_tile tile, gp_ball *balls) {
    const size_t whole = tile.columns / LANES * LANES;
    const int term_bits = (gp_format_of(type).fraction_bits + 1) * (multiplies(op) ? 2 : 1);
    words last_lanes = {0};
    for (size_t lane = LANES - (tile.columns - whole); lane < LANES; lane++)
        last_lanes[lane] = UINT64_MAX;
    for (size_t row = 0; row < tile.rows; row++) {
        const void *const start =
            gp_step(tile.data[GP_X], gp_type_size(type), (int64_t)row * tile.row_strides[GP_X]);
        row_sums sums = {.least = ~(words){0}};
        for (size_t column = 0; column < whole; column += LANES) {
            prefetch_beyond(gp_address(type, start, column));
            add_to_row(&sums, op, row_terms(type, op, &tile, row, column));
        }
        if (whole < tile.columns)
            add_to_row(&sums, op,
                       (doubles)((words)row_terms(type, op, &tile, row, tile.columns - LANES) &
                                 last_lanes));
        const int field = (int)(least_lane(sums.least) >> GP_FRACTION_BITS);
        balls[row] = gp_ball_of_sum(sum_of_lanes(sums.sum), sum_of_lanes(sums.mass),
                                    (uint32_t)(whole / LANES + LANES),
                                    field - EXPONENT_BIAS - term_bits + 1);
    }
}

#endif
