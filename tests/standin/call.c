/* What every call goes through: counts, planned failures, the life of the process, errors. */
#include "internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_CAPACITY = 48,
    MOST_FUNCTIONS = 128
};

static struct {
    const char *name;
    uint64_t count;
} tallies[MOST_FUNCTIONS];

static struct failure_plan {
    char name[NAME_CAPACITY];
    uint64_t calls_left;
    cudaError_t error;
    const char *failed;
} plan;

static bool hooked;
static cudaError_t process_error; /* CUDA is gone after exit begins, and in a forked child */

static void note_exit(void) {
    model_lock();
    process_error = cudaErrorCudartUnloading;
    model_unlock();
}

static void note_fork(void) {
    process_error = cudaErrorInitializationError;
    model_unlock();
}

static void tally(const char *name) {
    size_t i = 0;
    while (tallies[i].name && tallies[i].name != name)
        i++;
    tallies[i].name = name;
    tallies[i].count++;
    model.counts.calls++;
}

static bool is_sticky(cudaError_t error) {
    return error == cudaErrorIllegalAddress || error == cudaErrorLaunchTimeout ||
           error == cudaErrorAssert || error == cudaErrorECCUncorrectable ||
           error == cudaErrorNvlinkUncorrectable ||
           (error >= cudaErrorHardwareStackError && error <= cudaErrorLaunchFailure);
}

static cudaError_t planned_error(const char *name, unsigned traits) {
    if (plan.calls_left == 0)
        return cudaSuccess;
    const bool counts = plan.name[0] ? strcmp(plan.name, name) == 0 : !(traits & CALL_RELEASES);
    if (!counts || --plan.calls_left > 0)
        return cudaSuccess;
    plan.failed = name;
    if (is_sticky(plan.error)) {
        model_fault(model_current_device(), plan.error);
        return model_health(model_current_device());
    }
    if (plan.error)
        return plan.error;
    return traits & CALL_ALLOCATES ? cudaErrorMemoryAllocation : cudaErrorOperatingSystem;
}

cudaError_t model_enter(const char *name, unsigned traits) {
    model_lock();
    model_configure();
    if (!hooked) {
        hooked = true;
        if (atexit(note_exit) || pthread_atfork(model_lock, model_unlock, note_fork))
            abort();
    }
    model_self.call = name;
    tally(name);
    if (process_error)
        return process_error;
    if (model_self.stream) {
        model_misuse("called from a stream's own work");
        return cudaErrorNotPermitted;
    }
    if (model.config.no_driver)
        return cudaErrorInsufficientDriver;
    if (model.config.device_count == 0)
        return cudaErrorNoDevice;
    cudaError_t error = planned_error(name, traits);
    if (!error && (traits & CALL_UNSAFE))
        error = model_check_unsafe_call();
    if (!error && (traits & CALL_CONTEXT))
        error = model_start_device(model_current_device());
    if (!error && (traits & CALL_CONTEXT))
        error = model_health(model_current_device());
    return error;
}

cudaError_t model_leave(cudaError_t error) {
    if (error && error != cudaErrorNotReady)
        model_self.last_error = error;
    model_unlock();
    return error;
}

void model_misuse(const char *what) {
    model.counts.misuses++;
    fprintf(stderr, "stand-in: %s: %s\n", model_self.call, what);
}

void model_forget_calls(void) {
    memset(tallies, 0, sizeof tallies);
    plan = (struct failure_plan){0};
}

void standin_fail_call(const char *name, uint64_t nth, int error) {
    model_lock();
    plan = (struct failure_plan){.calls_left = nth, .error = (cudaError_t)error};
    snprintf(plan.name, sizeof plan.name, "%s", name ? name : "");
    model_unlock();
}

const char *standin_failed_call(void) {
    model_lock();
    const char *name = plan.failed;
    model_unlock();
    return name;
}

standin_counts standin_get_counts(void) {
    model_lock();
    const standin_counts counts = model.counts;
    model_unlock();
    return counts;
}

uint64_t standin_call_count(const char *name) {
    uint64_t count = 0;
    model_lock();
    for (size_t i = 0; tallies[i].name; i++) {
        if (strcmp(tallies[i].name, name) == 0)
            count += tallies[i].count;
    }
    model_unlock();
    return count;
}

uint64_t standin_leaks(void) {
    const standin_counts counts = standin_get_counts();
    return counts.streams + counts.events + counts.memory_pools + counts.allocations;
}

cudaError_t cudaPeekAtLastError(void) {
    return model_self.last_error;
}

cudaError_t cudaGetLastError(void) {
    const cudaError_t error = model_self.last_error;
    model_self.last_error = cudaSuccess;
    return error;
}

typedef struct error_words {
    cudaError_t error;
    const char *name;
    const char *text;
} error_words;

static error_words describe(cudaError_t error) {
#define ROW(name, number, text) {name, #name, text},
    static const error_words table[] = {STANDIN_ERRORS(ROW)};
    for (size_t i = 0; i < sizeof table / sizeof table[0]; i++) {
        if (table[i].error == error)
            return table[i];
    }
    return (error_words){error, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t error) {
    return describe(error).name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return describe(error).text;
}
