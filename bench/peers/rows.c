/* The table of `poolbench peers`, and its verdict. */
#include "peers/peers.h"

#include <stdio.h>

/* A figure of zero is infinitely far under its limit, which no table can show. */
static const double HIGHEST_LIMIT_RATIO = 100;

typedef struct row_cells {
    const char *name;
    const char *peer_name;
    const char *ours;
    const char *peer;
    const char *spinning;
    const char *ours_cpu;
    const char *peer_cpu;
    const char *note;
    double ratio; /* NaN if there is none */
    double target;
    bool cannot_pass;
} row_cells;

typedef enum outcome {
    OUTCOME_MET,
    OUTCOME_MISSED,
    OUTCOME_NO_TARGET,
    OUTCOME_UNJUDGED
} outcome;

void peers_add_table(peers *self) {
    static const table_column columns[] = {
        {"id", "id", UNIT_NONE, COLUMN_KEY},
        {"case", "case", UNIT_NONE, COLUMN_KEY},
        {"ratio", "ratio", UNIT_RATIO, COLUMN_HIGHER_BETTER},
        {"target", "target", UNIT_RATIO},
        {"met", "met"},
        {"ours_text", "pool"},
        {"peer_text", "peer"},
        {"peer_spinning_text", "peer spinning"},
        {"ours_cpu", "pool CPU", UNIT_SECONDS},
        {"peer_cpu", "peer CPU", UNIT_SECONDS},
        {"peer_name", "peer's name"},
        {"note", "note"},
        {"ours"},
        {"peer"},
        {"unit"},
        {"bytes", NULL, UNIT_BYTES},
        {"peer_spinning", NULL, UNIT_SECONDS},
        {NULL},
    };
    self->table = result_add_table(self->run, "rows", "The pool against its peers", columns);
}

static outcome judge(const row_cells *cells) {
    if (isnan(cells->ratio))
        return OUTCOME_UNJUDGED;
    if (isnan(cells->target))
        return OUTCOME_NO_TARGET;
    if (cells->ratio < cells->target)
        return OUTCOME_MISSED;
    return cells->cannot_pass ? OUTCOME_UNJUDGED : OUTCOME_MET;
}

static void print_live(const peers *self, const row_cells *cells) {
    fprintf(stderr, "%-14s %-27s", self->id, cells->name);
    const outcome judged = judge(cells);
    if (judged == OUTCOME_MET || judged == OUTCOME_MISSED) {
        fprintf(stderr, " %7.3f %s %-5g", cells->ratio, judged == OUTCOME_MET ? "meets " : "MISSES",
                cells->target);
    } else if (!isnan(cells->ratio)) {
        fprintf(stderr, " %7.3f %-12s", cells->ratio,
                judged == OUTCOME_NO_TARGET ? "no target" : "not judged");
    }
    if (cells->ours)
        fprintf(stderr, " pool %s, peer %s", cells->ours, cells->peer ? cells->peer : "absent");
    if (cells->spinning)
        fprintf(stderr, ", spinning %s", cells->spinning);
    if (cells->ours_cpu && cells->peer_cpu)
        fprintf(stderr, "; CPU %s against %s", cells->ours_cpu, cells->peer_cpu);
    fprintf(stderr, "  %s\n", cells->note ? cells->note : "");
}

/* The rows of one id come together, so each id is listed once. */
static void count_miss(peers *self) {
    self->missed++;
    if (self->last_miss == self->id)
        return;
    self->misses = run_append(self->run, self->misses, ", ", self->id);
    self->last_miss = self->id;
}

static result_row *add_row(peers *self, const row_cells *cells) {
    result_row *const row = table_add_row(self->table);
    row_text(row, "id", self->id);
    row_text(row, "case", cells->name);
    row_number(row, "ratio", cells->ratio);
    row_number(row, "target", cells->target);
    row_text(row, "ours_text", cells->ours);
    row_text(row, "peer_text", cells->peer);
    row_text(row, "peer_spinning_text", cells->spinning);
    row_text(row, "peer_name", cells->peer_name);
    row_text(row, "note", cells->note);
    const outcome judged = judge(cells);
    if (judged == OUTCOME_UNJUDGED) {
        self->unjudged++;
    } else if (judged == OUTCOME_NO_TARGET) {
        self->without_target++;
    } else if (judged == OUTCOME_MET) {
        row_boolean(row, "met", true);
        self->met++;
    } else {
        row_boolean(row, "met", false);
        count_miss(self);
    }
    if (self->live)
        print_live(self, cells);
    return row;
}

static const char *side_text(peers *self, const series *seconds, double bytes) {
    if (seconds->count == 0)
        return NULL;
    const double median = series_median(seconds);
    return bytes > 0 ? run_quantity(self->run, bytes / median, UNIT_BYTES_PER_SECOND)
                     : run_quantity(self->run, median, UNIT_SECONDS);
}

static const char *extend_note(peers *self, const char *note, const char *more) {
    return note ? run_format(self->run, "%s; %s", note, more) : more;
}

/* Rows whose sizes depend on the room there is say when it was short. */
static const char *full_note(peers *self, const comparison *sides) {
    bench_run *const run = self->run;
    const char *note = sides->note;
    if (sides->counts_launches) {
        const double launches = series_median(&sides->ours.extra[0]);
        note = extend_note(self, note, run_format(run, "%.3g launches for each job", launches));
    }
    if (!self->quick && sides->bytes > 0 && (self->large < 4 * GIB || self->transfer < GIB)) {
        const char *const size = run_quantity(run, sides->bytes, UNIT_BYTES);
        note =
            extend_note(self, note, run_format(run, "memory is short, so a trial covers %s", size));
    }
    return note;
}

static const series *compared_seconds(const comparison *sides, const variant *side) {
    return sides->by_cpu_time ? &side->cpu_seconds : &side->seconds;
}

/* Whether the row misses, by no more than its samples vary. Too few samples show nothing. */
static bool misses_within_noise(peers *self, const row_cells *cells, const series *ours,
                                const series *peer) {
    if (judge(cells) != OUTCOME_MISSED || ours->count < SAMPLES_TO_JUDGE ||
        peer->count < SAMPLES_TO_JUDGE)
        return false;
    const series allowed = series_scaled(self->run, 1 / cells->target, peer);
    return !series_differ(ours, &allowed);
}

result_row *peers_add_row(peers *self, const comparison *sides) {
    const series *const ours = compared_seconds(sides, &sides->ours);
    const series *const peer = compared_seconds(sides, &sides->peer);
    const series *const spinning = compared_seconds(sides, &sides->spinning);
    row_cells cells = {
        .name = sides->name,
        .peer_name = sides->peer.name,
        .ours = side_text(self, ours, sides->bytes),
        .peer = side_text(self, peer, sides->bytes),
        .spinning = side_text(self, spinning, sides->bytes),
        .ours_cpu = side_text(self, &sides->ours.cpu_seconds, 0),
        .peer_cpu = side_text(self, &sides->peer.cpu_seconds, 0),
        .note = full_note(self, sides),
        .ratio = series_median(peer) / series_median(ours),
        .target = sides->target,
        .cannot_pass = sides->cannot_pass,
    };
    if (misses_within_noise(self, &cells, ours, peer)) {
        cells.note = extend_note(self, cells.note, "the miss is within the noise");
        self->missed_within_noise++;
    }
    result_row *const row = add_row(self, &cells);
    row_text(row, "unit", "seconds");
    row_samples(row, "ours", *ours);
    row_number(row, "ours_cpu", series_median(&sides->ours.cpu_seconds));
    row_number(row, "peer_cpu", series_median(&sides->peer.cpu_seconds));
    row_number(row, "peer_spinning", series_median(spinning));
    if (peer->count > 0) {
        row_samples(row, "peer", *peer);
        row_samples(row, "ratio", series_rate(self->run, series_median(peer), ours));
        row_number(row, "ratio", cells.ratio);
    }
    if (sides->counts_launches)
        row_number(row, "launches_per_job", series_median(&sides->ours.extra[0]));
    if (sides->bytes > 0)
        row_integer(row, "bytes", (int64_t)sides->bytes);
    return row;
}

result_row *peers_add_limit_row(peers *self, const char *name, double ours, double limit,
                                quantity_unit unit, const char *note) {
    const double figure = ours < 0 ? 0 : ours;
    const double ratio = figure == limit ? 1 : limit / figure;
    const row_cells cells = {
        .name = name,
        .peer_name = "the limit",
        .ours = run_quantity(self->run, figure, unit),
        .peer = run_quantity(self->run, limit, unit),
        .note = note,
        .ratio = ratio > HIGHEST_LIMIT_RATIO ? HIGHEST_LIMIT_RATIO : ratio,
        .target = 1,
    };
    result_row *const row = add_row(self, &cells);
    row_text(row, "unit",
             unit == UNIT_BYTES     ? "bytes"
             : unit == UNIT_SECONDS ? "seconds"
                                    : "count");
    row_number(row, "ours", figure);
    row_number(row, "peer", limit);
    return row;
}

void peers_skip(peers *self, const char *name, const char *reason) {
    add_row(self, &(row_cells){.name = name, .note = reason, .ratio = NAN, .target = NAN});
}

void peers_end_case(peers *self, const char *name) {
    fixture *const shared = &self->fixture;
    if (!atomic_load(&shared->failed))
        return;
    /* A case that gave up half way may have left work in flight. */
    gpupool_drain(shared->pool);
    if (shared->gpus > 0)
        gpu_runtime.spin(&shared->queues[0]);
    peers_skip(self, name, run_format(self->run, "failed: %s", shared->error));
    if (self->failed++ == 0)
        self->first_failure = run_format(self->run, "%s (%s): %s", self->id, name, shared->error);
    atomic_store(&shared->failed, false);
}

void peers_conclude(peers *self) {
    bench_run *const run = self->run;
    const int judged = self->met + self->missed;
    if (self->quick)
        result_left_out(run, "The full sizes. The targets do not apply to the sizes of --quick.");
    if (self->failed > 0) {
        result_verdict(run, "%d of the rows failed, and their notes say why. The first is %s",
                       self->failed, self->first_failure);
        run_fail(run, "%s", self->first_failure);
    }
    if (self->missed > 0) {
        result_verdict(run, "Targets met: %d of %d. The misses are in %s.", self->met, judged,
                       self->misses);
    } else if (judged > 0) {
        result_verdict(run, "Targets met: %d of %d.", judged, judged);
    }
    if (self->missed_within_noise > 0) {
        result_verdict(run, "Misses too small to tell from noise: %d of %d. Their notes say so.",
                       self->missed_within_noise, self->missed);
    }
    if (self->without_target > 0)
        result_verdict(run, "Rows that are measured but have no target: %d.", self->without_target);
    if (self->unjudged > self->failed) {
        result_verdict(run, "Rows that could not be judged: %d. Their notes say why.",
                       self->unjudged - self->failed);
    }
}
