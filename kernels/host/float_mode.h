/* Runs a stretch of code in the default floating-point mode: to nearest, subnormals kept, no traps.
 * Both calls are barriers to memory accesses, which keeps arithmetic on loaded values inside. */
#ifndef GP_HOST_FLOAT_MODE_H
#define GP_HOST_FLOAT_MODE_H

#ifdef __x86_64__

#include <stdint.h>

/* <fenv.h> would also save the x87 unit, which takes longer than a short reduction. Writing MXCSR
 * stalls the core, and is seldom needed: most threads have the inexact flag up already. */
typedef uint32_t gp_float_mode;

enum {
    GP_MXCSR_FLAGS = 0x3f,
    GP_MXCSR_DEFAULT = 0x1f80
};

static inline uint32_t gp_read_mxcsr(void) {
    uint32_t state;
    __asm__ volatile("stmxcsr %0" : "=m"(state) : : "memory");
    return state;
}

static inline void gp_write_mxcsr(uint32_t state) {
    __asm__ volatile("ldmxcsr %0" : : "m"(state) : "memory");
}

static inline void gp_float_mode_enter(gp_float_mode *saved) {
    *saved = gp_read_mxcsr();
    if ((*saved & ~(uint32_t)GP_MXCSR_FLAGS) != GP_MXCSR_DEFAULT)
        gp_write_mxcsr(GP_MXCSR_DEFAULT);
}

static inline void gp_float_mode_leave(const gp_float_mode *saved) {
    if (gp_read_mxcsr() != *saved)
        gp_write_mxcsr(*saved);
}

#else

#include <fenv.h>

typedef fenv_t gp_float_mode;

static inline void gp_float_mode_enter(gp_float_mode *saved) {
    fegetenv(saved);
    fesetenv(FE_DFL_ENV);
}

static inline void gp_float_mode_leave(const gp_float_mode *saved) {
    fesetenv(saved);
}

#endif

#endif
