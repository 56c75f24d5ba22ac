/* The hosts of a fleet whose hardware, software or limits differ from most. */
#include "report/fleet.h"

#include <math.h>
#include <string.h>

/* Firmware and kernels keep slightly different amounts of memory for themselves. */
static const double SAME_BYTES = 0.03;

static const char GPU_COUNT[] = "number of GPUs";

typedef struct item {
    const char *key;
    const char *name;
    quantity_unit unit;
} item;

static const item MACHINE_ITEMS[] = {{"cpu", "CPU"},
                                     {"cpus", "number of CPUs"},
                                     {"allowed_cpus", "number of allowed CPUs"},
                                     {"memory_bytes", "memory", UNIT_BYTES},
                                     {"kernel", "kernel"},
                                     {"cpu_quota", "CPU quota"},
                                     {"memory_limit_bytes", "memory limit", UNIT_BYTES},
                                     {"driver_version", "driver"},
                                     {"cuda_driver_version", "driver's CUDA version"},
                                     {"cuda_runtime_version", "CUDA runtime"}};

/* A link's speed is left out, since an idle card lowers it. */
static const item GPU_ITEMS[] = {
    {"name", "model"}, {"memory_bytes", "memory", UNIT_BYTES}, {"link_width", "link width"}};

/* Commands see different things, so results are compared only within one command. A member that a
 * result lacks, as an older one may, is unknown. One that is null is known to be none. */
static void observe(fleet *self, const fleet_member *member, const item *what, const char *gpu,
                    const json_t *value) {
    bench_run *run = self->run;
    if (!value)
        return;
    topic *subject =
        topic_for(run, &self->inventory,
                  run_format(run, "%s\n%s\n%s", member->command, what->name, gpu ? gpu : ""));
    if (!subject->name)
        *subject = (topic){.name = what->name, .gpu = gpu, .unit = what->unit};
    char buffer[QUANTITY_TEXT_SIZE];
    const char *text = json_is_null(value) ? "none" : value_text(value, what->unit, buffer);
    topic_observe(
        run, subject,
        (observation){member, json_number_value(value), .text = run_format(run, "%s", text)});
}

static void observe_count(fleet *self, const fleet_member *member, const char *name,
                          const json_t *list) {
    json_t *count = json_is_array(list) ? json_integer((json_int_t)json_array_size(list)) : NULL;
    observe(self, member, &(item){.name = name}, NULL, count);
    json_decref(count);
}

void gather_inventory(fleet *self, const fleet_member *member, const json_t *result) {
    bench_run *run = self->run;
    const json_t *gpus = member->gpus;
    for (size_t i = 0; i < COUNT_OF(MACHINE_ITEMS) && !result_is_of_file(result); i++)
        observe(self, member, &MACHINE_ITEMS[i], NULL,
                json_object_get(json_object_get(result, "machine"), MACHINE_ITEMS[i].key));
    observe_count(self, member, GPU_COUNT, gpus);
    observe_count(self, member, "number of NUMA nodes", json_object_get(result, "nodes"));
    observe(self, member, &(item){.name = "number of network cards"}, NULL,
            json_object_get(result, "nic_count"));

    const json_t *topo_rows = json_object_get(result, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        for (const item *what = GPU_ITEMS; what < GPU_ITEMS + COUNT_OF(GPU_ITEMS); what++) {
            const json_t *value = json_object_get(json_array_get(gpus, i), what->key);
            observe(self, member, what, run_format(run, "%zu", i),
                    value ? value : json_object_get(json_array_get(topo_rows, i), what->key));
        }
    }
}

/* The commonest. Of numbers that are equally common the larger counts, since parts vanish more
 * often than they appear. `counts` receives how often each text occurs. */
static const observation *usual_of(const topic *subject, json_t *counts) {
    const observation *usual = subject->observations;
    size_t most = 0;
    for (size_t i = 0; i < subject->count; i++) {
        const observation *seen = &subject->observations[i];
        const size_t times = (size_t)json_integer_value(json_object_get(counts, seen->text)) + 1;
        json_object_set_new_nocheck(counts, seen->text, json_integer((json_int_t)times));
        if (times > most || (times == most && seen->value > usual->value)) {
            most = times;
            usual = seen;
        }
    }
    return usual;
}

/* As "the usual is 8". Where as many have the odd value, neither is usual, so a host is named. */
static const char *contrast(bench_run *run, const observation *usual, const observation *odd,
                            const json_t *counts) {
    const bool is_commoner = json_integer_value(json_object_get(counts, usual->text)) >
                             json_integer_value(json_object_get(counts, odd->text));
    return is_commoner ? run_format(run, "the usual is %s", usual->text)
                       : run_format(run, "that of %s is %s", usual->member->host, usual->text);
}

/* Groups the unusual observations by member and by sentence, so that the GPUs of a host that differ
 * in the same way get one line. Its text is then the GPU's number. */
static void find_odd(fleet *self, const topic *subject, topic_index *odd) {
    bench_run *run = self->run;
    json_t *counts = json_object();
    const observation *usual = usual_of(subject, counts);
    for (size_t i = 0; i < subject->count; i++) {
        const observation *seen = &subject->observations[i];
        if (strcmp(seen->text, usual->text) == 0 ||
            (subject->unit == UNIT_BYTES &&
             fabs(seen->value - usual->value) < SAME_BYTES * usual->value))
            continue;
        const char *missing = "";
        if (subject->name == GPU_COUNT)
            missing = missing_gpus(run, usual->member->gpus, seen->member->gpus);
        const char *what = run_format(run, "%s is %s, where %s.%s", subject->name, seen->text,
                                      contrast(run, usual, seen, counts),
                                      *missing ? run_format(run, " It lacks %s.", missing) : "");
        topic *line = topic_for(
            run, odd,
            run_format(run, "%p %d %s", (const void *)seen->member, subject->gpu != NULL, what));
        line->name = what;
        topic_observe(run, line, (observation){seen->member, .text = subject->gpu});
    }
    json_decref(counts);
}

static void report_odd(fleet *self, const topic *line) {
    bench_run *run = self->run;
    const observation *first = line->observations;
    const char *gpus = first->text;
    for (size_t i = 1; i < line->count; i++)
        gpus = run_append(run, gpus, ", ", line->observations[i].text);
    const char *owner = "Its";
    if (gpus)
        owner = run_format(run, "On GPU%s %s, the", plural(line->count), gpus);
    add_outlier(self, first->member, "inventory", line->count == 1 ? gpus : NULL,
                run_format(run, "%s %s", owner, line->name));
}

void judge_inventory(fleet *self) {
    topic_index odd = {0};
    for (size_t i = 0; i < self->inventory.count; i++) {
        self->compared += self->inventory.topics[i].count > 1;
        find_odd(self, &self->inventory.topics[i], &odd);
    }
    for (size_t i = 0; i < odd.count; i++)
        report_odd(self, &odd.topics[i]);
    json_decref(odd.positions);
}
