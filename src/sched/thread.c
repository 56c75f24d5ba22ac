#include "sched/thread.h"

#include <fenv.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

_Thread_local gp_thread_state gp_this_thread;

gpupool_status gp_thread_start(void *(*main)(void *argument), void *argument, pthread_t *thread) {
    /* A thread's own crash must still reach the application's handler. */
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof synchronous / sizeof *synchronous; i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = pthread_create(thread, NULL, main, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? gp_fail_system(error, "cannot create a thread") : GPUPOOL_OK;
}

void gp_thread_begin(gp_sched *sched, const char *format, ...) {
    char name[16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    pthread_setname_np(pthread_self(), name);
    fesetenv(FE_DFL_ENV);
    gp_this_thread.sched = sched;
}

typedef struct errand {
    gpupool_status (*function)(void *argument);
    void *argument;
    gpupool_status status;
    char message[GP_MESSAGE_SIZE];
} errand;

static void *run_errand(void *argument) {
    errand *const self = argument;
    gp_thread_begin(NULL, "gpupool-errand");
    self->status = self->function(self->argument);
    snprintf(self->message, sizeof self->message, "%s", gpupool_last_error());
    return NULL;
}

gpupool_status gp_thread_run_aside(gpupool_status (*function)(void *argument), void *argument) {
    errand self = {.function = function, .argument = argument};
    pthread_t thread;
    const gpupool_status status = gp_thread_start(run_errand, &self, &thread);
    if (status != GPUPOOL_OK)
        return status;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_join(thread, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    return self.status == GPUPOOL_OK ? GPUPOOL_OK : gp_fail(self.status, "%s", self.message);
}

gpupool_status gp_thread_may_block(const char *call) {
    if (gp_this_thread.sched)
        return gp_fail(GPUPOOL_ERROR_WOULD_BLOCK,
                       "%s blocks, so a callback, hook or launch function cannot call it", call);
    return GPUPOOL_OK;
}
