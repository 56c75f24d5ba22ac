#include "message.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char last_error[GP_MPI_MESSAGE_SIZE];

const char *gpupool_mpi_last_error(void) {
    return last_error;
}

void gp_mpi_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
}

gpupool_status gp_mpi_adopt(gpupool_status status) {
    if (status != GPUPOOL_OK)
        gp_mpi_set_error("%s", gpupool_last_error());
    return status;
}

gpupool_status gp_mpi_status(int code, const char *function) {
    if (code == MPI_SUCCESS)
        return GPUPOOL_OK;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, reason, &length);
    return gp_mpi_fail(GPUPOOL_ERROR_SYSTEM, "%s failed: %s", function, reason);
}
