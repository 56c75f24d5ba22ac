/* How the ranks come to one outcome. A rank that fails still votes, so none is left waiting. */
#ifndef GP_MPI_VOTE_H
#define GP_MPI_VOTE_H

#include "message.h"

/* The caller fills the first two fields, or leaves them zero. */
typedef struct gp_vote {
    gpupool_partial partial;
    int formula[3]; /* operation, type and mode, which must be equal on all ranks */
    gpupool_status status;
    int rank; /* of the failure; INT_MAX if it is no one rank's */
    char message[GP_MPI_MESSAGE_SIZE];
} gp_vote;

/* Refuses what no vote can be held on. */
gpupool_status gp_mpi_check(MPI_Comm communicator);

/* Casts `status`, with this thread's message, and leaves the outcome of all ranks in `vote`. */
gpupool_status gp_mpi_vote(MPI_Comm communicator, gpupool_status status, gp_vote *vote);

/* The same where there is nothing but the status. */
static inline gpupool_status gp_mpi_agree(MPI_Comm communicator, gpupool_status status) {
    gp_vote vote = {0};
    const gpupool_status outcome = gp_mpi_vote(communicator, status, &vote);
    return outcome != GPUPOOL_OK ? outcome : status;
}

#endif
