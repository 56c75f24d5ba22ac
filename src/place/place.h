/* Where one pool's threads and pages go. Workers are numbered as in the public API. */
#ifndef GP_PLACE_H
#define GP_PLACE_H

#include "observe/error.h"

typedef struct gp_placement gp_placement;

/* Plans for this machine, from a config that gp_settings_apply has completed, and opens the report
 * if one is asked for. The calling thread is left as it was. */
gpupool_status gp_placement_create(const gpupool_config *config, const char *const *pci_bus_ids,
                                   int gpu_count, gp_placement **placement);

/* A null placement is fine. A report that was not written is dropped. */
void gp_placement_destroy(gp_placement *placement);

/* config.host_workers, or its default. */
int gp_placement_host_workers(const gp_placement *placement);

/* Binds the calling thread as `worker` and reads its mask back. A refusal is logged, and is an
 * error only under strict placement. */
gpupool_status gp_placement_bind(gp_placement *placement, int worker);

/* Moves the calling helper thread, if it can, next to a worker's CPUs. */
void gp_placement_bind_beside(const gp_placement *placement, int worker);

/* The node that `worker` runs on, or -1 if that is not one node or the machine has only one. */
int gp_placement_worker_node(const gp_placement *placement, int worker);

/* Whether the process may use more than one node, so that nearness is worth finding out. */
bool gp_placement_is_numa(const gp_placement *placement);

/* The node of the page at `address`, or -1 if unknown. */
int gp_placement_node_of(const gp_placement *placement, const void *address);

/* Fills asked_cpus, actual_cpus, memory_nodes, locality and placed. Any thread, at any time. */
void gp_placement_describe(gp_placement *placement, int worker, gpupool_worker_info *info);

/* Maps whole pages for `worker` by `policy`, huge ones where the system gives them, touches them,
 * and notes for the report where they landed. It may move the calling thread for a moment, so only
 * the pool's own threads call it. `node` goes with GPUPOOL_MEMORY_NODE. */
gpupool_status gp_placement_map(gp_placement *placement, int worker, gpupool_memory_policy policy,
                                int node, size_t bytes, void **pointer);
void gp_placement_unmap(void *pointer, size_t bytes);

/* Whether a report was asked for. */
bool gp_placement_reports(const gp_placement *placement);

/* Writes the report from each worker's final state. */
gpupool_status gp_placement_report(gp_placement *placement, const gpupool_worker_info *workers,
                                   const gpupool_counters *counters, int worker_count);

#endif
