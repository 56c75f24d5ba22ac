/* The add-on's own error message: it uses the core library through its public API alone. */
#ifndef GP_MPI_MESSAGE_H
#define GP_MPI_MESSAGE_H

#include <gpupool_mpi.h>

enum {
    GP_MPI_MESSAGE_SIZE = 352
};

/* Sets the text of gpupool_mpi_last_error(). */
__attribute__((format(printf, 1, 2), cold)) void gp_mpi_set_error(const char *format, ...);

/* Sets the message and yields `status`. A macro, so that analysers see which status comes back. */
#define gp_mpi_fail(status, ...) (gp_mpi_set_error(__VA_ARGS__), (gpupool_status)(status))

/* Takes over the core library's message, if `status` is a failure. */
gpupool_status gp_mpi_adopt(gpupool_status status);

/* Turns the code that an MPI function returned into a status and a message. */
gpupool_status gp_mpi_status(int code, const char *function);

#endif
