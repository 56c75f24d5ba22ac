/* Sums by key, shared by C11 and CUDA device code.
 *
 * Elements are added to a table of integers, so their order cannot matter. A survey first finds the
 * range of their exponents. That range is cut into digits from the top, and each group has a 64-bit
 * cell for each digit. Digits are so narrow that a cell could take every element without overflow,
 * so nothing is ever carried. An element adds to each digit that its bits fall in. */
#ifndef GP_KEYS_H
#define GP_KEYS_H

#include "estimate.h"

/* ---- Keys ---- */

GP_INLINE uint64_t gp_column_count(const gp_array_work *work) {
    return (uint64_t)work->box.kept.axes[0].extent;
}

/* Of the box, or of the whole list. */
GP_INLINE uint64_t gp_row_count(const gp_array_work *work) {
    if (work->list.count == 0)
        return work->box.end - work->box.begin;
    const gp_member *const last = &work->list.members[work->list.count - 1];
    return last->first_index + last->length;
}

GP_INLINE int64_t gp_key_of_row(const gp_box *box, uint64_t row) {
    return gp_load_index(box->types[GP_Y], box->data[GP_Y],
                         (int64_t)row * box->reduced.axes[0].strides[GP_Y]);
}

GP_INLINE bool gp_key_is_bad(const gp_keys *keys, int64_t key) {
    return key < 0 ? !keys->skip_negative : (uint64_t)key >= keys->count;
}

GP_INLINE void gp_report_key(const gp_array_work *work, uint64_t row) {
    gp_report(work->report, GP_KEY_IS_OUTSIDE, work->first_index + row,
              gp_key_of_row(&work->box, row));
}

GP_INLINE uint64_t gp_element_bits(const gp_box *box, size_t size, uint64_t row, uint64_t column) {
    return gp_load_bits(size, box->data[GP_X],
                        (int64_t)row * box->reduced.axes[0].strides[GP_X] +
                            (int64_t)column * box->kept.axes[0].strides[GP_X]);
}

/* Consecutive groups, and the keys that they belong to. */
typedef struct gp_key_range {
    uint64_t first_key;
    uint64_t key_count;
    uint64_t first_column; /* of the first key */
    uint64_t group_count;
} gp_key_range;

GP_INLINE gp_key_range gp_range_of_groups(uint64_t columns, uint64_t first, uint64_t count) {
    const gp_key_range range = {first / columns, (first % columns + count + columns - 1) / columns,
                                first % columns, count};
    return range;
}

/* ---- The survey ---- */

enum {
    /* It makes every exponent positive, whether it is added or subtracted. */
    GP_SURVEY_BIAS = 2048
};

/* Each field is a maximum, and is 0 before any element has been seen. */
typedef struct gp_survey {
    int top;      /* the bias plus an exponent: all magnitudes are below 2 to that power */
    int depth;    /* the bias minus an exponent: all elements are multiples of 2 to that power */
    int specials; /* 1 if there is a NaN or an infinity */
} gp_survey;

/* The magnitude is not 0. */
GP_INLINE int gp_top_of(gp_term term) {
    return term.exponent + 64 - gp_leading_zeros(term.magnitude);
}

/* A float needs only its exponent field, so this is quicker than decoding it. */
GP_INLINE void gp_survey_add(gp_survey *survey, gp_format format, uint64_t bits) {
    int top = 0;
    int depth = 0;
    if (gp_is_integer_format(format)) {
        const gp_term term = gp_decode(format, bits);
        top = term.magnitude ? GP_SURVEY_BIAS + gp_top_of(term) : 0;
        depth = GP_SURVEY_BIAS;
    } else {
        const uint64_t magnitude = bits & (gp_sign_bit(format) - 1);
        const int field = (int)(magnitude >> format.fraction_bits);
        const int exponent = (field ? field : 1) - gp_bias(format);
        const bool is_special = magnitude >= gp_least_special(format);
        top = magnitude && !is_special ? GP_SURVEY_BIAS + exponent + 1 : 0;
        depth = magnitude ? GP_SURVEY_BIAS - exponent + format.fraction_bits : 0;
        survey->specials |= is_special;
    }
    survey->top = top > survey->top ? top : survey->top;
    survey->depth = depth > survey->depth ? depth : survey->depth;
}

/* The most that a survey of a type can find. */
GP_INLINE gp_survey gp_widest_survey(gp_format format) {
    const gp_survey integers = {GP_SURVEY_BIAS + 8 * format.size, GP_SURVEY_BIAS, 0};
    if (gp_is_integer_format(format))
        return integers;
    const gp_survey floats = {GP_SURVEY_BIAS + gp_bias(format) + 2,
                              GP_SURVEY_BIAS + gp_bias(format) + format.fraction_bits - 1, 1};
    return floats;
}

/* ---- The table ---- */

/* A plane has one cell for each of `capacity` groups. The digits' planes come first, from the top.
 * One for the counts may follow, and then two that count the infinities of each sign. A NaN counts
 * in both of those, as it gives the same sum. */
typedef struct gp_table {
    uint64_t *cells;
    uint32_t capacity;
    int top; /* the exponent just above the first digit */
    int digit_bits;
    uint32_t inverse; /* 2^20 / digit_bits, rounded up: it divides any distance between bits */
    int digit_count;
    int plane_count;
    bool has_counts;
    bool has_specials;
} gp_table;

/* A table for as many of `groups` as fit `most_cells`. It has no memory yet. */
GP_INLINE gp_table gp_table_for(const gp_array_work *work, gp_survey survey, uint64_t groups,
                                uint32_t most_cells) {
    const int bits = survey.top ? survey.top + survey.depth - 2 * GP_SURVEY_BIAS : 1;
    gp_table table;
    table.cells = NULL;
    table.top = survey.top ? survey.top - GP_SURVEY_BIAS : 0;
    table.digit_bits = gp_leading_zeros(gp_row_count(work) | 1) - 1;
    table.inverse = ((1U << 20) - 1) / (uint32_t)table.digit_bits + 1;
    table.digit_count = (bits + table.digit_bits - 1) / table.digit_bits;
    table.has_counts = work->statistics.has_state;
    for (int i = 0; i < work->statistics.count; i++)
        table.has_counts |= work->statistics.outputs[i].op != GPUPOOL_SUM;
    table.has_specials = survey.specials != 0;
    table.plane_count = table.digit_count + table.has_counts + 2 * table.has_specials;
    const uint32_t most = most_cells / (uint32_t)table.plane_count;
    table.capacity = groups < most ? (uint32_t)groups : most;
    return table;
}

GP_INLINE uint32_t gp_cell_index(const gp_table *table, int plane, uint32_t group) {
    return (uint32_t)plane * table->capacity + group;
}

GP_INLINE void gp_table_clear(const gp_table *table, uint32_t group) {
    GP_ROLLED
    for (int plane = 0; plane < table->plane_count; plane++)
        table->cells[gp_cell_index(table, plane, group)] = 0;
}

GP_INLINE int gp_count_plane(const gp_table *table) {
    return table->digit_count;
}

GP_INLINE int gp_infinity_plane(const gp_table *table, bool negative) {
    return table->plane_count - 2 + negative;
}

/* The exponent of a digit's lowest bit. */
GP_INLINE int gp_plane_exponent(const gp_table *table, int plane) {
    return table->top - (plane + 1) * table->digit_bits;
}

/* What one cell of an element's group gains, in two's complement. */
typedef struct gp_deposit {
    uint64_t amount;
    int plane;
} gp_deposit;

/* It does not branch, as a CPU could not predict the signs. */
GP_INLINE uint64_t gp_with_sign(uint64_t magnitude, bool negative) {
    return (magnitude ^ (0 - (uint64_t)negative)) + negative;
}

/* A term that the survey has seen needs no bound. This one keeps memory safe from data that the
 * application changes while it is being read. */
GP_INLINE int gp_bound_plane(const gp_table *table, int plane) {
    return (unsigned)plane < (unsigned)table->plane_count ? plane : 0;
}

/* If all of a term falls in the top digit, gives the amount of its one deposit. */
GP_INLINE bool gp_find_top_amount(const gp_table *table, gp_term term, uint64_t *amount) {
    const int shift = term.exponent - gp_plane_exponent(table, 0);
    *amount = gp_with_sign(term.magnitude, term.negative) << (shift & 63);
    return !term.flag && shift >= 0;
}

/* Takes from a term the part that falls in its highest digit, or one of its infinities. A term is
 * used up when it has no magnitude and no flag. */
GP_INLINE gp_deposit gp_take_deposit(const gp_table *table, gp_term *term) {
    gp_deposit deposit = {1, 0};
    if (term->flag) {
        deposit.plane =
            gp_bound_plane(table, gp_infinity_plane(table, term->flag == GP_SAW_MINUS_INFINITY));
        term->flag = term->flag == GP_SAW_NAN ? GP_SAW_MINUS_INFINITY : 0;
        term->magnitude = 0;
        return deposit;
    }
    int shift = term->exponent - gp_plane_exponent(table, 0);
    if (shift < 0) {
        const int distance = table->top - gp_top_of(*term);
        const int plane = distance < 0 ? 0 : (int)((uint32_t)distance * table->inverse >> 20);
        shift += plane * table->digit_bits;
        deposit.plane = gp_bound_plane(table, plane);
    }
    deposit.amount = shift >= 0 ? term->magnitude << (shift & 63) : term->magnitude >> -shift;
    term->magnitude = shift >= 0 ? 0 : term->magnitude - (deposit.amount << -shift);
    deposit.amount = gp_with_sign(deposit.amount, term->negative);
    return deposit;
}

/* ---- Results ---- */

/* Writes element `index` of an output, if the ball of its group's sum settles it. Here and below,
 * accumulating a sum of exactly 0, as that of an empty group is, leaves the output alone. */
GP_INLINE bool gp_settle_sum(gp_ball sum, double count, gpupool_output output, bool accumulate,
                             uint64_t index) {
    const gp_format format = gp_format_of(output.type);
    const gp_ball counted = {count, 0, 0};
    gp_ball ball = output.op == GPUPOOL_COUNT ? counted : sum;
    uint64_t bits = 0;
    if (format.size == 0 || (output.op != GPUPOOL_SUM && count >= 0x1p42))
        return false;
    if (accumulate && ball.radius == 0 && ball.high + ball.low == 0)
        return true;
    if (output.op == GPUPOOL_MEAN && count == 0) {
        bits = gp_nan_bits(format);
    } else {
        if (output.op == GPUPOOL_MEAN)
            ball = gp_ball_divide(ball, count);
        if (accumulate)
            ball = gp_ball_add_double(
                ball, gp_value_of(format, gp_load_bits(format.size, output.data, (int64_t)index)));
        if (!gp_ball_round(ball, output.type, &bits))
            return false;
    }
    gp_store_bits(format.size, output.data, index, bits);
    return true;
}

/* A sum of floats takes a copy of that code in which all choices are made. */
GP_INLINE bool gp_settle_output(gp_ball sum, double count, const gp_statistics *statistics,
                                int output, uint64_t index) {
    const gpupool_output any = statistics->outputs[output];
    const gpupool_output usual = {GPUPOOL_SUM, GPUPOOL_F32, any.data};
    return any.op == usual.op && any.type == usual.type
               ? gp_settle_sum(sum, count, usual, statistics->accumulate, index)
               : gp_settle_sum(sum, count, any, statistics->accumulate, index);
}

enum {
    /* The digits of a gp_number that a sum can reach. They start a whole cell below the least
     * double, and end above the greatest one times the greatest count. */
    GP_FIRST_SUM_DIGIT = 32,
    GP_SUM_DIGITS = 72
};

/* A group with no elements yet, whose sum is in GP_SUM_DIGITS `digits`. */
GP_INLINE gp_exact gp_empty_sum(const gp_array_work *work, int64_t *digits) {
    GP_ROLLED
    for (int k = 0; k < GP_SUM_DIGITS; k++)
        digits[k] = 0;
    const gp_exact group = {{0, 0, gp_wide_type(work->box.types[GP_X]), {{0, 0}, {0, 0}}},
                            {digits, 1, GP_FIRST_SUM_DIGIT, GP_FIRST_SUM_DIGIT + GP_SUM_DIGITS - 1},
                            {digits, 1, 1, 0}};
    return group;
}

/* Writes element `index` of an output from a count, a sum or a mean, and uses up the group. The
 * digits of its sum include the GP_SUM_DIGITS. */
GP_INLINE gp_data_fault gp_finish_sum(gp_exact *group, gpupool_output output, bool accumulate,
                                      uint64_t index) {
    const gp_format format = gp_format_of(output.type);
    const bool is_mean = output.op == GPUPOOL_MEAN;
    if (format.size == 0) {
        gp_exact_export(group, gp_statistic_of(output.op).needs, (gp_state *)output.data + index);
        return GP_DATA_IS_SOUND;
    }
    if (output.op == GPUPOOL_COUNT) {
        GP_ROLLED
        for (int k = group->sum.low; k <= group->sum.high; k++)
            *gp_digit(group->sum, k) = 0;
        gp_number_add(group->sum, group->census.count, 64, 0, false);
        group->census.flags = 0;
    }
    if (accumulate) {
        gp_number_carry(group->sum);
        if (!group->census.flags && !gp_has_digits_up_to(group->sum, group->sum.high))
            return GP_DATA_IS_SOUND;
        /* A mean divides by the count, so what the output holds is first multiplied by that. */
        const gp_term weight = {is_mean ? group->census.count : 1, 0, false, 0};
        const gp_term held =
            gp_decode(format, gp_load_bits(format.size, output.data, (int64_t)index));
        group->census.flags |= held.flag;
        if (!held.flag)
            gp_number_add_product(group->sum, held, weight, 64);
    }
    const bool negative = gp_number_drop_sign(group->sum);
    const gp_result result = gp_exact_result(group, GP_NEEDS_SUM, negative,
                                             is_mean ? GPUPOOL_MEAN : GPUPOOL_SUM, format, 0);
    gp_store_bits(format.size, output.data, index, result.bits);
    return result.fault;
}

/* The same for one of the work's outputs. */
GP_INLINE void gp_finish_output(const gp_array_work *work, gp_exact *group, int output,
                                uint64_t index) {
    const gp_data_fault fault =
        gp_finish_sum(group, work->statistics.outputs[output], work->statistics.accumulate, index);
    if (fault)
        gp_report(work->report, fault, work->first_name + index, 0);
}

GP_INLINE int64_t gp_cell(const gp_table *table, int plane, uint32_t group) {
    return (int64_t)table->cells[gp_cell_index(table, plane, group)];
}

/* A cell is the sum of two doubles, and a power of two scales them exactly unless it is extreme. */
GP_INLINE gp_ball gp_ball_of_cells(const gp_table *table, uint32_t group) {
    const int64_t low_bits = 0x7ff;
    gp_ball ball = {0, 0, 0};
    GP_ROLLED
    for (int plane = 0; plane < table->digit_count; plane++) {
        const int64_t cell = gp_cell(table, plane, group);
        const int exponent = gp_plane_exponent(table, plane);
        if (cell == 0)
            continue;
        ball = gp_ball_add_double(ball, (double)(cell & ~low_bits) * gp_power_of_two(exponent));
        ball = gp_ball_add_double(ball, (double)(cell & low_bits) * gp_power_of_two(exponent));
        ball.radius = exponent < -1022 ? INFINITY : ball.radius;
    }
    return ball;
}

/* Writes element `index` of every output from a group of the table. */
GP_INLINE void gp_table_finish(const gp_array_work *work, const gp_table *table, uint32_t group,
                               uint64_t index) {
    const gp_statistics *const statistics = &work->statistics;
    const gp_ball ball = gp_ball_of_cells(table, group);
    const uint64_t count =
        table->has_counts ? (uint64_t)gp_cell(table, gp_count_plane(table), group) : 0;
    uint32_t flags = 0;
    if (table->has_specials && gp_cell(table, gp_infinity_plane(table, false), group))
        flags |= GP_SAW_PLUS_INFINITY;
    if (table->has_specials && gp_cell(table, gp_infinity_plane(table, true), group))
        flags |= GP_SAW_MINUS_INFINITY;
    GP_ROLLED
    for (int i = 0; i < statistics->count; i++) {
        if (!flags && gp_settle_output(ball, (double)count, statistics, i, index))
            continue;
        int64_t digits[GP_SUM_DIGITS];
        gp_exact exact = gp_empty_sum(work, digits);
        exact.census.count = count;
        exact.census.flags = flags;
        GP_ROLLED
        for (int plane = 0; plane < table->digit_count; plane++) {
            const int64_t cell = gp_cell(table, plane, group);
            gp_number_add(exact.sum, cell < 0 ? 0 - (uint64_t)cell : (uint64_t)cell, 64,
                          gp_plane_exponent(table, plane), cell < 0);
        }
        gp_finish_output(work, &exact, i, index);
    }
}

#endif
