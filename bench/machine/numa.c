/* poolbench numa: copy bandwidth for every thread node, memory node, GPU, direction and size. */
#include "machine/numa_verdict.h"
#include "machine/shuttle.h"
#include "machine/survey.h"
#include "machine/wording.h"

static size_list sizes;
static integer_list chosen_nodes;

/* Copies up to this size are over about as soon as a sleeping thread has woken. */
static const size_t SHORT_COPY_BYTES = 8 << 20;

/* A pool for each thread node lives through the whole run, so that trials can take turns. */
typedef struct thread_side {
    const gpupool_node_info *node;
    gpupool *pool;
    shuttle_end *ends; /* one for each card */
} thread_side;

typedef struct memory_side {
    const gpupool_node_info *node;
    int32_t **buffers; /* one for each card */
    double *shares;    /* of each buffer's pages, how many are on the node */
} memory_side;

typedef struct experiment {
    bench_run *run;
    survey machine;
    bool on_host; /* there is no GPU, and one host worker stands where a card would */
    int card_count;
    size_t largest;
    thread_side *threads;
    int thread_count;
    memory_side *memories;
    int memory_count;

    numa_cell *cells;
    shuttle *copies;
    variant *variants;
    double *page_shares;
    size_t cell_count;
} experiment;

static bool is_chosen(int node) {
    for (size_t i = 0; i < chosen_nodes.count; i++)
        if (chosen_nodes.values[i] == node)
            return true;
    return chosen_nodes.count == 0;
}

static bool check_chosen_nodes(bench_run *run, const survey *machine) {
    for (size_t i = 0; i < chosen_nodes.count; i++) {
        bool usable = false;
        for (int j = 0; j < machine->info.node_count; j++) {
            const gpupool_node_info *const node = &machine->nodes[j];
            usable |=
                node->number == chosen_nodes.values[i] && (node->allowed || *node->allowed_cpus);
        }
        if (!usable)
            return run_reject(run, "--nodes: this job has no node %d; it may use nodes %s",
                              chosen_nodes.values[i], machine->info.allowed_nodes);
    }
    return true;
}

static bool choose_nodes(experiment *test) {
    const survey *const machine = &test->machine;
    const size_t count = (size_t)machine->info.node_count;
    test->threads = run_allocate(test->run, count, sizeof *test->threads);
    test->memories = run_allocate(test->run, count, sizeof *test->memories);
    for (const gpupool_node_info *node = machine->nodes; node < machine->nodes + count; node++) {
        if (is_chosen(node->number) && *node->allowed_cpus)
            test->threads[test->thread_count++].node = node;
        if (is_chosen(node->number) && node->allowed)
            test->memories[test->memory_count++].node = node;
    }
    if (!check_chosen_nodes(test->run, machine))
        return false;
    return (test->thread_count && test->memory_count) ||
           run_reject(test->run, "--nodes must include allowed CPUs and allowed memory");
}

static int worker_of(const experiment *test, int card) {
    return test->on_host ? 0 : test->machine.gpus[card].worker;
}

static bool fill_memory(experiment *test, gpupool *pool, memory_side *side) {
    bench_run *const run = test->run;
    const int node = side->node->number;
    side->buffers = run_allocate(run, (size_t)test->card_count, sizeof *side->buffers);
    side->shares = run_allocate(run, (size_t)test->card_count, sizeof *side->shares);
    run_progress(run, "pinning memory on node %d", node);
    for (int card = 0; card < test->card_count; card++) {
        side->buffers[card] = shuttle_host_buffer(
            run, pool,
            *GPUPOOL_ALLOCATION(.bytes = test->largest, .on = GPUPOOL_WORKER(worker_of(test, card)),
                                .memory = GPUPOOL_MEMORY_NODE, .memory_node = node));
        if (!side->buffers[card] || run_interrupted())
            return false;
        side->shares[card] = survey_share_on_nodes(run, &test->machine, side->buffers[card],
                                                   test->largest, run_format(run, "%d", node));
    }
    return true;
}

/* A card's memory serves every pool. A host worker's own memory must be on its node. */
static bool start_threads(experiment *test, thread_side *side) {
    bench_run *const run = test->run;
    run_progress(run, "starting workers on node %d", side->node->number);
    side->pool =
        run_open_pool(run, GPUPOOL_CONFIG(.cpus = side->node->allowed_cpus,
                                          .memory = GPUPOOL_MEMORY_NEAR, .host_workers = 1));
    if (!side->pool || run_interrupted())
        return false;
    side->ends = test->threads[0].ends;
    if (side->ends && !test->on_host)
        return true;
    side->ends = run_allocate(run, (size_t)test->card_count, sizeof *side->ends);
    for (int card = 0; card < test->card_count; card++)
        if (!shuttle_open_end(run, side->pool, worker_of(test, card),
                              test->memories[0].buffers[card], test->largest, &side->ends[card]))
            return false;
    return true;
}

/* Nothing is near all cards at once, nor near one that the system does not locate. */
static bool is_located(const experiment *test, int card) {
    return test->on_host || (card < test->card_count &&
                             test->machine.gpus[card].info.locality != GPUPOOL_LOCALITY_UNKNOWN);
}

static bool is_near(const experiment *test, int card, const thread_side *thread,
                    const memory_side *memory) {
    if (test->on_host)
        return thread->node == memory->node;
    const gpupool_gpu_info *const gpu = &test->machine.gpus[card].info;
    return lists_meet(gpu->near_cpus, thread->node->cpus) &&
           list_has(gpu->near_nodes, memory->node->number);
}

/* Completes `cell` for one pair of nodes. The card after the last stands for all at once. */
static void add_cell(experiment *test, numa_cell cell, int card, const thread_side *thread,
                     const memory_side *memory) {
    const bool all = card == test->card_count;
    const int first = all ? 0 : card;
    const int count = all ? test->card_count : 1;
    const size_t index = test->cell_count++;
    shuttle_leg *const legs = run_allocate(test->run, (size_t)count, sizeof *legs);
    for (int leg = 0; leg < count; leg++) {
        legs[leg] = (shuttle_leg){&thread->ends[first + leg], memory->buffers[first + leg]};
        test->page_shares[index] += memory->shares[first + leg];
    }
    test->page_shares[index] /= count;
    cell.thread_node = thread->node->number;
    cell.memory_node = memory->node->number;
    cell.located = is_located(test, card);
    cell.near = cell.located && is_near(test, card, thread, memory);
    test->cells[index] = cell;
    test->copies[index] = (shuttle){
        .pool = thread->pool, .legs = legs, .leg_count = count, .bytes = cell.bytes, .up = cell.up};
    test->variants[index] = shuttle_variant("the matrix", &test->copies[index]);
    test->variants[index].calls = cell.bytes <= SHORT_COPY_BYTES ? short_work_calls(test->run) : 1;
}

static const char *card_name(const experiment *test, int card) {
    if (test->on_host)
        return "host";
    return card < test->card_count ? run_format(test->run, "%d", test->machine.gpus[card].number)
                                   : "all";
}

static void lay_out_cells(experiment *test) {
    bench_run *const run = test->run;
    const int per_card = 2 * (int)sizes.count;
    const int series_count = (test->card_count + (test->card_count > 1)) * per_card;
    const size_t count = (size_t)series_count * test->thread_count * test->memory_count;
    test->cells = run_allocate(run, count, sizeof *test->cells);
    test->copies = run_allocate(run, count, sizeof *test->copies);
    test->variants = run_allocate(run, count, sizeof *test->variants);
    test->page_shares = run_allocate(run, count, sizeof *test->page_shares);
    for (int id = 0; id < series_count; id++) {
        const int card = id / per_card;
        const numa_cell cell = {.gpu = card_name(test, card),
                                .series_id = id,
                                .bytes = sizes.values[id % per_card / 2],
                                .up = id % 2 == 0};
        for (int thread = 0; thread < test->thread_count; thread++)
            for (int memory = 0; memory < test->memory_count; memory++)
                add_cell(test, cell, card, &test->threads[thread], &test->memories[memory]);
    }
}

/* Returns how many cells were not placed. */
static int add_table(experiment *test) {
    static const table_column columns[] = {
        {"gpu", "GPU", .role = COLUMN_KEY},
        {"bytes", "size", UNIT_BYTES, COLUMN_KEY},
        {"direction", "direction", .role = COLUMN_KEY},
        {"thread_node", "thread node", .role = COLUMN_KEY},
        {"memory_node", "memory node", .role = COLUMN_KEY},
        {"near", "near"},
        {"bytes_per_second", "bandwidth", UNIT_BYTES_PER_SECOND, COLUMN_HIGHER_BETTER},
        {"placed", "placed"},
        {"thread_placed"},
        {"pages_on_node", NULL, UNIT_FRACTION},
        {NULL}};
    bench_run *const run = test->run;
    result_table *const table = result_add_table(run, "cells", "Pinned copies", columns);
    table_add_chart(table, &(table_chart){.kind = CHART_HEAT_MAP,
                                          .title = "Bandwidth by thread node and memory node",
                                          .x = "direction,memory_node",
                                          .value = "bytes_per_second",
                                          .group = "gpu,thread_node",
                                          .panel = "bytes"});
    int astray = 0;
    for (size_t i = 0; i < test->cell_count; i++) {
        numa_cell *const cell = &test->cells[i];
        cell->rate = shuttle_rate(run, &test->variants[i]);
        cell->placed = !test->copies[i].strayed && test->page_shares[i] >= 1;
        astray += !cell->placed;
        result_row *const row = table_add_row(table);
        row_text(row, "gpu", cell->gpu);
        row_integer(row, "bytes", (int64_t)cell->bytes);
        row_text(row, "direction", cell->up ? "up" : "down");
        row_integer(row, "thread_node", cell->thread_node);
        row_integer(row, "memory_node", cell->memory_node);
        if (cell->located)
            row_boolean(row, "near", cell->near);
        row_samples(row, "bytes_per_second", cell->rate);
        row_boolean(row, "placed", cell->placed);
        row_boolean(row, "thread_placed", !test->copies[i].strayed);
        row_number(row, "pages_on_node", test->page_shares[i]);
    }
    return astray;
}

static const char *describe_cell(bench_run *run, const numa_cell *cell) {
    return run_format(run, "%s with the thread on node %d and memory on node %d",
                      run_quantity(run, series_median(&cell->rate), UNIT_BYTES_PER_SECOND),
                      cell->thread_node, cell->memory_node);
}

/* Each of these returns the word for the JSON field "outcome". */

static const char *compare_cells(const experiment *test) {
    bench_run *const run = test->run;
    const numa_verdict verdict = judge_cells(test->cells, test->cell_count);
    if (verdict.outcome == NUMA_NOT_PLACED) {
        result_verdict(run, "Too few cells were placed to compare any; run `poolbench doctor`.");
        return "not-placed";
    }
    if (verdict.outcome == NUMA_TOO_FEW_SAMPLES) {
        result_verdict(run, "Too few samples to tell a difference from noise; raise --repeats.");
        return "too-few-samples";
    }
    if (verdict.outcome == NUMA_NO_DIFFERENCE) {
        result_verdict(run, "Placement makes no difference beyond noise to these copies.");
        return "no-difference";
    }
    const numa_cell *const best = verdict.best;
    row_number(result_fields(run), "remote_cost", verdict.loss);
    result_verdict(
        run, "Remote placement costs up to %.0f%%: %s %s (%s%s) runs at %s, and at %s. %s",
        100 * verdict.loss, run_quantity(run, (double)best->bytes, UNIT_BYTES),
        best->up ? "up" : "down", test->on_host ? "" : "GPU ", best->gpu, describe_cell(run, best),
        describe_cell(run, verdict.worst),
        best->near ? "Keep the default policy, near, and allocate buffers through the pool."
                   : "Choose the faster nodes with GPUPOOL_CPUS and GPUPOOL_MEMORY.");
    return "cost";
}

/* Says what the job lacks, if it is kept to one node of several. */
static bool explain_confinement(const experiment *test) {
    const survey *const machine = &test->machine;
    int with_cpus = 0;
    int cpus_allowed = 0;
    int with_memory = 0;
    int memory_allowed = 0;
    for (int i = 0; i < machine->info.node_count; i++) {
        const gpupool_node_info *const node = &machine->nodes[i];
        with_cpus += *node->cpus != '\0';
        cpus_allowed += *node->allowed_cpus != '\0';
        with_memory += node->kind == GPUPOOL_NODE_ORDINARY;
        memory_allowed += node->allowed;
    }
    const bool cpus_confined = with_cpus > 1 && cpus_allowed == 1;
    const bool memory_confined = with_memory > 1 && memory_allowed == 1;
    if (!cpus_confined && !memory_confined)
        return false;
    const char *const for_one = cpus_confined ? " for its threads" : " for its memory";
    const int nodes = survey_main_node_count(machine);
    result_verdict(test->run,
                   "This machine has %s nodes, but this job may use one%s (CPUs %s, memory on %s). "
                   "Ask for the whole machine: in Slurm `--exclusive --cpu-bind=none "
                   "--mem-bind=none`, in PBS `-l place=excl`, in LSF `-x`, with mpirun `--bind-to "
                   "none`; and drop any taskset, numactl or --cpuset-cpus.",
                   nodes == 2 ? "two" : run_format(test->run, "%d", nodes),
                   cpus_confined && memory_confined ? "" : for_one, machine->info.allowed_cpus,
                   machine->info.allowed_nodes);
    return true;
}

static const char *conclude(const experiment *test) {
    const bool confined = explain_confinement(test);
    if (test->thread_count * test->memory_count > 1)
        return compare_cells(test);
    if (confined)
        return "confined";
    result_verdict(test->run, "%s one node: nothing to compare.",
                   survey_main_node_count(&test->machine) > 1 ? "--nodes leaves"
                                                              : "This machine has");
    return "one-node";
}

static bool run_matrix(experiment *test, gpupool *pool) {
    bench_run *const run = test->run;
    test->on_host = gpupool_gpu_count(pool) == 0;
    test->card_count = test->on_host ? 1 : test->machine.info.gpu_count;
    if (test->on_host)
        result_left_out(run,
                        "GPUs: %s. A host worker copies in their place, up into its own node's "
                        "memory and down from it.",
                        gpupool_no_gpu_reason(pool));
    else if (test->card_count == 1)
        result_left_out(run, "All GPUs at once: there is one GPU.");
    for (size_t i = 0; i < sizes.count; i++)
        test->largest = sizes.values[i] > test->largest ? sizes.values[i] : test->largest;
    bool ok = choose_nodes(test);
    for (int i = 0; ok && i < test->memory_count; i++)
        ok = fill_memory(test, pool, &test->memories[i]);
    for (int i = 0; ok && i < test->thread_count; i++)
        ok = start_threads(test, &test->threads[i]);
    if (!ok)
        return false;
    lay_out_cells(test);
    if (!measure(run, test->variants, test->cell_count))
        return false;
    const int astray = add_table(test);
    if (astray)
        result_left_out(run,
                        "In %d of %zu cells the thread or the pages were not seen where they were "
                        "asked to be. Those cells count for no verdict.",
                        astray, test->cell_count);
    row_text(result_fields(run), "outcome", conclude(test));
    return true;
}

static bool run_numa(bench_run *run) {
    experiment test = {.run = run};
    gpupool *const pool = run_open_pool(
        run, GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_NEAR, .memory = GPUPOOL_MEMORY_NEAR));
    const bool ok = pool && survey_open(run, NULL, pool, &test.machine) && run_matrix(&test, pool);
    survey_close(&test.machine);
    return ok;
}

const bench_command numa_command = {
    .name = "numa",
    .summary = "measure what remote threads and remote memory cost",
    .description = "Copies pinned memory up and down with the worker on each NUMA node and the "
                   "memory on each, for every GPU alone and for all at once. The cells take turns, "
                   "and each one's thread and pages are checked with the kernel.",
    .examples =
        (const char *const[]){"poolbench numa", "poolbench numa --sizes 33.5MB --repeats 21",
                              "poolbench numa --nodes 0,4 --devices 0 --csv", NULL},
    .options =
        (const command_option[]){{"sizes", OPTION_SIZES, &sizes, "SIZES", "the bytes of each copy",
                                  "1MiB,64MiB", "256KiB", .minimum = SHUTTLE_LEAST_BYTES},
                                 {"nodes", OPTION_INTEGERS, &chosen_nodes, "LIST",
                                  "the nodes to try; default all that are allowed"},
                                 {NULL}},
    .traits = COMMAND_EXPERIMENT,
    .run = run_numa};
