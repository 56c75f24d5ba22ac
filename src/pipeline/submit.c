/* Making a plan into a job. */
#include "pipeline/pipeline.h"

#include "accumulator.h"

#include <stdlib.h>

/* The state of a reduction that is one task. The task itself writes any device_result. */
typedef struct one_reduction {
    gpupool_result *result;
    gpupool_route route;
    gp_timing timing;
    int64_t busy_ns;
} one_reduction;

_Static_assert(sizeof(one_reduction) <= GP_JOB_STATE_BYTES, "the state must fit in its job");

static void note_busy_time(gpupool_job *job, void *state, size_t index, int64_t busy_ns) {
    (void)job;
    (void)index;
    ((one_reduction *)state)->busy_ns = busy_ns;
}

static void finish_one_reduction(gpupool_job *job, void *state) {
    const one_reduction *const self = state;
    const gp_reduce_task *const task = &gp_job_work(job, 0)->task.reduce;
    if (gp_job_status(job) != GPUPOOL_OK)
        return;
    if (task->outcome.status != GPUPOOL_OK) {
        gp_job_fail(job, gp_outcome_check(task->outcome));
        return;
    }
    gp_reduction_write(
        &(gp_reduction){.formula = task->formula, .route = self->route, .result = self->result},
        task->outcome, NULL);
    gp_timing_finish(&self->timing, self->busy_ns);
}

static gpupool_status submit_one_reduction(gp_sched *sched, const gp_plan *plan,
                                           const gp_request *request) {
    static const gp_job_type type = {.work_ended = note_busy_time, .finish = finish_one_reduction};
    const gp_reduction *const reduction = plan->reduction;
    const gp_formula formula = reduction->formula;
    const gp_span *const span = plan->spans;
    const bool may_overflow = formula.op == GPUPOOL_SUM && gp_is_integer_type(formula.type);
    one_reduction state = {reduction->result, reduction->route, reduction->timing, 0};
    gp_work work = gp_reduce_work(sched, formula, span->operands, span->bytes, span->executor);
    work.task.reduce.result = reduction->device_result;
    return gp_job_submit(sched,
                         &(gp_job_spec){.type = &type,
                                        .state = &state,
                                        .state_size = sizeof state,
                                        .work = &work,
                                        .linkable = !reduction->result && !may_overflow},
                         request);
}

static gpupool_status submit_one_copy(gp_sched *sched, const gp_span *span,
                                      const gp_request *request) {
    const gp_work work = gp_copy_work(sched, &span->operands[GP_TO], &span->operands[GP_FROM],
                                      span->bytes, span->rows, span->executor);
    return gp_job_submit(sched, &(gp_job_spec){.work = &work, .linkable = true}, request);
}

static bool needs_hosts(const gp_sched *sched, const gp_span *span) {
    return !gp_runs_on_gpu(sched, span->executor) || span->operands[0].place.kind == GP_PAGEABLE ||
           ((span->operands[1].address || span->entries) &&
            span->operands[1].place.kind == GP_PAGEABLE);
}

/* Fails if the executor is a faulted GPU, and starts the host workers if they are needed. */
static gpupool_status prepare_workers(gp_sched *sched, int executor, bool hosts_needed) {
    const int worker = executor == GP_ANY_GPU ? gp_sched_least_loaded_gpu(sched) : executor;
    const gpupool_status status = gp_sched_check_health(sched, worker);
    return status == GPUPOOL_OK && hosts_needed ? gp_sched_need_hosts(sched) : status;
}

gpupool_status gp_plan_submit(gp_sched *sched, gp_staging *staging, const gp_plan *plan,
                              const gp_request *request) {
    gpupool_status status = GPUPOOL_OK;
    for (size_t i = 0; i < plan->span_count && status == GPUPOOL_OK; i++)
        status =
            prepare_workers(sched, plan->spans[i].executor, needs_hosts(sched, &plan->spans[i]));
    if (status != GPUPOOL_OK)
        return status;
    if (plan->one_task)
        return plan->reduction ? submit_one_reduction(sched, plan, request)
                               : submit_one_copy(sched, plan->spans, request);
    gp_job_spec spec;
    status =
        gp_split_describe(sched, staging, plan, request->options.priority == GPUPOOL_URGENT, &spec);
    return status != GPUPOOL_OK ? status : gp_job_submit(sched, &spec, request);
}

/* ---- Array reductions ---- */

/* The state of an array reduction that is one task is its gp_array_work. */
static void finish_one_array(gpupool_job *job, void *state) {
    const gp_array_work *const work = state;
    if (gp_job_status(job) != GPUPOOL_OK)
        return;
    const gpupool_status status =
        gp_data_error_check(gp_job_work(job, 0)->task.array.error, gp_data_bound(work));
    if (status != GPUPOOL_OK)
        gp_job_fail(job, status);
}

static bool may_meet_bad_data(const gp_array_work *work) {
    bool may = work->offsets || work->keys.given;
    for (int i = 0; i < work->statistics.count; i++) {
        const gpupool_output output = work->statistics.outputs[i];
        may |= gp_is_integer_type(output.type) &&
               gp_statistic_of(output.op).result == GP_RESULT_LIKE_INPUT;
    }
    return may;
}

static gpupool_status submit_one_array(gp_sched *sched, const gp_array_job_plan *plan,
                                       const gp_request *request) {
    static const gp_job_type type = {.finish = finish_one_array};
    const gp_array_source *const source = plan->sources;
    gp_array_work *const state = malloc(sizeof *state);
    if (!state)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for an array reduction");
    *state = plan->work;
    const gp_work work =
        gp_array_task_work(sched, state, source->places, source->bytes, source->executor);
    return gp_job_submit(
        sched,
        &(gp_job_spec){
            .type = &type, .state = state, .work = &work, .linkable = !may_meet_bad_data(state)},
        request);
}

gpupool_status gp_array_plan_submit(gp_sched *sched, gp_staging *staging, gp_array_job_plan *plan,
                                    const gp_request *request) {
    gpupool_status status = GPUPOOL_OK;
    for (size_t i = 0; i < plan->source_count && status == GPUPOOL_OK; i++)
        status = prepare_workers(sched, plan->sources[i].executor, plan->needs_hosts);
    if (status != GPUPOOL_OK)
        return status;
    if (plan->one_task)
        return submit_one_array(sched, plan, request);
    gp_job_spec spec;
    status =
        gp_array_describe(sched, staging, plan, request->options.priority == GPUPOOL_URGENT, &spec);
    return status != GPUPOOL_OK ? status : gp_job_submit(sched, &spec, request);
}
