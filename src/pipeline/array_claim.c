/* Cutting the next chunk from an array reduction, and laying out its buffer. */
#include "pipeline/array_chunk.h"

#include "array_plan.h"
#include "sizes.h"

#include <stdlib.h>

/* Whether the work is a list whose arrays all have parts of the same groups. */
static bool shares_groups(const array_job *self) {
    return self->work.list.count > 0 && !self->work.list.each;
}

static void take_table(source_cursor *cursor, array_chunk *chunk) {
    const gp_array_source *const source = &cursor->source;
    gp_array_work *const work = &chunk->work;
    work->list = source->list;
    work->box.group_count = work->list.each ? source->list.count : 1;
    chunk->bytes = source->bytes;
    chunk->length = source->list.length;
    cursor->done = true;
}

/* Where the data gives the groups, this takes them to be equally long. */
static size_t bytes_of_chunk(const array_chunk *chunk, uint64_t groups, uint64_t length) {
    const gp_array_work *const work = &chunk->work;
    if (!work->offsets && !work->keys.given)
        return work->box.group_count * chunk->length * gp_pair_size(work, work->box.types);
    const size_t bytes = chunk->source->bytes / greatest_of(length, 1) * chunk->length;
    return (size_t)((__uint128_t)bytes * work->box.group_count / groups);
}

/* Returns the length of the whole groups. */
static uint64_t take_box(source_cursor *cursor, array_chunk *chunk) {
    const gp_array_source *const source = &cursor->source;
    gp_array_work *const work = &chunk->work;
    if (source->list.count > 0)
        gp_work_take_member(work, source->first_member);
    const uint64_t groups = work->box.group_count;
    const uint64_t length = work->box.end;
    gp_work_narrow(work, cursor->group, least_of(groups - cursor->group, source->chunk_groups));
    chunk->first_output += cursor->group;
    chunk->length = least_of(length - cursor->position, source->chunk_length);
    work->box.begin = cursor->position;
    work->box.end = cursor->position + chunk->length;
    chunk->bytes = bytes_of_chunk(chunk, groups, length);
    cursor->position += chunk->length;
    if (cursor->position == length) {
        cursor->position = 0;
        cursor->group += work->box.group_count;
        /* The arrays of a list keep in step, so that only one round's totals take memory. */
        cursor->done = cursor->group == groups || (source->list.count > 0 && source->gives_states);
    }
    return length;
}

void gp_array_end_round(array_job *self) {
    self->list_totals = NULL;
    self->has_new_round = self->cursors->group < self->work.box.group_count;
    for (size_t i = 0; self->has_new_round && i < self->source_count; i++)
        self->cursors[i].done = false;
    for (size_t i = 0; self->has_new_round && i < self->pipeline.window_count; i++)
        self->pipeline.windows[i].first_open = 0;
}

/* Null means that there is no memory. */
static totals *open_totals(array_job *self, uint64_t groups, uint64_t length) {
    const size_t states = (size_t)groups * (size_t)self->work.statistics.count;
    totals *const opened = calloc(1, sizeof *opened + states * sizeof(gp_state));
    if (opened) {
        opened->missing = length;
        LIST_INSERT_HEAD(&self->open_totals, opened, link);
    }
    return opened;
}

static totals *find_totals(array_job *self, source_cursor *cursor, const array_chunk *chunk,
                           uint64_t length) {
    if (shares_groups(self) && !self->list_totals)
        self->list_totals = open_totals(self, chunk->work.box.group_count, self->work.list.length);
    if (shares_groups(self))
        return self->list_totals;
    if (chunk->work.box.begin == 0)
        cursor->totals = open_totals(self, chunk->work.box.group_count, length);
    return cursor->totals;
}

/* The GPU worker whose memory a chunk on the host reads or writes, or -1. */
static int find_gpu_involved(const array_job *self, const array_chunk *chunk) {
    int worker = -1;
    for (int i = 0; i < self->work.statistics.count; i++)
        if (self->output_places[i].kind == GP_DEVICE)
            worker = self->output_places[i].worker;
    if (chunk->source->staged)
        return gp_resident_worker(chunk->source->places[GP_X], chunk->source->places[GP_Y]);
    return chunk->stages_offsets ? self->offsets_place.worker : worker;
}

static void lay_out_buffer(const array_job *self, array_chunk *chunk) {
    const gp_sched *const sched = self->pipeline.sched;
    const gp_array_work *const work = &chunk->work;
    const gp_statistics *const statistics = &work->statistics;
    const int executor = chunk->base.window->executor;
    const bool on_gpu = gp_sched_is_gpu(sched, executor);
    size_t bytes = 0;
    chunk->stages_offsets = work->offsets && !gp_reaches(sched, executor, self->offsets_place);
    if (chunk->source->staged) {
        chunk->y_at = aligned(gp_box_bytes(&work->box, GP_X));
        bytes = chunk->y_at + (gp_has_y(work) ? gp_box_bytes(&work->box, GP_Y) : 0);
    } else if (chunk->stages_offsets) {
        bytes = offsets_bytes(work);
    } else if (on_gpu) {
        bytes = gp_list_bytes(&work->list);
    }
    chunk->buffers_results =
        chunk->source->gives_states ||
        !gp_reaches_outputs(sched, self->output_places, statistics->count, executor);
    for (int i = 0; chunk->buffers_results && i < statistics->count; i++) {
        const bool has_states = chunk->source->gives_states;
        const size_t size =
            (has_states ? sizeof(gp_state) : 0) +
            (has_states && !statistics->accumulate ? 0
                                                   : gp_output_size(statistics->outputs[i].type));
        chunk->results_at[i] = aligned(bytes);
        bytes = aligned(bytes) + (size_t)work->box.group_count * size;
    }
    chunk->results_at[statistics->count] = bytes;
    chunk->base.staging.worker = on_gpu ? executor : find_gpu_involved(self, chunk);
    chunk->base.staging.bytes = chunk->base.staging.worker >= 0 ? bytes : 0;
}

bool gp_array_claim(void *state, gp_chunk *base) {
    array_job *const self = state;
    array_chunk *const chunk = (array_chunk *)base;
    gp_window *const window = base->window;
    source_cursor *cursor = self->cursors + window->first_open;
    for (; window->first_open < self->source_count; window->first_open++, cursor++)
        if (!cursor->done &&
            gp_is_among(self->pipeline.sched, window->executor, cursor->source.executor))
            break;
    if (window->first_open == self->source_count)
        return false;

    const gp_array_source *const source = &cursor->source;
    uint64_t length = 0;
    chunk->source = source;
    chunk->next_step = PREPARE;
    chunk->next_output = 0;
    chunk->work = self->work;
    chunk->first_output = self->work.list.each ? source->first_member : 0;
    gp_work_narrow(&chunk->work, chunk->first_output, chunk->work.box.group_count);
    if (source->is_table)
        take_table(cursor, chunk);
    else
        length = take_box(cursor, chunk);
    chunk->totals = source->gives_states ? find_totals(self, cursor, chunk, length) : NULL;
    lay_out_buffer(self, chunk);
    return true;
}
