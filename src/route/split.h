/* A job that is done in chunks.
 *
 * It has a few strands for each worker. A strand claims a chunk, takes it through its steps, and
 * claims the next, so faster workers do more and memory does not grow with the job. */
#ifndef GP_SPLIT_H
#define GP_SPLIT_H

#include "route/route.h"

typedef struct gp_strand {
    gp_part part; /* first, so that a part leads back to its strand */
    int executor; /* a worker or GP_ANY_HOST */
    int node;
    size_t first_open; /* no earlier span has work for it */

    /* The chunk in hand. */
    const gp_span *span;
    gp_operand operands[2];
    size_t bytes;
    size_t rows;
    uint64_t first_index;
    int step;
    int lender; /* the GPU worker whose staging buffer it needs, or -1 */
    char *buffer;
} gp_strand;

/* The scheduler's lock guards it once the job is accepted. */
typedef struct gp_split_plan {
    gp_router *router;
    bool reduces;
    bool near_first; /* the spans' nodes are known */
    bool large;      /* too large for the CPU's caches */
    gp_reduction_plan reduction;
    gp_partial total;
    gp_span *spans;
    size_t span_count;
    size_t strand_count;
    gp_strand strands[];
} gp_split_plan;

static inline bool gp_span_is_staged(const gp_span *span) {
    return span->staged[0] || span->staged[1];
}

/* Whether a GPU would copy a reduction's chunks to its own memory before it reads them. */
static inline bool gp_span_lands(const gp_span *span) {
    const gp_operand *const y = &span->operands[GP_Y];
    return span->operands[GP_X].place.kind == GP_PINNED &&
           (!y->address || y->place.kind == GP_PINNED);
}

static inline bool gp_span_is_for(const gp_sched *sched, const gp_span *span, int executor) {
    return span->executor == executor ||
           (span->executor == GP_ANY_GPU && gp_sched_is_gpu(sched, executor));
}

extern const gp_job_kind gp_split_kind;

#endif
