/* The chunks of an array reduction, and the steps that each takes.
 *
 * A chunk that has whole groups writes their results. One that has a part of each gives states,
 * which are merged into totals and rounded by the chunk that completes them. What the executor
 * cannot reach passes through the chunk's buffer, in either direction. */
#ifndef GP_ARRAY_CHUNK_H
#define GP_ARRAY_CHUNK_H

#include "pipeline/pipeline.h"

typedef enum chunk_step {
    PREPARE,
    GATHER_X,
    GATHER_Y,
    STAGE_OFFSETS,
    FETCH_OUTPUTS, /* what they hold, if the results are added to that */
    REDUCE,
    MERGE,
    COPY_OUTPUTS
} chunk_step;

/* The states of some groups, one output after another, while their parts come in. */
typedef struct totals {
    LIST_ENTRY(totals) link;
    uint64_t missing; /* positions of each group */
    gp_state states[];
} totals;

/* A source, and where its next chunk starts. */
typedef struct source_cursor {
    gp_array_source source;
    uint64_t group;
    uint64_t position;
    totals *totals; /* of the groups from `group` on, once their first part is claimed */
    bool done;
} source_cursor;

typedef struct array_chunk {
    gp_chunk base;
    const gp_array_source *source;
    gp_array_work work;
    gp_box box;      /* its elements where they lie */
    size_t bytes;    /* of those */
    uint64_t length; /* the positions of each group */
    uint64_t first_output;
    totals *totals;
    chunk_step next_step;
    int next_output;

    /* Its buffer has its table, offsets or gathered operands, and then any results. */
    bool stages_offsets;
    bool buffers_results;
    size_t y_at;
    size_t results_at[GPUPOOL_MAX_OUTPUTS + 1];
    char *buffer;
    char *own_buffer; /* from malloc, for the states of a chunk that involves no GPU */
    size_t own_bytes;
} array_chunk;

typedef struct array_job {
    gp_pipeline pipeline;
    gp_array_work work;
    gp_place output_places[GPUPOOL_MAX_OUTPUTS];
    gp_place offsets_place;
    source_cursor *cursors;
    size_t source_count;
    LIST_HEAD(, totals) open_totals;
    totals *list_totals; /* of a list whose arrays all have parts of the same groups */
    bool has_new_round;  /* such a list with keys has gone on to its next groups */
    gp_scalar_outputs *scalar;
} array_job;

static inline size_t offsets_bytes(const gp_array_work *work) {
    return (size_t)(work->box.group_count + 1) * gp_type_size(work->offset_type);
}

/* Where the rounded results of an output lie in a chunk's buffer. They take the place of any
 * states, unless they must be fetched before those are made. */
static inline size_t rounded_at(const array_job *self, const array_chunk *chunk, int output) {
    const bool follows_states = chunk->source->gives_states && self->work.statistics.accumulate;
    return chunk->results_at[output] +
           (follows_states ? (size_t)chunk->work.box.group_count * sizeof(gp_state) : 0);
}

/* Lets a list with keys go on to its next groups, as the totals of the last ones are complete. */
void gp_array_end_round(array_job *self);

/* The gp_chunk_steps of an array_job, from array_claim.c and array_steps.c. */
bool gp_array_claim(void *state, gp_chunk *base);
bool gp_array_advance(gpupool_job *job, void *state, gp_chunk *base, gp_work *work);

#endif
