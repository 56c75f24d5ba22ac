/* poolbench doctor: gathers the facts about a machine, and says what findings.c makes of them. */
#include "machine/findings.h"
#include "machine/shuttle.h"
#include "machine/survey.h"
#include "machine/wording.h"

#include <stdlib.h>

enum {
    DEFAULT_CONNECTIONS = 8,
    MOST_CONNECTIONS = 32,
    COPIES_IN_FLIGHT = 4
};

static const char *xml_path;
static uint64_t copy_bytes;
static int compute_lanes;

typedef struct visit {
    bench_run *run;
    gpupool *pool; /* null for a file */
    survey machine;
    machine_facts facts;
    gpu_facts *gpus;
    shuttle_leg *legs;
    result_table *findings;
    int problems;
} visit;

static int read_connections(void) {
    const char *const text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    const long count = text ? strtol(text, NULL, 10) : 0;
    if (count < 1)
        return DEFAULT_CONNECTIONS;
    return count < MOST_CONNECTIONS ? (int)count : MOST_CONNECTIONS;
}

static bool gather_plan(visit *exam) {
    const survey *const machine = &exam->machine;
    const int count = machine->info.gpu_count;
    exam->gpus = run_allocate(exam->run, (size_t)count + 1, sizeof *exam->gpus);
    exam->facts = (machine_facts){.sockets = machine->sockets,
                                  .socket_count = machine->info.socket_count,
                                  .node_count = survey_main_node_count(machine),
                                  .allowed_nodes = machine->info.allowed_nodes,
                                  .gpus = exam->gpus,
                                  .gpu_count = count,
                                  .foreign_topology = exam->pool && !machine->info.this_machine,
                                  .connections = read_connections()};
    for (int i = 0; i < count; i++) {
        gpupool_worker_info *const plan = GPUPOOL_WORKER_INFO();
        if (gpupool_machine_plan(machine->machine, NULL, i, plan) != GPUPOOL_OK)
            return run_reject(exam->run, "%s", gpupool_last_error());
        exam->gpus[i] = (gpu_facts){.info = machine->gpus[i].info,
                                    .number = machine->gpus[i].number,
                                    .worker_cpus = plan->asked_cpus,
                                    .memory_nodes = plan->memory_nodes};
    }
    return true;
}

static int do_nothing(const gpupool_context *context, void *argument) {
    (void)context;
    (void)argument;
    return 0;
}

static bool gather_workers(visit *exam) {
    bench_run *const run = exam->run;
    /* A host worker has no thread until it has had a job. */
    const int host = gpupool_gpu_count(exam->pool);
    const gpupool_call *const call =
        GPUPOOL_CALL(.function = do_nothing, .on = GPUPOOL_WORKER(host));
    if (!run_check(run, gpupool_launch(exam->pool, call)))
        return false;
    for (int worker = 0; worker <= host; worker++) {
        gpupool_worker_info *const info = GPUPOOL_WORKER_INFO();
        if (!run_check(run, gpupool_get_worker_info(exam->pool, worker, info)))
            return false;
        exam->facts.host_worker_not_placed |= worker == host && !info->placed;
        for (gpu_facts *gpu = exam->gpus; gpu < exam->gpus + exam->facts.gpu_count; gpu++) {
            if (gpu->number == info->device) {
                gpu->stream_count += info->stream_count;
                gpu->thread_not_placed |= !info->placed;
            }
        }
    }
    return true;
}

static bool gather_peers(visit *exam) {
    const int count = exam->facts.gpu_count;
    const survey_gpu *const gpus = exam->machine.gpus;
    gpupool_peer_path *const peers = run_allocate(exam->run, (size_t)count * count, sizeof *peers);
    exam->facts.peers = peers;
    for (int pair = 0; pair < count * count; pair++)
        if (!run_check(exam->run, gpupool_get_peer_path(exam->pool, gpus[pair / count].worker,
                                                        gpus[pair % count].worker, &peers[pair])))
            return false;
    return true;
}

static bool gather_pages(visit *exam) {
    bench_run *const run = exam->run;
    const size_t count = (size_t)exam->facts.gpu_count;
    shuttle_end *const ends = run_allocate(run, count, sizeof *ends);
    exam->legs = run_allocate(run, count, sizeof *exam->legs);
    for (size_t i = 0; i < count; i++) {
        const int worker = exam->machine.gpus[i].worker;
        int32_t *const host = shuttle_host_buffer(
            run, exam->pool,
            *GPUPOOL_ALLOCATION(.bytes = copy_bytes, .on = GPUPOOL_WORKER(worker)));
        if (!host || !shuttle_open_end(run, exam->pool, worker, host, copy_bytes, &ends[i]))
            return false;
        exam->legs[i] = (shuttle_leg){&ends[i], host};
        exam->gpus[i].pages_not_placed =
            survey_share_on_nodes(run, &exam->machine, host, copy_bytes,
                                  exam->gpus[i].memory_nodes) < 1;
    }
    return true;
}

/* Keeps the link busy until it reaches its limit or has had time to, and notes its best state. */
static bool load_link(visit *exam, int index) {
    const double patience_seconds = run_get_settings(exam->run)->quick ? 0.2 : 1;
    const double deadline = wall_seconds() + patience_seconds;
    const shuttle_leg *const leg = &exam->legs[index];
    const gpupool_transfer *const transfer =
        GPUPOOL_TRANSFER(.to = leg->end->target, .from = leg->host, .bytes = copy_bytes);
    gpupool_gpu_info *const best = &exam->gpus[index].info;
    bool ok = true;
    while (ok && best->link.bytes_per_second < best->card_link.bytes_per_second &&
           wall_seconds() < deadline) {
        for (int i = 0; ok && i < COPIES_IN_FLIGHT; i++)
            ok = run_check(exam->run, gpupool_submit_copy(exam->pool, transfer, NULL, NULL));
        gpupool_gpu_info *const now = GPUPOOL_GPU_INFO();
        ok = ok && run_check(exam->run, gpupool_machine_get_gpu(exam->machine.machine, index, now));
        ok = run_check(exam->run, gpupool_drain(exam->pool)) && ok;
        if (ok && now->link.bytes_per_second >= best->link.bytes_per_second)
            *best = *now;
    }
    exam->gpus[index].link_was_loaded = exam->machine.info.this_machine;
    return ok;
}

static bool gather_bandwidth(visit *exam) {
    static const table_column columns[] = {
        {"gpu", "GPU", .role = COLUMN_KEY},
        {"link", "link under load"},
        {"up", "up", UNIT_BYTES_PER_SECOND, COLUMN_HIGHER_BETTER},
        {"down", "down", UNIT_BYTES_PER_SECOND, COLUMN_HIGHER_BETTER},
        {NULL}};
    bench_run *const run = exam->run;
    const int count = exam->facts.gpu_count;
    const size_t rows = (size_t)count + (count > 1);
    shuttle *const copies = run_allocate(run, 2 * rows, sizeof *copies);
    variant *const variants = run_allocate(run, 2 * rows, sizeof *variants);
    for (size_t i = 0; i < 2 * rows; i++) {
        const bool all = i / 2 == (size_t)count;
        copies[i] = (shuttle){.pool = exam->pool,
                              .legs = &exam->legs[all ? 0 : i / 2],
                              .leg_count = all ? count : 1,
                              .bytes = copy_bytes,
                              .up = i % 2 == 0};
        variants[i] = shuttle_variant("pinned copies", &copies[i]);
    }
    if (!measure(run, variants, 2 * rows))
        return false;

    result_table *const table = result_add_table(run, "bandwidth", "Pinned copies", columns);
    for (size_t i = 0; i < rows; i++) {
        const series up = shuttle_rate(run, &variants[2 * i]);
        const series down = shuttle_rate(run, &variants[2 * i + 1]);
        gpu_facts *const gpu = i < (size_t)count ? &exam->gpus[i] : NULL;
        *(gpu ? &gpu->up : &exam->facts.all_up) = series_median(&up);
        *(gpu ? &gpu->down : &exam->facts.all_down) = series_median(&down);
        result_row *const row = table_add_row(table);
        row_text(row, "gpu", gpu ? run_format(run, "%d", gpu->number) : "all");
        if (gpu)
            row_text(row, "link", describe_link(gpu->info.link).text);
        row_samples(row, "up", up);
        row_samples(row, "down", down);
    }
    return true;
}

static bool gather_from_pool(visit *exam) {
    bench_run *const run = exam->run;
    if (!gather_workers(exam))
        return false;
    if (gpupool_gpu_count(exam->pool) == 0) {
        result_left_out(run, "Links under load, bandwidth, peer access and streams: %s.",
                        gpupool_no_gpu_reason(exam->pool));
        return true;
    }
    if (exam->facts.gpu_count == 1)
        result_left_out(run, "Peer access, and GPUs copying together: there is one GPU.");
    if (!gather_peers(exam) || !gather_pages(exam))
        return false;
    for (int i = 0; i < exam->facts.gpu_count; i++) {
        if (!load_link(exam, i))
            return false;
        if (!exam->gpus[i].info.link.generation)
            result_left_out(run, "Links that the system does not show were not judged.");
    }
    return gather_bandwidth(exam);
}

static void add_finding(const finding *found, void *user) {
    visit *const exam = user;
    result_row *const row = table_add_row(exam->findings);
    row_text(row, "id", found->id);
    row_text(row, "severity", found->is_problem ? "problem" : "note");
    row_text(row, "what", found->what);
    row_text(row, "advice", found->advice);
    result_verdict(exam->run, "%s%s %s", found->is_problem ? "" : "Note: ", found->what,
                   found->advice);
    exam->problems += found->is_problem;
}

static bool diagnose(visit *exam) {
    static const table_column columns[] = {
        {"id", .role = COLUMN_KEY}, {"severity"}, {"what"}, {"advice"}, {NULL}};
    bench_run *const run = exam->run;
    if (!gather_plan(exam))
        return false;
    exam->findings = result_add_table(run, "findings", NULL, columns);
    if (!exam->pool)
        result_left_out(run, "Links, binding, peer access, streams and bandwidth need the machine "
                             "itself, not a file.");
    const bool complete = !exam->pool || gather_from_pool(exam);
    examine(&exam->facts, &(finding_sink){add_finding, exam});
    if (complete && exam->problems == 0)
        result_verdict(run, "Nothing that was checked holds this machine back.");
    return complete;
}

static bool run_doctor(bench_run *run) {
    visit exam = {.run = run};
    if (!xml_path)
        exam.pool = run_open_pool(run, GPUPOOL_CONFIG(.compute_lanes = compute_lanes));
    const bool ok = (xml_path || exam.pool) &&
                    survey_open(run, xml_path, exam.pool, &exam.machine) && diagnose(&exam);
    survey_close(&exam.machine);
    return ok;
}

const bench_command doctor_command = {
    .name = "doctor",
    .summary = "say what holds this machine back, and what to do",
    .description = "Checks PCIe links under load, shared uplinks, allowed CPUs and nodes, CPU "
                   "numbering, binding, peer access, boards and NVLink, streams, and the bandwidth "
                   "of each GPU alone and of all together. A finding is not a failure: the exit "
                   "status stays 0.",
    .examples = (const char *const[]){"poolbench doctor", "poolbench doctor --compute-lanes 8",
                                      "poolbench doctor --topology node17.xml", NULL},
    .options =
        (const command_option[]){
            {"topology", OPTION_TEXT, &xml_path, "FILE", "judge an hwloc export instead"},
            {"size", OPTION_SIZE, &copy_bytes, "SIZE", "the bytes of each test copy", "128MiB",
             "4MiB", .minimum = 1 << 20},
            {"compute-lanes", OPTION_INTEGER, &compute_lanes, "N",
             "as in your application's config", .maximum = GPUPOOL_MAX_COMPUTE_LANES},
            {NULL}},
    .repeats = 5,
    .traits = COMMAND_EXPERIMENT,
    .run = run_doctor};
