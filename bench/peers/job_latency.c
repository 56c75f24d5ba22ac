/* The latency of one tiny job: in an idle pool, and as an urgent job behind long reductions. */
#include "gpu/waits.h"
#include "peers/peers.h"

enum {
    BACKLOG = 8
};

typedef struct tiny_sums {
    peers *shared;
    operands of;
    answer right;
    int calls;
} tiny_sums;

static bool open_tiny_sums(peers *self, size_t filled_bytes, int calls, tiny_sums *sums) {
    *sums = (tiny_sums){.shared = self,
                        .of = {.x = peers_doubles(self, 0, filled_bytes), .n = TINY_ELEMENTS},
                        .calls = calls};
    return sums->of.x && array_answer(&self->fixture, 0, &sums->of, &sums->right);
}

static bool time_tiny_sum(const tiny_sums *sums, gpupool_priority priority, series *latencies) {
    fixture *const owner = &sums->shared->fixture;
    const gpupool_reduction reduction = reduction_of(&sums->of, GPUPOOL_ROUTE_AUTO);
    gpupool_result result = {0};
    gpupool_job *job = NULL;
    const double begin = wall_seconds();
    const gpupool_status status =
        priority == GPUPOOL_NORMAL
            ? gpupool_reduce(owner->pool, &reduction, &result)
            : gpupool_submit_reduce(owner->pool, &reduction, GPUPOOL_OPTIONS(.priority = priority),
                                    &result, &job);
    const bool done = fixture_check(owner, status) && fixture_finish(owner, &job);
    series_add(owner->run, latencies, wall_seconds() - begin);
    return done && expect_exact(owner, &sums->right, &result);
}

static bool sum_alone(void *context, trial *figures) {
    const tiny_sums *const sums = context;
    series latencies = {0};
    bool done = true;
    const stopwatch watch = stopwatch_start();
    for (int call = 0; call < sums->calls && done; call++)
        done = time_tiny_sum(sums, GPUPOOL_NORMAL, &latencies);
    stopwatch_stop(watch, (size_t)sums->calls, figures);
    figures->seconds = series_median(&latencies);
    return done;
}

void rows_job_lone(peers *self) {
    const int calls = self->quick ? 3 : 400;
    const waited_calls launches = {&self->fixture, 0, calls, self->outputs};
    tiny_sums sums;
    variant sides[] = {
        waited_variant("launch", WAIT_POOL, launches),
        {.name = "reduce", .work = sum_alone, .context = &sums},
        waited_variant("bare hand-off", WAIT_HANDOFF, launches),
        waited_variant("spinning wait", WAIT_SPIN, launches),
    };
    if (!open_tiny_sums(self, TINY_ELEMENTS * sizeof(double), calls, &sums) ||
        !measure(self->run, sides, COUNT_OF(sides)))
        return;
    for (int ours = 0; ours < 2; ours++) {
        const comparison compared = {
            .name = sides[ours].name,
            .target = NO_TARGET,
            .ours = sides[ours],
            .peer = sides[2],
            .spinning = sides[3],
        };
        peers_add_row(self, &compared);
    }
}

typedef struct backlog {
    tiny_sums urgent;
    operands of;
    answer right;
    gpupool_job *jobs[BACKLOG];
    gpupool_result results[BACKLOG];
} backlog;

static bool finish_slot(backlog *load, int slot) {
    fixture *const owner = &load->urgent.shared->fixture;
    return !load->jobs[slot] || (fixture_finish(owner, &load->jobs[slot]) &&
                                 expect_exact(owner, &load->right, &load->results[slot]));
}

static bool refill(backlog *load) {
    fixture *const owner = &load->urgent.shared->fixture;
    const gpupool_reduction reduction = reduction_of(&load->of, GPUPOOL_ROUTE_AUTO);
    bool full = true;
    for (int slot = 0; slot < BACKLOG && full; slot++) {
        if (!load->jobs[slot] || gpupool_job_test(load->jobs[slot])) {
            full = finish_slot(load, slot) &&
                   fixture_check(owner,
                                 gpupool_submit_reduce(owner->pool, &reduction, NULL,
                                                       &load->results[slot], &load->jobs[slot]));
        }
    }
    return full;
}

static bool urgent_behind_backlog(void *context, trial *figures) {
    backlog *const load = context;
    series latencies = {0};
    bool done = true;
    const stopwatch watch = stopwatch_start();
    for (int call = 0; call < load->urgent.calls && done; call++) {
        done = refill(load);
        /* Random pauses make the jobs arrive at every phase of a long kernel. */
        peers_pause((long)(scramble((uint64_t)call) % 1000000));
        done = done && time_tiny_sum(&load->urgent, GPUPOOL_URGENT, &latencies);
    }
    /* The CPU time of an urgent job includes that of the backlog since the last one. */
    stopwatch_stop(watch, (size_t)load->urgent.calls, figures);
    for (int slot = 0; slot < BACKLOG; slot++)
        done = finish_slot(load, slot) && done;
    figures->seconds = series_quantile(&latencies, 0.99);
    figures->extra[0] = series_median(&latencies);
    return done;
}

/* The mean of several queued reductions, so that the peer's time does not include a wait. */
static bool one_long_reduction(void *context, trial *figures) {
    backlog *const load = context;
    fixture *const owner = &load->urgent.shared->fixture;
    const gpupool_reduction reduction = reduction_of(&load->of, GPUPOOL_ROUTE_AUTO);
    const stopwatch watch = stopwatch_start();
    bool done = true;
    for (int slot = 0; slot < BACKLOG && done; slot++) {
        done = fixture_check(owner, gpupool_submit_reduce(owner->pool, &reduction, NULL,
                                                          &load->results[slot], &load->jobs[slot]));
    }
    for (int slot = 0; slot < BACKLOG; slot++)
        done = finish_slot(load, slot) && done;
    stopwatch_stop(watch, BACKLOG, figures);
    return done;
}

void rows_job_urgent(peers *self) {
    backlog load = {.of = {.x = peers_buffer(self, 0), .n = self->large / sizeof(double)}};
    comparison sides = {
        .name = "p99",
        .target = 3,
        .ours = {.work = urgent_behind_backlog, .context = &load},
        .peer = {.name = "one reduction", .work = one_long_reduction, .context = &load},
        .without_spinning = true,
    };
    if (open_tiny_sums(self, self->large, self->quick ? 4 : 400, &load.urgent) &&
        array_answer(&self->fixture, 0, &load.of, &load.right) &&
        peers_measure(self, &sides, peers_few_rounds(self))) {
        sides.note =
            run_format(self->run, "median %s, behind sums of %s",
                       run_quantity(self->run, series_median(&sides.ours.extra[0]), UNIT_SECONDS),
                       run_quantity(self->run, (double)self->large, UNIT_BYTES));
        peers_add_row(self, &sides);
    }
}
