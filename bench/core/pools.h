/* Pools made to the user's settings, and names for their workers. */
#ifndef POOLBENCH_POOLS_H
#define POOLBENCH_POOLS_H

#include "core/run.h"

/* Creates a pool from `config` (null for the defaults), with --devices and --host-workers in the
 * fields that it leaves zero, and records its devices in the result. Returns null after failing
 * the run. A pool that is still open when the command returns is closed then, so a command that
 * frees buffers of its own first drains or closes it. */
gpupool *run_open_pool(bench_run *run, const gpupool_config *config);

/* The two halves of run_open_pool, for measuring the pool's start. Recording the devices starts
 * NVML, which takes time and memory of its own. */
gpupool *run_create_pool(bench_run *run, const gpupool_config *config);
void run_note_pool_devices(bench_run *run, gpupool *pool);

/* Destroys the pool and all memory allocated through it. A null pool is fine. */
bool run_close_pool(bench_run *run, gpupool *pool);

/* Records a device that the command met without a pool. If its name says that it is the tests'
 * stand-in for CUDA, the whole result is marked as not measured on hardware. */
void run_note_device(bench_run *run, const char *name, const char *pci_bus_id,
                     uint64_t memory_bytes);

/* The number of different cards under the first `worker_count` workers. */
int pool_card_count(gpupool *pool, int worker_count);

/* "GPU 1", "GPU 0 (worker 2)" where workers share that card, or "host worker 3". */
const char *pool_worker_name(bench_run *run, gpupool *pool, int worker);

/* Names the first `worker_count` workers: "1 GPU", "4 GPUs", "2 workers on 1 GPU", or in a pool
 * without GPUs "2 host workers". */
const char *pool_workers_phrase(bench_run *run, gpupool *pool, int worker_count);

#endif
