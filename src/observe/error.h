/* The calling thread's error message, and the application's log. */
#ifndef GP_ERROR_H
#define GP_ERROR_H

#include <gpupool.h>

enum {
    GP_MESSAGE_SIZE = 320
};

/* Sets the text of gpupool_last_error(). The arguments may include the current text. */
__attribute__((format(printf, 1, 2), cold)) void gp_set_error(const char *format, ...);

/* Sets the message and yields `status`. A macro, so that analysers see which status comes back. */
#define gp_fail(status, ...) (gp_set_error(__VA_ARGS__), (gpupool_status)(status))

/* The same for a failed system call, with the text of `error_number` appended. The status is
 * GPUPOOL_ERROR_NO_MEMORY for ENOMEM, else GPUPOOL_ERROR_SYSTEM. */
__attribute__((format(printf, 2, 3), cold)) gpupool_status gp_fail_system(int error_number,
                                                                          const char *format, ...);

/* A failure on its way from one thread to another. */
typedef struct gp_failure {
    gpupool_status status;
    char message[GP_MESSAGE_SIZE];
} gp_failure;

/* Stores `status` with this thread's message. */
void gp_failure_capture(gp_failure *failure, gpupool_status status);

/* Returns the stored status, and makes a failure's message this thread's. */
gpupool_status gp_failure_raise(const gp_failure *failure);

typedef struct gp_logger {
    void (*function)(const char *message, void *user);
    void *user;
} gp_logger;

/* Call it with no lock held. */
__attribute__((format(printf, 2, 3))) void gp_log(const gp_logger *logger, const char *format, ...);

#endif
