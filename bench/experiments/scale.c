/* poolbench scale: one sum of two arrays, on more and more GPUs. */
#include "gpu/arrays.h"

enum {
    ARRAYS = 2,
    SHORT_ELEMENTS = 1 << 23 /* even an upload of so few takes about a millisecond */
};

typedef enum source {
    SOURCE_RESIDENT,
    SOURCE_PINNED,
    SOURCE_PAGEABLE,
    SOURCE_COUNT
} source;

typedef enum method {
    METHOD_POOL,
    METHOD_ONE_THREAD,
    METHOD_THREAD_PER_CALL,
    METHOD_COUNT
} method;

/* A trial's extras: nanoseconds, summed over the workers. */
enum {
    EXTRA_COMPUTE,
    EXTRA_COPY,
    EXTRA_IDLE
};

static const char *const source_names[] = {"resident", "pinned", "pageable"};
static const char *const method_names[] = {"pool", "one thread", "thread per call"};

static const double CLEAR_LEAD = 1.1;

static uint64_t elements;

typedef struct experiment {
    fixture fixture;
    result_table *table;
    answer right;
    float *on_host[SOURCE_COUNT][ARRAYS];
    void **scratch; /* by GPU worker */
    cub_result *sums;

    /* The current step: a pool of the first `workers`, and each array's shares one after
     * another. */
    int workers;
    gpupool *pool;
    gpupool_segment *shares;

    double alone[SOURCE_COUNT][METHOD_COUNT]; /* seconds with one worker */
    double best[SOURCE_COUNT][METHOD_COUNT];
    int best_workers[SOURCE_COUNT]; /* for the pool */
    double best_idle[SOURCE_COUNT]; /* seconds of a call, likewise */
} experiment;

typedef struct attempt {
    experiment *shared;
    source from;
} attempt;

static void add_time_spent(const experiment *self, double sign, trial *figures) {
    for (int worker = 0; worker < self->workers; worker++) {
        const gpupool_counters counters = fixture_worker_counters(self->pool, worker);
        figures->extra[EXTRA_COMPUTE] += sign * (double)counters.compute_ns;
        figures->extra[EXTRA_COPY] += sign * (double)counters.copy_ns;
        figures->extra[EXTRA_IDLE] += sign * (double)counters.idle_ns;
    }
}

static bool sum_in_pool(void *context, trial *figures) {
    const attempt *const work = context;
    experiment *const self = work->shared;
    const bool resident = work->from == SOURCE_RESIDENT;
    const gpupool_segment whole[ARRAYS] = {{self->on_host[work->from][0], elements},
                                           {self->on_host[work->from][1], elements}};
    const gpupool_reduction *const reduction =
        GPUPOOL_REDUCTION(.type = GPUPOOL_F32, .x_segments = resident ? self->shares : whole,
                          .segment_count = ARRAYS * (resident ? (size_t)self->workers : 1),
                          .route = self->fixture.gpus > 0 ? GPUPOOL_ROUTE_GPU : GPUPOOL_ROUTE_HOST);
    gpupool_result result = {.value = NAN};
    add_time_spent(self, -1, figures);
    const double begin = wall_seconds();
    const gpupool_status status = gpupool_reduce(self->pool, reduction, &result);
    figures->seconds = wall_seconds() - begin;
    add_time_spent(self, 1, figures);
    return fixture_check(&self->fixture, status) &&
           expect_exact(&self->fixture, &self->right, &result);
}

/* Without the pool: uploads a card's share of each array if need be, and has CUB sum it. */
static bool feed_card(const attempt *work, int worker) {
    experiment *const self = work->shared;
    bool fed = fixture_use(&self->fixture, worker);
    void *const stream = self->fixture.queues[worker].stream;
    for (int array = 0; array < ARRAYS && fed; array++) {
        const gpupool_segment *const shares = &self->shares[array * self->workers];
        const operands of = {.type = GPUPOOL_F32, .x = shares[worker].data, .n = shares[worker].n};
        size_t offset = 0;
        for (int earlier = 0; earlier < worker; earlier++)
            offset += shares[earlier].n;
        int error = 0;
        if (work->from != SOURCE_RESIDENT && of.n > 0) {
            error = gpu_runtime.copy_async(shares[worker].data,
                                           self->on_host[work->from][array] + offset,
                                           of.n * sizeof(float), stream);
        }
        cub_result *const sum = &self->sums[array * self->workers + worker];
        *sum = (cub_result){0};
        if (!error && of.n > 0)
            error = gpu_kernels.cub_reduce(&of, self->scratch[worker], sum, stream);
        fed = fixture_cuda(&self->fixture, error);
    }
    return fed;
}

static bool wait_for_card(experiment *self, int worker) {
    return fixture_use(&self->fixture, worker) &&
           fixture_cuda(&self->fixture, gpu_runtime.spin(&self->fixture.queues[worker]));
}

static bool add_cards(experiment *self) {
    double total = 0;
    for (int share = 0; share < ARRAYS * self->workers; share++)
        total += cub_value(GPUPOOL_SUM, GPUPOOL_F32, &self->sums[share]);
    return expect_near(&self->fixture, &self->right, total, "CUB");
}

static bool sum_on_one_thread(void *context, trial *figures) {
    (void)figures;
    experiment *const self = ((attempt *)context)->shared;
    bool summed = true;
    for (int worker = 0; worker < self->workers && summed; worker++)
        summed = feed_card(context, worker);
    for (int worker = 0; worker < self->workers && summed; worker++)
        summed = wait_for_card(self, worker);
    return summed && add_cards(self);
}

static void serve_card(void *context, int member, int member_count) {
    (void)member_count;
    if (feed_card(context, member))
        wait_for_card(((attempt *)context)->shared, member);
}

static bool sum_on_new_threads(void *context, trial *figures) {
    (void)figures;
    experiment *const self = ((attempt *)context)->shared;
    team *const threads = fixture_start_team(&self->fixture, self->workers);
    if (!threads)
        return false;
    team_run(threads, serve_card, context);
    team_stop(threads);
    return !atomic_load(&self->fixture.failed) && add_cards(self);
}

static void add_row(experiment *self, source from, method how, const variant *timed) {
    bench_run *const run = self->fixture.run;
    const double seconds = series_median(&timed->seconds);
    const double each = 1e-9 / self->workers;
    const double idle = each * fmax(0, series_median(&timed->extra[EXTRA_IDLE]));
    if (self->workers == 1)
        self->alone[from][how] = seconds;
    if (self->workers == 1 || seconds < self->best[from][how]) {
        self->best[from][how] = seconds;
        if (how == METHOD_POOL) {
            self->best_workers[from] = self->workers;
            self->best_idle[from] = idle;
        }
    }
    const double speed_up = self->alone[from][how] / seconds;
    result_row *const row = table_add_row(self->table);
    row_text(row, "data", source_names[from]);
    row_text(row, "method", method_names[how]);
    row_integer(row, "workers", self->workers);
    row_text(row, "on", pool_workers_phrase(run, self->pool, self->workers));
    row_integer(row, "calls", timed->calls);
    row_samples(row, "seconds", timed->seconds);
    row_number(row, "rate", (double)(elements * ARRAYS * sizeof(float)) / seconds);
    row_number(row, "speed_up", speed_up);
    row_number(row, "efficiency", speed_up / self->workers);
    if (how == METHOD_POOL) {
        row_number(row, "compute", each * series_median(&timed->extra[EXTRA_COMPUTE]));
        row_number(row, "copy", each * series_median(&timed->extra[EXTRA_COPY]));
        row_number(row, "idle", idle);
    }
}

static bool measure_source(experiment *self, source from) {
    bench_run *const run = self->fixture.run;
    const char *const name = run_format(run, "%s on %d", source_names[from], self->workers);
    const size_t count = self->fixture.gpus > 0 ? METHOD_COUNT : 1;
    attempt work = {.shared = self, .from = from};
    const bool is_short = from == SOURCE_RESIDENT || elements <= SHORT_ELEMENTS;
    const int calls = is_short ? short_work_calls(run) : 1;
    variant variants[METHOD_COUNT] = {
        {.name = name, .work = sum_in_pool, .context = &work, .calls = calls},
        {.name = name, .work = sum_on_one_thread, .context = &work, .calls = calls},
        {.name = name, .work = sum_on_new_threads, .context = &work, .calls = calls},
    };
    if (!measure(run, variants, count))
        return false;
    for (size_t how = 0; how < count; how++)
        add_row(self, from, (method)how, &variants[how]);
    return true;
}

static bool scatter(experiment *self) {
    const size_t count = (size_t)self->workers;
    bool scattered = true;
    for (size_t array = 0; array < ARRAYS && scattered; array++) {
        gpupool_segment *const shares = &self->shares[array * count];
        const gpupool_distribution *const spread =
            GPUPOOL_DISTRIBUTION(.from = self->on_host[SOURCE_PINNED][array], .segments = shares,
                                 .segment_count = count, .element_size = sizeof(float));
        scattered = fixture_check(&self->fixture,
                                  gpupool_alloc_segments(self->pool, elements, sizeof(float), NULL,
                                                         count, shares)) &&
                    fixture_check(&self->fixture, gpupool_copy_segments(self->pool, spread));
    }
    return scattered;
}

/* A pool spreads host data over all its GPUs, so each step needs a pool of its own. The last step
 * has the fixture's, which came first and so writes the file that GPUPOOL_TRACE names. */
static bool measure_step(experiment *self, int workers, bool last) {
    bench_run *const run = self->fixture.run;
    const bool on_gpus = self->fixture.gpus > 0;
    const gpupool_config *const config =
        on_gpus ? GPUPOOL_CONFIG(.devices = self->fixture.devices, .device_count = workers)
                : GPUPOOL_CONFIG(.gpus = GPUPOOL_GPUS_NONE, .host_workers = workers);
    self->workers = workers;
    self->pool = last ? self->fixture.pool : run_open_pool(run, config);
    bool measured = self->pool && (!on_gpus || scatter(self));
    for (source from = on_gpus ? 0 : SOURCE_PAGEABLE; from < SOURCE_COUNT && measured; from++)
        measured = measure_source(self, from);
    return (last || run_close_pool(run, self->pool)) && measured;
}

static bool make_arrays(experiment *self, source from, int place, reference *total) {
    const size_t bytes = elements * sizeof(float);
    for (int array = 0; array < ARRAYS; array++) {
        float *const values = fixture_allocate(&self->fixture, place, bytes);
        const pattern random = {.type = GPUPOOL_F32, .seed = 1 + (uint64_t)array};
        const operands of = {.type = GPUPOOL_F32, .x = values, .n = elements};
        self->on_host[from][array] = values;
        if (!values || !array_fill(&self->fixture, place, random, values, bytes) ||
            (total && !array_add_reference(&self->fixture, place, &of, total)))
            return false;
    }
    return true;
}

static bool make_data(experiment *self) {
    fixture *const owner = &self->fixture;
    const size_t gpus = (size_t)owner->gpus;
    reference total = {0};
    const double bytes = ARRAYS * sizeof(float);
    run_fit_option(owner->run, "elements", &elements,
                   gpus > 0 ? (memory_need){2 * bytes, bytes} : (memory_need){bytes});
    run_progress(owner->run, "making the arrays");
    bool made = make_arrays(self, SOURCE_PAGEABLE, PLACE_PAGEABLE, &total);
    self->right = reference_round(&total, GPUPOOL_SUM, GPUPOOL_F32);
    if (!made || gpus == 0)
        return made;
    self->shares = run_allocate(owner->run, ARRAYS * gpus, sizeof *self->shares);
    self->scratch = run_allocate(owner->run, gpus, sizeof *self->scratch);
    self->sums = fixture_allocate(owner, PLACE_PINNED, ARRAYS * gpus * sizeof *self->sums);
    for (int worker = 0; worker < owner->gpus && made; worker++) {
        self->scratch[worker] = fixture_allocate(owner, worker, CUB_SCRATCH_BYTES);
        made = self->scratch[worker] != NULL;
    }
    return made && self->sums && make_arrays(self, SOURCE_PINNED, PLACE_PINNED, NULL);
}

static void conclude_source(const experiment *self, source from, const char *what) {
    bench_run *const run = self->fixture.run;
    const double *const best = self->best[from];
    const int workers = self->best_workers[from];
    const char *const peers =
        self->fixture.gpus == 0
            ? ""
            : run_format(run, "; one feeding thread takes %s at best, and threads per call %s",
                         run_quantity(run, best[METHOD_ONE_THREAD], UNIT_SECONDS),
                         run_quantity(run, best[METHOD_THREAD_PER_CALL], UNIT_SECONDS));
    const char *const gain = workers == 1
                                 ? ""
                                 : run_format(run, ", %.2f times as fast as on one",
                                              self->alone[from][METHOD_POOL] / best[METHOD_POOL]);
    result_verdict(run, "%s, the pool's best is %s on %s%s%s.", what,
                   run_quantity(run, best[METHOD_POOL], UNIT_SECONDS),
                   pool_workers_phrase(run, self->fixture.pool, workers), gain, peers);
}

/* Names the wait as the cause only if the time that the cards stood idle accounts for most of the
 * loss. */
static void explain_loss(const experiment *self) {
    bench_run *const run = self->fixture.run;
    const double *const best = self->best[SOURCE_RESIDENT];
    const double loss = best[METHOD_POOL] - best[METHOD_ONE_THREAD];
    if (best[METHOD_POOL] > CLEAR_LEAD * best[METHOD_ONE_THREAD] &&
        self->best_idle[SOURCE_RESIDENT] > loss / 2) {
        result_verdict(run,
                       "The feeding thread is %s ahead because it spins on a core, while the "
                       "pool's threads sleep and have to be woken for every blocking call: submit "
                       "several sums before you wait, so that the threads are woken only once.",
                       run_quantity(run, loss, UNIT_SECONDS));
    }
}

static void conclude(const experiment *self) {
    bench_run *const run = self->fixture.run;
    if (self->fixture.gpus == 0) {
        conclude_source(self, SOURCE_PAGEABLE, "On the CPU");
        result_verdict(run, "Set GPUPOOL_HOST_WORKERS=%d for sums of this size.",
                       self->best_workers[SOURCE_PAGEABLE]);
        return;
    }
    conclude_source(self, SOURCE_RESIDENT, "With the arrays resident");
    explain_loss(self);
    conclude_source(self, SOURCE_PAGEABLE, "From pageable memory");
    const double resident = self->best[SOURCE_RESIDENT][METHOD_POOL];
    const double pinned = self->best[SOURCE_PINNED][METHOD_POOL] / resident;
    result_verdict(run,
                   "From pinned memory the sum takes %.1f times as long as resident, and from "
                   "pageable memory %.1f times: %s.",
                   pinned, self->best[SOURCE_PAGEABLE][METHOD_POOL] / resident,
                   pinned > 2 ? "the time goes into moving the data, so keep it on the cards "
                                "between calls"
                              : "moving the data costs little here, so leave it where it is");
}

static bool measure_all(experiment *self) {
    static const table_column columns[] = {
        {"workers", NULL, UNIT_NONE, COLUMN_KEY},
        {"on", "on"},
        {"data", "data", UNIT_NONE, COLUMN_KEY},
        {"method", "method", UNIT_NONE, COLUMN_KEY},
        {"calls", "in a row"},
        {"seconds", "time", UNIT_SECONDS, COLUMN_LOWER_BETTER},
        {"rate", "rate", UNIT_BYTES_PER_SECOND},
        {"speed_up", "speed-up", UNIT_RATIO},
        {"efficiency", "efficiency", UNIT_FRACTION},
        {"compute", "computing", UNIT_SECONDS},
        {"copy", "copying", UNIT_SECONDS},
        {"idle", "idle", UNIT_SECONDS},
        {NULL},
    };
    fixture *const owner = &self->fixture;
    bench_run *const run = owner->run;
    const bool on_gpus =
        fixture_has_gpu(owner, "Resident and pinned data, and the threads that feed "
                               "cards; the sum is scaled over host workers instead");
    const int most = on_gpus ? owner->gpus : owner->host_workers;
    if (on_gpus && pool_card_count(owner->pool, most) == 1)
        result_left_out(run, "Scaling over several GPUs: there is only one.");
    self->table = result_add_table(
        run, "rows",
        run_format(run, "The sum of two arrays of %s floats", run_count(run, elements)), columns);
    table_add_chart(self->table, &(table_chart){CHART_CURVES, "Rate by number of workers",
                                                "workers", "rate", "method", "data"});
    /* 1 to 4, then doubling, and last of all every one. */
    for (int workers = 1; workers < most; workers = workers < 4 ? workers + 1 : 2 * workers)
        if (!measure_step(self, workers, false))
            return false;
    if (!measure_step(self, most, true))
        return false;
    conclude(self);
    return true;
}

static bool run_scale(bench_run *run) {
    experiment self = {.table = NULL};
    const bool measured =
        fixture_open(&self.fixture, run, NULL) && make_data(&self) && measure_all(&self);
    return fixture_close(&self.fixture) && measured;
}

const bench_command scale_command = {
    .name = "scale",
    .summary = "one sum on 1 to N GPUs: speed-up, efficiency and where the time goes",
    .description =
        "Sums two arrays of floats that are resident on the GPUs, in pinned memory and in pageable "
        "memory. The pool's exact sum is timed beside CUB's ordinary one, fed by a single thread "
        "for all cards and by threads started for the call. The clock stops when the total is on "
        "the host. Where a sum is short, each method makes several in a row. The last three "
        "columns are means over the pool's workers.",
    .examples = (const char *const[]){"poolbench scale", "poolbench scale --elements 1e9",
                                      "poolbench scale --devices 0,2", NULL},
    .options =
        (const command_option[]){
            {"elements", OPTION_SIZE, &elements, "COUNT", "the length of each array", "128000003",
             "30011", .minimum = 1, .maximum = INT32_MAX},
            {NULL},
        },
    .repeats = 5,
    .traits = COMMAND_EXPERIMENT,
    .run = run_scale,
};
