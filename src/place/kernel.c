#include "place/kernel.h"

#include <dirent.h>
#include <errno.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGES_PER_QUERY = 512,
    LINE_SIZE = 256
};

bool gp_thread_cpus(pid_t thread, gp_set *cpus) {
    /* Signal 0 only checks that the id has not passed to another process's thread. */
    if (thread != 0 && syscall(SYS_tgkill, getpid(), thread, 0) != 0)
        return false;
    *cpus = (gp_set){0};
    return sched_getaffinity(thread, sizeof cpus->words, (cpu_set_t *)cpus->words) == 0;
}

bool gp_process_cpus(gp_set *cpus) {
    if (!gp_thread_cpus(0, cpus))
        return false;
    gp_set other;
    if (gp_thread_cpus(getpid(), &other))
        gp_set_unite(cpus, &other);
    DIR *const threads = opendir("/proc/self/task");
    if (!threads)
        return true;
    for (const struct dirent *entry = readdir(threads); entry; entry = readdir(threads))
        if (gp_thread_cpus((pid_t)strtol(entry->d_name, NULL, 10), &other))
            gp_set_unite(cpus, &other);
    closedir(threads);
    return true;
}

bool gp_bound_nodes(gp_set *nodes) {
    int mode = 0;
    *nodes = (gp_set){0};
    return syscall(SYS_get_mempolicy, &mode, nodes->words, (unsigned long)GP_SET_SIZE, NULL, 0UL) ==
               0 &&
           (mode & ~MPOL_MODE_FLAGS) == MPOL_BIND && !(mode & MPOL_F_RELATIVE_NODES);
}

uint64_t gp_node_available_bytes(int node) {
    static const char *const fields[] = {
        " MemFree:", " Active(file):", " Inactive(file):", " SReclaimable:"};
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "/sys/devices/system/node/node%d/meminfo", node);
    FILE *const file = fopen(line, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t kibibytes = 0;
    while (fgets(line, sizeof line, file)) {
        for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
            const char *const field = strstr(line, fields[i]);
            if (field)
                kibibytes += strtoull(field + strlen(fields[i]), NULL, 10);
        }
    }
    fclose(file);
    return kibibytes << 10;
}

/* Gives each of `count` pages its node, or a negative number. Containers that allow the memory
 * policy calls may still forbid move_pages. get_mempolicy would fault an absent page in. */
static int locate_pages(const char *first, size_t page_size, size_t count, int *nodes) {
    const void *pages[PAGES_PER_QUERY];
    for (size_t i = 0; i < count; i++)
        pages[i] = first + i * page_size;
    if (syscall(SYS_move_pages, 0, count, pages, NULL, nodes, 0) == 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        unsigned char resident = 0;
        nodes[i] = -1;
        if (mincore((void *)pages[i], page_size, &resident) == 0 && (resident & 1) &&
            syscall(SYS_get_mempolicy, &nodes[i], NULL, 0UL, pages[i],
                    (unsigned long)(MPOL_F_NODE | MPOL_F_ADDR)) != 0 &&
            errno != EFAULT)
            return errno;
    }
    return 0;
}

int gp_page_node(const void *address) {
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    const char *const page = (const char *)address - (uintptr_t)address % page_size;
    int node = -1;
    return locate_pages(page, page_size, 1, &node) == 0 && node >= 0 ? node : -1;
}

int gp_count_pages(const void *pointer, size_t bytes, int node_count, uint64_t *node_bytes) {
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = (uintptr_t)pointer % page_size;
    const char *page = (const char *)pointer - skipped;
    while (bytes > 0) {
        const size_t left = (skipped + bytes - 1) / page_size + 1;
        const size_t count = left < PAGES_PER_QUERY ? left : PAGES_PER_QUERY;
        int nodes[PAGES_PER_QUERY];
        const int refusal = locate_pages(page, page_size, count, nodes);
        if (refusal)
            return refusal;
        for (size_t i = 0; i < count; i++) {
            const size_t share = bytes < page_size - skipped ? bytes : page_size - skipped;
            if (nodes[i] >= 0 && nodes[i] < node_count)
                node_bytes[nodes[i]] += share;
            bytes -= share;
            skipped = 0;
        }
        page += count * page_size;
    }
    return 0;
}

/* Adds the " N1=512" fields of one line of numa_maps to `found`, which has GP_SET_SIZE entries. */
static void add_mapping(const char *line, uint64_t *found) {
    static const char size_field[] = " kernelpagesize_kB=";
    const char *const size = strstr(line, size_field);
    const uint64_t page_size = size ? strtoull(size + strlen(size_field), NULL, 10) << 10 : 0;
    for (const char *field = strstr(line, " N"); field; field = strstr(field + 1, " N")) {
        char *end = NULL;
        const unsigned long node = strtoul(field + 2, &end, 10);
        if (*end == '=' && node < GP_SET_SIZE)
            found[node] += strtoull(end + 1, NULL, 10) * page_size;
    }
}

/* A line gives only a mapping's start, so the range begins in the last one that starts by `first`.
 * Returns whether that one starts exactly there. */
static bool add_mappings(FILE *maps, uintptr_t first, uintptr_t end, uint64_t *found) {
    bool aligned = false;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        const uintptr_t start = (uintptr_t)strtoull(line, NULL, 16);
        if (start >= end)
            break;
        if (start <= first) {
            memset(found, 0, GP_SET_SIZE * sizeof *found);
            aligned = start == first;
        }
        add_mapping(line, found);
    }
    free(line);
    return aligned;
}

bool gp_count_pages_slowly(const void *pointer, size_t bytes, int node_count,
                           uint64_t *node_bytes) {
    FILE *const maps = fopen("/proc/self/numa_maps", "re");
    uint64_t *const found = calloc(GP_SET_SIZE, sizeof *found);
    bool known = false;
    if (maps && found) {
        const uintptr_t first = (uintptr_t)pointer;
        const bool aligned = add_mappings(maps, first, first + bytes, found);
        uint64_t total = 0;
        int nodes = 0;
        for (int node = 0; node < GP_SET_SIZE; node++) {
            total += found[node];
            nodes += found[node] > 0;
        }
        known = nodes <= 1 || (aligned && total <= bytes);
        for (int node = 0; known && node < node_count && node < GP_SET_SIZE; node++)
            node_bytes[node] = found[node] < bytes ? found[node] : bytes;
    }
    free(found);
    if (maps)
        fclose(maps);
    return known;
}

double gp_pci_number(const char *folder, const char *bus_id, const char *attribute) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/%s", folder, bus_id, attribute);
    FILE *const file = fopen(path, "re");
    if (!file)
        return -1;
    char line[LINE_SIZE];
    const bool has_line = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    if (!has_line || line[0] < '0' || line[0] > '9')
        return -1;
    /* strtod would follow the application's locale. sysfs gives one decimal at most. */
    char *end = NULL;
    const double whole = (double)strtol(line, &end, 10);
    return end[0] == '.' && end[1] >= '0' && end[1] <= '9' ? whole + (end[1] - '0') / 10.0 : whole;
}
