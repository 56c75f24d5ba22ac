/* The way of a reduction: one task that rounds its own result if that can be, else in chunks whose
 * partial results are merged. */
#include "route/route.h"

#include "accumulator.h"
#include "host.h"

#include <string.h>

/* The most host memory that is not worth sharing out. */
enum {
    ONE_HOST_TASK_BYTES = 256 * 1024,
    ONE_GPU_TASK_BYTES = 4 * 1024 * 1024
};

static bool is_rounded(const gp_reduction_plan *plan) {
    return plan->result || plan->device_result;
}

static void write_result(gp_formula formula, gp_outcome outcome, gpupool_route route,
                         gpupool_result *result) {
    if (!result)
        return;
    *result = gp_outcome_result(formula, outcome);
    result->route = route;
}

/* The outputs that the host can write. */
static void write_outputs(const gp_reduction_plan *plan, gp_outcome outcome,
                          const gp_partial *total) {
    if (plan->partial)
        gp_partial_export(plan->formula, total, plan->partial);
    write_result(plan->formula, outcome, plan->route, plan->result);
    if (plan->result_place.kind != GP_DEVICE)
        gp_outcome_store(plan->formula, outcome, plan->device_result);
}

static gp_outcome round_total(const gp_reduction_plan *plan, const gp_partial *total) {
    return is_rounded(plan) ? gp_partial_round(plan->formula, total) : (gp_outcome){0};
}

static gpupool_status merge_here(const gp_reduction_plan *plan, const gp_span *spans,
                                 size_t count) {
    gp_partial total = {0};
    for (const gp_span *span = spans; span < spans + count; span++) {
        gp_partial partial;
        gp_host_reduce(plan->formula, span->operands[GP_X].address, span->operands[GP_Y].address,
                       span->bytes / gp_type_size(plan->formula.type), &partial);
        gp_partial_merge(plan->formula, &total, &partial, span->first_index);
    }
    const gp_outcome outcome = round_total(plan, &total);
    if (outcome.status == GPUPOOL_OK)
        write_outputs(plan, outcome, &total);
    return gp_outcome_check(outcome);
}

gpupool_status gp_reduce_here(const gp_reduction_plan *plan, const gp_span *spans, size_t count) {
    if (count != 1 || plan->partial || spans->first_index != 0)
        return merge_here(plan, spans, count);
    const gp_outcome outcome = gp_host_reduce_rounded(
        plan->formula, spans->operands[GP_X].address, spans->operands[GP_Y].address,
        spans->bytes / gp_type_size(plan->formula.type));
    if (outcome.status == GPUPOOL_OK)
        write_outputs(plan, outcome, NULL);
    return gp_outcome_check(outcome);
}

/* Returns whether the job has succeeded. */
static bool judge(gp_router *router, gpupool_job *job, gp_outcome outcome) {
    const gpupool_status status = gp_outcome_check(outcome);
    if (status != GPUPOOL_OK)
        gp_job_fail(job, status, gpupool_last_error());
    if (job->status == GPUPOOL_OK && job->trial_key != 0)
        gp_costs_record(&router->costs, (gp_trial){job->trial_key, job->trial_bytes},
                        router->sched->now_ns - job->submitted_ns);
    job->trial_key = 0;
    return job->status == GPUPOOL_OK;
}

void gp_conclude_reduction(gp_router *router, gpupool_job *job, const gp_reduction_plan *plan,
                           const gp_partial *total) {
    gp_part *const store = &job->part;
    if (job->status != GPUPOOL_OK)
        return;
    const gp_outcome outcome = round_total(plan, total);
    if (!judge(router, job, outcome))
        return;
    if (plan->result_place.kind != GP_DEVICE || store->task.kind == GP_TASK_COPY) {
        write_outputs(plan, outcome, total);
        return;
    }
    const gp_operand to = {plan->device_result, 0, plan->result_place};
    const gp_operand word = {NULL, 0, {GP_PINNED, -1}};
    gp_aim_copy(router, store, &to, &word, sizeof store->task.copy.word, 1, GP_ANY_HOST);
    gp_outcome_store(plan->formula, outcome, &store->task.copy.word);
    gp_part_enqueue(store);
}

static void conclude_one(gpupool_job *job) {
    const gp_reduce_task *const task = &job->part.task.reduce;
    if (job->status == GPUPOOL_OK && judge(job->subject, job, task->outcome))
        write_result(task->formula, task->outcome,
                     job->one_task ? GPUPOOL_ROUTE_GPU : GPUPOOL_ROUTE_HOST, job->result);
}

static const gp_job_kind one_reduction_kind = {.begin = gp_job_begin_part,
                                               .conclude = conclude_one};

static bool reads_pinned(const gp_operand *operands) {
    return operands[GP_X].place.kind == GP_PINNED ||
           (operands[GP_Y].address && operands[GP_Y].place.kind == GP_PINNED);
}

/* A kernel that reads host memory is bound by the link, so it takes the upload lane. */
void gp_aim_reduction(const gp_router *router, gp_part *part, gp_formula formula,
                      const gp_operand *operands, size_t bytes, int executor) {
    const bool over_link = gp_sched_is_gpu(router->sched, executor) && reads_pinned(operands);
    gp_part_aim(part, executor, GP_TASK_REDUCE, over_link ? GP_ROLE_UPLOAD : GP_ROLE_COMPUTE);
    part->task.reduce = (gp_reduce_task){
        .formula = formula,
        .x = operands[GP_X].address,
        .y = operands[GP_Y].address,
        .n = bytes / gp_type_size(formula.type),
    };
}

/* The worker of the operand that is hardest to move, or -1 if both are in host memory. */
static int resident_worker(const gp_span *span) {
    const gp_place x = span->operands[GP_X].place;
    const gp_place y = span->operands[GP_Y].place;
    return x.kind == GP_DEVICE || (x.worker >= 0 && y.kind != GP_DEVICE) ? x.worker : y.worker;
}

static int choose_executor(const gp_router *router, const gp_span *span, gpupool_route route,
                           int named_worker, bool alone) {
    const gp_sched *const sched = router->sched;
    if (named_worker >= 0)
        return named_worker;
    if (route != GPUPOOL_ROUTE_HOST && resident_worker(span) >= 0)
        return resident_worker(span);
    if (route != GPUPOOL_ROUTE_GPU)
        return GP_ANY_HOST;
    if (alone && span->bytes <= ONE_GPU_TASK_BYTES)
        return gp_sched_least_loaded(sched, 0, sched->gpu_count, -1);
    return GP_ANY_GPU;
}

static gpupool_status assign(gp_router *router, gp_span *span, int executor) {
    gp_sched *const sched = router->sched;
    gpupool_status status = gp_sched_need_worker(
        sched,
        executor == GP_ANY_GPU ? gp_sched_least_loaded(sched, 0, sched->gpu_count, -1) : executor);
    span->executor = executor;
    for (int i = 0; i < 2; i++) {
        const gp_operand *const operand = &span->operands[i];
        span->staged[i] = operand->address && !gp_route_reaches(router, executor, operand->place);
        if (status == GPUPOOL_OK && span->staged[i] && operand->place.kind == GP_PAGEABLE)
            status = gp_crew_need_hosts(sched);
    }
    return status;
}

static bool is_one_task(const gp_router *router, const gp_reduction_plan *plan,
                        const gp_span *span) {
    if (plan->partial || span->first_index != 0 || span->staged[GP_X] || span->staged[GP_Y] ||
        span->executor == GP_ANY_GPU ||
        (plan->device_result && !gp_route_reaches(router, span->executor, plan->result_place)))
        return false;
    if (!gp_sched_is_gpu(router->sched, span->executor))
        return span->bytes <= ONE_HOST_TASK_BYTES;
    return span->bytes <= ONE_GPU_TASK_BYTES || !reads_pinned(span->operands);
}

gpupool_status gp_route_reduction(gp_router *router, gpupool_job *job,
                                  const gp_reduction_plan *plan, gp_span *spans, size_t count,
                                  int named_worker) {
    gp_reduction_plan routed = *plan;
    routed.route = GPUPOOL_ROUTE_HOST;
    for (gp_span *span = spans; span < spans + count; span++) {
        const int executor = choose_executor(router, span, plan->route, named_worker, count == 1);
        const gpupool_status status = assign(router, span, executor);
        if (status != GPUPOOL_OK)
            return status;
        if (executor == GP_ANY_GPU || gp_sched_is_gpu(router->sched, executor))
            routed.route = GPUPOOL_ROUTE_GPU;
    }
    if (count == 0 && plan->route != GPUPOOL_ROUTE_AUTO)
        routed.route = plan->route;
    if (count != 1 || !is_one_task(router, plan, spans)) {
        job->part.task.kind = GP_TASK_REDUCE; /* until it stores the device result */
        return gp_split_job(router, job, &routed, spans, count);
    }

    const bool may_overflow =
        plan->formula.op == GPUPOOL_SUM && gp_is_integer_type(plan->formula.type);
    job->kind = &one_reduction_kind;
    job->subject = router;
    job->result = plan->result;
    job->home = spans->executor;
    job->one_task = routed.route == GPUPOOL_ROUTE_GPU;
    job->linkable = job->one_task && !plan->result && !may_overflow;
    gp_aim_reduction(router, &job->part, plan->formula, spans->operands, spans->bytes,
                     spans->executor);
    job->part.task.reduce.result = plan->device_result;
    return GPUPOOL_OK;
}
