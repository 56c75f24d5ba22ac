/* poolbench overlap: whether work that is submitted together really runs at the same time. */
#include "gpu/transfers.h"
#include "gpu/waits.h"

/* A trial's extras. */
enum {
    EXTRA_IN_TURN,
    EXTRA_SHARED,
    EXTRA_SAVED,
    EXTRA_SHORTEST
};

/* Work that is shorter than this may be over before the next is submitted. */
static const double LEAST_USEFUL_SECONDS = 500e-6;

static uint64_t copy_bytes;
static int kernel_microseconds;

/* A kernel, or a copy if `copy.to` is set. */
typedef struct activity {
    const char *name;
    int worker;
    copy_spec copy;
    waited_calls kernel;
    gpupool_job *job;
    double begin; /* of its latest run, by the device's timestamps */
    double end;
} activity;

typedef struct scenario {
    fixture *fixture;
    const char *name;
    const char *remedy;
    activity *activities;
    int count;
} scenario;

typedef struct experiment {
    fixture fixture;
    result_table *table;
    result_table *timeline;
    const char *overlapping; /* the names of the scenarios that did */
} experiment;

static bool submit(fixture *owner, activity *part) {
    const gpupool_options *const options = GPUPOOL_OPTIONS(.label = part->name);
    const int on = GPUPOOL_WORKER(part->worker);
    if (part->copy.to) {
        const gpupool_transfer *const transfer =
            GPUPOOL_TRANSFER(.to = part->copy.to, .from = part->copy.from, .bytes = copy_bytes,
                             .on = on);
        return fixture_check(owner,
                             gpupool_submit_copy(owner->pool, transfer, options, &part->job));
    }
    const gpupool_call *const call =
        GPUPOOL_CALL(.function = launch_waited, .argument = &part->kernel, .on = on);
    return fixture_check(owner, gpupool_submit_launch(owner->pool, call, options, &part->job));
}

static bool clear(fixture *owner, const activity *part) {
    if (part->copy.to)
        return array_clear(owner, part->copy.place, part->copy.to, copy_bytes);
    *part->kernel.elapsed_ns = 0;
    return true;
}

static bool take_span(fixture *owner, activity *part) {
    gpupool_job_info info = *GPUPOOL_JOB_INFO();
    const bool ended = part->job &&
                       fixture_check(owner, gpupool_job_wait(part->job, GPUPOOL_FOREVER)) &&
                       fixture_check(owner, gpupool_job_get_info(part->job, &info));
    gpupool_job_release(part->job);
    part->job = NULL;
    part->begin = 1e-9 * (double)info.work_begin_ns;
    part->end = 1e-9 * (double)info.work_end_ns;
    return ended;
}

static bool verify(fixture *owner, const activity *part) {
    if (part->copy.to)
        return array_verify(owner, part->copy.place, RANDOM_DOUBLES, part->copy.to, copy_bytes);
    return waited_kernel_ended(&part->kernel);
}

static bool run_together(fixture *owner, activity *parts, int count) {
    bool done = true;
    for (int part = 0; part < count && done; part++)
        done = clear(owner, &parts[part]);
    for (int part = 0; part < count && done; part++)
        done = submit(owner, &parts[part]);
    for (int part = 0; part < count; part++)
        done = take_span(owner, &parts[part]) && done;
    for (int part = 0; part < count && done; part++)
        done = verify(owner, &parts[part]);
    return done;
}

static double fraction(double part, double whole) {
    return whole > 0 ? fmin(1, fmax(0, part / whole)) : 0;
}

/* A span includes any time that its work stood in a queue of the device, so spans that overlap are
 * not proof. The time saved against running each alone is. */
static bool run_scenario(void *context, trial *figures) {
    const scenario *const work = context;
    double in_turn = 0;
    double longest = 0;
    for (activity *part = work->activities; part < work->activities + work->count; part++) {
        if (!run_together(work->fixture, part, 1))
            return false;
        in_turn += part->end - part->begin;
        longest = fmax(longest, part->end - part->begin);
    }
    if (!run_together(work->fixture, work->activities, work->count))
        return false;
    activity all = {.begin = INFINITY, .end = -INFINITY};
    activity common = {.begin = -INFINITY, .end = INFINITY};
    double shortest = INFINITY;
    for (const activity *part = work->activities; part < work->activities + work->count; part++) {
        all.begin = fmin(all.begin, part->begin);
        all.end = fmax(all.end, part->end);
        common.begin = fmax(common.begin, part->begin);
        common.end = fmin(common.end, part->end);
        shortest = fmin(shortest, part->end - part->begin);
    }
    figures->seconds = all.end - all.begin;
    figures->extra[EXTRA_SHORTEST] = shortest;
    figures->extra[EXTRA_IN_TURN] = in_turn;
    figures->extra[EXTRA_SHARED] = fraction(common.end - common.begin, shortest);
    figures->extra[EXTRA_SAVED] = fraction(in_turn - figures->seconds, in_turn - longest);
    return true;
}

static void add_timeline(const experiment *self, const scenario *work) {
    double origin = INFINITY;
    for (int part = 0; part < work->count; part++)
        origin = fmin(origin, work->activities[part].begin);
    for (const activity *part = work->activities; part < work->activities + work->count; part++) {
        result_row *const row = table_add_row(self->timeline);
        row_text(row, "case", work->name);
        row_text(row, "worker",
                 pool_worker_name(self->fixture.run, self->fixture.pool, part->worker));
        row_text(row, "work", part->name);
        row_number(row, "begin", part->begin - origin);
        row_number(row, "end", part->end - origin);
    }
}

static bool measure_scenario(experiment *self, scenario work) {
    bench_run *const run = self->fixture.run;
    work.fixture = &self->fixture;
    variant timed = {.name = work.name, .work = run_scenario, .context = &work};
    if (!measure(run, &timed, 1))
        return false;
    const double shared = series_median(&timed.extra[EXTRA_SHARED]);
    const double saved = series_median(&timed.extra[EXTRA_SAVED]);
    const bool overlaps = shared >= 0.5 && saved >= 0.25;
    result_row *const row = table_add_row(self->table);
    row_text(row, "case", work.name);
    row_samples(row, "in_turn", timed.extra[EXTRA_IN_TURN]);
    row_samples(row, "together", timed.seconds);
    row_samples(row, "shared", timed.extra[EXTRA_SHARED]);
    row_number(row, "saved", saved);
    row_boolean(row, "overlaps", overlaps);
    add_timeline(self, &work);
    if (overlaps) {
        self->overlapping = run_append(run, self->overlapping, "; ", work.name);
    } else if (series_median(&timed.extra[EXTRA_SHORTEST]) < LEAST_USEFUL_SECONDS) {
        result_verdict(run, "The work of %s is too short to tell: raise --size or --microseconds.",
                       work.name);
    } else {
        result_verdict(run, "Little overlap for %s: together they take %s, and in turn %s. %s.",
                       work.name, run_quantity(run, series_median(&timed.seconds), UNIT_SECONDS),
                       run_quantity(run, series_median(&timed.extra[EXTRA_IN_TURN]), UNIT_SECONDS),
                       work.remedy);
    }
    return true;
}

static activity make_kernel(fixture *owner, const char *name, int worker) {
    return (activity){
        .name = name,
        .worker = worker,
        .kernel = {.fixture = owner,
                   .kernel_ns = 1000 * (uint64_t)kernel_microseconds,
                   .elapsed_ns = fixture_allocate(owner, PLACE_PINNED, sizeof(uint64_t))},
    };
}

static bool measure_workers(experiment *self, int count) {
    fixture *const owner = &self->fixture;
    activity *const kernels = run_allocate(owner->run, (size_t)count, sizeof *kernels);
    for (int worker = 0; worker < count; worker++)
        kernels[worker] = make_kernel(owner, owner->gpus > 0 ? "kernel" : "sleep", worker);
    const scenario work = {
        .name = pool_workers_phrase(owner->run, owner->pool, count),
        .remedy = "Look for other programs that use them, and for CUDA_LAUNCH_BLOCKING",
        .activities = kernels,
        .count = count,
    };
    return !atomic_load(&owner->failed) && measure_scenario(self, work);
}

static bool measure_one_device(experiment *self) {
    static const char *const engines = "The card may have too few copy engines, or the host too "
                                       "little bandwidth: see `poolbench copy`";
    static const char *const streams =
        "Check that CUDA_DEVICE_MAX_CONNECTIONS is 8 or more and CUDA_LAUNCH_BLOCKING is unset";
    fixture *const owner = &self->fixture;
    link_buffers link;
    run_fit_option(owner->run, "size", &copy_bytes, (memory_need){2, 2});
    if (!link_buffers_open(owner, 0, PLACE_PINNED, copy_bytes, &link))
        return false;
    const activity upload = {.name = "upload", .copy = link.upload};
    const activity download = {.name = "download", .copy = link.download};
    const activity kernel = make_kernel(owner, "kernel", 0);
    const activity second = make_kernel(owner, "second kernel", 0);
    const scenario cases[] = {
        {NULL, "upload and kernel", streams, (activity[]){kernel, upload}, 2},
        {NULL, "download and kernel", streams, (activity[]){kernel, download}, 2},
        {NULL, "upload and download", engines, (activity[]){upload, download}, 2},
        {NULL, "two kernels", streams, (activity[]){kernel, second}, 2},
    };
    bool measured = !atomic_load(&owner->failed);
    for (size_t index = 0; index < COUNT_OF(cases) && measured; index++)
        measured = measure_scenario(self, cases[index]);
    return measured;
}

static void add_tables(experiment *self) {
    static const table_column columns[] = {
        {"case", "work", UNIT_NONE, COLUMN_KEY},
        {"in_turn", "in turn", UNIT_SECONDS},
        {"together", "together", UNIT_SECONDS, COLUMN_LOWER_BETTER},
        {"shared", "spans overlap", UNIT_FRACTION},
        {"saved", "of possible saving", UNIT_FRACTION},
        {"overlaps", "at the same time"},
        {NULL},
    };
    static const table_column spans[] = {
        {"case", "case", UNIT_NONE, COLUMN_KEY},
        {"worker", "on", UNIT_NONE, COLUMN_KEY},
        {"work", "work", UNIT_NONE, COLUMN_KEY},
        {"begin", "from", UNIT_SECONDS},
        {"end", "to", UNIT_SECONDS},
        {NULL},
    };
    self->table = result_add_table(self->fixture.run, "rows", "Work submitted together", columns);
    self->timeline =
        result_add_table(self->fixture.run, "timeline", "The last trial of each", spans);
    table_add_chart(self->timeline, &(table_chart){CHART_TIMELINE, "When the work ran", "begin",
                                                   "end", "worker,work", "case", "work"});
}

static bool measure_all(experiment *self) {
    fixture *const owner = &self->fixture;
    const bool on_gpus =
        fixture_has_gpu(owner, "Copies and kernels; jobs that sleep on host workers "
                               "take their place");
    const int workers = on_gpus ? owner->gpus : owner->host_workers < 4 ? owner->host_workers : 4;
    if (on_gpus && pool_card_count(owner->pool, workers) == 1)
        result_left_out(owner->run, "Several GPUs at once: there is only one.");
    add_tables(self);
    if ((workers > 1 && !measure_workers(self, workers)) || (on_gpus && !measure_one_device(self)))
        return false;
    if (*self->overlapping) {
        result_verdict(owner->run,
                       "These run at the same time: %s. Submit such work without waiting in "
                       "between, and order it by dependencies only.",
                       self->overlapping);
    } else if (!on_gpus && workers == 1) {
        result_verdict(owner->run, "One host worker has nothing to overlap with: ask for two with "
                                   "--host-workers 2.");
    }
    return true;
}

static bool run_overlap(bench_run *run) {
    experiment self = {.overlapping = ""};
    const bool measured = fixture_open(&self.fixture, run, NULL) && measure_all(&self);
    return fixture_close(&self.fixture) && measured;
}

static const command_option options[] = {
    {"size", OPTION_SIZE, &copy_bytes, "SIZE", "the bytes of each copy", "256MiB", "256KiB",
     .minimum = 8, .maximum = (uint64_t)1 << 40},
    {"microseconds", OPTION_INTEGER, &kernel_microseconds, "N", "how long each kernel runs", "6000",
     "2000", .minimum = 1, .maximum = 1000000},
    {NULL},
};

const bench_command overlap_command = {
    .name = "overlap",
    .summary = "whether GPUs, and copies and kernels on one GPU, really run at the same time",
    .description = "Runs a kernel on every GPU, and then pairs of pinned copies and kernels on the "
                   "first GPU. Each piece of work runs alone, and then with the others. All times "
                   "come from the devices' timestamps. Work counts as simultaneous if all of it is "
                   "running during at least half of the shortest piece, and if that saves at least "
                   "a quarter of the time that overlap could save.",
    .examples = (const char *const[]){"poolbench overlap",
                                      "poolbench overlap --size 33.5MB --microseconds 1000", NULL},
    .options = options,
    .traits = COMMAND_EXPERIMENT,
    .run = run_overlap,
};
