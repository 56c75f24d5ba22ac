/* Running a split job. Everything here happens under the scheduler's lock. */
#include "route/split.h"

#include <stdlib.h>

enum {
    NEAR_LOOKAHEAD = 64,
    /* A chunk's steps: stage one operand, stage the other, do the work. */
    WORK_STEP = 2
};

static gp_split_plan *plan_of(const gp_strand *strand) {
    return strand->part.job->plan;
}

static bool has_work(const gp_strand *strand, const gp_span *span) {
    return span->row < span->rows &&
           gp_span_is_for(strand->part.job->sched, span, strand->executor);
}

static gp_span *find_span(gp_strand *strand) {
    const gp_split_plan *const plan = plan_of(strand);
    while (strand->first_open < plan->span_count &&
           !has_work(strand, &plan->spans[strand->first_open]))
        strand->first_open++;
    if (strand->first_open == plan->span_count)
        return NULL;
    gp_span *const first = &plan->spans[strand->first_open];
    const size_t left = plan->span_count - strand->first_open;
    for (size_t i = 0; plan->near_first && i < left && i < NEAR_LOOKAHEAD; i++)
        if (first[i].node == strand->node && has_work(strand, first + i))
            return first + i;
    return first;
}

/* A host worker borrows from the GPU whose memory it reads. */
static int choose_lender(const gp_strand *strand, const gp_span *span) {
    if (!gp_span_is_staged(span))
        return -1;
    if (gp_sched_is_gpu(strand->part.job->sched, strand->executor))
        return strand->executor;
    return span->operands[span->staged[0] ? 0 : 1].place.worker;
}

/* A chunk is whole rows, or a piece of one that is longer than a chunk. */
static bool claim(gp_strand *strand) {
    gp_span *const span = find_span(strand);
    if (!span)
        return false;
    const size_t bytes_left = span->bytes - span->offset;
    const size_t rows_left = span->rows - span->row;
    const size_t rows = span->bytes < span->chunk ? span->chunk / span->bytes : 1;
    strand->span = span;
    strand->bytes = bytes_left < span->chunk ? bytes_left : span->chunk;
    strand->rows = rows < rows_left ? rows : rows_left;
    strand->first_index =
        span->first_index + span->offset / gp_type_size(plan_of(strand)->reduction.formula.type);
    strand->step = 0;
    strand->lender = choose_lender(strand, span);
    for (int i = 0; i < 2; i++) {
        strand->operands[i] = span->operands[i];
        if (span->operands[i].address)
            strand->operands[i].address += span->row * span->operands[i].pitch + span->offset;
    }
    span->offset += strand->bytes;
    if (span->offset == span->bytes) {
        span->offset = 0;
        span->row += strand->rows;
    }
    return true;
}

/* Host copies that feed or empty a staging buffer go first, and to a thread near it. */
static void aim_copy(gp_strand *strand, const gp_operand *to, const gp_operand *from,
                     bool streaming) {
    const gp_split_plan *const plan = plan_of(strand);
    gp_part *const part = &strand->part;
    gp_aim_copy(plan->router, part, to, from, strand->bytes, strand->rows,
                strand->buffer ? GP_ANY_HOST : strand->executor);
    part->task.copy.streaming = streaming;
    part->pressing = strand->buffer != NULL;
    part->node =
        strand->buffer ? plan->router->sched->workers[strand->lender].node : strand->span->node;
}

static void aim_staging(gp_strand *strand, int operand) {
    const bool second_half = operand == 1 && strand->span->staged[0];
    const gp_operand staged = {
        strand->buffer + (second_half ? GP_STAGING_BYTES / 2 : 0), strand->bytes, {GP_PINNED, -1}};
    aim_copy(strand, &staged, &strand->operands[operand], true);
    strand->operands[operand] = staged;
}

static void aim_work(gp_strand *strand) {
    const gp_split_plan *const plan = plan_of(strand);
    if (!plan->reduces) {
        aim_copy(strand, &strand->operands[GP_TO], &strand->operands[GP_FROM], plan->large);
        return;
    }
    gp_aim_reduction(plan->router, &strand->part, plan->reduction.formula, strand->operands,
                     strand->bytes, strand->executor);
    strand->part.task.reduce.unrounded = true;
    /* Two lanes take turns, so that one copies while the other's kernel runs. */
    strand->part.task.reduce.lands = gp_span_lands(strand->span);
    strand->part.sidelong = strand->part.task.reduce.lands && (strand - plan->strands) % 2 == 1;
    strand->part.node = strand->span->node;
}

static void take_step(gp_strand *strand) {
    while (strand->step < WORK_STEP && !strand->span->staged[strand->step])
        strand->step++;
    if (strand->step < WORK_STEP)
        aim_staging(strand, strand->step);
    else
        aim_work(strand);
    strand->step++;
    gp_part_enqueue(&strand->part);
}

/* The buffer goes to the strand that has waited longest, so that jobs take turns. */
static void return_buffer(gp_strand *strand) {
    gp_staging *const staging = &plan_of(strand)->router->staging[strand->lender];
    gp_strand *const next = (gp_strand *)TAILQ_FIRST(&staging->waiting);
    if (next) {
        next->buffer = strand->buffer;
        take_step(next);
    } else {
        staging->spare[staging->spare_count++] = strand->buffer;
    }
    strand->buffer = NULL;
}

static void next_chunk(gp_strand *strand) {
    if (!claim(strand))
        return;
    if (strand->lender >= 0) {
        gp_staging *const staging = &plan_of(strand)->router->staging[strand->lender];
        if (staging->spare_count == 0) {
            gp_part_park(&strand->part, &staging->waiting);
            return;
        }
        strand->buffer = staging->spare[--staging->spare_count];
    }
    take_step(strand);
}

static void begin(gpupool_job *job) {
    gp_split_plan *const plan = job->plan;
    for (size_t i = 0; i < plan->strand_count; i++)
        next_chunk(&plan->strands[i]);
}

static void advance(gp_part *part) {
    gp_split_plan *const plan = part->job->plan;
    gp_strand *const strand = (gp_strand *)part;
    const bool going = part->job->status == GPUPOOL_OK;
    if (part == &part->job->part)
        return;
    if (going && strand->step <= WORK_STEP) {
        take_step(strand);
        return;
    }
    if (going && plan->reduces)
        gp_partial_merge(plan->reduction.formula, &plan->total, part->task.reduce.partial,
                         strand->first_index);
    if (strand->buffer)
        return_buffer(strand);
    if (going)
        next_chunk(strand);
}

static void conclude(gpupool_job *job) {
    gp_split_plan *const plan = job->plan;
    if (plan->reduces)
        gp_conclude_reduction(plan->router, job, &plan->reduction, &plan->total);
    if (job->open_parts > 0)
        return;
    job->part.sibling = NULL;
    job->plan = NULL;
    free(plan);
}

const gp_job_kind gp_split_kind = {.begin = begin, .advance = advance, .conclude = conclude};
