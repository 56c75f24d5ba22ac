/* poolbench fleet: compares each host's saved results with those of all the others. */
#include "report/fleet.h"

#include "core/lifetime.h"
#include "report/health.h"

#include <limits.h>
#include <string.h>

enum {
    MOST_NAMED_HOSTS = 10
};

static const char NO_NVLINK[] = "no-nvlink";

static double threshold_percent;

/* Each kind of finding is a topic, and each member that has it is one observation. The lack of
 * NVLink counts as a finding, so that it stands out where most have it. */
static void gather_findings(fleet *self, const fleet_member *member, const json_t *result) {
    bench_run *run = self->run;
    finding_list list = result_health(run, result);
    bool lacks_nvlink = strcmp(member->command, "doctor") == 0;
    for (size_t i = 0; i < list.count; i++)
        lacks_nvlink &= strcmp(list.items[i].id, "nvlink") != 0;
    if (lacks_nvlink) {
        list.items = run_grow(run, list.items, list.count, sizeof *list.items);
        list.items[list.count++] = (finding){NO_NVLINK, true, "No GPUs are joined by NVLink.", ""};
    }
    for (size_t i = 0; i < list.count; i++) {
        const finding *found = &list.items[i];
        if (!found->is_problem)
            continue;
        topic *kind =
            topic_for(run, &self->findings, run_format(run, "%s\n%s", member->command, found->id));
        if (!kind->name)
            kind->name = run_format(run, "%s", found->id);
        if (kind->count > 0 && kind->observations[kind->count - 1].member == member)
            kind->observations[kind->count - 1].value++;
        else
            topic_observe(run, kind,
                          (observation){member, 1, .text = run_format(run, "%s", found->what)});
    }
}

/* A finding that most hosts have is no outlier, but it still gets a note. A failure always stands
 * out. */
static void judge_findings(fleet *self) {
    bench_run *run = self->run;
    for (size_t i = 0; i < self->findings.count; i++) {
        const topic *kind = &self->findings.topics[i];
        const char *command = kind->observations->member->command;
        const size_t all =
            (size_t)json_integer_value(json_object_get(self->result_counts, command));
        if (2 * kind->count > all && strcmp(kind->name, FAILURE_ID) != 0) {
            if (strcmp(kind->name, NO_NVLINK) != 0)
                result_verdict(run,
                               "Note: %zu of %zu results of %s have the finding %s, such as: %s",
                               kind->count, all, command, kind->name, kind->observations->text);
            continue;
        }
        for (const observation *seen = kind->observations; seen < kind->observations + kind->count;
             seen++) {
            const char *more =
                seen->value > 1 ? run_format(run, " The same goes for %.0f more.", seen->value - 1)
                                : "";
            add_outlier(self, seen->member, "finding", NULL,
                        run_format(run, "%s%s (%s)", seen->text, more, kind->name));
        }
    }
}

static void count_under(json_t *counts, const char *key) {
    json_object_set_new_nocheck(counts, key,
                                json_integer(json_integer_value(json_object_get(counts, key)) + 1));
}

static bool gather_file(fleet *self, const char *path, json_t *hosts) {
    bench_run *run = self->run;
    json_t *results = json_array();
    /* A run prints only its first error, and every damaged file should be named. */
    bench_run *loading = run_begin_scratch();
    const bool loaded = load_results(loading, path, results);
    run_end(loading);
    inherit_hardware_mark(run, results);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        fleet_member *member = run_allocate(run, 1, sizeof *member);
        *member = (fleet_member){
            .host = *result_host(result) ? run_format(run, "%s", result_host(result)) : path,
            .file = path,
            .command = run_format(run, "%s", text_at(result, "command")),
            .gpus = result_gpus(result)};
        json_array_append(self->gpu_lists, (json_t *)member->gpus);
        count_under(hosts, member->host);
        count_under(self->result_counts, member->command);
        gather_inventory(self, member, result);
        gather_findings(self, member, result);
        gather_speeds(self, member, result);
    }
    json_decref(results);
    return loaded;
}

static const char *name_hosts(bench_run *run, json_t *hosts) {
    const char *names = "";
    size_t named = 0;
    for (void *host = json_object_iter(hosts); host && named < MOST_NAMED_HOSTS;
         host = json_object_iter_next(hosts, host), named++)
        names = run_append(run, names, ", ", json_object_iter_key(host));
    const size_t rest = json_object_size(hosts) - named;
    return rest > 0 ? run_format(run, "%s and %zu more", names, rest) : names;
}

static bool judge(fleet *self, size_t host_count) {
    bench_run *run = self->run;
    judge_inventory(self);
    judge_findings(self);
    judge_speeds(self);
    size_t lone = 0;
    for (size_t i = 0; i < self->figures.count; i++)
        lone += self->figures.topics[i].count == 1;
    if (lone > 0)
        result_left_out(run,
                        "%zu figure%s that only one result has. Speeds are compared only for the "
                        "same command, options and GPU model.",
                        lone, plural(lone));
    row_integer(result_fields(run), "hosts", (int64_t)host_count);
    row_integer(result_fields(run), "compared", (int64_t)self->compared);

    const size_t count = json_object_size(self->outlying_hosts);
    if (count > 0) {
        const char *summary = run_format(run, "%zu of %zu host%s stand%s out", count, host_count,
                                         plural(host_count), count == 1 ? "s" : "");
        result_verdict(run, "%s: %s.", summary, name_hosts(run, self->outlying_hosts));
        return run_fail(run, "%s", summary);
    }
    if (self->compared == 0)
        result_verdict(run,
                       "No two results are of the same command, so there is nothing to compare.");
    else
        result_verdict(run, "%s stands out in %s.",
                       host_count > 1 ? run_format(run, "None of %zu hosts", host_count)
                                      : "All results are of one host, and none",
                       lone < self->figures.count
                           ? "speed, inventory or findings"
                           : "inventory or findings; no speeds were compared");
    return true;
}

static bool run_fleet(bench_run *run) {
    static const table_column columns[] = {
        {"host", "host", .role = COLUMN_KEY}, {"gpu", "GPU"},   {"kind", "in"},
        {"what", "what", .role = COLUMN_KEY}, {"file", "file"}, {NULL}};
    fleet self = {.run = run,
                  .threshold = threshold_percent / 100,
                  .gpu_lists = json_array(),
                  .result_counts = json_object(),
                  .reported = json_object(),
                  .outlying_hosts = json_object(),
                  .outliers = result_add_table(run, "outliers", "Outliers", columns)};
    json_t *hosts = json_object();
    size_t unread = 0;
    for (const char *const *path = run_get_settings(run)->operands; *path; path++) {
        run_progress(run, "reading %s", *path);
        unread += !gather_file(&self, *path, hosts);
    }
    const int files = run_get_settings(run)->operand_count;
    const bool ok =
        unread == 0 ? judge(&self, json_object_size(hosts))
                    : run_reject(run, "%zu of %d file%s could not be read, so nothing was compared",
                                 unread, files, plural(files));
    json_t *const owned[] = {hosts,
                             self.gpu_lists,
                             self.result_counts,
                             self.reported,
                             self.outlying_hosts,
                             self.figures.positions,
                             self.inventory.positions,
                             self.findings.positions};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        json_decref(owned[i]);
    return ok;
}

const bench_command fleet_command = {
    .name = "fleet",
    .summary = "name the hosts and GPUs that stand out among many saved results",
    .description = "Compares each result that was saved with --json with the median of all results "
                   "of the same command. A host or GPU stands out if it is slower by more than the "
                   "threshold and beyond noise, if its inventory differs from most, or if it has a "
                   "problem that most do not. Exits with status 1 if one does.",
    .examples =
        (const char *const[]){"srun -N 64 sh -c 'poolbench doctor --json > $(hostname).json'",
                              "poolbench fleet *.json", NULL},
    .options = (const command_option[]){{"threshold", OPTION_NUMBER, &threshold_percent, "PERCENT",
                                         "the smallest loss of speed that counts", "10"},
                                        {NULL}},
    .operands = "FILE...",
    .minimum_operands = 1,
    .maximum_operands = INT_MAX,
    .traits = COMMAND_ALL_OR_NOTHING,
    .run = run_fleet};
