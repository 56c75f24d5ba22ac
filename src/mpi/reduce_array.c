/* Array reductions across ranks: each batch of groups is reduced to states, merged and rounded.
 *
 * Groups may differ in length, and a reduction has only one first_index. So rank r counts every
 * group from r * index_step, which orders ties rightly, and the winner's rank then finds the true
 * index from the lengths on the ranks below it. */
#include "argument.h"
#include "outputs.h"
#include "states.h"
#include "vote.h"

#include <stdlib.h>

typedef struct batch_memory {
    gpupool_state states[GP_MPI_BATCH_STATES]; /* all of one output's, then the next one's */
    int64_t rounded[GP_MPI_BATCH_STATES];      /* in the same order, with room for any type */
    uint64_t lengths[GP_MPI_BATCH_STATES];     /* of this rank's part of each group */
    uint64_t ends[GP_MPI_BATCH_STATES];        /* the same, with the parts of lower ranks */
} batch_memory;

typedef struct exchange {
    MPI_Comm communicator;
    gpupool *pool;
    const gpupool_array_reduction *reduction;
    gpupool_array_reduction_info info;
    bool has_indices;
    int rank;
    int64_t index_step;
    batch_memory *memory;
    uint64_t first; /* the batch in hand, counted from the reduction's first group */
    size_t count;
} exchange;

static bool is_index(gpupool_op op) {
    return op == GPUPOOL_ARGMIN || op == GPUPOOL_ARGMAX;
}

static gpupool_status prepare(exchange *self, gp_formula_terms *terms) {
    const gpupool_array_reduction *const reduction = self->reduction;
    gpupool_status status = gp_mpi_adopt(gpupool_get_array_reduction_info(reduction, &self->info));
    if (status == GPUPOOL_OK)
        status = gp_mpi_check_outputs(reduction, self->info.group_count);
    if (status != GPUPOOL_OK)
        return status;
    if (!self->pool)
        return gp_mpi_fail(GPUPOOL_ERROR_INVALID, "pool is null");
    if (reduction->first_index != 0)
        return gp_mpi_fail(GPUPOOL_ERROR_INVALID, "reduction.first_index must be zero here");
    terms->group_count = self->info.group_count;
    terms->first_group = reduction->first_group;
    terms->correction = reduction->correction;
    terms->skip_nan = reduction->skip_nan;
    terms->key_count = reduction->key_count;
    terms->accumulate = reduction->accumulate;
    terms->output_count = (uint32_t)reduction->output_count;
    for (size_t index = 0; index < reduction->output_count; index++) {
        terms->ops[index] = reduction->outputs[index].op;
        terms->types[index] = reduction->outputs[index].type;
        self->has_indices = self->has_indices || is_index(reduction->outputs[index].op);
    }
    int ranks = 1;
    MPI_Comm_size(self->communicator, &ranks);
    MPI_Comm_rank(self->communicator, &self->rank);
    self->index_step = INT64_MAX / ranks;
    self->memory = malloc(sizeof *self->memory);
    return self->memory ? GPUPOOL_OK
                        : gp_mpi_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for a batch of states");
}

/* The caller's reduction, for the batch in hand. */
static gpupool_array_reduction batch_reduction(const exchange *self, const gpupool_output *outputs,
                                               size_t output_count) {
    gpupool_array_reduction batch = *self->reduction;
    batch.size = sizeof batch;
    batch.outputs = outputs;
    batch.output_count = output_count;
    batch.first_group += self->first;
    batch.group_count = self->count;
    batch.accumulate = false;
    return batch;
}

static gpupool_status measure_groups(const exchange *self) {
    uint64_t *const lengths = self->memory->lengths;
    if (!self->reduction->offsets && !self->reduction->each_array) {
        for (size_t group = 0; group < self->count; group++)
            lengths[group] = self->info.group_length;
        return GPUPOOL_OK;
    }
    const gpupool_output output = {GPUPOOL_COUNT, GPUPOOL_U64, lengths};
    gpupool_array_reduction counting = batch_reduction(self, &output, 1);
    counting.y = NULL;
    counting.skip_nan = false;
    counting.correction = 0;
    return gp_mpi_adopt(gpupool_reduce_array(self->pool, &counting, NULL));
}

static gpupool_status reduce_locally(const exchange *self) {
    const size_t output_count = self->reduction->output_count;
    gpupool_output outputs[GPUPOOL_MAX_OUTPUTS];
    for (size_t index = 0; index < output_count; index++)
        outputs[index] = (gpupool_output){self->reduction->outputs[index].op, GPUPOOL_STATE,
                                          self->memory->states + index * self->count};
    gpupool_array_reduction batch = batch_reduction(self, outputs, output_count);
    batch.first_index = (uint64_t)(self->rank * self->index_step);
    const gpupool_status status = gp_mpi_adopt(gpupool_reduce_array(self->pool, &batch, NULL));
    return status == GPUPOOL_OK && self->has_indices ? measure_groups(self) : status;
}

/* Copies between the batch's part of the outputs and its rounded results. */
static gpupool_status copy_outputs(const exchange *self, bool delivers) {
    gpupool_status status = GPUPOOL_OK;
    for (size_t index = 0; status == GPUPOOL_OK && index < self->reduction->output_count; index++) {
        const gpupool_output *const output = &self->reduction->outputs[index];
        const size_t size = gpupool_type_size(output->type);
        void *const outside = (char *)output->data + self->first * size;
        void *const inside = self->memory->rounded + index * self->count;
        status = gpupool_copy(self->pool, GPUPOOL_TRANSFER(.to = delivers ? outside : inside,
                                                           .from = delivers ? inside : outside,
                                                           .bytes = self->count * size));
    }
    return gp_mpi_adopt(status);
}

/* Every rank has the same states, so all succeed or all fail. Only what their outputs hold may
 * differ, so a vote follows if that counts. */
static gpupool_status round_states(const exchange *self) {
    const gpupool_array_reduction *const reduction = self->reduction;
    gpupool_status status = reduction->accumulate ? copy_outputs(self, false) : GPUPOOL_OK;
    for (size_t index = 0; status == GPUPOOL_OK && index < reduction->output_count; index++) {
        const gpupool_state *const states = self->memory->states + index * self->count;
        gpupool_output output = reduction->outputs[index];
        output.data = self->memory->rounded + index * self->count;
        status = gp_mpi_adopt(
            reduction->accumulate
                ? gpupool_state_add_to_output(states, self->count, &output)
                : gpupool_state_round(states, self->count, reduction->correction, &output));
    }
    return reduction->accumulate ? gp_mpi_agree(self->communicator, status) : status;
}

static gpupool_status find_true_indices(const exchange *self) {
    batch_memory *const memory = self->memory;
    const int count = (int)self->count;
    gpupool_status status = gp_mpi_status(
        MPI_Scan(memory->lengths, memory->ends, count, MPI_UINT64_T, MPI_SUM, self->communicator),
        "MPI_Scan");
    for (size_t index = 0; status == GPUPOOL_OK && index < self->reduction->output_count; index++) {
        if (!is_index(self->reduction->outputs[index].op))
            continue;
        int64_t *const indices = memory->rounded + index * self->count;
        for (int group = 0; group < count; group++) {
            const int64_t before = (int64_t)(memory->ends[group] - memory->lengths[group]);
            const bool won = indices[group] >= 0 && indices[group] / self->index_step == self->rank;
            indices[group] = won ? before + indices[group] % self->index_step : -1;
        }
        status = gp_mpi_status(
            MPI_Allreduce(MPI_IN_PLACE, indices, count, MPI_INT64_T, MPI_MAX, self->communicator),
            "MPI_Allreduce");
    }
    return status;
}

/* What can fail on one rank alone goes into the next vote, so that no rank is left waiting. */
static gpupool_status reduce_batches(exchange *self) {
    const size_t output_count = self->reduction->output_count;
    const size_t most = GP_MPI_BATCH_STATES / output_count;
    gpupool_status own = GPUPOOL_OK;
    for (; self->first < self->info.group_count; self->first += self->count) {
        const uint64_t left = self->info.group_count - self->first;
        self->count = left < most ? left : most;
        if (own == GPUPOOL_OK)
            own = reduce_locally(self);
        gpupool_status status = gp_mpi_agree(self->communicator, own);
        if (status == GPUPOOL_OK)
            status = gp_mpi_merge_batch(self->communicator, self->memory->states,
                                        output_count * self->count);
        if (status == GPUPOOL_OK)
            status = round_states(self);
        if (status == GPUPOOL_OK && self->has_indices)
            status = find_true_indices(self);
        if (status != GPUPOOL_OK)
            return status;
        own = copy_outputs(self, true);
    }
    return gp_mpi_agree(self->communicator, own);
}

gpupool_status gpupool_mpi_reduce_array(MPI_Comm communicator, gpupool *pool,
                                        const gpupool_array_reduction *reduction) {
    gpupool_status status = gp_mpi_check(communicator);
    if (status != GPUPOOL_OK)
        return status;
    gp_mpi_argument copy;
    exchange self = {.communicator = communicator,
                     .pool = pool,
                     .reduction = &copy.array_reduction,
                     .info = *GPUPOOL_ARRAY_REDUCTION_INFO()};
    gp_formula_terms terms = {0};
    status = gp_mpi_copy_argument("reduction", reduction, sizeof *reduction, &copy);
    if (status == GPUPOOL_OK)
        status = prepare(&self, &terms);
    status = gp_mpi_agree_on(communicator, status, &terms);
    if (status == GPUPOOL_OK)
        status = reduce_batches(&self);
    free(self.memory);
    return status;
}
