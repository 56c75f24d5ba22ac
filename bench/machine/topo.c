/* poolbench topo: the machine, and where the pool puts each GPU's worker and memory. */
#include "machine/lists.h"
#include "machine/paths.h"
#include "machine/placement_options.h"
#include "machine/tree.h"
#include "machine/wording.h"

#include <math.h>

static const char *xml_path;
static placement_options placement;

/* A pool shows which GPUs CUDA has and how they reach each other. The topology is worth showing
 * even if none can start, so only a bad setting fails the run. */
static bool try_pool(bench_run *run, gpupool_config config, gpupool **pool) {
    const integer_list *const devices = &run_get_settings(run)->devices;
    config.devices = devices->count ? devices->values : NULL;
    config.device_count = (int)devices->count;
    config.host_workers = run_get_settings(run)->host_workers;
    const gpupool_status status = gpupool_create(&config, pool);
    if (status == GPUPOOL_ERROR_INVALID || status == GPUPOOL_ERROR_NOT_PLACED ||
        (status == GPUPOOL_ERROR_NO_DEVICE && devices->count))
        return run_reject(run, "%s", gpupool_last_error());
    const char *const reason = *pool ? gpupool_no_gpu_reason(*pool) : gpupool_last_error();
    if (reason)
        result_left_out(run, "Peer access and running GPU workers: %s.", reason);
    return true;
}

static void add_parts(bench_run *run, const survey *machine) {
    static const char *const kinds[] = {[GPUPOOL_NODE_ORDINARY] = "ordinary",
                                        [GPUPOOL_NODE_SPECIAL] = "special",
                                        [GPUPOOL_NODE_EMPTY] = "empty",
                                        [GPUPOOL_NODE_GPU] = "gpu"};
    result_row *const fields = result_fields(run);
    row_boolean(fields, "this_machine", machine->info.this_machine);
    row_text(fields, "allowed_cpus", machine->info.allowed_cpus);
    row_text(fields, "allowed_nodes", machine->info.allowed_nodes);
    for (int i = 0; i < machine->info.socket_count; i++) {
        result_row *const row = row_add_child(fields, "sockets");
        row_integer(row, "socket", machine->sockets[i].number);
        row_text(row, "cpus", machine->sockets[i].cpus);
        row_integer(row, "cores", machine->sockets[i].core_count);
    }
    for (int i = 0; i < machine->info.node_count; i++) {
        const gpupool_node_info *const node = &machine->nodes[i];
        result_row *const row = row_add_child(fields, "nodes");
        row_integer(row, "node", node->number);
        row_integer(row, "socket", node->socket);
        row_text(row, "kind", kinds[node->kind]);
        row_text(row, "cpus", node->cpus);
        row_text(row, "allowed_cpus", node->allowed_cpus);
        row_integer(row, "memory_bytes", (int64_t)node->memory_bytes);
        row_boolean(row, "allowed", node->allowed);
    }
}

static void add_link(result_row *row, const char *key, gpupool_pcie_link link) {
    if (link.bytes_per_second > 0)
        row_number(row, key, link.bytes_per_second);
}

static void add_wiring(result_row *row, const gpupool_gpu_info *gpu) {
    row_text(row, "near_cpus", gpu->near_cpus);
    row_text(row, "near_nodes", gpu->near_nodes);
    if (gpu->socket >= 0)
        row_integer(row, "socket", gpu->socket);
    add_link(row, "link_bytes_per_second", gpu->link);
    add_link(row, "card_bytes_per_second", gpu->card_link);
    add_link(row, "uplink_bytes_per_second", gpu->uplink);
    if (gpu->link.generation && gpu->link.width) {
        row_integer(row, "link_generation", gpu->link.generation);
        row_integer(row, "link_width", gpu->link.width);
    }
    row_text(row, "uplink_bus_id", *gpu->uplink_bus_id ? gpu->uplink_bus_id : NULL);
    row_integer(row, "board", gpu->board);
    row_integer(row, "nvlink_group", gpu->nvlink_group);
}

/* Counts in *misplaced the running workers whose thread or pages are not as planned. */
static bool add_gpus(bench_run *run, const survey *machine, const gpupool_worker_info *plans,
                     gpupool *pool, int *misplaced) {
    static const table_column columns[] = {{"gpu", "GPU"},
                                           {"pci_bus_id", "bus id", .role = COLUMN_KEY},
                                           {"name"},
                                           {"locality", "locality"},
                                           {"worker_cpus", "worker CPUs"},
                                           {"memory_nodes", "memory nodes"},
                                           {"actual_cpus", "CPUs got"},
                                           {"placed"},
                                           {"socket"},
                                           {"near_cpus"},
                                           {"near_nodes"},
                                           {"link_generation"},
                                           {"link_width"},
                                           {"link_bytes_per_second", NULL, UNIT_BYTES_PER_SECOND},
                                           {"card_bytes_per_second", NULL, UNIT_BYTES_PER_SECOND},
                                           {"uplink_bus_id"},
                                           {"uplink_bytes_per_second", NULL, UNIT_BYTES_PER_SECOND},
                                           {"board"},
                                           {"nvlink_group"},
                                           {NULL}};
    result_table *const table =
        result_add_table(run, "gpus", machine->info.gpu_count ? "The plan" : NULL, columns);
    for (int i = 0; i < machine->info.gpu_count; i++) {
        const survey_gpu *const gpu = &machine->gpus[i];
        result_row *const row = table_add_row(table);
        row_integer(row, "gpu", gpu->number);
        row_text(row, "pci_bus_id", gpu->info.pci_bus_id);
        row_text(row, "name", gpu->name);
        row_text(row, "locality", locality_word(plans[i].locality));
        row_text(row, "worker_cpus", plans[i].asked_cpus);
        row_text(row, "memory_nodes", plans[i].memory_nodes);
        add_wiring(row, &gpu->info);
        row_text(row, "nearest_nics", describe_nearest_nics(run, machine, gpu));
        if (gpu->worker < 0)
            continue;
        gpupool_worker_info *const worker = GPUPOOL_WORKER_INFO();
        if (!run_check(run, gpupool_get_worker_info(pool, gpu->worker, worker)))
            return false;
        run_note_device(run, worker->name, worker->pci_bus_id, worker->memory_bytes);
        /* Unlike the plan, a pool leaves out the CPU that takes the GPU's interrupts. */
        row_text(row, "worker_cpus", worker->asked_cpus);
        row_text(row, "actual_cpus", worker->actual_cpus);
        row_boolean(row, "placed", worker->placed);
        const double pages = survey_check_pages(run, machine, pool, gpu->worker).share;
        if (!isnan(pages))
            row_boolean(row, "pages_placed", pages >= 1);
        *misplaced += !worker->placed || pages < 1;
    }
    return true;
}

static bool add_peers(bench_run *run, const survey *machine, gpupool *pool) {
    static const table_column columns[] = {{"from", "from GPU", .role = COLUMN_KEY},
                                           {"direct", "direct to"},
                                           {"unsupported", "through the host to"},
                                           {"broken", "broken, so through the host to"},
                                           {NULL}};
    const int count = machine->info.gpu_count;
    if (count < 2 || machine->gpus[0].worker < 0) {
        add_peer_matrix(run, machine, NULL);
        return true;
    }
    const gpupool_peer_path *const access = survey_peer_access(run, machine, pool);
    if (!access)
        return false;
    add_peer_matrix(run, machine, access);
    result_table *const table = result_add_table(run, "peer_access", "Peer access", columns);
    const gpupool_peer_path *next = access;
    for (const survey_gpu *from = machine->gpus; from < machine->gpus + count; from++) {
        const char *lists[GPUPOOL_PEER_BROKEN + 1] = {NULL};
        for (const survey_gpu *to = machine->gpus; to < machine->gpus + count; to++) {
            const gpupool_peer_path path = *next++;
            lists[path] = lists[path] ? run_format(run, "%s,%d", lists[path], to->number)
                                      : run_format(run, "%d", to->number);
        }
        result_row *const row = table_add_row(table);
        row_integer(row, "from", from->number);
        row_text(row, "direct", lists[GPUPOOL_PEER_DIRECT]);
        row_text(row, "unsupported", lists[GPUPOOL_PEER_UNSUPPORTED]);
        row_text(row, "broken", lists[GPUPOOL_PEER_BROKEN]);
    }
    return true;
}

static void conclude(bench_run *run, const survey *machine, const gpupool_worker_info *plans,
                     int misplaced) {
    const int count = machine->info.gpu_count;
    int unknown = 0;
    int disallowed = 0;
    int elsewhere = 0;
    for (int i = 0; i < count; i++) {
        unknown += plans[i].locality == GPUPOOL_LOCALITY_UNKNOWN;
        disallowed += plans[i].locality == GPUPOOL_LOCALITY_DISALLOWED;
        elsewhere += !lists_meet(plans[i].asked_cpus, machine->gpus[i].info.near_cpus) ||
                     !lists_meet(plans[i].memory_nodes, machine->gpus[i].info.near_nodes);
    }
    if (misplaced)
        result_verdict(
            run,
            "Not placed: the thread or the pages of %d of %d workers; `poolbench doctor` says why.",
            misplaced, count);
    if (count == 0)
        result_verdict(run, "There is no NVIDIA GPU here: host workers would use CPUs %s.%s",
                       machine->info.allowed_cpus,
                       xml_path ? " If the machine has one, export it with `lstopo --whole-io`."
                                : "");
    else if (survey_is_uniform(machine))
        result_verdict(
            run, "This machine has one socket and one node, so every CPU is as near as any other.");
    else if (disallowed)
        result_verdict(run,
                       "For %d of %d GPUs no near CPU is allowed, so the nearest allowed CPUs are "
                       "used instead. Ask the batch system for CPUs beside the GPUs.",
                       disallowed, count);
    else if (unknown)
        result_verdict(run,
                       "The system does not say where %d of %d GPUs are. `poolbench numa` measures "
                       "which NUMA node is near; then set GPUPOOL_CPUS and GPUPOOL_MEMORY.",
                       unknown, count);
    else if (elsewhere)
        result_verdict(run, "The plan puts the worker or the memory of %d of %d GPUs away from it.",
                       elsewhere, count);
    else
        result_verdict(run, "The plan gives every GPU near CPUs and near memory.");
}

static bool show(bench_run *run, const survey *machine, const gpupool_config *config,
                 gpupool *pool) {
    const int count = machine->info.gpu_count;
    gpupool_worker_info *const plans = run_allocate(run, (size_t)count + 1, sizeof *plans);
    for (int i = 0; i < count; i++) {
        plans[i] = *GPUPOOL_WORKER_INFO();
        if (gpupool_machine_plan(machine->machine, config, i, &plans[i]) != GPUPOOL_OK)
            return run_reject(run, "%s", gpupool_last_error());
    }
    draw_tree(run, machine, plans);
    add_parts(run, machine);
    add_nics(run, machine);
    int misplaced = 0;
    if (!add_gpus(run, machine, plans, pool, &misplaced) || !add_peers(run, machine, pool))
        return false;
    conclude(run, machine, plans, misplaced);
    return true;
}

static bool run_topo(bench_run *run) {
    gpupool_config config;
    if (!placement_config(run, &placement, &config))
        return false;
    if (xml_path && run_get_settings(run)->devices.count)
        return run_reject(run, "--devices names this machine's GPUs, not those of a file");
    gpupool *pool = NULL;
    survey machine = {0};
    const bool ok = (xml_path || try_pool(run, config, &pool)) &&
                    survey_open(run, xml_path, pool, &machine) &&
                    show(run, &machine, &config, pool);
    survey_close(&machine);
    return run_check(run, gpupool_destroy(pool)) && ok;
}

const bench_command topo_command = {
    .name = "topo",
    .summary = "show the machine, and where workers and memory go",
    .description = "Draws the sockets, NUMA nodes, GPUs, links and network cards of this machine, "
                   "or of any machine's hwloc XML file, with the CPUs and memory that the pool "
                   "gives each GPU. GPUPOOL_THREADS, GPUPOOL_CPUS and GPUPOOL_MEMORY apply unless "
                   "an option overrides them. With a file, this process's own CPU mask is ignored.",
    .examples = (const char *const[]){"poolbench topo", "poolbench topo --policy core --json",
                                      "poolbench topo --topology node17.xml", NULL},
    .options = (const command_option[]){{"topology", OPTION_TEXT, &xml_path, "FILE",
                                         "an export from `lstopo --whole-io`"},
                                        PLACEMENT_OPTIONS(placement),
                                        {NULL}},
    .traits = COMMAND_USES_POOL | COMMAND_IN_REPORT,
    .run = run_topo};
