/* The floating-point modes that a caller may be in. */
#ifndef TEST_MODES_H
#define TEST_MODES_H

#include <stdint.h>

enum {
    MODE_WITH_TRAPS = 5,
    MODE_COUNT = 6,
    MODE_FLAG_BITS = 32
};

/* Puts this thread in a mode, as far as the CPU has it, with no flag raised. The caller does no
 * floating-point arithmetic of its own until mode_leave. */
void mode_enter(int mode);
void mode_leave(void);

/* The exception flags in the low MODE_FLAG_BITS, and the mode above them. */
uint64_t mode_state(void);

#endif
