/* Begins, executes and ends a run. It uses the rest of this folder, which never uses it. */
#include "core/lifetime.h"

#include "core/document.h"
#include "core/pools.h"
#include "core/text.h"

#include <stdlib.h>

bench_run *run_begin_scratch(void) {
    return must_have(calloc(1, sizeof(bench_run)));
}

bench_run *run_begin(const bench_command *command) {
    bench_run *run = run_begin_scratch();
    run->command = command;
    run->document = document_create(command->name);
    return run;
}

void run_execute(bench_run *run) {
    const bool finished = run->command->run(run);
    for (size_t i = run->pool_count; i > 0; i--)
        run_close_pool(run, run->pools[i - 1]);
    progress_clear();

    if (run_interrupted()) {
        row_boolean(result_fields(run), "interrupted", true);
        result_left_out(run, "The run was interrupted: only what was measured until then is here.");
    } else if (!finished) {
        run_fail(run, "%s stopped without saying why", run->command->name);
    }
    if (run->error)
        row_text(result_fields(run), "error", run->error);
    document_complete(run->document);
}

void run_end(bench_run *run) {
    while (run->blocks) {
        run_block *block = run->blocks;
        run->blocks = block->next;
        free(block->memory);
        free(block);
    }
    json_decref(run->document);
    free(run->error);
    free(run);
}
