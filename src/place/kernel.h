/* What Linux itself says about threads, pages and devices. hwloc answers for the topology that it
 * was given, which may not be this machine's, so checks go to the kernel. */
#ifndef GP_KERNEL_H
#define GP_KERNEL_H

#include "place/set.h"

#include <stdint.h>
#include <sys/types.h>

/* The mask of a thread of this process; 0 is the caller. False once the thread is gone. */
bool gp_thread_cpus(pid_t thread, gp_set *cpus);

/* The union of all threads' masks, so that one pinned thread does not speak for the process. */
bool gp_process_cpus(gp_set *cpus);

/* False unless the calling thread's memory is confined to some nodes, as by numactl --membind. */
bool gp_bound_nodes(gp_set *nodes);

/* What a node could give if it dropped its caches, or UINT64_MAX if it does not say. */
uint64_t gp_node_available_bytes(int node);

/* The node of the page at `address`, or -1 if it is not resident or the kernel does not say. */
int gp_page_node(const void *address);

/* Adds the range's resident bytes to node_bytes[n] for each node n below node_count. Returns 0, or
 * the errno with which the kernel refused to say. */
int gp_count_pages(const void *pointer, size_t bytes, int node_count, uint64_t *node_bytes);

/* The same from /proc, for containers that forbid every memory policy call. It costs a walk over
 * all the process's pages, and fails if the range shares a mapping that lies on several nodes. */
bool gp_count_pages_slowly(const void *pointer, size_t bytes, int node_count, uint64_t *node_bytes);

#define GP_PCI_DEVICES "/sys/bus/pci/devices"

/* The number that starts the file folder/bus_id/attribute, or -1. */
double gp_pci_number(const char *folder, const char *bus_id, const char *attribute);

#endif
