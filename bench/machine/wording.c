#include "machine/wording.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int list_next(const char *list, int previous) {
    while (*list) {
        char *end = NULL;
        const int first = (int)strtol(list, &end, 10);
        const int last = *end == '-' ? (int)strtol(end + 1, &end, 10) : first;
        if (last > previous)
            return first > previous ? first : previous + 1;
        list = *end ? end + 1 : end;
    }
    return -1;
}

bool list_has(const char *list, int member) {
    return member >= 0 && list_next(list, member - 1) == member;
}

bool lists_meet(const char *first, const char *second) {
    for (int member = list_next(first, -1); member >= 0; member = list_next(first, member))
        if (list_has(second, member))
            return true;
    return false;
}

bool same_uplink(const gpupool_gpu_info *one, const gpupool_gpu_info *other) {
    return *one->uplink_bus_id && strcmp(one->uplink_bus_id, other->uplink_bus_id) == 0;
}

bool same_board(const gpupool_gpu_info *one, const gpupool_gpu_info *other) {
    return one->board == other->board;
}

bool same_nvlink(const gpupool_gpu_info *one, const gpupool_gpu_info *other) {
    return one->nvlink_group == other->nvlink_group;
}

const char *locality_word(gpupool_locality locality) {
    if (locality == GPUPOOL_LOCALITY_KNOWN)
        return "known";
    return locality == GPUPOOL_LOCALITY_DISALLOWED ? "disallowed" : "unknown";
}

const char *plural(int count) {
    return count == 1 ? "" : "s";
}

link_words describe_link(gpupool_pcie_link link) {
    link_words words = {"unknown"};
    const double rate = link.bytes_per_second / 1e9;
    if (link.generation && link.width)
        snprintf(words.text, sizeof words.text, "PCIe %d x%d (%.1f GB/s)", link.generation,
                 link.width, rate);
    else if (rate > 0)
        snprintf(words.text, sizeof words.text, "%.1f GB/s", rate);
    return words;
}
