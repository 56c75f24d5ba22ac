#include "observe/trace.h"

#ifdef GP_HAVE_NVTX

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static pthread_once_t nvtx_once = PTHREAD_ONCE_INIT;

/* Left to itself NVTX starts on first use, and threads that lose that race spin. */
static void start_nvtx(void) {
    nvtxInitialize(NULL);
}

void gp_range_push(const char *name) {
    pthread_once(&nvtx_once, start_nvtx);
    nvtxRangePushA(name);
}

void gp_range_pop(void) {
    nvtxRangePop();
}

#else

void gp_range_push(const char *name) {
    (void)name;
}

void gp_range_pop(void) {
}

#endif
