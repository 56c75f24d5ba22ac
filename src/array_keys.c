/* Reading an array reduction whose groups are given by keys. */
#include "array_reader.h"
#include "statistics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int64_t columns_of(const gpupool_array *x) {
    return x->rank == 2 ? x->shape[1] : 1;
}

static gpupool_status check_statistics(const reader *self) {
    const gp_statistics *const statistics = &self->work->statistics;
    for (int i = 0; i < statistics->count; i++) {
        const gpupool_output output = statistics->outputs[i];
        if (!gp_is_count_sum_or_mean(output.op))
            return gp_fail(GPUPOOL_ERROR_INVALID,
                           "with keys, %s.op must be GPUPOOL_COUNT, GPUPOOL_SUM or GPUPOOL_MEAN",
                           gp_output_name(i));
        if (statistics->accumulate && output.type == GPUPOOL_STATE)
            return gp_fail(GPUPOOL_ERROR_INVALID,
                           "accumulate is set, but %s is a state; use gpupool_state_merge",
                           gp_output_name(i));
    }
    return GPUPOOL_OK;
}

static gpupool_status read_views(const reader *self, size_t index, operand_names names,
                                 gp_view *views) {
    const gpupool_array *const x = &self->given->x[index];
    const gpupool_array *const keys = &self->given->keys[index];
    gpupool_status status = gp_view_read(names.of[GP_X], x, &views[GP_X]);
    if (status == GPUPOOL_OK)
        status = gp_view_read(names.of[GP_Y], keys, &views[GP_Y]);
    if (status != GPUPOOL_OK)
        return status;
    if (x->rank != 1 && x->rank != 2)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s has rank %d, but with keys it must have rank 1 or 2", names.of[GP_X],
                       x->rank);
    if (keys->type != GPUPOOL_I32 && keys->type != GPUPOOL_I64)
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s.type must be GPUPOOL_I32 or GPUPOOL_I64",
                       names.of[GP_Y]);
    if (keys->rank != 1 || keys->shape[0] != x->shape[0])
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s must be a vector with a key for each of the %" PRId64 " %s of %s",
                       names.of[GP_Y], x->shape[0], x->rank == 2 ? "rows" : "elements",
                       names.of[GP_X]);
    if (columns_of(x) != columns_of(self->given->x))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s has %" PRId64 " columns, but the list's first array has %" PRId64,
                       names.of[GP_X], columns_of(x), columns_of(self->given->x));
    if (self->given->key_count == 0 && x->shape[0] > 0 && !self->given->skip_negative_keys)
        return gp_fail(GPUPOOL_ERROR_INVALID, "key_count is 0, so no key in %s can be valid",
                       names.of[GP_Y]);
    return gp_reader_check_type(names.of[GP_X], x->type, self->given->x->type);
}

static gpupool_status choose_groups(reader *self) {
    const gpupool_array_reduction *const given = self->given;
    uint64_t groups = 0;
    if (__builtin_mul_overflow(given->key_count, columns_of(given->x), &groups) ||
        (groups | given->key_count) >> GP_COUNT_BITS)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "key_count is %" PRIu64 ", which gives 2^%d groups or more",
                       given->key_count, GP_COUNT_BITS);
    const gpupool_status status = gp_reader_choose_groups(self, groups);
    return status != GPUPOOL_OK ? status : gp_reader_check_outputs(self);
}

/* Sets all of the box but its groups. */
static void describe_rows(const gp_view *views, gp_box *box) {
    const gpupool_array *const x = views[GP_X].array;
    for (int k = GP_X; k <= GP_Y; k++) {
        box->data[k] = views[k].array->data;
        box->types[k] = views[k].array->type;
    }
    box->end = (uint64_t)x->shape[0];
    box->reduced = (gp_axes){1, {{x->shape[0], {views[GP_X].strides[0], views[GP_Y].strides[0]}}}};
    box->kept = (gp_axes){1, {{columns_of(x), {x->rank == 2 ? views[GP_X].strides[1] : 0, 0}}}};
}

/* The member takes the rows that the work's box describes. */
static void add_member(reader *self) {
    gp_list *const list = &self->work->list;
    const gp_box *const box = &self->work->box;
    self->layouts[list->count] = (gp_axes){2, {box->reduced.axes[0], box->kept.axes[0]}};
    self->plan->members[list->count] = (gp_member){.data = {box->data[GP_X], box->data[GP_Y]},
                                                   .length = box->end,
                                                   .first_index = list->length,
                                                   .layout = list->count + 1,
                                                   .x_type = box->types[GP_X],
                                                   .y_type = box->types[GP_Y]};
    gp_list_add_to_totals(list, &self->plan->members[list->count]);
    list->layout_count = list->count;
}

static gpupool_status read_rows(reader *self, size_t index, operand_names names) {
    gp_array_work *const work = self->work;
    gp_view views[2];
    gp_place places[2];
    gpupool_status status = read_views(self, index, names, views);
    if (status == GPUPOOL_OK && index == 0)
        status = choose_groups(self);
    for (int k = GP_X; k <= GP_Y && status == GPUPOOL_OK; k++)
        status = gp_reader_check_view(self, names.of[k], &views[k], &places[k]);
    if (status != GPUPOOL_OK)
        return status;
    describe_rows(views, &work->box);
    if ((work->list.length + work->box.end) >> GP_COUNT_BITS)
        return gp_fail(GPUPOOL_ERROR_INVALID, "the size of the list overflows at %s",
                       names.of[GP_X]);
    /* A list leaves out its empty arrays, unless it has no others. */
    if (work->box.group_count == 0 ||
        (work->box.end == 0 && (work->list.count > 0 || index + 1 < self->given->array_count)))
        return GPUPOOL_OK;
    const uint32_t member = work->list.count;
    if (self->plan->members)
        add_member(self);
    return add_array(self, member, places,
                     views[GP_X].length * gp_type_size(work->box.types[GP_X]) +
                         views[GP_Y].length * gp_type_size(work->box.types[GP_Y]));
}

static gpupool_status read_list(reader *self) {
    const uint32_t count = self->given->array_count;
    gp_list *const list = &self->work->list;
    list->members = self->plan->members = malloc(count * sizeof(gp_member));
    list->layouts = self->layouts = malloc(count * sizeof(gp_axes));
    if (!list->members || !list->layouts)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for a list of arrays");
    gpupool_status status = GPUPOOL_OK;
    for (uint32_t index = 0; index < count && status == GPUPOOL_OK; index++) {
        char names[2][24];
        snprintf(names[GP_X], sizeof names[GP_X], "x[%" PRIu32 "]", index);
        snprintf(names[GP_Y], sizeof names[GP_Y], "keys[%" PRIu32 "]", index);
        status = read_rows(self, index, (operand_names){{names[GP_X], names[GP_Y]}});
    }
    return status;
}

gpupool_status gp_reader_read_keys(reader *self) {
    const gpupool_array_reduction *const given = self->given;
    self->work->keys = (gp_keys){given->key_count, true, given->skip_negative_keys};
    self->work->first_index = 0;
    const gpupool_status status = check_statistics(self);
    if (status != GPUPOOL_OK)
        return status;
    return given->array_count > 1 ? read_list(self)
                                  : read_rows(self, 0, (operand_names){{"x", "keys"}});
}
