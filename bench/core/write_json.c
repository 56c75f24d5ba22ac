#include "core/writers.h"

#include <errno.h>
#include <string.h>

void write_json(FILE *out, bench_run *run) {
    json_dumpf(run->document, out, JSON_INDENT(2));
    fputc('\n', out);
}

bool close_output(bench_run *run, FILE *out, const char *name) {
    const bool lost = ferror(out) != 0;
    if (fclose(out) == 0 && !lost)
        return true;
    return run_fail(run, "cannot write %s: %s", name, strerror(errno));
}
