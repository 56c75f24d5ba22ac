/* Who does which part of an array reduction. route/ makes the plan, and this folder runs it. */
#ifndef GP_ARRAY_JOB_H
#define GP_ARRAY_JOB_H

#include "exact.h"
#include "pipeline/plan.h"

/* Arrays that one executor reduces in the same way. A table is consecutive members of a list, which
 * one task takes where they lie. Any other source is one array, which is cut into chunks. */
typedef struct gp_array_source {
    gp_place places[2]; /* without a y, that of x twice */
    int executor;       /* a worker, GP_ANY_HOST or GP_ANY_GPU */
    bool staged;        /* its operands are gathered into a staging buffer first */
    bool is_table;
    uint32_t first_member;
    gp_list list; /* empty if the work is no list, or a list with keys that is taken whole */
    size_t bytes;
    size_t most_bytes;     /* that a table may grow to */
    uint64_t chunk_groups; /* the most groups of a chunk, */
    uint64_t chunk_length; /* and the most positions of each */
    bool gives_states;     /* its chunks are parts of groups, so their states are merged */
} gp_array_source;

/* The outputs through which an array reduction gives those of a gpupool_reduction. */
typedef struct gp_scalar_outputs {
    gp_reduction reduction;
    uint64_t first_index;
    uint64_t value;
    uint64_t index;
    gp_state state;
} gp_scalar_outputs;

typedef struct gp_array_job_plan {
    gp_array_work work;
    gp_member *members; /* those of the work's list, from malloc; a job takes them over */
    gp_place output_places[GPUPOOL_MAX_OUTPUTS];
    gp_place offsets_place;
    const gp_scalar_outputs *scalar; /* if not null, the work's outputs point into this */
    gpupool_route route;

    /* The route decides the rest. `sources` is from malloc. */
    gp_array_source *sources;
    size_t source_count;
    size_t source_capacity;
    size_t bytes;
    bool one_task;
    bool needs_hosts;
    gp_window_sizes windows;
} gp_array_job_plan;

enum {
    /* Results up to this size are copied to host memory at once, which is quicker than a task. */
    GP_SHORT_COPY_BYTES = 64 * 1024
};

static inline bool gp_has_y(const gp_array_work *work) {
    return (work->statistics.needs & GP_NEEDS_PRODUCTS) != 0;
}

/* The bytes of an element of x and of one of y together. */
static inline size_t gp_pair_size(const gp_array_work *work, const gpupool_type *types) {
    return gp_type_size(types[GP_X]) + (gp_has_y(work) ? gp_type_size(types[GP_Y]) : 0);
}

static inline bool gp_reaches_outputs(const gp_sched *sched, const gp_place *places, int count,
                                      int executor) {
    for (int i = 0; i < count; i++)
        if (!gp_reaches(sched, executor, places[i]))
            return false;
    return true;
}

#endif
