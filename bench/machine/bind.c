/* poolbench bind: runs any program on the CPUs and the memory near its GPU. */
#include "machine/placement_options.h"
#include "machine/survey.h"
#include "machine/wording.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The statuses that a shell gives. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

enum {
    MOST_RANKS = 65536
};

static int gpu;
static int rank;
static int rank_count;
static placement_options placement;
static bool strict;
static bool dry_run;
static const char *xml_path;

static void warn(const char *message, void *user) {
    (void)user;
    fprintf(stderr, "poolbench: warning: %s\n", message);
}

static bool read_binding(bench_run *run, gpupool_config *config, gpupool_binding *binding) {
    const bool has_gpu = option_was_typed(run, &gpu);
    const bool has_rank = option_was_typed(run, &rank);
    if (has_gpu && (has_rank || rank_count))
        return run_reject(run, "choose one of --gpu, and --rank with --ranks");
    if (has_rank != (rank_count > 0))
        return run_reject(run, "--rank and --ranks go together");
    if (has_rank && rank >= rank_count)
        return run_reject(run, "--rank is %d, but --ranks %d gives only ranks 0 to %d", rank,
                          rank_count, rank_count - 1);
    if (!placement_config(run, &placement, config))
        return false;
    config->strict_placement = strict;
    config->log = warn;
    *binding =
        *GPUPOOL_BINDING(.config = config, .near = has_gpu ? GPUPOOL_GPU(gpu) : 0, .rank = rank,
                         .rank_count = rank_count, .scope = GPUPOOL_BIND_PROCESS);
    return true;
}

/* Returns only after a failure. */
static bool bind_and_run(bench_run *run, const gpupool_binding *binding) {
    const char *const *const command = run_get_settings(run)->operands;
    const gpupool_status status = gpupool_bind(binding, NULL);
    if (status == GPUPOOL_ERROR_INVALID)
        return run_reject(run, "%s", gpupool_last_error());
    if (status != GPUPOOL_OK)
        return run_fail(run, "placement is strict, so %s was not run: %s", command[0],
                        gpupool_last_error());
    execvp(command[0], (char *const *)command);
    const int error = errno;
    return run_exit(run, error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s",
                    command[0], strerror(error));
}

/* The plan is both a row, for text and CSV, and the top level of the JSON. */
static void add_plan(result_row *row, const gpupool_binding_info *plan) {
    row_integer(row, "gpu", plan->gpu);
    row_text(row, "pci_bus_id", plan->pci_bus_id);
    row_text(row, "cpus", plan->cpus);
    row_text(row, "memory_nodes", plan->memory_nodes);
    row_integer(row, "rank", plan->rank);
    row_integer(row, "ranks", plan->rank_count);
    row_text(row, "rank_variable", *plan->rank_variable ? plan->rank_variable : NULL);
    row_text(row, "locality", locality_word(plan->locality));
    row_boolean(row, "shares_cores", plan->shares_cores);
}

static void conclude(bench_run *run, const survey *machine, const gpupool_binding_info *plan) {
    result_verdict(run, "The command would run on CPUs %s, with its memory on NUMA nodes %s.",
                   plan->cpus, plan->memory_nodes);
    if (plan->locality == GPUPOOL_LOCALITY_DISALLOWED)
        result_verdict(
            run, "No CPU near GPU %d is allowed, so the nearest allowed CPUs are used instead.",
            plan->gpu);
    if (plan->locality == GPUPOOL_LOCALITY_UNKNOWN && !survey_is_uniform(machine))
        result_verdict(run,
                       "The system does not say where GPU %d is. `poolbench numa` measures "
                       "which NUMA node is near; then give --cpus and --memory.",
                       plan->gpu);
    if (xml_path && getenv("CUDA_VISIBLE_DEVICES"))
        result_left_out(run, "CUDA_VISIBLE_DEVICES, which is about this machine and not the file.");
    if (plan->shares_cores)
        result_verdict(run, "The ranks near GPU %d outnumber the cores, so some share one.",
                       plan->gpu);
}

static bool show_plan(bench_run *run, const survey *machine, const gpupool_binding *binding) {
    static const table_column columns[] = {{"rank", "rank", .role = COLUMN_KEY},
                                           {"ranks", "of"},
                                           {"rank_variable", "from"},
                                           {"gpu", "GPU"},
                                           {"pci_bus_id", "bus id"},
                                           {"locality", "locality"},
                                           {"cpus", "CPUs"},
                                           {"memory_nodes", "memory nodes"},
                                           {"shares_cores"},
                                           {NULL}};
    gpupool_binding_info *const plan = GPUPOOL_BINDING_INFO();
    const gpupool_status status = gpupool_machine_plan_binding(machine->machine, binding, plan);
    if (status == GPUPOOL_ERROR_NO_DEVICE && !xml_path) {
        row_text(result_fields(run), "gpu", NULL);
        row_text(result_fields(run), "pci_bus_id", NULL);
        row_text(result_fields(run), "cpus", machine->info.allowed_cpus);
        row_text(result_fields(run), "memory_nodes", machine->info.allowed_nodes);
        result_verdict(run,
                       "The command would run unbound, or not at all if placement is strict, "
                       "because %s.",
                       gpupool_last_error());
        return true;
    }
    if (status != GPUPOOL_OK)
        return run_reject(run, "%s", gpupool_last_error());
    add_plan(result_fields(run), plan);
    add_plan(table_add_row(result_add_table(run, "rows", "The plan", columns)), plan);
    conclude(run, machine, plan);
    return true;
}

static bool run_bind(bench_run *run) {
    gpupool_config config;
    gpupool_binding binding;
    if (!read_binding(run, &config, &binding))
        return false;
    if (!dry_run && run_get_settings(run)->operand_count > 0)
        return xml_path
                   ? run_reject(run, "--topology describes another machine, so it needs --dry-run")
                   : bind_and_run(run, &binding);
    survey machine;
    const bool ok = (xml_path ? survey_open(run, xml_path, NULL, &machine)
                              : survey_open_visible(run, &machine)) &&
                    show_plan(run, &machine, &binding);
    survey_close(&machine);
    return ok;
}

const bench_command bind_command = {
    .name = "bind",
    .summary = "run any program on the CPUs and memory near its GPU",
    .description =
        "Binds itself near a GPU, and replaces itself with the command. Rank R is bound near "
        "CUDA's GPU R. Ranks that are near the same CPUs divide the cores between them. The rank "
        "comes from torchrun, Open MPI, MPICH or Slurm unless it is given. The arguments and the "
        "environment are not changed, so the program must choose that GPU itself. If the binding "
        "fails, poolbench warns and runs the command anyway. Without a command, it shows the plan.",
    .examples =
        (const char *const[]){
            "poolbench bind --gpu 1 -- ./simulate --steps 100",
            "srun --cpu-bind=none poolbench bind -- ./simulate",
            "torchrun --nproc-per-node 8 --no-python poolbench bind -- python3 train.py",
            "poolbench bind --dry-run --topology node17.xml --rank 3 --ranks 8", NULL},
    .options =
        (const command_option[]){
            {"gpu", OPTION_INTEGER, &gpu, "N", "the CUDA ordinal of the GPU, in place of a rank",
             .maximum = INT_MAX - 1},
            {"rank", OPTION_INTEGER, &rank, "R", "this process's rank on this machine, from 0"},
            {"ranks", OPTION_INTEGER, &rank_count, "N", "the number of ranks on this machine",
             .minimum = 1, .maximum = MOST_RANKS},
            PLACEMENT_OPTIONS(placement),
            {"strict", OPTION_FLAG, &strict, NULL,
             "fail if the binding fails, and never take memory from other NUMA nodes"},
            {"dry-run", OPTION_FLAG, &dry_run, NULL, "show the plan, and run nothing"},
            {"topology", OPTION_TEXT, &xml_path, "FILE",
             "plan for an hwloc export, whose GPUs are numbered in bus order"},
            {NULL}},
    .operands = "[-- COMMAND...]",
    .maximum_operands = INT_MAX,
    .traits = COMMAND_ALL_OR_NOTHING | COMMAND_RUNS_PROGRAM,
    .run = run_bind};
