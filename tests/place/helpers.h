#ifndef TEST_PLACE_HELPERS_H
#define TEST_PLACE_HELPERS_H

#include "harness.h"
#include "place/set.h"

#include <gpupool.h>

/* The path of topologies/NAME.xml, valid until the next call. */
const char *topology_path(const char *name);

gpupool_machine *open_topology(const char *name);

/* Checks the plan of every GPU against "cpus/nodes cpus/nodes ...". */
void check_plan(gpupool_machine *machine, const gpupool_config *config, const char *expected);

gpupool_worker_info worker_info(gpupool *pool, int worker);

/* The mask that a job on `worker` finds itself running under. */
gp_set cpus_seen_on(gpupool *pool, int worker);

gp_set own_cpus(void);
gp_set set_of(const char *list);
void pin_self(const gp_set *cpus);

void write_file(const char *path, const char *text);

/* A config.log that appends to the log_book in config.user. */
typedef struct log_book {
    char text[8192];
} log_book;
void write_in_book(const char *message, void *user);

/* A temporary folder that stands for the root of the file system. */
typedef struct fake_root {
    char path[32];
} fake_root;

/* `files` holds paths and their contents in turn, and ends with null. */
fake_root fake_root_create(const char *const *files);
void fake_root_remove(const fake_root *root);

#endif
