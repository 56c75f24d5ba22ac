/* poolbench wait: what a sleeping wait costs in time, and what a spinning one costs in CPU. */
#include "gpu/waits.h"

typedef struct wait_kind {
    wait_style style;
    const char *name;
} wait_kind;

/* The pool's wait comes first, and the spinning one that it is judged against second. */
static const wait_kind gpu_kinds[] = {{WAIT_POOL, "pool"},
                                      {WAIT_SPIN, "spinning"},
                                      {WAIT_SLEEP, "blocking event"},
                                      {WAIT_THREAD, "thread per call"}};
static const wait_kind host_kinds[] = {{WAIT_POOL, "pool"}, {WAIT_POLL, "spinning"}};

enum {
    MOST_KINDS = COUNT_OF(gpu_kinds),
    TRIAL_MICROSECONDS = 40000,
    MOST_CALLS = 2000
};

/* A share of a core that rounding and the clocks' resolution cannot explain. */
static const double ABOVE_ONE_CORE = 1.05;

static size_list durations;

typedef struct wait_costs {
    double job_seconds;
    double later;
    double pool_cpu; /* seconds a call */
    double spin_cpu;
    double highest_share;
} wait_costs;

static int calls_for(const bench_run *run, uint64_t microseconds) {
    const uint64_t calls = TRIAL_MICROSECONDS / (microseconds + 1) + 1;
    return run_get_settings(run)->quick ? 3 : calls < MOST_CALLS ? (int)calls : MOST_CALLS;
}

static bool measure_duration(fixture *self, result_table *table, uint64_t microseconds,
                             wait_costs *found) {
    bench_run *const run = self->run;
    const wait_kind *const kinds = self->gpus > 0 ? gpu_kinds : host_kinds;
    const size_t count = self->gpus > 0 ? COUNT_OF(gpu_kinds) : COUNT_OF(host_kinds);
    uint64_t *const elapsed_ns = fixture_allocate(self, PLACE_PINNED, sizeof *elapsed_ns);
    const waited_calls calls = {self, 1000 * microseconds, calls_for(run, microseconds),
                                elapsed_ns};
    variant variants[MOST_KINDS];
    for (size_t kind = 0; kind < count; kind++)
        variants[kind] = waited_variant(kinds[kind].name, kinds[kind].style, calls);
    if (!elapsed_ns || !measure(run, variants, count))
        return false;
    const double spinning = series_median(&variants[1].seconds);
    *found = (wait_costs){.job_seconds = 1e-6 * (double)microseconds,
                          .later = series_median(&variants[0].seconds) - spinning,
                          .pool_cpu = series_median(&variants[0].cpu_seconds),
                          .spin_cpu = series_median(&variants[1].cpu_seconds)};
    for (size_t kind = 0; kind < count; kind++) {
        result_row *const row = table_add_row(table);
        row_number(row, "job", found->job_seconds);
        row_text(row, "wait", kinds[kind].name);
        row_samples(row, "latency", variants[kind].seconds);
        row_number(row, "later", series_median(&variants[kind].seconds) - spinning);
        row_samples(row, "cpu", variants[kind].cpu_seconds);
        row_samples(row, "core_share", variants[kind].extra[0]);
        found->highest_share = fmax(found->highest_share, series_median(&variants[kind].extra[0]));
    }
    return true;
}

static const char *describe(bench_run *run, const wait_costs *found) {
    const char *const job =
        found->job_seconds > 0
            ? run_format(run, "a job of %s", run_quantity(run, found->job_seconds, UNIT_SECONDS))
            : "an empty job";
    return run_format(run,
                      "For %s the pool's wait costs %s of CPU time against a spinning wait's %s, "
                      "and returns %s %s",
                      job, run_quantity(run, found->pool_cpu, UNIT_SECONDS),
                      run_quantity(run, found->spin_cpu, UNIT_SECONDS),
                      run_quantity(run, fabs(found->later), UNIT_SECONDS),
                      found->later < 0 ? "sooner" : "later");
}

static void conclude(bench_run *run, const wait_costs *shortest, const wait_costs *longest) {
    const bool saves = longest->pool_cpu < longest->spin_cpu / 2;
    result_verdict(run, "%s: %s.", describe(run, longest),
                   saves ? "let the pool wait, and use the core for other work"
                         : "sleeping saves little here, so wait once for many such jobs");
    if (shortest->job_seconds < longest->job_seconds) {
        result_verdict(run, "%s: %s.", describe(run, shortest),
                       shortest->later > shortest->job_seconds / 10
                           ? "submit such jobs many at a time, and wait once"
                           : "blocking on each such job is fine");
    }
}

static bool measure_all(fixture *self) {
    static const table_column columns[] = {
        {"job", "job", UNIT_SECONDS, COLUMN_KEY},
        {"wait", "wait", UNIT_NONE, COLUMN_KEY},
        {"latency", "call takes", UNIT_SECONDS, COLUMN_LOWER_BETTER},
        {"later", "over spinning", UNIT_SECONDS},
        {"cpu", "CPU per call", UNIT_SECONDS},
        {"core_share", "of a core", UNIT_FRACTION},
        {NULL},
    };
    bench_run *const run = self->run;
    fixture_has_gpu(self,
                    "CUDA's own waits; the jobs sleep on a host worker, and the spinning wait "
                    "polls the pool");
    const char *const title = run_format(run, "Waiting for one job at a time on %s",
                                         pool_worker_name(run, self->pool, 0));
    result_table *const table = result_add_table(run, "rows", title, columns);
    table_add_chart(table, &(table_chart){CHART_BARS, "Share of a core used while waiting", "job",
                                          "core_share", "wait"});
    table_add_chart(table, &(table_chart){CHART_BARS, "Time that a call takes over a spinning one",
                                          "job", "later", "wait"});
    double highest_share = 0;
    wait_costs shortest = {.job_seconds = INFINITY};
    wait_costs longest = {.job_seconds = -1};
    for (size_t index = 0; index < durations.count; index++) {
        wait_costs found;
        if (!measure_duration(self, table, durations.values[index], &found))
            return false;
        shortest = found.job_seconds < shortest.job_seconds ? found : shortest;
        longest = found.job_seconds > longest.job_seconds ? found : longest;
        highest_share = fmax(highest_share, found.highest_share);
    }
    conclude(run, &shortest, &longest);
    if (highest_share > ABOVE_ONE_CORE) {
        result_verdict(run, "A share above 100%% means that several threads were busy at once: the "
                            "caller's, the pool's and the driver's are all counted.");
    }
    return true;
}

static bool run_wait(bench_run *run) {
    fixture self;
    const bool measured = fixture_open(&self, run, NULL) && measure_all(&self);
    return fixture_close(&self) && measured;
}

const bench_command wait_command = {
    .name = "wait",
    .summary = "latency and CPU cost of the pool's wait, beside a spinning one",
    .description = "Runs one kernel at a time, and waits for it in the pool, with "
                   "cudaStreamSynchronize, on a blocking event, and on a thread started for the "
                   "call. The CPU time is that of the whole process.",
    .examples =
        (const char *const[]){"poolbench wait", "poolbench wait --microseconds 50,5000", NULL},
    .options =
        (const command_option[]){
            {"microseconds", OPTION_SIZES, &durations, "LIST",
             "how long the kernels run; 0 is an empty one", "0,100,1000,20000", "0,2000",
             .maximum = 1000000},
            {NULL},
        },
    .repeats = 5,
    .traits = COMMAND_EXPERIMENT,
    .run = run_wait,
};
