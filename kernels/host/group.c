/* One group at a time, exactly. Each block of a line takes the quickest way that it can: the vector
 * loops on the elements where they lie, the same loops on a copy in doubles, or term by term. */
#include "passes.h"
#include "sums.h"

#include <stdalign.h>

enum {
    /* A block stays in the cache while each of a pass's sums reads it. */
    BLOCK_LENGTH = 16384,
    COPIED_LENGTH = 1024,
    /* The vector loops need this many elements to make up for their start. */
    SHORTEST_VECTOR_BLOCK = 32,
    /* A block adds less than 2^48 to a digit. */
    BLOCKS_PER_CARRY = 4096
};

typedef struct group_sums {
    const gp_host_pass *pass;
    gp_exact exact; /* its numbers are the digits of the two partials */
    gp_partial sum;
    gp_partial squares;
    uint64_t blocks;
} group_sums;

typedef struct block {
    const void *data[2];
    const gp_stretch *stretch;
    size_t length;
    uint64_t first_index;
} block;

/* The digits of a sum that the pass does not need are never read. */
static void open_group(group_sums *self, const gp_host_pass *pass) {
    const uint32_t needs = pass->statistics.needs;
    const gpupool_type *const types = pass->work->box.types;
    const int top = GP_DIGIT_COUNT - 1;
    self->pass = pass;
    self->blocks = 0;
    self->exact = (gp_exact){
        .census.type = gp_census_type(needs, types[GP_X], types[GP_Y]),
        .sum = {self->sum.digits, 1, 0, needs & GP_NEEDS_ANY_SUM ? top : -1},
        .squares = {self->squares.digits, 1, 0, needs & GP_NEEDS_SQUARES ? top : -1},
    };
    if (needs & GP_NEEDS_ANY_SUM)
        self->sum = (gp_partial){0};
    if (needs & GP_NEEDS_SQUARES)
        self->squares = (gp_partial){0};
}

static void close_group(group_sums *self, uint64_t group) {
    const gp_statistics *const statistics = &self->pass->statistics;
    const gp_array_work *const work = self->pass->work;
    const gp_exact exact = gp_exact_within(self->exact.census, statistics->needs, self->sum.digits,
                                           self->squares.digits);
    const gp_data_fault fault = gp_exact_finish(&exact, statistics->needs, statistics, group);
    if (fault)
        gp_report(work->report, fault, work->first_name + group, 0);
}

static void add_terms(group_sums *self, const block *some, uint32_t needs) {
    const gp_format x = gp_checked_format(some->stretch->types[GP_X]);
    const gp_format y = gp_checked_format(some->stretch->types[GP_Y]);
    const int64_t *const strides = some->stretch->line.strides;
    for (int64_t i = 0; i < (int64_t)some->length; i++) {
        const gp_term term =
            gp_decode(x, gp_load_bits(x.size, some->data[GP_X], i * strides[GP_X]));
        const gp_term factor =
            needs & GP_NEEDS_PRODUCTS
                ? gp_decode(y, gp_load_bits(y.size, some->data[GP_Y], i * strides[GP_Y]))
                : term;
        gp_exact_add(&self->exact, needs, self->pass->statistics.skip_nan, term, factor, 64,
                     some->first_index + (uint64_t)i);
    }
}

static void add_vectors(group_sums *self, gpupool_type type, const void *x, const void *y,
                        size_t n) {
    const gp_variant *const variant = self->pass->variant;
    const uint32_t needs = self->pass->statistics.needs;
    if (needs & GP_NEEDS_SQUARES)
        gp_add_slice(variant, GPUPOOL_EXACT, (gp_slice){GPUPOOL_NORM, type, x, x, n},
                     &self->squares);
    if (needs & GP_NEEDS_ANY_SUM) {
        gp_add_slice(variant, GPUPOOL_EXACT, (gp_slice){gp_sum_op(needs), type, x, y, n},
                     &self->sum);
        self->exact.census.flags |= self->sum.flags;
    } else if (needs & GP_NEEDS_SQUARES) {
        self->exact.census.flags |= self->squares.flags;
    }
    if (++self->blocks % BLOCKS_PER_CARRY == 0) {
        gp_number_carry(self->exact.sum);
        gp_number_carry(self->exact.squares);
    }
}

static void add_in_place(group_sums *self, const block *some) {
    const uint32_t needs = self->pass->statistics.needs;
    const gpupool_type type = some->stretch->types[GP_X];
    const void *const x = some->data[GP_X];
    add_vectors(self, type, x, needs & GP_NEEDS_PRODUCTS ? some->data[GP_Y] : x, some->length);
    self->exact.census.count += some->length;
    for (int side = GP_LEAST; side <= GP_GREATEST; side++) {
        if (!(needs & (side == GP_LEAST ? GP_NEEDS_LEAST : GP_NEEDS_GREATEST)))
            continue;
        const gp_formula formula = {side == GP_LEAST ? GPUPOOL_MIN : GPUPOOL_MAX, type};
        gp_partial found;
        gp_variant_reduce(self->pass->variant, formula, x, NULL, some->length, &found);
        gp_census_consider(
            &self->exact.census, side,
            (gp_winner){found.winner_bits, some->first_index + found.winner_index + 1});
    }
}

/* Zeros take the place of skipped elements. */
static void add_copy(group_sums *self, const block *some) {
    const gp_statistics *const statistics = &self->pass->statistics;
    const int last = statistics->needs & GP_NEEDS_PRODUCTS ? GP_Y : GP_X;
    const uint64_t count = self->exact.census.count;
    alignas(64) double copies[2][COPIED_LENGTH];
    size_t skipped = 0;
    for (int k = GP_X; k <= last; k++)
        gp_widen_elements(some->stretch->types[k], some->data[k], some->stretch->line.strides[k],
                          some->length, copies[k], 1);
    for (size_t i = 0; statistics->skip_nan && i < some->length; i++) {
        if (isnan(copies[GP_X][i]) || isnan(copies[last][i])) {
            copies[GP_X][i] = copies[last][i] = 0;
            skipped++;
        }
    }
    add_vectors(self, GPUPOOL_F64, copies[GP_X], copies[last], some->length);
    if (statistics->needs & GP_NEEDS_WINNERS)
        add_terms(self, some, GP_NEEDS_WINNERS);
    self->exact.census.count = count + some->length - skipped;
}

static bool can_read_in_place(const gp_statistics *statistics, const gp_stretch *stretch) {
    const gpupool_type type = stretch->types[GP_X];
    if (stretch->line.strides[GP_X] != 1 ||
        ((statistics->needs & GP_NEEDS_PRODUCTS) &&
         (stretch->types[GP_Y] != type || stretch->line.strides[GP_Y] != 1)))
        return false;
    if (type == GPUPOOL_I32 || type == GPUPOOL_I64)
        return !(statistics->needs & ~(uint32_t)(GP_NEEDS_SUM | GP_NEEDS_WINNERS));
    return gp_is_tuned_type(type) && !statistics->skip_nan;
}

static bool fits_double(gpupool_type type) {
    return type != GPUPOOL_I64 && type != GPUPOOL_U64;
}

static void add_stretch(group_sums *self, const gp_stretch *stretch) {
    const gp_statistics *const statistics = &self->pass->statistics;
    const bool in_place = can_read_in_place(statistics, stretch);
    const bool can_copy = fits_double(stretch->types[GP_X]) && fits_double(stretch->types[GP_Y]);
    const size_t longest = in_place ? BLOCK_LENGTH : COPIED_LENGTH;
    gp_line part;
    for (uint64_t line = gp_first_line(stretch); gp_find_line(stretch, line, &part); line++) {
        for (uint64_t done = 0; done < part.length; done += longest) {
            block some = {
                .stretch = stretch,
                .length = part.length - done < longest ? part.length - done : longest,
                .first_index = stretch->first_index + part.position + done,
            };
            for (int k = GP_X; k <= GP_Y; k++)
                some.data[k] = gp_step(stretch->data[k], gp_type_size(stretch->types[k]),
                                       part.start.of[k] + (int64_t)done * stretch->line.strides[k]);
            if (some.length < SHORTEST_VECTOR_BLOCK || !(in_place || can_copy))
                add_terms(self, &some, statistics->needs);
            else if (in_place)
                add_in_place(self, &some);
            else
                add_copy(self, &some);
        }
    }
}

void gp_reduce_group(const gp_host_pass *pass, uint64_t group) {
    const gp_array_work *const work = pass->work;
    group_sums self;
    open_group(&self, pass);
    if (work->list.count > 0 && !work->list.each) {
        for (uint32_t member = 0; member < work->list.count; member++) {
            const gp_stretch stretch = gp_member_stretch(&work->list, member);
            add_stretch(&self, &stretch);
        }
    } else {
        const gp_stretch stretch = gp_group_stretch(
            work, group, gp_type_size(work->box.types[GP_X]), gp_type_size(work->box.types[GP_Y]));
        add_stretch(&self, &stretch);
    }
    close_group(&self, group);
}

/* ---- From an estimate ---- */

static bool is_exact(gp_ball ball) {
    return ball.radius == 0 && isfinite(ball.high) && isfinite(ball.low);
}

static void add_ball(gp_number number, gp_ball ball) {
    const double parts[] = {ball.high, ball.low};
    for (size_t i = 0; i < 2; i++) {
        const gp_term term = gp_decode(gp_format_of(GPUPOOL_F64), gp_bits_of(parts[i]));
        if (term.magnitude)
            gp_number_add(number, term.magnitude, 64, term.exponent, term.negative);
    }
}

static bool take_winner(gp_census *census, int side, gp_candidate best) {
    if (census->count == 0 || !isfinite(best.value))
        return census->count == 0;
    census->winners[side] = (gp_winner){census->type == GPUPOOL_F64 ? gp_bits_of(best.value)
                                                                    : (uint64_t)(int64_t)best.value,
                                        best.place};
    return true;
}

/* An estimate that has lost no bit is as good as the exact state. */
static bool finish_if_exact(const gp_host_pass *pass, uint64_t group, const gp_estimate *estimate) {
    const uint32_t needs = pass->statistics.needs;
    if (isnan(estimate->count) || !is_exact(estimate->sum) || !is_exact(estimate->squares))
        return false;
    group_sums self;
    open_group(&self, pass);
    self.exact.census.count = (uint64_t)estimate->count;
    if (((needs & GP_NEEDS_LEAST) && !take_winner(&self.exact.census, GP_LEAST, estimate->least)) ||
        ((needs & GP_NEEDS_GREATEST) &&
         !take_winner(&self.exact.census, GP_GREATEST, estimate->greatest)))
        return false;
    add_ball(self.exact.sum, estimate->sum);
    add_ball(self.exact.squares, estimate->squares);
    close_group(&self, group);
    return true;
}

void gp_finish_any_group(const gp_host_pass *pass, uint64_t group, const gp_estimate *estimate) {
    const gp_statistics *const statistics = &pass->statistics;
    if ((statistics->has_state ||
         !gp_estimate_finish(estimate, statistics->needs, statistics, group)) &&
        !finish_if_exact(pass, group, estimate))
        gp_reduce_group(pass, group);
}
