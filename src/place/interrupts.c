#include "place/interrupts.h"

#include "place/kernel.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

/* A GPU has several interrupts, and reports finished work on its first. They exist only while some
 * process has the driver open. Returns -1 if there is none. */
static long first_interrupt(const char *root, const char *bus_id) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" GP_PCI_DEVICES "/%s/msi_irqs", root, bus_id);
    DIR *const folder = opendir(path);
    if (!folder)
        return -1;
    long first = -1;
    for (const struct dirent *entry = NULL; (entry = readdir(folder));) {
        const long number = strtol(entry->d_name, NULL, 10);
        if (number > 0 && (first < 0 || number < first))
            first = number;
    }
    closedir(folder);
    return first;
}

gp_set gp_interrupt_cpus(const char *root, const char *bus_id) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/irq/%ld/effective_affinity_list", root,
             first_interrupt(root, bus_id));
    FILE *const file = fopen(path, "re");
    if (!file)
        return (gp_set){0};
    char list[256];
    const char *cursor = list;
    gp_set cpus;
    const bool is_valid = fscanf(file, "%255s", list) == 1 && !gp_set_parse_next(&cursor, &cpus);
    fclose(file);
    return is_valid ? cpus : (gp_set){0};
}

void gp_avoid_interrupts(gp_set *cpus, const gp_set *interrupted) {
    gp_set quiet = {0};
    GP_SET_FOR_EACH (cpu, cpus)
        if (!gp_set_has(interrupted, cpu))
            gp_set_add(&quiet, cpu);
    if (2 * gp_set_count(&quiet) > gp_set_count(cpus))
        *cpus = quiet;
}
