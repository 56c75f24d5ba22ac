/* Reading the library's answers: lists such as "0-3,8", links, and how GPUs are related. */
#ifndef POOLBENCH_WORDING_H
#define POOLBENCH_WORDING_H

#include <gpupool.h>

/* The smallest member of the list above `previous`, or -1. Start from -1. */
int list_next(const char *list, int previous);
bool list_has(const char *list, int member);
bool lists_meet(const char *first, const char *second);

bool same_uplink(const gpupool_gpu_info *one, const gpupool_gpu_info *other);
bool same_board(const gpupool_gpu_info *one, const gpupool_gpu_info *other);
bool same_nvlink(const gpupool_gpu_info *one, const gpupool_gpu_info *other);

const char *locality_word(gpupool_locality locality);

/* "" for 1, else "s". */
const char *plural(int count);

typedef struct link_words {
    char text[64];
} link_words;

/* "PCIe 4 x16 (31.5 GB/s)", "31.5 GB/s" or "unknown". */
link_words describe_link(gpupool_pcie_link link);

#endif
