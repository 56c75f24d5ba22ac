/* A pool's plan, and the binding of its threads. */
#include "place/interrupts.h"
#include "place/kernel.h"
#include "place/limits.h"
#include "place/private.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_DEFAULT_HOST_WORKERS = 32
};

static gpupool_status no_memory(void) {
    return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for the pool's placement");
}

/* An OpenMP runtime may have bound the only thread of the process to one core before main. */
static void log_inherited_mask(const gp_placement *placement) {
    const gp_machine *const machine = &placement->machine;
    const gp_set offered = gp_set_from_bitmap(hwloc_topology_get_allowed_cpuset(machine->topology));
    if (machine->live && !gp_set_includes(&machine->allowed_cpus, &offered))
        gp_log(&placement->logger,
               "the process's CPU mask narrows the pool to CPUs %s of %s (taskset, a launcher or "
               "OMP_PROC_BIND sets such a mask)",
               gp_set_brief(&machine->allowed_cpus).text, gp_set_brief(&offered).text);
}

/* There is one for each CPU that the host workers can really run on, whatever hwloc was told. With
 * more than the cgroup's quota allows, the kernel would stop the whole process for the rest of each
 * period. */
static int default_host_workers(const gp_placement *placement, const char *lists) {
    gp_set cpus = placement->machine.allowed_cpus;
    gp_set other;
    if (!placement->machine.live && gp_process_cpus(&other)) {
        cpus = other;
    } else if (lists && placement->gpu_count == 0) {
        cpus = (gp_set){0};
        while (lists && !gp_set_parse_next(&lists, &other))
            gp_set_unite(&cpus, &other);
    }
    const int allowed = gp_set_count(&cpus);
    const int most = allowed < MOST_DEFAULT_HOST_WORKERS ? allowed : MOST_DEFAULT_HOST_WORKERS;
    const double quota = gp_read_limits("").cpu_quota;
    const int count = gp_cpus_within_quota(most, quota);
    if (count < most)
        gp_log(&placement->logger,
               "the cgroup's quota of %g CPUs narrows the pool to %d of %d host workers", quota,
               count, most);
    return count;
}

/* Interrupts can move at any time, so only a pool avoids them, and a machine's plan does not. */
static void avoid_interrupts(const gp_placement *placement) {
    gp_set interrupted = {0};
    for (int i = 0; i < placement->gpu_count; i++) {
        const gp_set cpus = gp_interrupt_cpus("", placement->affinities[i].device->bus_id);
        gp_set_unite(&interrupted, &cpus);
    }
    for (int i = 0; i < placement->gpu_count; i++)
        gp_avoid_interrupts(&placement->affinities[i].cpus, &interrupted);
}

static gpupool_status plan_workers(gp_placement *placement, const gpupool_config *config,
                                   const char *const *pci_bus_ids) {
    const gp_machine *const machine = &placement->machine;
    placement->host_count =
        config->host_workers ? config->host_workers : default_host_workers(placement, config->cpus);
    placement->node_limit = machine->nodes[machine->node_count - 1].number + 1;
    const size_t count = (size_t)placement->gpu_count + (size_t)placement->host_count;
    placement->affinities = calloc(count, sizeof *placement->affinities);
    placement->workers = calloc(count, sizeof *placement->workers);
    placement->node_bytes = calloc(count * (size_t)placement->node_limit, sizeof(uint64_t));
    if (!placement->affinities || !placement->workers || !placement->node_bytes)
        return no_memory();
    for (int i = 0; i < placement->gpu_count; i++)
        placement->affinities[i].device = gp_machine_device(machine, pci_bus_ids[i]);
    const gpupool_status status = gp_plan(machine, config, placement->gpu_count,
                                          placement->host_count, placement->affinities);
    if (status != GPUPOOL_OK)
        return status;
    if (machine->live && placement->threads == GPUPOOL_THREADS_NEAR && !placement->explicit_cpus)
        avoid_interrupts(placement);

    for (size_t i = 0; i < count; i++) {
        const gp_affinity *const affinity = &placement->affinities[i];
        const gp_set nodes = gp_machine_nodes_of(machine, &affinity->cpus);
        const bool on_one_node = gp_placement_is_numa(placement) && gp_set_count(&nodes) == 1;
        gp_worker_place *const worker = &placement->workers[i];
        worker->node = on_one_node ? gp_set_next(&nodes, -1) : -1;
        worker->pages.node_bytes = placement->node_bytes + i * (size_t)placement->node_limit;
        worker->actual_cpus = "";
        worker->asked_cpus = gp_texts_keep_set(&placement->texts, &affinity->cpus);
        worker->memory_nodes = gp_texts_keep_set(&placement->texts, &affinity->nodes);
        if (!worker->asked_cpus || !worker->memory_nodes)
            return no_memory();
    }
    return GPUPOOL_OK;
}

static void log_fallbacks(const gp_placement *placement) {
    for (int i = 0; i < placement->gpu_count; i++) {
        const gp_affinity *const affinity = &placement->affinities[i];
        const char *const bus_id = affinity->device->bus_id;
        const gp_worker_place *const worker = &placement->workers[i];
        if (affinity->site.locality == GPUPOOL_LOCALITY_DISALLOWED)
            gp_log(&placement->logger,
                   "no CPU near GPU %s (%s) is allowed; worker %d takes CPUs %s", bus_id,
                   gp_set_brief(&affinity->site.cpus).text, i, worker->asked_cpus);
        if (affinity->site.locality == GPUPOOL_LOCALITY_UNKNOWN &&
            placement->machine.domain_count > 1)
            gp_log(&placement->logger,
                   "the system does not say which CPUs are near GPU %s; worker %d takes CPUs %s",
                   bus_id, i, worker->asked_cpus);
        if (placement->memory == GPUPOOL_MEMORY_NEAR &&
            !gp_set_intersects(&affinity->site.nodes, &affinity->nodes))
            gp_log(&placement->logger, "no memory near GPU %s is allowed; worker %d takes nodes %s",
                   bus_id, i, worker->memory_nodes);
    }
}

/* Host workers start late, but a strict pool should fail when it is created. Binding the caller to
 * the CPUs that it already has shows a refusal and changes nothing. */
static gpupool_status check_binding_works(const gp_placement *placement) {
    if (!placement->machine.live)
        return gp_fail(GPUPOOL_ERROR_NOT_PLACED, "strict placement is impossible: %s",
                       GP_FOREIGN_TOPOLOGY);
    gp_set cpus;
    const int refusal = gp_thread_cpus(0, &cpus) ? gp_placement_move(placement, &cpus) : errno;
    if (!refusal)
        return GPUPOOL_OK;
    gp_fail_system(refusal, "strict placement is impossible: the system refuses to bind threads");
    return refusal == ENOMEM ? GPUPOOL_ERROR_NO_MEMORY : GPUPOOL_ERROR_NOT_PLACED;
}

gpupool_status gp_placement_create(const gpupool_config *config, const char *const *pci_bus_ids,
                                   int gpu_count, gp_placement **placement) {
    *placement = NULL;
    gp_placement *const made = malloc(sizeof *made);
    if (!made)
        return no_memory();
    *made = (gp_placement){.gpu_count = gpu_count,
                           .threads = config->threads ? config->threads : GPUPOOL_THREADS_NEAR,
                           .memory = config->memory ? config->memory : GPUPOOL_MEMORY_NEAR,
                           .explicit_cpus = config->cpus != NULL,
                           .strict = config->strict_placement,
                           .logger = {config->log, config->user},
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    gpupool_status status = gp_machine_load(NULL, gp_detail_for(pci_bus_ids, gpu_count),
                                            pci_bus_ids, gpu_count, &made->machine);
    if (status == GPUPOOL_OK)
        status = plan_workers(made, config, pci_bus_ids);
    if (status == GPUPOOL_OK && made->strict)
        status = check_binding_works(made);
    if (status == GPUPOOL_OK && config->report_path)
        status =
            gp_json_file_open("report_path (GPUPOOL_REPORT)", config->report_path, &made->report);
    if (status != GPUPOOL_OK) {
        gp_placement_destroy(made);
        return status;
    }
    log_inherited_mask(made);
    log_fallbacks(made);
    *placement = made;
    return GPUPOOL_OK;
}

void gp_placement_destroy(gp_placement *placement) {
    if (!placement)
        return;
    gp_json_file_close(placement->report, false);
    gp_texts_free(placement->texts);
    free(placement->node_bytes);
    free(placement->workers);
    free(placement->affinities);
    gp_machine_unload(&placement->machine);
    pthread_mutex_destroy(&placement->lock);
    free(placement);
}

int gp_placement_host_workers(const gp_placement *placement) {
    return placement->host_count;
}

int gp_placement_move(const gp_placement *placement, const gp_set *cpus) {
    return gp_topology_bind_cpus(placement->machine.topology, cpus, HWLOC_CPUBIND_THREAD);
}

gpupool_status gp_placement_not_met(const gp_placement *placement) {
    if (placement->strict)
        return GPUPOOL_ERROR_NOT_PLACED;
    gp_log(&placement->logger, "%s", gpupool_last_error());
    return GPUPOOL_OK;
}

/* Reads the worker's mask anew, since anyone may move a thread. The last reading stands once the
 * thread has ended. Returns false if memory ran out. The lock is held. */
static bool read_back(gp_placement *placement, int index) {
    gp_worker_place *const worker = &placement->workers[index];
    gp_set cpus;
    if (!gp_thread_cpus(worker->thread, &cpus))
        return true;
    const char *const text = gp_texts_keep_set(&placement->texts, &cpus);
    if (!text)
        return false;
    worker->actual_cpus = text;
    worker->placed = worker->bound && gp_set_equal(&cpus, &placement->affinities[index].cpus);
    return true;
}

gpupool_status gp_placement_bind(gp_placement *placement, int worker) {
    const bool live = placement->machine.live;
    const int refusal =
        live ? gp_placement_move(placement, &placement->affinities[worker].cpus) : 0;
    gp_worker_place *const place = &placement->workers[worker];

    pthread_mutex_lock(&placement->lock);
    place->thread = (pid_t)syscall(SYS_gettid);
    place->bound = live && !refusal;
    const bool was_read = read_back(placement, worker);
    const bool placed = place->placed;
    const char *const actual = place->actual_cpus;
    pthread_mutex_unlock(&placement->lock);

    if (!was_read)
        return no_memory();
    if (placed)
        return GPUPOOL_OK;
    if (!live)
        gp_set_error("worker %d is not placed: %s", worker, GP_FOREIGN_TOPOLOGY);
    else if (refusal)
        gp_fail_system(refusal, "worker %d is not placed: the system refused CPUs %.100s", worker,
                       place->asked_cpus);
    else
        gp_set_error("worker %d is not placed: it asked for CPUs %.100s and has %.100s", worker,
                     place->asked_cpus, actual);
    return gp_placement_not_met(placement);
}

void gp_placement_bind_beside(const gp_placement *placement, int worker) {
    if (!placement->machine.live)
        return;
    /* The helper may use all the CPUs of the worker's nodes, so that it does not crowd a worker
     * that has a single core. */
    const gp_machine *const machine = &placement->machine;
    const gp_set *const own = &placement->affinities[worker].cpus;
    gp_set cpus = *own;
    for (int i = 0; i < machine->domain_count && !placement->explicit_cpus; i++)
        if (gp_set_intersects(&machine->domains[i].cpus, own))
            gp_set_unite(&cpus, &machine->domains[i].cpus);
    cpus = gp_set_intersection(&cpus, &machine->allowed_cpus);
    gp_placement_move(placement, &cpus);
}

int gp_placement_worker_node(const gp_placement *placement, int worker) {
    return placement->workers[worker].node;
}

bool gp_placement_is_numa(const gp_placement *placement) {
    return placement->machine.live && gp_set_count(&placement->machine.allowed_nodes) > 1;
}

int gp_placement_node_of(const gp_placement *placement, const void *address) {
    return placement->machine.live ? gp_page_node(address) : -1;
}

void gp_placement_describe(gp_placement *placement, int worker, gpupool_worker_info *info) {
    const gp_worker_place *const place = &placement->workers[worker];
    info->asked_cpus = place->asked_cpus;
    info->memory_nodes = place->memory_nodes;
    info->locality = placement->affinities[worker].site.locality;
    pthread_mutex_lock(&placement->lock);
    if (place->thread && placement->moved_threads == 0)
        read_back(placement, worker);
    info->actual_cpus = place->actual_cpus;
    info->placed = place->placed;
    pthread_mutex_unlock(&placement->lock);
}
