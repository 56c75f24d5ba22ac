/* Putting a batch on its stream, small tasks fused into one launch. */
#include "backend/cuda/engine.h"

#include <string.h>

enum {
    /* A copy kernel needs room on a multiprocessor, which a copy engine does not, so it has to
     * save a call to be worth it. */
    FEWEST_FUSED_COPIES = 2
};

_Static_assert(sizeof(gp_partial) <= (GP_PARTIAL_WEIGHT - 1) * (GP_TABLE_BYTES / GP_BATCH_WEIGHT),
               "a batch's table must hold its partial results");

/* A batch on its way to the stream. */
typedef struct launcher {
    gp_cuda_engine *engine;
    gp_cuda_lane *lane;
    gp_cuda_slot *slot;
    gp_batch *batch;
} launcher;

/* Counts a launch, and fails the tasks that shared it if it did not go out. */
static void launched(const launcher *self, gp_task *const *tasks, size_t count, const char *action,
                     cudaError_t error) {
    const gpupool_status status = gp_cuda_check(self->engine->device, action, error);
    self->batch->launches++;
    for (size_t i = 0; i < count && status != GPUPOOL_OK; i++)
        gp_batch_fail(self->batch, tasks[i], status);
}

static bool same_formula(gp_formula a, gp_formula b) {
    return a.op == b.op && a.type == b.type && a.mode == b.mode;
}

/* Moves the first of the tasks at *pending, and all that can share its launch, into `group`. */
static size_t take_group(gp_task **pending, gp_task **group) {
    gp_task *const first = *pending;
    size_t count = 1;
    group[0] = first;
    *pending = first->next;
    for (gp_task **at = pending; *at && gp_task_is_small(first);) {
        gp_task *const task = *at;
        if (gp_task_is_small(task) && same_formula(task->reduce.formula, first->reduce.formula)) {
            group[count++] = task;
            *at = task->next;
        } else {
            at = &task->next;
        }
    }
    return count;
}

/* A copy engine fills a fast link better than a kernel's reads do. */
static cudaError_t land(const launcher *self, size_t bytes, char *landing, const void **operand) {
    const void *const from = *operand;
    if (!from)
        return cudaSuccess;
    *operand = landing;
    return cudaMemcpyAsync(landing, from, bytes, cudaMemcpyDefault, self->lane->stream);
}

/* A card with no room for one goes on reading in place. */
static char *find_landing(const launcher *self) {
    gp_cuda_lane *const lane = self->lane;
    if (lane->may_land && !lane->landing)
        lane->may_land =
            gp_cuda_allocate(self->engine, GP_LANDING_BYTES, &lane->landing) == GPUPOOL_OK;
    return lane->landing;
}

static cudaError_t reduce_alone(const launcher *self, const gp_task *task,
                                gp_device_reduction entry, gp_outcome *outcome) {
    char *const landing = task->reduce.lands ? find_landing(self) : NULL;
    const size_t bytes = task->reduce.n * gp_type_size(task->reduce.formula.type);
    cudaError_t error = landing ? land(self, bytes, landing, &entry.x) : cudaSuccess;
    if (landing && error == cudaSuccess)
        error = land(self, bytes, landing + GP_LANDING_BYTES / 2, &entry.y);
    if (error != cudaSuccess)
        return error;
    return (cudaError_t)gp_device_reduce(
        task->reduce.formula, &entry, task->role == GP_ROLE_UPLOAD && !landing,
        self->engine->multiprocessors, self->lane->scratch, outcome, self->lane->stream);
}

/* The table holds the outcomes, the descriptors and then any partials. Tasks are relinked in the
 * order of their outcomes. */
static void start_reductions(const launcher *self) {
    gp_batch *const batch = self->batch;
    gp_outcome *const outcomes = (gp_outcome *)(void *)self->slot->table;
    gp_device_reduction *const entries = (gp_device_reduction *)(void *)(outcomes + batch->count);
    gp_partial *partials = (gp_partial *)(void *)(entries + batch->count);
    gp_task *order[GP_BATCH_WEIGHT];
    size_t group_ends[GP_BATCH_WEIGHT];
    size_t groups = 0;
    size_t count = 0;
    for (gp_task *pending = batch->tasks; pending;) {
        count += take_group(&pending, order + count);
        group_ends[groups++] = count;
    }
    for (size_t i = 0; i < count; i++) {
        gp_reduce_task *const task = &order[i]->reduce;
        gp_partial *const partial = task->unrounded ? partials++ : NULL;
        order[i]->next = i + 1 < count ? order[i + 1] : NULL;
        task->partial = partial;
        entries[i] = (gp_device_reduction){task->x, task->y, task->n, task->result, partial};
    }

    for (size_t group = 0, at = 0; group < groups; at = group_ends[group++]) {
        const size_t size = group_ends[group] - at;
        const gp_formula formula = order[at]->reduce.formula;
        const cudaError_t error =
            size > 1 ? (cudaError_t)gp_device_reduce_many(formula, entries + at, size,
                                                          outcomes + at, self->lane->stream)
                     : reduce_alone(self, order[at], entries[at], outcomes + at);
        launched(self, order + at, size, "launch a reduction", error);
    }
}

static cudaError_t enqueue_copy(const launcher *self, const gp_copy_task *copy, const void *from) {
    const size_t limit = self->engine->largest_pitch;
    if (copy->rows > 1 && copy->to_pitch <= limit && copy->from_pitch <= limit)
        return cudaMemcpy2DAsync(copy->to, copy->to_pitch, from, copy->from_pitch, copy->bytes,
                                 copy->rows, cudaMemcpyDefault, self->lane->stream);
    cudaError_t error = cudaSuccess;
    for (size_t row = 0; row < copy->rows && error == cudaSuccess; row++)
        error = cudaMemcpyAsync((char *)copy->to + row * copy->to_pitch,
                                (const char *)from + row * copy->from_pitch, copy->bytes,
                                cudaMemcpyDefault, self->lane->stream);
    return error;
}

/* The table holds the descriptors of the fused copies, then a word for each task. */
static void start_copies(const launcher *self) {
    gp_batch *const batch = self->batch;
    gp_device_copy *const entries = (gp_device_copy *)(void *)self->slot->table;
    uint64_t *words = (uint64_t *)(void *)(entries + batch->count);
    gp_task *fused[GP_BATCH_WEIGHT];
    size_t small = 0;
    size_t count = 0;
    size_t longest = 0;
    for (const gp_task *task = batch->tasks; task; task = task->next)
        small += gp_task_is_small(task);

    for (gp_task *task = batch->tasks; task; task = task->next) {
        const gp_copy_task *const copy = &task->copy;
        const void *from = copy->from;
        if (!from) {
            *words = copy->word;
            from = words++;
        }
        if (small >= FEWEST_FUSED_COPIES && gp_task_is_small(task)) {
            entries[count] = (gp_device_copy){copy->to, from, copy->bytes};
            fused[count++] = task;
            longest = copy->bytes > longest ? copy->bytes : longest;
        } else {
            launched(self, &task, 1, "start a copy", enqueue_copy(self, copy, from));
        }
    }
    if (count > 0)
        launched(self, fused, count, "launch fused copies",
                 (cudaError_t)gp_device_copy_many(entries, count, longest, self->lane->stream));
}

/* An interrupt costs its CPU up to 40 us, ten times a launch, so brief work ends quietly. */
static cudaError_t choose_events(gp_cuda_slot *slot, const gp_batch *batch) {
    cudaEvent_t *const end = batch->brief ? &slot->quiet : &slot->loud;
    cudaError_t error = cudaSuccess;
    if (!slot->begin)
        error = cudaEventCreateWithFlags(&slot->begin, cudaEventDefault);
    if (!*end && error == cudaSuccess)
        error =
            cudaEventCreateWithFlags(end, batch->brief ? cudaEventDefault : cudaEventBlockingSync);
    if (error == cudaSuccess)
        slot->end = *end;
    return error;
}

/* A batch that runs straight after another begins when that one ends, and needs no timestamp. For a
 * brief link one would cost more than the wait that it leaves out. */
static bool needs_begin(const gp_batch *batch) {
    return !batch->waits_briefly || (batch->lane_was_idle && !(batch->brief && batch->follows));
}

static cudaError_t open_batch(const launcher *self) {
    const gp_batch *const batch = self->batch;
    cudaError_t error = choose_events(self->slot, batch);
    for (int lane = 0; batch->follows >> lane != 0 && error == cudaSuccess; lane++)
        if (batch->follows >> lane & 1)
            error = cudaStreamWaitEvent(
                self->lane->stream, self->engine->lanes[lane].slots[batch->follow_slot[lane]].end,
                0);
    if (error == cudaSuccess && needs_begin(batch)) {
        error = cudaEventRecord(self->slot->begin, self->lane->stream);
        self->slot->begin_recorded = error == cudaSuccess;
    }
    return error;
}

static cudaError_t enqueue(const launcher *self, const gpupool_context *context) {
    const gp_task *const first = self->batch->tasks;
    cudaError_t error = open_batch(self);
    if (error != cudaSuccess)
        return error;
    self->slot->enqueued = true;
    switch (first->kind) {
    case GP_TASK_REDUCE:
        start_reductions(self);
        break;
    case GP_TASK_COPY:
        start_copies(self);
        break;
    case GP_TASK_CALL:
        gp_batch_call(self->batch, context);
        gp_cuda_resume(self->engine);
        break;
    case GP_TASK_WAIT:
        error = cudaStreamWaitEvent(self->lane->stream, first->event, 0);
        break;
    }
    if (error == cudaSuccess)
        error = cudaEventRecord(self->slot->end, self->lane->stream);
    self->slot->end_recorded = error == cudaSuccess;
    return error;
}

void gp_cuda_start(void *handle, gp_batch *batch, const gpupool_context *context) {
    gp_cuda_engine *const engine = handle;
    gp_cuda_lane *const lane = &engine->lanes[batch->lane];
    const launcher self = {engine, lane, &lane->slots[batch->slot], batch};
    self.slot->enqueued = false;
    self.slot->begin_recorded = false;
    self.slot->end_recorded = false;
    if (batch->failure.status == GPUPOOL_OK) {
        const gpupool_status status =
            gp_cuda_check(engine->device, "enqueue a job", enqueue(&self, context));
        if (status != GPUPOOL_OK)
            gp_batch_fail(batch, NULL, status);
    }
    if (batch->tasks->kind == GP_TASK_WAIT)
        gp_cuda_drop_mark(batch->tasks->event);
}
