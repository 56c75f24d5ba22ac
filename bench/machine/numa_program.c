#include "machine/numa_program.h"

#include "machine/lists.h"
#include "machine/numa_verdict.h"
#include "machine/shell.h"
#include "machine/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_PLACEMENTS = 3
};

/* One way to run the program. */
typedef struct placement {
    bench_run *run;
    const char *name;
    const char *const *command;
    gpupool_config config;
    gpupool_binding binding; /* unbound if it has no config */
    gpupool_binding_info plan;
    char warning[320]; /* the library's latest */
    bool placed;

    /* What the latest start gave. */
    pid_t process;
    int start_error;
    double started_at;
} placement;

typedef struct experiment {
    bench_run *run;
    survey machine;
    placement placements[MOST_PLACEMENTS]; /* near comes first, if it can be had; unbound last */
    variant variants[MOST_PLACEMENTS];
    size_t count;
    const char *why_not_far; /* or null */
} experiment;

static void note_warning(const char *message, void *user) {
    static const char shortfall[] = "not placed";
    placement *const way = user;
    snprintf(way->warning, sizeof way->warning, "%s", message);
    way->placed &= strncmp(message, shortfall, strlen(shortfall)) != 0;
}

/* A program inherits the binding of the thread that starts it. So a thread is bound for each start,
 * which keeps the binding's cost out of the time, and poolbench's own binding as it was. */
static void *bind_and_start(void *argument) {
    placement *const way = argument;
    if (way->binding.config && gpupool_bind(&way->binding, NULL) != GPUPOOL_OK) {
        note_warning(gpupool_last_error(), way);
        way->placed = false;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    way->started_at = wall_seconds();
    way->start_error = posix_spawnp(&way->process, way->command[0], &actions, NULL,
                                    (char *const *)way->command, environ);
    posix_spawn_file_actions_destroy(&actions);
    return NULL;
}

static bool run_once(void *context, trial *figures) {
    placement *const way = context;
    bench_run *const run = way->run;
    const char *const program = way->command[0];
    pthread_t starter;
    const int error = pthread_create(&starter, NULL, bind_and_start, way);
    if (error)
        return run_fail(run, "cannot start a thread: %s", strerror(error));
    pthread_join(starter, NULL);
    if (way->start_error)
        return run_reject(run, "cannot run %s: %s", program, strerror(way->start_error));
    int status = 0;
    if (waitpid(way->process, &status, 0) < 0)
        return run_fail(run, "cannot wait for %s: %s", program, strerror(errno));
    figures->seconds = wall_seconds() - way->started_at;
    if (status == 0 || run_interrupted())
        return !run_interrupted();
    if (WIFSIGNALED(status))
        return run_fail(run, "%s was ended by signal %d (%s) in the %s run", program,
                        WTERMSIG(status), strsignal(WTERMSIG(status)), way->name);
    return run_fail(run, "%s exited with status %d in the %s run", program, WEXITSTATUS(status),
                    way->name);
}

/* Prepares the next placement, which counts once the caller has raised `count`. */
static placement *prepare(experiment *test, const char *name) {
    placement *const way = &test->placements[test->count];
    *way = (placement){.run = test->run,
                       .name = name,
                       .command = run_get_settings(test->run)->operands,
                       .plan = *GPUPOOL_BINDING_INFO(),
                       .placed = true};
    test->variants[test->count] = (variant){.name = name, .work = run_once, .context = way};
    return way;
}

static gpupool_status plan(const experiment *test, placement *way) {
    return gpupool_machine_plan_binding(test->machine.machine, &way->binding, &way->plan);
}

/* `gpu` is from GPUPOOL_GPU, or 0 to let the rank choose. */
static gpupool_status plan_bound(const experiment *test, placement *way, int gpu, bool far) {
    way->config = *GPUPOOL_CONFIG(.threads = far ? GPUPOOL_THREADS_FAR : GPUPOOL_THREADS_NEAR,
                                  .memory = far ? GPUPOOL_MEMORY_FAR : GPUPOOL_MEMORY_NEAR,
                                  .log = note_warning, .user = way);
    way->binding = *GPUPOOL_BINDING(.config = &way->config, .near = gpu);
    return plan(test, way);
}

/* A launcher's rank may choose the GPU, but the run has all the CPUs near it, as with bind --gpu.
 */
static gpupool_status plan_near(const experiment *test, placement *near) {
    const integer_list *const devices = &run_get_settings(test->run)->devices;
    const int chosen = devices->count ? GPUPOOL_GPU(devices->values[0]) : 0;
    const gpupool_status status = plan_bound(test, near, chosen, false);
    return status == GPUPOOL_OK ? plan_bound(test, near, GPUPOOL_GPU(near->plan.gpu), false)
                                : status;
}

/* A whole socket may be far from a GPU that only a part of one is near, and more CPUs would hide
 * what the distance costs. So the far run takes NUMA nodes until it has as many CPUs as the near
 * run, starting with the node of its memory. */
static gpupool_status plan_far(const experiment *test, const placement *near, placement *far) {
    const gpupool_status status = plan_bound(test, far, near->binding.near, true);
    if (status != GPUPOOL_OK || lists_meet(near->plan.cpus, far->plan.cpus))
        return status;
    const survey *const machine = &test->machine;
    const char *cpus = "";
    for (int has_memory = 1; has_memory >= 0; has_memory--) {
        for (int i = 0; i < machine->info.node_count; i++) {
            const gpupool_node_info *const node = &machine->nodes[i];
            if (list_has(far->plan.memory_nodes, node->number) == has_memory &&
                list_count(cpus) < list_count(near->plan.cpus) &&
                list_includes(far->plan.cpus, node->allowed_cpus) &&
                !list_includes(cpus, node->allowed_cpus))
                cpus = run_append(test->run, cpus, ",", node->allowed_cpus);
        }
    }
    far->config.cpus = *cpus ? cpus : NULL;
    return plan(test, far);
}

static bool choose_placements(experiment *test) {
    bench_run *const run = test->run;
    const integer_list *const devices = &run_get_settings(run)->devices;
    if (devices->count > 1)
        return run_reject(run, "--devices: name the one GPU that the command uses");
    if (devices->count && devices->values[0] >= test->machine.info.gpu_count)
        return run_reject(run, "--devices: there is no GPU %d", devices->values[0]);
    placement *const near = prepare(test, "near");
    gpupool_status status = plan_near(test, near);
    if (status == GPUPOOL_ERROR_INVALID)
        return run_reject(run, "%s", gpupool_last_error());
    if (status == GPUPOOL_OK) {
        test->count++;
        placement *const far = prepare(test, "far");
        status = plan_far(test, near, far);
        if (status == GPUPOOL_OK && lists_meet(near->plan.cpus, far->plan.cpus))
            test->why_not_far = "it would have the same CPUs as the near run";
        else if (status == GPUPOOL_OK)
            test->count++;
    }
    if (status != GPUPOOL_OK)
        test->why_not_far = run_format(run, "%s", gpupool_last_error());
    prepare(test, "unbound");
    test->count++;
    return true;
}

static void add_table(const experiment *test) {
    static const table_column columns[] = {{"placement", "placement", .role = COLUMN_KEY},
                                           {"gpu", "GPU"},
                                           {"cpus", "CPUs"},
                                           {"memory_nodes", "memory nodes"},
                                           {"seconds", "time", UNIT_SECONDS, COLUMN_LOWER_BETTER},
                                           {"of_near", "against near", UNIT_RATIO},
                                           {"differs", "beyond noise"},
                                           {"placed", "placed"},
                                           {NULL}};
    bench_run *const run = test->run;
    const char *const line = shell_line(run, run_get_settings(run)->operands);
    row_text(result_fields(run), "program", line);
    result_table *const table =
        result_add_table(run, "rows", run_format(run, "Runs of %s", line), columns);
    table_add_chart(table, &(table_chart){CHART_BARS, "Time by placement", "placement", "seconds"});
    const series *const near = &test->variants[0].seconds;
    for (size_t i = 0; i < test->count; i++) {
        const placement *const way = &test->placements[i];
        const series *const seconds = &test->variants[i].seconds;
        result_row *const row = table_add_row(table);
        row_text(row, "placement", way->name);
        row_text(row, "cpus",
                 way->binding.config ? way->plan.cpus : test->machine.info.allowed_cpus);
        row_samples(row, "seconds", *seconds);
        if (way->binding.config) {
            row_integer(row, "gpu", way->plan.gpu);
            row_text(row, "memory_nodes", way->plan.memory_nodes);
            row_boolean(row, "placed", way->placed);
        }
        if (i > 0) {
            row_number(row, "of_near", series_median(seconds) / series_median(near));
            row_boolean(row, "differs", series_differ(near, seconds));
        }
        if (*way->warning)
            result_line(run, "In the %s runs: %s.", way->name, way->warning);
    }
}

static void explain_lack_of_far(const experiment *test) {
    bench_run *const run = test->run;
    const char *outcome = "no-far";
    if (test->machine.info.gpu_count == 0) {
        outcome = "no-gpu";
        result_verdict(run, "There is no GPU to be near or far from: nothing to compare.");
    } else if (survey_main_node_count(&test->machine) == 1) {
        outcome = "one-node";
        result_verdict(run, "This machine has one node: nothing to compare.");
    } else if (survey_explain_confinement(run, &test->machine)) {
        outcome = "confined";
    } else {
        result_verdict(run,
                       "There is no far run to compare with: %s. `poolbench numa` without a "
                       "command measures every NUMA node.",
                       test->why_not_far);
    }
    result_left_out(run, "The %s.", test->count > 1 ? "far run" : "near and far runs");
    row_text(result_fields(run), "outcome", outcome);
}

/* The near run is compared with the far and the unbound one, by the same rules as the cells of the
 * matrix. */
static void compare_placements(const experiment *test) {
    bench_run *const run = test->run;
    numa_cell cells[MOST_PLACEMENTS];
    for (size_t i = 0; i < MOST_PLACEMENTS; i++)
        cells[i] = (numa_cell){.near = i == 0,
                               .placed = test->placements[0].placed && test->placements[i].placed,
                               .rate = series_rate(run, 1, &test->variants[i].seconds)};
    const numa_verdict verdict =
        cells[1].placed ? judge_cells(cells, MOST_PLACEMENTS) : (numa_verdict){NUMA_NOT_PLACED};
    const int near_cpus = list_count(test->placements[0].plan.cpus);
    const int far_cpus = list_count(test->placements[1].plan.cpus);
    if (near_cpus != far_cpus)
        result_line(run,
                    "Note: the near runs have %d CPU%s and the far runs %d, which can matter as "
                    "much as the distance.",
                    near_cpus, plural(near_cpus), far_cpus);
    add_numa_outcome(run, &verdict, "this program");
    if (verdict.outcome != NUMA_COST)
        return;
    const variant *const best = &test->variants[verdict.best - cells];
    const variant *const worst = &test->variants[verdict.worst - cells];
    result_verdict(run, "Placement matters, beyond noise: the program takes %s %s, and %s %s.",
                   run_quantity(run, series_median(&best->seconds), UNIT_SECONDS), best->name,
                   run_quantity(run, series_median(&worst->seconds), UNIT_SECONDS), worst->name);
    const int gpu = test->placements[0].plan.gpu;
    if (!near_is_outrun(cells, MOST_PLACEMENTS))
        result_verdict(run, "Run it as: poolbench bind --gpu %d -- %s", gpu,
                       shell_line(run, run_get_settings(run)->operands));
    else
        result_verdict(run,
                       "Binding it near GPU %d slows it down. It may use another GPU, or need "
                       "more CPUs or memory than are near this one.",
                       gpu);
}

bool time_program(bench_run *run) {
    experiment test = {.run = run};
    const bool ok = survey_open_visible(run, &test.machine) && choose_placements(&test) &&
                    measure(run, test.variants, test.count);
    if (ok) {
        add_table(&test);
        if (test.why_not_far)
            explain_lack_of_far(&test);
        else
            compare_placements(&test);
    }
    survey_close(&test.machine);
    return ok;
}
