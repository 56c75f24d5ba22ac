/* The floating-point modes that a caller may be in. */
#ifndef TEST_MODES_H
#define TEST_MODES_H

#include <stdint.h>

enum {
    MODE_COUNT = 6
};

/* Puts this thread in a mode, as far as the CPU has it, with no flag raised. The caller does no
 * floating-point arithmetic of its own until mode_leave. */
void mode_enter(int mode);
void mode_leave(void);

/* A number that changes with the mode and with the exception flags. */
uint64_t mode_state(void);

#endif
