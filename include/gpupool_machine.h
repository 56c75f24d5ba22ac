/* Questions about a machine, this one or another, that need no pool and no GPU. */
#ifndef GPUPOOL_MACHINE_H
#define GPUPOOL_MACHINE_H

#include <gpupool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The machine ---- */

/* One thread at a time may use a machine. It owns every text that its queries give, none of which
 * is null. CPUs, nodes and sockets have the system's numbers, and sets of them are in Linux list
 * form. Queries take an index, counted from 0. */
typedef struct gpupool_machine gpupool_machine;

typedef struct gpupool_machine_source {
    size_t size;
    const char *xml_path; /* an hwloc export; default this machine, as this process may use it */
    const char *const *pci_bus_ids; /* the GPUs, in order; default every NVIDIA GPU, by bus id */
    int gpu_count;
    int reserved;
} gpupool_machine_source;
#define GPUPOOL_MACHINE_SOURCE(...) GPUPOOL_STRUCT(gpupool_machine_source, __VA_ARGS__)

/* A null source means every default. The caller owns *machine, which is null after a failure. */
GPUPOOL_API gpupool_status gpupool_machine_create(const gpupool_machine_source *source,
                                                  gpupool_machine **machine);

/* A null machine is fine. */
GPUPOOL_API void gpupool_machine_destroy(gpupool_machine *machine);

typedef struct gpupool_machine_info {
    size_t size;
    const char *cpu_name; /* empty if unknown */
    const char *cpus;
    const char *allowed_cpus;
    const char *allowed_nodes; /* only those that can hold host memory */
    int socket_count;
    int node_count;
    int gpu_count;
    bool this_machine; /* false for a file, also one that hwloc's own variables name */
    uint8_t reserved[3];
} gpupool_machine_info;
#define GPUPOOL_MACHINE_INFO() GPUPOOL_STRUCT(gpupool_machine_info, .cpu_name = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_info(gpupool_machine *machine,
                                                    gpupool_machine_info *info);

typedef struct gpupool_socket_info {
    size_t size;
    const char *cpus;
    int number;
    int core_count; /* 0 if unknown */
} gpupool_socket_info;
#define GPUPOOL_SOCKET_INFO() GPUPOOL_STRUCT(gpupool_socket_info, .cpus = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_socket(gpupool_machine *machine, int index,
                                                      gpupool_socket_info *info);

typedef enum gpupool_node_kind {
    GPUPOOL_NODE_ORDINARY = 0,
    GPUPOOL_NODE_SPECIAL, /* HBM, CXL and the like: used if named, or if nothing else is allowed */
    GPUPOOL_NODE_EMPTY,   /* it has no memory */
    GPUPOOL_NODE_GPU      /* a GPU's memory */
} gpupool_node_kind;

typedef struct gpupool_node_info {
    size_t size;
    const char *cpus;
    const char *allowed_cpus;
    uint64_t memory_bytes;
    int number;
    int socket; /* its number, or -1 if the node is not within one */
    gpupool_node_kind kind;
    bool allowed; /* host memory may be put on it */
    uint8_t reserved[3];
} gpupool_node_info;
#define GPUPOOL_NODE_INFO() GPUPOOL_STRUCT(gpupool_node_info, .cpus = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_node(gpupool_machine *machine, int index,
                                                    gpupool_node_info *info);

/* What is unknown is 0. A file gives the rate alone. */
typedef struct gpupool_pcie_link {
    double bytes_per_second; /* each way, before packet overhead */
    int generation;
    int width;
} gpupool_pcie_link;

typedef struct gpupool_gpu_info {
    size_t size;
    const char *name; /* empty if unknown */
    const char *pci_bus_id;
    const char *near_cpus; /* allowed or not; all of them if its locality is unknown */
    const char *near_nodes;
    const char *uplink_bus_id;   /* its root port, or empty; GPUs under one share its link */
    gpupool_pcie_link link;      /* at this moment: an idle card slows its link to save power */
    gpupool_pcie_link card_link; /* the most that the card can do */
    gpupool_pcie_link slot_link; /* the most that its slot can do */
    gpupool_pcie_link uplink;    /* the root port's link at this moment */
    gpupool_locality locality;
    int socket; /* its number, or -1 if unknown */
    /* The index of the first GPU on the same board, and of the first that it reaches over NVLink.
     * Each is its own index if it is the first, or if no other is known. */
    int board;
    int nvlink_group;
} gpupool_gpu_info;
#define GPUPOOL_GPU_INFO() GPUPOOL_STRUCT(gpupool_gpu_info, .name = NULL)

GPUPOOL_API gpupool_status gpupool_machine_get_gpu(gpupool_machine *machine, int index,
                                                   gpupool_gpu_info *info);

/* Where a pool with a worker for each of the machine's GPUs would put that of GPU `index`: fills
 * name, pci_bus_id, asked_cpus, memory_nodes and locality. The config may be null. Its placement
 * fields count, and the variables behind them, and a policy fails as in gpupool_create. */
GPUPOOL_API gpupool_status gpupool_machine_plan(gpupool_machine *machine,
                                                const gpupool_config *config, int index,
                                                gpupool_worker_info *info);

/* Asks the kernel where host memory really is. Sets node_bytes[n], for each node number n below
 * node_count, to the bytes of the range that are resident there. GPUPOOL_ERROR_SYSTEM means that
 * the kernel would not say. */
GPUPOOL_API gpupool_status gpupool_locate_pages(const void *pointer, size_t bytes, int node_count,
                                                uint64_t *node_bytes);

#ifdef __cplusplus
}
#endif

#endif
