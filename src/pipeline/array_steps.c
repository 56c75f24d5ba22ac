/* The steps of a chunk of an array reduction: it is staged, reduced, merged and copied out. */
#include "pipeline/array_chunk.h"

#include "state.h"

#include <stdlib.h>
#include <string.h>

/* Points the work to the dense matrices that gp_gather makes. */
static void read_from_buffer(array_chunk *chunk) {
    gp_array_work *const work = &chunk->work;
    gp_box *const box = &work->box;
    const int64_t groups = (int64_t)box->group_count;
    const int64_t length = (int64_t)chunk->length;
    const bool columns = gp_box_has_columns(box);
    const int64_t across = columns ? 1 : length;
    const int64_t along = columns ? groups : 1;
    chunk->box = *box;
    work->first_index += box->begin;
    *box = (gp_box){.data = {chunk->buffer, chunk->buffer + (gp_has_y(work) ? chunk->y_at : 0)},
                    .types = {box->types[GP_X], box->types[GP_Y]},
                    .group_count = (uint64_t)groups,
                    .end = chunk->length,
                    .kept = {1, {{groups, {across, across}}}},
                    .reduced = {1, {{length, {along, along}}}}};
}

static void copy_table_to_buffer(array_chunk *chunk) {
    gp_list *const list = &chunk->work.list;
    const size_t member_bytes = list->count * sizeof *list->members;
    list->members = memcpy(chunk->buffer, list->members, member_bytes);
    if (list->layout_count > 0)
        list->layouts = memcpy(chunk->buffer + member_bytes, list->layouts,
                               list->layout_count * sizeof *list->layouts);
}

static gpupool_status prepare(const array_job *self, array_chunk *chunk) {
    const gp_statistics *const wanted = &self->work.statistics;
    const size_t bytes = chunk->results_at[wanted->count];
    if (!chunk->base.staging.buffer && bytes > chunk->own_bytes) {
        free(chunk->own_buffer);
        chunk->own_buffer = malloc(bytes);
        chunk->own_bytes = chunk->own_buffer ? bytes : 0;
    }
    chunk->buffer = chunk->base.staging.buffer ? chunk->base.staging.buffer : chunk->own_buffer;
    if ((bytes > 0 && !chunk->buffer) || (chunk->source->gives_states && !chunk->totals))
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for the states of an array reduction");
    if (chunk->source->staged)
        read_from_buffer(chunk);
    else if (chunk->source->is_table &&
             gp_sched_is_gpu(self->pipeline.sched, chunk->base.window->executor))
        copy_table_to_buffer(chunk);
    gp_statistics *const statistics = &chunk->work.statistics;
    for (int i = 0; chunk->buffers_results && i < statistics->count; i++) {
        statistics->outputs[i].data = chunk->buffer + chunk->results_at[i];
        if (chunk->source->gives_states)
            statistics->outputs[i].type = GPUPOOL_STATE;
    }
    statistics->has_state |= chunk->source->gives_states;
    statistics->accumulate &= !chunk->source->gives_states;
    return GPUPOOL_OK;
}

/* Whoever can read the operand in place gathers it. */
static gp_work gather_work(const array_chunk *chunk, int operand) {
    const gp_place place = chunk->source->places[operand];
    const bool on_device = place.kind == GP_DEVICE;
    return (gp_work){
        .task.kind = GP_TASK_GATHER,
        .task.role = on_device ? GP_ROLE_DOWNLOAD : GP_ROLE_COMPUTE,
        .task.gather = {&chunk->box, operand, chunk->buffer + (operand == GP_Y ? chunk->y_at : 0)},
        .worker = on_device ? place.worker : GP_ANY_HOST,
        .node = -1,
        .feeds_gpu = true,
    };
}

static gp_work stage_offsets(const array_job *self, array_chunk *chunk) {
    const gp_operand to = {chunk->buffer, 0, {GP_PINNED, -1}};
    const gp_operand from = {(char *)chunk->work.offsets, 0, self->offsets_place};
    chunk->work.offsets = chunk->buffer;
    return gp_copy_work(self->pipeline.sched, &to, &from, offsets_bytes(&chunk->work), 1,
                        GP_ANY_HOST);
}

static gp_work reduce_work(const array_job *self, const array_chunk *chunk) {
    const gp_place pinned[] = {{GP_PINNED, -1}, {GP_PINNED, -1}};
    return gp_array_task_work(self->pipeline.sched, &chunk->work,
                              chunk->source->staged ? pinned : chunk->source->places, chunk->bytes,
                              chunk->base.window->executor);
}

/* Once the totals are complete, their results go into the chunk's buffer. */
static gp_data_error merge(array_job *self, array_chunk *chunk) {
    const gp_statistics *const wanted = &self->work.statistics;
    const size_t groups = (size_t)chunk->work.box.group_count;
    totals *const sums = chunk->totals;
    gp_data_error error = {0, 0};
    sums->missing -= chunk->length;
    for (int i = 0; i < wanted->count && !error.fault_and_position; i++) {
        gp_state *const states = sums->states + (size_t)i * groups;
        const gp_state *const parts = (const void *)(chunk->buffer + chunk->results_at[i]);
        gpupool_output output = wanted->outputs[i];
        output.data = chunk->buffer + rounded_at(self, chunk, i);
        for (size_t group = 0; group < groups; group++)
            gp_state_merge(&states[group], &parts[group]);
        if (sums->missing == 0)
            error = gp_states_round(states, groups, output, wanted, chunk->work.first_name);
    }
    if (sums->missing > 0) {
        chunk->next_output = wanted->count;
        return error;
    }
    if (sums == self->list_totals && self->work.keys.given)
        gp_array_end_round(self);
    LIST_REMOVE(sums, link);
    free(sums);
    return error;
}

/* Copies between the outputs and the chunk's buffer, in the direction of its step. Returns false
 * once all are done, and else gives the next copy that takes a task. */
static bool copy_next_output(const array_job *self, array_chunk *chunk, gp_work *work) {
    const bool fetches = chunk->next_step == FETCH_OUTPUTS;
    while (chunk->buffers_results && chunk->next_output < self->work.statistics.count) {
        const int i = chunk->next_output++;
        const gpupool_output output = self->work.statistics.outputs[i];
        const size_t size = gp_output_size(output.type);
        const size_t bytes = (size_t)chunk->work.box.group_count * size;
        const gp_operand outside = {(char *)output.data + chunk->first_output * size, 0,
                                    self->output_places[i]};
        const gp_operand inside = {chunk->buffer + rounded_at(self, chunk, i), 0, {GP_PINNED, -1}};
        const gp_operand *const to = fetches ? &inside : &outside;
        const gp_operand *const from = fetches ? &outside : &inside;
        if (outside.place.kind == GP_DEVICE ||
            (outside.place.kind == GP_PAGEABLE && bytes > GP_SHORT_COPY_BYTES)) {
            *work = gp_copy_work(self->pipeline.sched, to, from, bytes, 1, GP_ANY_HOST);
            return true;
        }
        memcpy(to->address, from->address, bytes);
    }
    chunk->next_output = 0;
    return false;
}

static bool succeeds(gpupool_job *job, gpupool_status status) {
    if (status != GPUPOOL_OK)
        gp_job_fail(job, status);
    return status == GPUPOOL_OK;
}

static bool takes_step(const array_job *self, const array_chunk *chunk, chunk_step step) {
    if (step == GATHER_X || step == GATHER_Y)
        return chunk->source->staged && (step == GATHER_X || gp_has_y(&chunk->work));
    if (step == FETCH_OUTPUTS)
        return self->work.statistics.accumulate;
    return step != STAGE_OFFSETS || chunk->stages_offsets;
}

bool gp_array_advance(gpupool_job *job, void *state, gp_chunk *base, gp_work *work) {
    array_job *const self = state;
    array_chunk *const chunk = (array_chunk *)base;
    if (chunk->next_step == PREPARE) {
        chunk->next_step++;
        if (!succeeds(job, prepare(self, chunk)))
            return false;
    }
    while (!takes_step(self, chunk, chunk->next_step))
        chunk->next_step++;
    if (chunk->next_step == FETCH_OUTPUTS) {
        if (copy_next_output(self, chunk, work))
            return true;
        chunk->next_step++;
    }
    const chunk_step step = chunk->next_step;
    if (step < COPY_OUTPUTS)
        chunk->next_step++;
    if (step == GATHER_X || step == GATHER_Y)
        *work = gather_work(chunk, step == GATHER_X ? GP_X : GP_Y);
    else if (step == STAGE_OFFSETS)
        *work = stage_offsets(self, chunk);
    else if (step == REDUCE)
        *work = reduce_work(self, chunk);
    if (step == MERGE) {
        gp_data_error error = work->task.array.error;
        if (chunk->totals && !error.fault_and_position)
            error = merge(self, chunk);
        if (!succeeds(job, self->scalar ? gp_scalar_error_check(error)
                                        : gp_data_error_check(error, gp_data_bound(&self->work))))
            return false;
    }
    return step < MERGE || copy_next_output(self, chunk, work);
}
