#include "machine/survey.h"

#include "machine/wording.h"

#include <math.h>

/* Lists the pool's cards in `gpus`, and their bus ids in `source`. */
static bool list_cards(bench_run *run, gpupool *pool, survey_gpu *gpus,
                       gpupool_machine_source *source) {
    const int workers = pool ? gpupool_gpu_count(pool) : 0;
    const char **const bus_ids = run_allocate(run, (size_t)workers + 1, sizeof *bus_ids);
    source->pci_bus_ids = bus_ids;
    for (int worker = 0; worker < workers; worker++) {
        gpupool_worker_info *const info = GPUPOOL_WORKER_INFO();
        if (!run_check(run, gpupool_get_worker_info(pool, worker, info)))
            return false;
        int card = 0;
        while (card < source->gpu_count && gpus[card].number != info->device)
            card++;
        if (card < source->gpu_count)
            continue;
        gpus[card] = (survey_gpu){
            .name = run_format(run, "%s", info->name), .number = info->device, .worker = worker};
        bus_ids[source->gpu_count++] = info->pci_bus_id;
    }
    return true;
}

static bool read_parts(bench_run *run, const survey_gpu *cards, int card_count, survey *machine) {
    const gpupool_machine_info *const info = &machine->info;
    machine->sockets = run_allocate(run, (size_t)info->socket_count + 1, sizeof *machine->sockets);
    machine->nodes = run_allocate(run, (size_t)info->node_count + 1, sizeof *machine->nodes);
    machine->gpus = run_allocate(run, (size_t)info->gpu_count + 1, sizeof *machine->gpus);
    bool ok = true;
    for (int i = 0; ok && i < info->socket_count; i++) {
        machine->sockets[i] = *GPUPOOL_SOCKET_INFO();
        ok = run_check(run, gpupool_machine_get_socket(machine->machine, i, &machine->sockets[i]));
    }
    for (int i = 0; ok && i < info->node_count; i++) {
        machine->nodes[i] = *GPUPOOL_NODE_INFO();
        ok = run_check(run, gpupool_machine_get_node(machine->machine, i, &machine->nodes[i]));
    }
    for (int i = 0; ok && i < info->gpu_count; i++) {
        survey_gpu *const gpu = &machine->gpus[i];
        *gpu = card_count ? cards[i] : (survey_gpu){.number = i, .worker = -1};
        gpu->info = *GPUPOOL_GPU_INFO();
        ok = run_check(run, gpupool_machine_get_gpu(machine->machine, i, &gpu->info));
        if (!gpu->name)
            gpu->name = gpu->info.name;
    }
    return ok;
}

bool survey_open(bench_run *run, const char *xml_path, gpupool *pool, survey *machine) {
    *machine = (survey){.info = *GPUPOOL_MACHINE_INFO()};
    gpupool_machine_source *const source = GPUPOOL_MACHINE_SOURCE(.xml_path = xml_path);
    survey_gpu *const cards = run_allocate(run, GPUPOOL_MAX_GPU_WORKERS, sizeof *cards);
    if (!list_cards(run, pool, cards, source))
        return false;
    const gpupool_status status = gpupool_machine_create(source, &machine->machine);
    if (status != GPUPOOL_OK && status != GPUPOOL_ERROR_NO_MEMORY)
        return run_reject(run, "%s", gpupool_last_error());
    return run_check(run, status) &&
           run_check(run, gpupool_machine_get_info(machine->machine, &machine->info)) &&
           read_parts(run, cards, source->gpu_count, machine);
}

void survey_close(survey *machine) {
    gpupool_machine_destroy(machine->machine);
    machine->machine = NULL;
}

int survey_main_node_count(const survey *machine) {
    int count = 0;
    for (int i = 0; i < machine->info.node_count; i++)
        count += machine->nodes[i].kind == GPUPOOL_NODE_ORDINARY || *machine->nodes[i].cpus;
    return count;
}

double survey_share_on_nodes(bench_run *run, const survey *machine, const void *pointer,
                             size_t bytes, const char *nodes) {
    if (!machine->info.this_machine)
        return NAN;
    const int limit = machine->nodes[machine->info.node_count - 1].number + 1;
    uint64_t *const node_bytes = run_allocate(run, (size_t)limit, sizeof *node_bytes);
    /* A kernel built without NUMA answers no question about nodes, and has only one. */
    if (gpupool_locate_pages(pointer, bytes, limit, node_bytes) != GPUPOOL_OK)
        return machine->info.node_count == 1 ? 1 : NAN;
    uint64_t there = 0;
    for (int node = 0; node < limit; node++)
        there += list_has(nodes, node) ? node_bytes[node] : 0;
    return (double)there / (double)bytes;
}
