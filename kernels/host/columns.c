/* Many groups at a time, one in each lane of the vector loops, by the estimate of estimate.h. The
 * columns of a matrix are read where they lie. Other groups, such as short rows, are first copied
 * into the columns of a small tile. */
#include "passes.h"
#include "sizes.h"

#include <stdalign.h>

enum {
    /* The running sums are loaded and stored once for this many rows. Rows often lie a multiple
     * of 4 KiB apart, and more would then not fit one set of the first cache. */
    TILE_ROWS = 8,
    /* A copied tile is square, and stays in the first cache. */
    COPIED_SIDE = 32
};

typedef struct columns {
    const gp_host_pass *pass;
    size_t count;
    size_t padded_count;
    bool in_place;
    gp_stretch stretch;                 /* of the first group */
    gp_distance distances[COPIED_SIDE]; /* of each copied group from that */
    alignas(64) gp_column_sums sum;
    alignas(64) gp_column_sums squares;
    alignas(64) gp_column_census census;
    alignas(64) double copies[2][COPIED_SIDE * COPIED_SIDE];
} columns;

static bool takes_census(const gp_statistics *statistics) {
    return statistics->skip_nan || (statistics->needs & GP_NEEDS_WINNERS);
}

static int last_operand(const columns *self) {
    return self->pass->statistics.needs & GP_NEEDS_PRODUCTS ? GP_Y : GP_X;
}

static void choose_groups(columns *self, uint64_t first) {
    const gp_box *const box = &self->pass->work->box;
    const gp_axis *const across = &box->kept.axes[0];
    const uint64_t number = box->first_group + first;
    const size_t adjacent = least_of(box->group_count - first,
                                     (uint64_t)across->extent - number % (uint64_t)across->extent);
    const int last = last_operand(self);
    self->in_place = gp_is_tuned_type(box->types[GP_X]) && box->types[last] == box->types[GP_X] &&
                     across->strides[GP_X] == 1 && across->strides[last] == 1 &&
                     adjacent >= GP_MOST_LANES;
    self->count = self->in_place
                      ? least_of(adjacent, GP_MOST_COLUMNS) / GP_MOST_LANES * GP_MOST_LANES
                      : least_of(box->group_count - first, COPIED_SIDE);
    self->padded_count = (self->count + GP_MOST_LANES - 1) / GP_MOST_LANES * GP_MOST_LANES;
    if (self->in_place)
        return;
    const gp_distance origin = gp_distance_to(&box->kept, 0, number);
    for (size_t i = 0; i < self->count; i++) {
        const gp_distance distance = gp_distance_to(&box->kept, 0, number + i);
        self->distances[i] = (gp_distance){
            {distance.of[GP_X] - origin.of[GP_X], distance.of[GP_Y] - origin.of[GP_Y]}};
    }
    if (self->count < self->padded_count)
        memset(self->copies, 0, sizeof self->copies);
}

static void clear_sums(gp_column_sums *sums, size_t count) {
    memset(sums->high, 0, count * sizeof *sums->high);
    memset(sums->low, 0, count * sizeof *sums->low);
    memset(sums->drift, 0, count * sizeof *sums->drift);
    memset(sums->peak, 0, count * sizeof *sums->peak);
    memset(sums->least, 0xff, count * sizeof *sums->least);
}

static void clear(columns *self) {
    const gp_statistics *const statistics = &self->pass->statistics;
    if (statistics->needs & GP_NEEDS_ANY_SUM)
        clear_sums(&self->sum, self->padded_count);
    if (statistics->needs & GP_NEEDS_SQUARES)
        clear_sums(&self->squares, self->padded_count);
    for (size_t i = 0; takes_census(statistics) && i < self->padded_count; i++) {
        self->census.nans[i] = 0;
        self->census.values[GP_LEAST][i] = INFINITY;
        self->census.values[GP_GREATEST][i] = -INFINITY;
        self->census.places[GP_LEAST][i] = self->census.places[GP_GREATEST][i] = 0;
    }
}

static gp_tile make_tile(columns *self, const gp_line *part, uint64_t done, size_t rows) {
    const gp_stretch *const stretch = &self->stretch;
    const int last = last_operand(self);
    gp_tile tile = {.type = self->in_place ? stretch->types[GP_X] : GPUPOOL_F64,
                    .rows = rows,
                    .columns = self->padded_count,
                    .skip_nan = self->pass->statistics.skip_nan};
    for (int k = GP_X; k <= last; k++) {
        const size_t size = gp_type_size(stretch->types[k]);
        const int64_t stride = stretch->line.strides[k];
        const void *const first =
            gp_step(stretch->data[k], size, part->start.of[k] + (int64_t)done * stride);
        for (size_t i = 0; !self->in_place && i < self->count; i++)
            gp_widen_elements(stretch->types[k], gp_step(first, size, self->distances[i].of[k]),
                              stride, rows, &self->copies[k][i], COPIED_SIDE);
        tile.data[k] = self->in_place ? first : self->copies[k];
        tile.row_strides[k] = self->in_place ? stride : COPIED_SIDE;
    }
    tile.data[GP_Y] = tile.data[last];
    tile.row_strides[GP_Y] = tile.row_strides[last];
    /* After the last rows of these columns come the first rows of the next ones. */
    tile.next = done + rows < part->length
                    ? (int64_t)rows * tile.row_strides[GP_X]
                    : (int64_t)self->count - (int64_t)done * tile.row_strides[GP_X];
    return tile;
}

static void add_tiles(columns *self) {
    const gp_variant *const variant = self->pass->variant;
    const gp_statistics *const statistics = &self->pass->statistics;
    const gp_stretch *const stretch = &self->stretch;
    const size_t most_rows = self->in_place ? TILE_ROWS : COPIED_SIDE;
    gp_line part;
    for (uint64_t line = gp_first_line(stretch); gp_find_line(stretch, line, &part); line++) {
        for (uint64_t done = 0; done < part.length; done += most_rows) {
            const gp_tile tile =
                make_tile(self, &part, done, least_of(part.length - done, most_rows));
            if (statistics->needs & GP_NEEDS_ANY_SUM)
                variant->add_columns(gp_sum_op(statistics->needs), &tile, &self->sum);
            if (statistics->needs & GP_NEEDS_SQUARES)
                variant->add_columns(GPUPOOL_NORM, &tile, &self->squares);
            if (takes_census(statistics))
                variant->count_columns(&tile, stretch->first_index + part.position + done + 1,
                                       &self->census);
        }
    }
}

/* How a column's `least` tells the unit of its terms. */
typedef struct unit_rule {
    int floating_factors;
    int offset;
} unit_rule;

/* An element is a multiple of its own type's last bit, and an integer is a multiple of 1. */
static unit_rule rule_for(const columns *self, int factors) {
    unit_rule rule = {0, 0};
    for (int k = 0; k < factors; k++) {
        const gp_format format = gp_format_of(self->stretch.types[k ? last_operand(self) : GP_X]);
        if (!gp_is_integer_format(format))
            rule =
                (unit_rule){rule.floating_factors + 1, rule.offset + 1023 + format.fraction_bits};
    }
    return rule;
}

/* Each of the `length` additions within tiles errs by at most u times the peak. */
GP_FOLDED gp_ball ball_of(const gp_column_sums *sums, size_t i, unit_rule rule, uint64_t length) {
    const int field = (int)(sums->least[i] >> GP_FRACTION_BITS);
    const int unit = field * rule.floating_factors - rule.offset;
    gp_ball ball = gp_ball_of_pair(sums->high[i], sums->low[i], sums->drift[i], unit);
    if (sums->peak[i] != 0)
        ball.radius += gp_ball_of_sum(0, sums->peak[i], 1, unit).radius * (double)length;
    return ball;
}

/* Short columns of floats seldom lose a bit in a double, and their sums then only have to be
 * rounded. This loop has no branch. If it returns false, the outputs must be written again. */
static bool round_exact_sums(const columns *self, uint64_t first) {
    const gp_statistics *const statistics = &self->pass->statistics;
    const gpupool_output *const output = statistics->outputs;
    const gp_column_sums *const sums = &self->sum;
    if (statistics->count > 1 || output->op != GPUPOOL_SUM || output->type != GPUPOOL_F32 ||
        self->stretch.types[GP_X] != GPUPOOL_F32)
        return false;
    /* As in gp_ball_of_sum, the peak must be below 2^52 times the last bit of the least element. */
    const uint64_t headroom = (uint64_t)(52 - gp_format_of(GPUPOOL_F32).fraction_bits)
                              << GP_FRACTION_BITS;
    float *const results = (float *)output->data + first;
    uint64_t doubts = 0;
    for (size_t i = 0; i < self->count; i++) {
        const uint64_t limit = (sums->least[i] & GP_INFINITY_BITS) + headroom;
        doubts |= gp_bits_of(sums->drift[i]) | (gp_bits_of(sums->peak[i]) >= limit);
        results[i] = (float)sums->high[i];
    }
    return !doubts;
}

static void finish_groups(const columns *self, uint64_t first) {
    const gp_statistics *const statistics = &self->pass->statistics;
    const uint32_t needs = statistics->needs;
    const bool has_census = takes_census(statistics);
    const gp_column_census *const census = &self->census;
    const unit_rule sum_rule = rule_for(self, needs & GP_NEEDS_PRODUCTS ? 2 : 1);
    const unit_rule squares_rule = rule_for(self, 2);
    const uint64_t length = self->stretch.end - self->stretch.begin;
    gp_estimate estimate = gp_estimate_of_nothing();
    estimate.count = (double)length;
    for (size_t i = 0; i < self->count; i++) {
        if (needs & GP_NEEDS_ANY_SUM)
            estimate.sum = ball_of(&self->sum, i, sum_rule, length);
        if (needs & GP_NEEDS_SQUARES)
            estimate.squares = ball_of(&self->squares, i, squares_rule, length);
        if (has_census) {
            estimate.least =
                (gp_candidate){census->values[GP_LEAST][i], census->places[GP_LEAST][i]};
            estimate.greatest =
                (gp_candidate){census->values[GP_GREATEST][i], census->places[GP_GREATEST][i]};
            estimate.count =
                census->nans[i] && !statistics->skip_nan ? NAN : (double)(length - census->nans[i]);
        }
        gp_finish_group(self->pass, first + i, &estimate);
    }
}

size_t gp_reduce_columns(const gp_host_pass *pass, uint64_t first) {
    const gpupool_type *const types = pass->work->box.types;
    columns self;
    self.pass = pass;
    self.stretch =
        gp_group_stretch(pass->work, first, gp_type_size(types[GP_X]), gp_type_size(types[GP_Y]));
    choose_groups(&self, first);
    clear(&self);
    add_tiles(&self);
    if (!round_exact_sums(&self, first))
        finish_groups(&self, first);
    return self.count;
}
