/* Keeping a worker off the CPU that takes its GPU's interrupts.
 *
 * Every blocking event raises an interrupt, which takes about 30 microseconds of that CPU in a
 * virtual machine. Linux does not move a thread away from such a CPU, and a worker that stays there
 * starts small jobs at a quarter of its usual rate. */
#ifndef GP_INTERRUPTS_H
#define GP_INTERRUPTS_H

#include "place/set.h"

/* The CPUs that take a GPU's interrupts now, or none if the system does not say. `root` is put
 * before /proc and /sys, and is empty except in tests. */
gp_set gp_interrupt_cpus(const char *root, const char *bus_id);

/* Removes the `interrupted` CPUs from `cpus`, if more than half of them then remain. */
void gp_avoid_interrupts(gp_set *cpus, const gp_set *interrupted);

#endif
