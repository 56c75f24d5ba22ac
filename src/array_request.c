/* Checking an array reduction and describing its work. array_list.c and array_keys.c take over for
 * a list and for keys. */
#include "array_reader.h"
#include "observe/check.h"
#include "statistics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static gpupool_status read_offsets(const reader *self, gp_view *view) {
    const gpupool_array *const offsets = self->given->offsets;
    const gpupool_status status = gp_view_read("offsets", offsets, view);
    if (status != GPUPOOL_OK)
        return status;
    if (self->given->x->rank != 1)
        return gp_fail(GPUPOOL_ERROR_INVALID, "x has rank %d, but with offsets it must have rank 1",
                       self->given->x->rank);
    if (offsets->type != GPUPOOL_I32 && offsets->type != GPUPOOL_I64)
        return gp_fail(GPUPOOL_ERROR_INVALID, "offsets.type must be GPUPOOL_I32 or GPUPOOL_I64");
    if (offsets->rank != 1 || view->length == 0 || (view->length > 1 && view->strides[0] != 1))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "offsets must have rank 1, a stride of 1 and at least one element");
    self->work->box.kept.axes[0].extent = (int64_t)view->length - 1;
    self->work->box.group_count = view->length - 1;
    self->work->offset_type = offsets->type;
    return GPUPOOL_OK;
}

static gpupool_status read_array(reader *self) {
    const gpupool_array_reduction *const given = self->given;
    gp_array_work *const work = self->work;
    gp_view views[2];
    gp_view offsets;
    gp_place places[2];
    gpupool_status status = gp_reader_read_operands(self, 0, plain_names, views);
    if (status != GPUPOOL_OK)
        return status;
    if (given->axes >> given->x->rank)
        return gp_fail(GPUPOOL_ERROR_INVALID, "axes names axis %d, but x has rank %d",
                       31 - __builtin_clz(given->axes), given->x->rank);
    gp_view_make_box(&views[GP_X], &views[second_operand(self)],
                     given->axes ? given->axes : UINT32_MAX, needs_order(self), &work->box);
    if (given->offsets)
        status = read_offsets(self, &offsets);
    if (status == GPUPOOL_OK)
        status = gp_reader_choose_groups(self, work->box.group_count);
    if (status == GPUPOOL_OK)
        status = gp_reader_check_outputs(self);
    if (status == GPUPOOL_OK && given->offsets) {
        status = gp_reader_check_view(self, "offsets", &offsets, &self->plan->offsets_place);
        /* A query of sizes may have no data, but any address tells the planner that there are
         * offsets. */
        work->offsets = self->checker && status == GPUPOOL_OK
                            ? gp_step(given->offsets->data, gp_type_size(work->offset_type),
                                      (int64_t)given->first_group)
                            : given->offsets;
    }
    if (status == GPUPOOL_OK)
        status = gp_reader_locate_operands(self, plain_names, views, places);
    if (status != GPUPOOL_OK || work->box.group_count == 0)
        return status;
    const uint64_t length = (given->offsets ? 1 : work->box.group_count) * work->box.end;
    return add_array(self, 0, places, length * gp_pair_size(work, work->box.types));
}

static gpupool_status check_grouping(const gpupool_array_reduction *given) {
    if (!given->x)
        return gp_fail(GPUPOOL_ERROR_INVALID, "x is null");
    if ((given->axes != 0) + (given->array_count != 0) + (given->offsets != NULL) > 1)
        return gp_fail(GPUPOOL_ERROR_INVALID, "set only one of axes, array_count and offsets");
    if (given->keys && (given->axes || given->offsets || given->each_array))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "keys cannot be set with axes, offsets or each_array");
    if (!given->keys && (given->key_count || given->skip_negative_keys || given->accumulate))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "key_count, skip_negative_keys or accumulate is set, but keys is null");
    const gpupool_status status =
        gp_check_limit("array_count", given->array_count, GPUPOOL_MAX_ARRAYS);
    if (status != GPUPOOL_OK)
        return status;
    if (given->each_array && given->array_count == 0)
        return gp_fail(GPUPOOL_ERROR_INVALID, "each_array is set, but array_count is 0");
    if (given->first_index > (uint64_t)INT64_MAX - (UINT64_C(1) << GP_COUNT_BITS))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "first_index is %" PRIu64 ", so an index may overflow", given->first_index);
    return GPUPOOL_OK;
}

gpupool_status gp_array_request_read(const gpupool_array_reduction *given,
                                     const gp_memory_checker *checker, gp_array_job_plan *plan) {
    reader self = {.given = given, .checker = checker, .plan = plan, .work = &plan->work};
    /* The table of windows is long, and only a job that has chunks sets it. */
    memset(plan, 0, offsetof(gp_array_job_plan, windows));
    plan->work.first_index = given->first_index;
    plan->route = given->route;
    gpupool_status status = check_grouping(given);
    if (status == GPUPOOL_OK)
        status = gp_statistics_read(given, &plan->work.statistics);
    if (status != GPUPOOL_OK)
        return status;
    if (given->keys)
        return gp_reader_read_keys(&self);
    return given->array_count > 0 ? gp_reader_read_list(&self) : read_array(&self);
}

void gp_array_request_free(const gp_array_job_plan *plan) {
    free(plan->members);
    free((void *)plan->work.list.layouts);
    free(plan->sources);
}
