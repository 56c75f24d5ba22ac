#include "modes.h"

#include <fenv.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

static uint64_t control_register(void) {
    return _mm_getcsr() & ~0x3fU;
}

static void flush_subnormals(void) {
    _mm_setcsr(_mm_getcsr() | 0x8040);
}
#elif defined(__aarch64__)
static uint64_t control_register(void) {
    uint64_t state;
    __asm__ volatile("mrs %0, fpcr" : "=r"(state));
    return state;
}

static void flush_subnormals(void) {
    __asm__ volatile("msr fpcr, %0" : : "r"(control_register() | 1U << 24));
}
#else
static uint64_t control_register(void) {
    return (uint64_t)fegetround() | (uint64_t)fegetexcept();
}

static void flush_subnormals(void) {
}
#endif

void mode_enter(int mode) {
    static const int roundings[MODE_COUNT] = {FE_TONEAREST,  FE_UPWARD,    FE_DOWNWARD,
                                              FE_TOWARDZERO, FE_TONEAREST, FE_TONEAREST};
    fesetenv(FE_DFL_ENV);
    fesetround(roundings[mode]);
    if (mode == 3 || mode == 4)
        flush_subnormals();
    if (mode == MODE_WITH_TRAPS)
        feenableexcept(FE_ALL_EXCEPT);
}

void mode_leave(void) {
    fesetenv(FE_DFL_ENV);
}

uint64_t mode_state(void) {
    return control_register() << MODE_FLAG_BITS | (uint32_t)fetestexcept(FE_ALL_EXCEPT);
}
