/* The inside of a run, for the framework and for commands that run other commands. */
#ifndef POOLBENCH_LIFETIME_H
#define POOLBENCH_LIFETIME_H

#include "core/command.h"

#include <jansson.h>
#include <stdatomic.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

typedef struct run_block {
    void *memory;
    struct run_block *next;
} run_block;

struct bench_run {
    const bench_command *command;
    run_settings settings;
    bool wants_json;
    bool wants_csv;
    bool wants_help;
    /* The command's options and then the common ones, each with what the user typed or null. */
    command_option *options;
    const char **typed;
    size_t option_count;

    json_t *document;
    gpupool **pools; /* each is null once closed */
    size_t pool_count;
    run_block *blocks;
    atomic_int status;
    char *error; /* written only by the thread that sets `status` */
};

bench_run *run_begin(const bench_command *command);

/* A run that only provides memory, for bookkeeping that is freed early. */
bench_run *run_begin_scratch(void);

/* Calls the command, closes its pools and completes the document. */
void run_execute(bench_run *run);

void run_end(bench_run *run);

/* Hands the run a block from malloc to free at its end, and returns it. */
void *run_adopt(bench_run *run, void *memory);

/* The words of a list that ends with null, with `separator` between them. */
const char *run_join(bench_run *run, const char *const *words, const char *separator);

void progress_clear(void);

/* Makes SIGINT and SIGTERM set run_interrupted() instead of ending the process. */
void interrupts_catch(void);

/* Between these two the signals end the process at once again. That is for reading input, which may
 * never come and leaves nothing to keep. */
void interrupts_pause(void);
void interrupts_resume(void);

/* If one was caught, ends the process by it, so that a calling script stops too. */
void interrupts_deliver(void);

#endif
