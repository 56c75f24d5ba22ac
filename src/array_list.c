/* Reading a list of arrays into the members of an array reduction. */
#include "array_reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool same_layout(const gp_axes *left, const gp_axes *right) {
    return left->rank == right->rank &&
           memcmp(left->axes, right->axes, (size_t)left->rank * sizeof *left->axes) == 0;
}

/* Gives the member's `layout`. Neighbours with the same axes share one. */
static gpupool_status add_layout(reader *self, const gp_axes *axes, uint32_t *layout) {
    gp_list *const list = &self->work->list;
    const gp_axis *const line = axes->axes;
    *layout = 0;
    if (axes->rank == 1 && line->strides[GP_X] == 1 && line->strides[GP_Y] == 1)
        return GPUPOOL_OK;
    if (list->layout_count == 0 || !same_layout(&self->layouts[list->layout_count - 1], axes)) {
        if (list->layout_count == self->layout_capacity) {
            self->layout_capacity = 2 * self->layout_capacity + 1;
            gp_axes *const grown = realloc(self->layouts, self->layout_capacity * sizeof *grown);
            if (!grown)
                return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for a list of arrays");
            list->layouts = self->layouts = grown;
        }
        self->layouts[list->layout_count++] = *axes;
    }
    *layout = list->layout_count;
    return GPUPOOL_OK;
}

static gpupool_status check_member(const reader *self, size_t index, operand_names names,
                                   gp_view *views, gp_place *places) {
    gpupool_status status = gp_reader_read_operands(self, index, names, views);
    for (int k = GP_X; k <= second_operand(self) && status == GPUPOOL_OK; k++)
        status = gp_reader_check_type(names.of[k], views[k].array->type, self->work->box.types[k]);
    if (status == GPUPOOL_OK && (self->work->list.length + views[GP_X].length) >> GP_COUNT_BITS)
        return gp_fail(GPUPOOL_ERROR_INVALID, "the size of the list overflows at %s",
                       names.of[GP_X]);
    return status != GPUPOOL_OK ? status : gp_reader_locate_operands(self, names, views, places);
}

/* Formatting a name such as x[7] takes longer than the checks do. So only a member that has failed
 * gets one, and is checked again to put it in the message. */
static gpupool_status name_failure(const reader *self, size_t index, gpupool_status status) {
    char names[2][16];
    gp_view views[2];
    gp_place places[2];
    if (is_scalar(self))
        return gp_fail(status, "segment %zu: %s", index, gpupool_last_error());
    for (int k = GP_X; k <= GP_Y; k++)
        snprintf(names[k], sizeof names[k], "%s[%u]", plain_names.of[k], (unsigned)index);
    (void)check_member(self, index, (operand_names){{names[GP_X], names[GP_Y]}}, views, places);
    return status;
}

/* Fills in all of a member but its indices and parts. */
static gpupool_status read_member(reader *self, size_t index, gp_member *member, gp_place *places) {
    gp_view views[2];
    gp_box box;
    uint32_t layout = 0;
    gpupool_status status = check_member(self, index, plain_names, views, places);
    if (status != GPUPOOL_OK)
        return name_failure(self, index, status);
    gp_view_make_box(&views[GP_X], &views[second_operand(self)], UINT32_MAX, needs_order(self),
                     &box);
    status = add_layout(self, &box.reduced, &layout);
    *member = (gp_member){.data = {box.data[GP_X], box.data[GP_Y]},
                          .length = box.end,
                          .layout = layout,
                          .x_type = box.types[GP_X],
                          .y_type = box.types[GP_Y]};
    self->pair_size = gp_pair_size(self->work, box.types);
    return status;
}

/* Long lists tend to have many contiguous arrays of one shape. Only the address of such an array is
 * new, and the member that was read last describes the rest. */
static bool repeats_last(const reader *self, size_t index, const gp_member *member,
                         gp_place *places) {
    const gpupool_array *const array = &self->given->x[index];
    const gpupool_array *const last = array - 1;
    if (self->given->y || array->strides || last->strides || array->type != last->type ||
        array->rank != last->rank || (self->work->list.length + member->length) >> GP_COUNT_BITS)
        return false;
    for (int k = 0; k < array->rank; k++)
        if (array->shape[k] != last->shape[k])
            return false;
    const gpupool_status status =
        gp_reader_check_range(self, "x", array->data, self->pair_size, 0,
                              member->length * self->pair_size, &places[GP_X]);
    places[GP_Y] = places[GP_X];
    return status == GPUPOOL_OK;
}

/* A list that is one group leaves out its empty arrays, unless it has no others. */
static gpupool_status add_members(reader *self, size_t first, size_t end) {
    gp_array_work *const work = self->work;
    gp_member member = {0};
    gp_place places[2];
    gpupool_status status = GPUPOOL_OK;
    for (size_t index = first; index < end && status == GPUPOOL_OK; index++) {
        const bool repeats = index > first && repeats_last(self, index, &member, places);
        if (!repeats)
            status = read_member(self, index, &member, places);
        if (status != GPUPOOL_OK ||
            (member.length == 0 && !work->list.each && (work->list.count > 0 || index + 1 < end)))
            continue;
        gp_member *const kept = &self->plan->members[work->list.count];
        *kept = member;
        if (repeats)
            kept->data[GP_X] = kept->data[GP_Y] = self->given->x[index].data;
        kept->first_index = work->first_index + (work->list.each ? 0 : work->list.length);
        gp_list_add_to_totals(&work->list, kept);
        status = add_array(self, work->list.count - 1, places, member.length * self->pair_size);
    }
    return status;
}

gpupool_status gp_reader_read_list(reader *self) {
    const gpupool_array_reduction *const given = self->given;
    gp_array_work *const work = self->work;
    work->list.each = given->each_array;
    work->box.types[GP_X] = given->x->type;
    work->box.types[GP_Y] = (given->y ? given->y : given->x)->type;
    gpupool_status status =
        gp_reader_choose_groups(self, given->each_array ? given->array_count : 1);
    if (status == GPUPOOL_OK)
        status = gp_reader_check_outputs(self);
    if (status != GPUPOOL_OK || work->box.group_count == 0)
        return status;
    const size_t first = given->each_array ? (size_t)given->first_group : 0;
    const size_t count = given->each_array ? (size_t)work->box.group_count : given->array_count;
    work->list.members = self->plan->members = malloc(count * sizeof(gp_member));
    if (!work->list.members)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for a list of arrays");
    return add_members(self, first, first + count);
}
