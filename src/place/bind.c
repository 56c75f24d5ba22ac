#include "place/bind.h"

#include "observe/sized.h"
#include "place/kernel.h"
#include "place/nearness.h"
#include "place/settings.h"

#include <errno.h>
#include <unistd.h>

static gpupool_status check_binding(const gpupool_binding *binding) {
    if (binding->scope != GPUPOOL_BIND_THREAD && binding->scope != GPUPOOL_BIND_PROCESS)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "binding.scope is %d, which is not a gpupool_bind_scope",
                       (int)binding->scope);
    if (binding->near < 0)
        return gp_fail(GPUPOOL_ERROR_INVALID, "binding.near is negative: use GPUPOOL_GPU(ordinal)");
    if (binding->near && (binding->rank || binding->rank_count))
        return gp_fail(GPUPOOL_ERROR_INVALID, "binding has both near and a rank: give one");
    if (binding->rank_count < 0 || binding->rank_count > GP_MAX_RANKS)
        return gp_fail(GPUPOOL_ERROR_INVALID, "binding.rank_count is %d, outside 0 to %d",
                       binding->rank_count, GP_MAX_RANKS);
    if (binding->rank < 0 || (binding->rank > 0 && binding->rank >= binding->rank_count))
        return gp_fail(GPUPOOL_ERROR_INVALID, "binding.rank is %d, but rank_count is %d",
                       binding->rank, binding->rank_count);
    return GPUPOOL_OK;
}

gpupool_status gp_read_binding(const gpupool_binding *binding, gp_bind_request *request) {
    gpupool_binding ours = {0};
    gpupool_status status =
        binding ? gp_sized_read("binding", binding, &ours, sizeof ours) : GPUPOOL_OK;
    if (status == GPUPOOL_OK)
        status = check_binding(&ours);
    if (status != GPUPOOL_OK)
        return status;
    *request = (gp_bind_request){.rank = {.variable = "",
                                          .number = ours.rank,
                                          .count = ours.near ? 1 : ours.rank_count,
                                          .gpu = ours.near - 1},
                                 .scope = ours.scope};
    if (ours.config)
        status = GP_SIZED_READ_RESERVED("binding.config", ours.config, &request->config);
    if (status == GPUPOOL_OK)
        status = gp_settings_apply(&request->config);
    if (status == GPUPOOL_OK && request->rank.count == 0)
        status = gp_read_launcher(
            ours.environment ? ours.environment : (const char *const *)environ, &request->rank);
    return status;
}

static gpupool_status bind_cpus(const gp_machine *machine, gpupool_bind_scope scope,
                                const gp_set *cpus) {
    const int whom = scope == GPUPOOL_BIND_PROCESS ? HWLOC_CPUBIND_PROCESS : HWLOC_CPUBIND_THREAD;
    const int refusal = gp_topology_bind_cpus(machine->topology, cpus, whom);
    if (refusal) {
        gp_fail_system(refusal, "the system refused CPUs %s", gp_set_brief(cpus).text);
        return GPUPOOL_ERROR_NOT_PLACED;
    }
    gp_set actual;
    if (gp_thread_cpus(0, &actual) && !gp_set_equal(&actual, cpus))
        return gp_fail(GPUPOOL_ERROR_NOT_PLACED, "CPUs %s were asked for, and the system gave %s",
                       gp_set_brief(cpus).text, gp_set_brief(&actual).text);
    return GPUPOOL_OK;
}

/* Returns 0 or an errno. The kernel kills a process that outgrows nodes to which it is strictly
 * bound. So the nodes are only preferred, unless strictness was asked for here or inherited. */
static int set_memory_policy(const gp_machine *machine, const gpupool_config *config,
                             const gp_set *nodes) {
    gp_set inherited;
    const bool interleaved = config->memory == GPUPOOL_MEMORY_INTERLEAVED;
    const bool strict = !interleaved && (config->strict_placement || gp_bound_nodes(&inherited));
    hwloc_bitmap_t bitmap = gp_set_to_bitmap(nodes);
    if (!bitmap)
        return ENOMEM;
    const int failed = hwloc_set_membind(
        machine->topology, bitmap, interleaved ? HWLOC_MEMBIND_INTERLEAVE : HWLOC_MEMBIND_BIND,
        HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET | (strict ? HWLOC_MEMBIND_STRICT : 0));
    const int refusal = failed ? errno : 0;
    hwloc_bitmap_free(bitmap);
    return refusal;
}

static gpupool_status bind_memory(const gp_machine *machine, const gpupool_config *config,
                                  const gp_affinity *affinity) {
    const gp_set eligible = gp_eligible_nodes(machine);
    const bool interleaved = config->memory == GPUPOOL_MEMORY_INTERLEAVED;
    if (machine->node_count == 1 || (!interleaved && gp_set_equal(&affinity->nodes, &eligible)))
        return GPUPOOL_OK;
    const int refusal = set_memory_policy(machine, config, &affinity->nodes);
    if (!refusal)
        return GPUPOOL_OK;
    gp_fail_system(refusal, "the system refused memory on NUMA nodes %s",
                   gp_set_brief(&affinity->nodes).text);
    const gp_set own_nodes = gp_machine_nodes_of(machine, &affinity->cpus);
    if (interleaved || !gp_set_includes(&affinity->nodes, &own_nodes))
        return GPUPOOL_ERROR_NOT_PLACED;
    gp_log(&(gp_logger){config->log, config->user},
           "%s; pages should still land there, since they follow the CPU that first touches them",
           gpupool_last_error());
    return GPUPOOL_OK;
}

static void log_fallbacks(const gp_machine *machine, const gpupool_config *config,
                          const gp_rank_plan *plan) {
    const gp_logger logger = {config->log, config->user};
    const gp_site *const site = &plan->affinity.site;
    const gp_set_label cpus = gp_set_brief(&plan->affinity.cpus);
    if (site->locality == GPUPOOL_LOCALITY_DISALLOWED)
        gp_log(&logger, "no CPU near GPU %d (%s) is allowed, so CPUs %s are used", plan->gpu,
               gp_set_brief(&site->cpus).text, cpus.text);
    if (site->locality == GPUPOOL_LOCALITY_UNKNOWN && machine->domain_count > 1 && !config->cpus)
        gp_log(&logger, "the system does not say which CPUs are near GPU %d, so CPUs %s are used",
               plan->gpu, cpus.text);
    if (config->memory <= GPUPOOL_MEMORY_NEAR &&
        !gp_set_intersects(&site->nodes, &plan->affinity.nodes))
        gp_log(&logger, "no memory near GPU %d is allowed, so NUMA nodes %s are used", plan->gpu,
               gp_set_brief(&plan->affinity.nodes).text);
    if (plan->shares_cores)
        gp_log(&logger, "the ranks near GPU %d outnumber the allowed cores, so some share a core",
               plan->gpu);
}

gpupool_status gp_bind_caller(const gp_machine *machine, const gp_bind_request *request,
                              const gp_rank_plan *plan) {
    if (!machine->live)
        return gp_fail(GPUPOOL_ERROR_NOT_PLACED, GP_FOREIGN_TOPOLOGY);
    gpupool_status status = bind_cpus(machine, request->scope, &plan->affinity.cpus);
    if (status == GPUPOOL_OK) {
        log_fallbacks(machine, &request->config, plan);
        status = bind_memory(machine, &request->config, &plan->affinity);
    }
    return status;
}
