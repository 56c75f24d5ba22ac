/* Setting up and finishing the job that does an array reduction in chunks. */
#include "pipeline/array_chunk.h"

#include <stdlib.h>
#include <string.h>

/* A new round has chunks for every executor, and not only for the one whose work has ended. */
static void work_ended(gpupool_job *job, void *state, size_t index, int64_t busy_ns) {
    array_job *const self = state;
    gp_pipeline_work_ended(job, state, index, busy_ns);
    if (self->has_new_round) {
        self->has_new_round = false;
        gp_pipeline_begin(job, state);
    }
}

static void finish(gpupool_job *job, void *state) {
    array_job *const self = state;
    for (totals *open = LIST_FIRST(&self->open_totals), *next = NULL; open; open = next) {
        next = LIST_NEXT(open, link);
        free(open);
    }
    LIST_INIT(&self->open_totals);
    for (size_t i = 0; i < self->pipeline.chunk_count; i++) {
        array_chunk *const chunk = (array_chunk *)gp_pipeline_chunk(&self->pipeline, i);
        free(chunk->own_buffer);
        chunk->own_buffer = NULL;
    }
    if (self->scalar && gp_job_status(job) == GPUPOOL_OK) {
        gp_partial total;
        const gp_outcome outcome = gp_scalar_outcome(self->scalar, &total);
        gp_reduction_finish(job, &self->pipeline, &self->scalar->reduction, outcome, &total);
    }
}

static void free_state(void *state) {
    array_job *const self = state;
    free((void *)self->work.list.members);
    free((void *)self->work.list.layouts);
    free(self);
}

/* The job takes the plan's list, since copying a long one would take as long as checking it. */
static void keep_plan(array_job *self, gp_array_job_plan *plan) {
    self->work = plan->work;
    memcpy(self->output_places, plan->output_places, sizeof self->output_places);
    self->offsets_place = plan->offsets_place;
    self->cursors = self->pipeline.extra;
    self->source_count = plan->source_count;
    for (size_t i = 0; i < plan->source_count; i++)
        self->cursors[i].source = plan->sources[i];
    plan->members = NULL;
    plan->work.list.layouts = NULL;
    if (plan->scalar) {
        self->scalar = (gp_scalar_outputs *)(void *)(self->cursors + plan->source_count);
        *self->scalar = *plan->scalar;
        self->scalar->reduction.route = plan->route;
        gp_scalar_bind(self->scalar, &self->work.statistics);
    }
}

gpupool_status gp_array_describe(gp_sched *sched, gp_staging *staging, gp_array_job_plan *plan,
                                 bool urgent, gp_job_spec *spec) {
    static const gp_chunk_steps steps = {gp_array_claim, gp_array_advance};
    static const gp_job_type type = {gp_pipeline_begin, work_ended, gp_pipeline_abandon, finish,
                                     free_state};
    const gp_pipeline_setup setup = {
        .sched = sched,
        .staging = staging,
        .sizes = &plan->windows,
        .steps = &steps,
        .type = &type,
        .state_size = sizeof(array_job),
        .chunk_size = sizeof(array_chunk),
        .extra_bytes =
            plan->source_count * sizeof(source_cursor) + (plan->scalar ? sizeof *plan->scalar : 0),
        .urgent = urgent,
    };
    const gpupool_status status = gp_pipeline_describe(&setup, spec);
    if (status != GPUPOOL_OK)
        return status;
    keep_plan(spec->state, plan);
    for (size_t i = 0; i < plan->source_count; i++)
        for (int worker = 0; plan->sources[i].staged && worker < gp_sched_gpu_count(sched);
             worker++)
            if (gp_is_among(sched, worker, plan->sources[i].executor))
                gp_staging_prepare(staging, worker, plan->bytes);
    return GPUPOOL_OK;
}
