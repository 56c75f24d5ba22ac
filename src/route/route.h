/* Who does which part of a copy or a reduction. */
#ifndef GP_ROUTE_H
#define GP_ROUTE_H

#include "memory/memory.h"
#include "route/cost.h"

/* One GPU worker's pinned buffers. The scheduler's lock guards them. */
typedef struct gp_staging {
    char *spare[GP_STAGING_BUFFERS];
    int spare_count;
    gp_part_queue waiting;
    atomic_bool widened; /* without the lock: the rest of the buffers have been asked for */
} gp_staging;

typedef struct gp_router {
    gp_sched *sched;
    gp_memory *memory;
    gp_staging *staging;      /* for each GPU worker */
    atomic_uchar *peer_paths; /* for each pair of GPU workers: 1 + the path, or 0 until checked */
    pthread_mutex_t peer_lock;
    gp_costs costs;
} gp_router;

/* Memory as one pool sees it. */
typedef struct gp_place {
    gp_memory_kind kind;
    int worker; /* the GPU worker that serves device or managed memory; else -1 */
} gp_place;

/* The workers that would suit a job, or -1: the one that it names, and one that it follows. */
typedef struct gp_preference {
    int named;
    int followed;
} gp_preference;

/* Rows of bytes. */
typedef struct gp_operand {
    char *address; /* null for the y of a reduction that has none */
    size_t pitch;
    gp_place place;
} gp_operand;

enum {
    GP_X = 0,
    GP_Y = 1,
    GP_FROM = 0,
    GP_TO = 1
};

/* A stretch of a job whose two operands each lie in one place. */
typedef struct gp_span {
    gp_operand operands[2];
    size_t bytes; /* of a row; never 0 */
    size_t rows;
    uint64_t first_index;
    int executor;   /* a worker, GP_ANY_HOST or GP_ANY_GPU */
    bool staged[2]; /* the operand is read through a staging buffer */

    /* The split's own. */
    int node;
    size_t chunk;
    size_t row; /* the next chunk starts here */
    size_t offset;
} gp_span;

/* A checked reduction whose memory has been located. */
typedef struct gp_reduction_plan {
    gp_formula formula;
    gpupool_route route;
    gpupool_result *result;
    gpupool_partial *partial;
    void *device_result;
    gp_place result_place;
} gp_reduction_plan;

/* router.c */

gpupool_status gp_router_init(gp_router *router, gp_sched *sched, gp_memory *memory);
/* Once the GPU workers have started. */
void gp_router_open(gp_router *router);
/* Gives a GPU worker the rest of its staging buffers, if there is memory for them. */
void gp_router_widen_staging(gp_router *router, int worker);
void gp_router_destroy(gp_router *router);
/* Finds where `bytes` at `address` lie, and checks that they can be there. */
gpupool_status gp_route_locate(const gp_router *router, const char *name, const void *address,
                               size_t bytes, gp_preference preference, gp_place *place);
/* Whether a worker, or any of those that a stand-in index means, can use the memory in place. */
bool gp_route_reaches(const gp_router *router, int executor, gp_place place);
gpupool_status gp_route_peer_path(gp_router *router, int from, int to, gpupool_peer_path *path);

/* copy.c */

/* Makes `job` the copy of the spans, whose operands are filled in. */
gpupool_status gp_route_copy(gp_router *router, gpupool_job *job, gp_span *spans, size_t count,
                             int named_worker);
/* Aims a part at a copy that one engine can do: a GPU's if it has an end, else `host`. */
void gp_aim_copy(const gp_router *router, gp_part *part, const gp_operand *to,
                 const gp_operand *from, size_t bytes, size_t rows, int host);

/* reduce.c */

/* Makes `job` the reduction of the spans, by plan.route for those in host memory. */
gpupool_status gp_route_reduction(gp_router *router, gpupool_job *job,
                                  const gp_reduction_plan *plan, gp_span *spans, size_t count,
                                  int named_worker);
/* Does it on the calling thread. */
gpupool_status gp_reduce_here(const gp_reduction_plan *plan, const gp_span *spans, size_t count);
/* Aims a part at a reduction of operands that the executor reaches. */
void gp_aim_reduction(const gp_router *router, gp_part *part, gp_formula formula,
                      const gp_operand *operands, size_t bytes, int executor);
/* Concludes a reduction that was done in chunks, under the scheduler's lock. It may queue the job's
 * own part, and is then called again. */
void gp_conclude_reduction(gp_router *router, gpupool_job *job, const gp_reduction_plan *plan,
                           const gp_partial *total);

/* split.c */

/* Makes `job` one that works through the spans in chunks: a reduction, or with no plan a copy. */
gpupool_status gp_split_job(gp_router *router, gpupool_job *job, const gp_reduction_plan *reduction,
                            const gp_span *spans, size_t count);

/* partial.c */

void gp_partial_export(gp_formula formula, const gp_partial *partial, gpupool_partial *to);
/* Turns an outcome's status into a message. */
gpupool_status gp_outcome_check(gp_outcome outcome);
gpupool_status gp_formula_check(gp_formula formula);

#endif
