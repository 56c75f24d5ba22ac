#include "core/measure.h"

#include <string.h>
#include <time.h>

/* Drawing the progress line wakes the terminal, which would disturb trials of microseconds. */
static const double PROGRESS_INTERVAL_SECONDS = 0.1;

enum {
    SHORT_WORK_CALLS = 12,
    QUICK_SHORT_WORK_CALLS = 2
};

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double wall_seconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_seconds(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

int short_work_calls(const bench_run *run) {
    return run_get_settings(run)->quick ? QUICK_SHORT_WORK_CALLS : SHORT_WORK_CALLS;
}

static bool make_calls(const variant *subject, int calls, trial *mean) {
    for (int call = 0; call < calls; call++) {
        trial figures = {0};
        if (!subject->work(subject->context, &figures))
            return false;
        mean->seconds += figures.seconds / calls;
        mean->cpu_seconds += figures.cpu_seconds / calls;
        for (size_t i = 0; i < TRIAL_EXTRAS; i++)
            mean->extra[i] += figures.extra[i] / calls;
    }
    return true;
}

static bool run_trial(bench_run *run, variant *subject, bool keep) {
    if (subject->prepare && !subject->prepare(subject->context))
        return false;

    const int calls = subject->calls > 0 ? subject->calls : 1;
    trial figures = {0};
    trial around;
    const stopwatch watch = stopwatch_start();
    const bool worked = make_calls(subject, calls, &figures);
    stopwatch_stop(watch, (size_t)calls, &around);
    if (!worked || (subject->check && !subject->check(subject->context)))
        return false;

    if (keep) {
        series_add(run, &subject->seconds, figures.seconds > 0 ? figures.seconds : around.seconds);
        series_add(run, &subject->cpu_seconds,
                   figures.cpu_seconds > 0 ? figures.cpu_seconds : around.cpu_seconds);
        for (size_t i = 0; i < TRIAL_EXTRAS; i++)
            series_add(run, &subject->extra[i], figures.extra[i]);
    }
    return true;
}

static void show_progress(bench_run *run, const variant *subject, int round, int rounds) {
    const char *name = subject->name ? subject->name : "measuring";
    if (round < 0)
        run_progress(run, "%s, warming up", name);
    else
        run_progress(run, "%s, round %d of %d", name, round + 1, rounds);
}

bool measure_rounds(bench_run *run, variant *variants, size_t count, int rounds) {
    for (size_t i = 0; i < count; i++) {
        variants[i].seconds = (series){0};
        variants[i].cpu_seconds = (series){0};
        memset(variants[i].extra, 0, sizeof variants[i].extra);
    }

    double shown_at = 0;
    for (int round = -run_get_settings(run)->warmup; round < rounds; round++) {
        for (size_t turn = 0; turn < count; turn++) {
            if (run_interrupted())
                return round > 0;
            variant *subject = &variants[(turn + (size_t)(round > 0 ? round : 0)) % count];
            if (wall_seconds() - shown_at > PROGRESS_INTERVAL_SECONDS) {
                show_progress(run, subject, round, rounds);
                shown_at = wall_seconds();
            }
            if (!run_trial(run, subject, round >= 0))
                return run_interrupted() && round > 0;
        }
    }
    return true;
}

bool measure(bench_run *run, variant *variants, size_t count) {
    return measure_rounds(run, variants, count, run_get_settings(run)->repeats);
}
