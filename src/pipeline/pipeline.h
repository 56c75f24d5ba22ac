/* Running a plan: as one task, or in chunks that are staged, worked on and merged. */
#ifndef GP_PIPELINE_H
#define GP_PIPELINE_H

#include "pipeline/array_job.h"
#include "pipeline/chunks.h"

/* ---- submit.c ---- */

gpupool_status gp_plan_submit(gp_sched *sched, gp_staging *staging, const gp_plan *plan,
                              const gp_request *request);
gpupool_status gp_array_plan_submit(gp_sched *sched, gp_staging *staging, gp_array_job_plan *plan,
                                    const gp_request *request);

/* ---- array.c ---- */

/* Describes the job that does an array reduction in chunks. */
gpupool_status gp_array_describe(gp_sched *sched, gp_staging *staging, gp_array_job_plan *plan,
                                 bool urgent, gp_job_spec *spec);

/* ---- split.c ---- */

/* Describes the job that does a plan in chunks. */
gpupool_status gp_split_describe(gp_sched *sched, gp_staging *staging, const gp_plan *plan,
                                 bool urgent, gp_job_spec *spec);

/* ---- list.c ---- */

/* Where the next chunk of a list starts. */
typedef struct gp_entry_cursor {
    size_t entry;
    size_t offset; /* into an entry that is longer than a chunk */
} gp_entry_cursor;

/* The part of a list that one chunk takes. It is several whole entries, in `list`. If that is
 * empty, it is one entry or a piece of one, at `to` and `from`. */
typedef struct gp_entry_run {
    gp_copy_list list;
    size_t packed_bytes; /* of the list */
    char *to;
    char *from;
    size_t bytes;
} gp_entry_run;

/* The cursor must not be at the span's end. It moves past what is taken. */
gp_entry_run gp_take_entries(const gp_sched *sched, const gp_span *span, gp_entry_cursor *cursor);

/* ---- work.c ---- */

/* A copy that is one task. It goes to a GPU that has one of its ends, or else to `host`. */
gp_work gp_copy_work(const gp_sched *sched, const gp_operand *to, const gp_operand *from,
                     size_t bytes, size_t rows, int host);
/* A reduction of operands that the executor reaches. */
gp_work gp_reduce_work(const gp_sched *sched, gp_formula formula, const gp_operand *operands,
                       size_t bytes, int executor);
/* The same for an array reduction that reads `bytes`. The task points to `work`. */
gp_work gp_array_task_work(const gp_sched *sched, const gp_array_work *work, const gp_place *places,
                           size_t bytes, int executor);

/* ---- caller.c ---- */

/* Does a whole reduction of host memory on the calling thread. */
gpupool_status gp_reduce_on_caller(const gp_reduction *reduction, const gp_span *spans,
                                   size_t count);

/* ---- result.c ---- */

/* Rounds the total. The outcome is zero if the reduction has no rounded output. */
gp_outcome gp_reduction_round(const gp_reduction *reduction, const gp_partial *total);
/* Writes the outputs that the host can reach. `total` is read only if there is a partial. */
void gp_reduction_write(const gp_reduction *reduction, gp_outcome outcome, const gp_partial *total);
/* The `finish` of a job in chunks. If it must first store the result on a device, it starts that
 * work, and is then called again. */
void gp_reduction_finish(gpupool_job *job, const gp_pipeline *pipeline, gp_reduction *reduction,
                         gp_outcome outcome, const gp_partial *total);
/* Records the time of a reduction that has succeeded, if it is timed. Its workers were busy for
 * `busy_ns`. */
void gp_timing_finish(const gp_timing *timing, int64_t busy_ns);

/* The layout of a gpupool_partial. */
typedef struct gp_labelled_partial {
    uint32_t mark; /* GP_PARTIAL_MARK, or 0 if the whole partial is zero bytes */
    gp_formula formula;
    gp_partial partial;
} gp_labelled_partial;

enum {
    /* It changes whenever the layout does, so that other versions' bytes are refused. */
    GP_PARTIAL_MARK = 0x67700001
};

void gp_partial_export(gp_formula formula, const gp_partial *partial, gpupool_partial *to);

/* ---- scalar.c ---- */

/* Replaces the outputs of `statistics` with ones that point into `scalar`. */
void gp_scalar_bind(gp_scalar_outputs *scalar, gp_statistics *statistics);
/* Reads what those outputs have received. `total` is set only if the reduction has a partial. */
gp_outcome gp_scalar_outcome(const gp_scalar_outputs *scalar, gp_partial *total);

/* ---- messages.c: each returns the error's status, and sets the thread's message. ---- */

gpupool_status gp_outcome_check(gp_outcome outcome);
/* `bound` is what the offsets or keys may not exceed: the length of x, or key_count. */
gpupool_status gp_data_error_check(gp_data_error error, uint64_t bound);
/* The same for a reduction with one result, whose message names no group. */
gpupool_status gp_scalar_error_check(gp_data_error error);

#endif
