#include "reduce/job.h"

#include "core/measure.h"
#include "core/pools.h"
#include "core/room.h"

#include <inttypes.h>
#include <string.h>

/* Buffers up to the size of a piece fit in the reserve that run_host_room leaves. */
static const size_t LARGE_BUFFER_BYTES = (size_t)ARRAY_PIECE_ELEMENTS * LARGEST_ELEMENT;

bool job_open_arrays(reduce_job *job, const array_entry *x, const array_entry *y) {
    array_close(&job->x);
    array_close(&job->y);
    return array_open(job->run, &job->x_file, x, &job->x) &&
           (!y || array_open(job->run, &job->y_file, y, &job->y));
}

bool job_finish_arrays(reduce_job *job) {
    return array_skip(job->run, &job->x, UINT64_MAX) &&
           (!job_is_dot(job) || array_skip(job->run, &job->y, UINT64_MAX));
}

gpupool_type job_value_type(const reduce_job *job) {
    const gpupool_op op = job->request.op;
    const gpupool_type x = job->x.layout.type;
    const gpupool_type y = job_is_dot(job) ? job->y.layout.type : x;
    if (job->request.out_type != NO_TYPE)
        return (gpupool_type)job->request.out_type;
    if (op == GPUPOOL_COUNT)
        return GPUPOOL_I64;
    const bool keeps_integers =
        op == GPUPOOL_SUM || op == GPUPOOL_ASUM || op == GPUPOOL_DOT || job_picks_element(job);
    if (!keeps_integers || !type_is_integer(x) || !type_is_integer(y))
        return GPUPOOL_F64;
    const bool is_unsigned = TYPES[x].kind == KIND_UNSIGNED && TYPES[y].kind == KIND_UNSIGNED;
    return is_unsigned && (x == GPUPOOL_U64 || y == GPUPOOL_U64) ? GPUPOOL_U64 : GPUPOOL_I64;
}

gpupool_type job_result_type(const reduce_job *job) {
    return job_gives_index(job) ? GPUPOOL_I64 : job_value_type(job);
}

/* Null after failing the run. The pool starts late, so that a mistake in the files is reported
 * without waiting for CUDA. */
static gpupool *job_pool(reduce_job *job) {
    static const gpupool_gpu_use uses[] = {[GPUPOOL_ROUTE_AUTO] = GPUPOOL_GPUS_AUTO,
                                           [GPUPOOL_ROUTE_HOST] = GPUPOOL_GPUS_NONE,
                                           [GPUPOOL_ROUTE_GPU] = GPUPOOL_GPUS_REQUIRED};
    if (!job->pool) {
        const double before = wall_seconds();
        job->pool = run_open_pool(job->run, GPUPOOL_CONFIG(.gpus = uses[job->request.route]));
        job->started += wall_seconds() - before;
    }
    return job->pool;
}

void *job_allocate(reduce_job *job, size_t bytes) {
    bench_run *const run = job->run;
    const bool pinned = job->request.route == GPUPOOL_ROUTE_GPU;
    if (!job_pool(job))
        return NULL;
    if (bytes > LARGE_BUFFER_BYTES && bytes > run_host_room(run)) {
        run_fail(run, "memory is too short for a buffer of %s; %s",
                 run_quantity(run, (double)bytes, UNIT_BYTES),
                 pinned ? "--on host reads the files in place"
                        : "keys of 32 or 64 bits are read in place");
        return NULL;
    }
    if (!pinned)
        return run_allocate(run, bytes, 1);
    void *memory = NULL;
    run_check(run,
              gpupool_alloc(job->pool, GPUPOOL_ALLOCATION(.bytes = bytes, .kind = GPUPOOL_PINNED),
                            &memory));
    return memory;
}

bool job_allocate_pinned(reduce_job *job, const array_reader *array, size_t count, void **pinned) {
    if (job->request.route != GPUPOOL_ROUTE_GPU)
        return true;
    *pinned = job_allocate(job, count * type_size(array->layout.type));
    return *pinned != NULL;
}

void copy_if_pinned(void *pinned, gpupool_array *view) {
    const size_t count = (size_t)view->shape[0] * (view->rank == 2 ? (size_t)view->shape[1] : 1);
    if (pinned)
        view->data = memcpy(pinned, view->data, count * type_size(view->type));
}

bool job_reduce(reduce_job *job, const gpupool_array_reduction *reduction, gpupool_type type,
                void *data) {
    gpupool_array_reduction whole = *reduction;
    whole.outputs = &(gpupool_output){job->request.op, type, data};
    whole.output_count = 1;
    whole.correction = job->request.correction;
    whole.skip_nan = job->request.skip_nan;
    whole.route = job->request.route;
    return job_pool(job) &&
           job_check(job, job->x.label, gpupool_reduce_array(job->pool, &whole, &job->route));
}

bool job_check(const reduce_job *job, const char *label, gpupool_status status) {
    const char *const op = OP_NAMES[job->request.op];
    if (status == GPUPOOL_ERROR_EMPTY)
        return run_reject(job->run,
                          "%s: a group of integers is empty, so it has no %s; with --out-type f64 "
                          "it gives NaN",
                          label, op);
    if (status == GPUPOOL_ERROR_OVERFLOW)
        return run_reject(job->run,
                          "%s: overflow: the %s does not fit 64 bits; --out-type f64 rounds it",
                          label, op);
    return run_check(job->run, status);
}

void job_progress(const reduce_job *job, uint64_t done) {
    const array_reader *const x = &job->x;
    if (x->counted && x->layout.count > 0)
        run_progress(job->run, "%.0f%% of %s", 100 * (double)done / (double)x->layout.count,
                     x->label);
    else
        run_progress(job->run, "%" PRIu64 " elements of %s", done, x->label);
}
