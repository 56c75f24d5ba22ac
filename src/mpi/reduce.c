#include "argument.h"
#include "vote.h"

static gpupool_status check_reduction(const gpupool_reduction *reduction,
                                      const gpupool_result *result) {
    if (!result)
        return gp_mpi_fail(GPUPOOL_ERROR_INVALID, "result is null");
    if (reduction->device_result || reduction->partial || reduction->first_index != 0)
        return gp_mpi_fail(GPUPOOL_ERROR_INVALID,
                           "reduction.device_result, partial and first_index must be zero here");
    if (reduction->segment_count > GPUPOOL_MAX_SEGMENTS)
        return gp_mpi_fail(GPUPOOL_ERROR_LIMIT, "reduction.segment_count is above %d",
                           GPUPOOL_MAX_SEGMENTS);
    return GPUPOOL_OK;
}

static bool has_winner(gpupool_op op) {
    return op == GPUPOOL_MIN || op == GPUPOOL_MAX || op == GPUPOOL_ARGMIN || op == GPUPOOL_ARGMAX;
}

/* Sets first_index to the number of elements on lower ranks. */
static gpupool_status find_first_index(MPI_Comm communicator, gpupool_reduction *reduction) {
    uint64_t count = reduction->n;
    for (size_t index = 0; reduction->x_segments && index < reduction->segment_count; index++)
        count += reduction->x_segments[index].n;
    uint64_t through_this_rank = 0;
    const int code = MPI_Scan(&count, &through_this_rank, 1, MPI_UINT64_T, MPI_SUM, communicator);
    reduction->first_index = through_this_rank - count;
    return gp_mpi_status(code, "MPI_Scan");
}

gpupool_status gpupool_mpi_reduce(MPI_Comm communicator, gpupool *pool,
                                  const gpupool_reduction *reduction, gpupool_result *result) {
    gpupool_status status = gp_mpi_check(communicator);
    if (status != GPUPOOL_OK)
        return status;
    gp_mpi_argument copy;
    gpupool_reduction *const local = &copy.reduction;
    status = gp_mpi_copy_argument("reduction", reduction, sizeof *reduction, &copy);
    if (status == GPUPOOL_OK)
        status = check_reduction(local, result);
    gp_vote vote = {.formula = {local->op, local->type, local->mode}};

    /* Every rank must start with the same collective whatever it was asked, so the scan that
     * indices need comes only after a vote has shown that all want it. Sums need just one vote. */
    if (has_winner(local->op)) {
        status = gp_mpi_vote(communicator, status, &vote);
        if (status != GPUPOOL_OK)
            return status;
        status = find_first_index(communicator, local);
    }
    local->partial = &vote.partial;
    if (status == GPUPOOL_OK)
        status = gp_mpi_adopt(gpupool_reduce(pool, local, NULL));
    status = gp_mpi_vote(communicator, status, &vote);
    if (status != GPUPOOL_OK)
        return status;
    return gp_mpi_adopt(gpupool_partial_round(&vote.partial, result));
}

gpupool_status gpupool_mpi_merge(MPI_Comm communicator, gpupool_status status,
                                 gpupool_partial *partial) {
    const gpupool_status usable = gp_mpi_check(communicator);
    if (usable != GPUPOOL_OK)
        return usable;
    /* Merging into nothing checks the partial on the rank that it comes from. */
    gp_vote vote = {0};
    if (status == GPUPOOL_OK)
        status = gpupool_partial_merge(&vote.partial, partial);
    status = gp_mpi_vote(communicator, gp_mpi_adopt(status), &vote);
    if (status == GPUPOOL_OK)
        *partial = vote.partial;
    return status;
}
