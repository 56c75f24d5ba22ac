#include "observe/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[GP_MESSAGE_SIZE];

#define NAME(status) [status] = #status
static const char *const status_names[] = {
    NAME(GPUPOOL_OK),
    NAME(GPUPOOL_ERROR_INVALID),
    NAME(GPUPOOL_ERROR_LIMIT),
    NAME(GPUPOOL_ERROR_EMPTY),
    NAME(GPUPOOL_ERROR_OVERFLOW),
    NAME(GPUPOOL_ERROR_NO_DEVICE),
    NAME(GPUPOOL_ERROR_NO_MEMORY),
    NAME(GPUPOOL_ERROR_SYSTEM),
    NAME(GPUPOOL_ERROR_CUDA),
    NAME(GPUPOOL_ERROR_DEVICE_FAULT),
    NAME(GPUPOOL_ERROR_NOT_PLACED),
    NAME(GPUPOOL_ERROR_ALREADY_PINNED),
    NAME(GPUPOOL_ERROR_FULL),
    NAME(GPUPOOL_ERROR_TIMEOUT),
    NAME(GPUPOOL_ERROR_STARTED),
    NAME(GPUPOOL_ERROR_CANCELLED),
    NAME(GPUPOOL_ERROR_PREDECESSOR),
    NAME(GPUPOOL_ERROR_FUNCTION),
    NAME(GPUPOOL_ERROR_WOULD_BLOCK),
    NAME(GPUPOOL_ERROR_CLOSED),
    NAME(GPUPOOL_ERROR_FORKED),
};

const char *gpupool_status_name(gpupool_status status) {
    const size_t count = sizeof status_names / sizeof *status_names;
    return (size_t)status < count ? status_names[status] : "an unknown status";
}

const char *gpupool_last_error(void) {
    return last_error;
}

void gp_set_error(const char *format, ...) {
    char message[GP_MESSAGE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, sizeof last_error);
}

gpupool_status gp_fail_system(int error_number, const char *format, ...) {
    char action[GP_MESSAGE_SIZE];
    char reason[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    gp_set_error("%s: %s", action, strerror_r(error_number, reason, sizeof reason));
    return error_number == ENOMEM ? GPUPOOL_ERROR_NO_MEMORY : GPUPOOL_ERROR_SYSTEM;
}

void gp_failure_capture(gp_failure *failure, gpupool_status status) {
    failure->status = status;
    if (status != GPUPOOL_OK)
        memcpy(failure->message, last_error, sizeof last_error);
}

gpupool_status gp_failure_raise(const gp_failure *failure) {
    if (failure->status != GPUPOOL_OK)
        memcpy(last_error, failure->message, sizeof last_error);
    return failure->status;
}

void gp_log(const gp_logger *logger, const char *format, ...) {
    if (!logger->function)
        return;
    char message[2 * GP_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->function(message, logger->user);
}
