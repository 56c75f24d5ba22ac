/* What `poolbench reduce` was asked, the open arrays, and the way to the library. */
#ifndef POOLBENCH_REDUCE_JOB_H
#define POOLBENCH_REDUCE_JOB_H

#include "core/names.h"
#include "input/array_reader.h"

typedef struct reduce_request {
    gpupool_op op;
    gpupool_route route;
    int out_type; /* a gpupool_type, or NO_TYPE */
    bool skip_nan;
    double correction;
    const char *output_path; /* or null */
} reduce_request;

typedef struct reduce_job {
    bench_run *run;
    reduce_request request;
    array_file x_file;
    array_file y_file; /* y is open for a dot only */
    array_reader x;
    array_reader y;
    gpupool *pool;       /* null until it is needed */
    gpupool_route route; /* that the latest call took */
    double started;      /* in wall seconds; moved on by the time that the pool took to start */
} reduce_job;

static inline bool job_is_dot(const reduce_job *job) {
    return job->request.op == GPUPOOL_DOT;
}

static inline bool job_gives_index(const reduce_job *job) {
    return job->request.op == GPUPOOL_ARGMIN || job->request.op == GPUPOOL_ARGMAX;
}

static inline bool job_picks_element(const reduce_job *job) {
    return job->request.op == GPUPOOL_MIN || job->request.op == GPUPOOL_MAX || job_gives_index(job);
}

/* Opens the readers. `y` is null unless the job is a dot. */
bool job_open_arrays(reduce_job *job, const array_entry *x, const array_entry *y);

/* Reads what is left of them, so that a damaged end does not go unseen. */
bool job_finish_arrays(reduce_job *job);

/* The type of the statistic of the open arrays; for an index, that of the element it names. */
gpupool_type job_value_type(const reduce_job *job);

/* The same, but I64 for an index. */
gpupool_type job_result_type(const reduce_job *job);

/* Memory that the job's route can read in place, and that lasts as long as the run. Null after
 * failing the run. */
void *job_allocate(reduce_job *job, size_t bytes);

/* With offsets or keys, a GPU reads its input in place, which it cannot do from a file. For that
 * route this gives pinned memory for `count` elements of the array, and for the others null. */
bool job_allocate_pinned(reduce_job *job, const array_reader *array, size_t count, void **pinned);

/* Unless `pinned` is null, copies a contiguous vector or matrix there and points the view at it. */
void copy_if_pinned(void *pinned, gpupool_array *view);

/* Completes the reduction with the request and one output of `type` at `data`, and runs it. */
bool job_reduce(reduce_job *job, const gpupool_array_reduction *reduction, gpupool_type type,
                void *data);

/* True for GPUPOOL_OK. What is wrong with the data of `label` rejects the run. */
bool job_check(const reduce_job *job, const char *label, gpupool_status status);

/* Says that `done` of the elements of x have been reduced. */
void job_progress(const reduce_job *job, uint64_t done);

#endif
