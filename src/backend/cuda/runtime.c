/* The CUDA backend's table of functions. */
#include "backend/cuda/engine.h"

static void *stream_of(const void *engine, int lane) {
    return ((const gp_cuda_engine *)engine)->lanes[lane].stream;
}

static char *staging_of(const void *engine) {
    return ((const gp_cuda_engine *)engine)->pinned;
}

static const gp_gpu_runtime cuda_runtime = {
    .backend =
        {
            .open = gp_cuda_open,
            .close = gp_cuda_close,
            .stream = stream_of,
            .resume = gp_cuda_resume,
            .finish_hook = gp_cuda_finish_hook,
            .start = gp_cuda_start,
            .approach = gp_cuda_approach,
            .wait = gp_cuda_wait,
            .precede = gp_cuda_precede,
        },
    .find_loaded_locator = gp_cuda_find_loaded_locator,
    .locate = gp_cuda_locate,
    .mark_stream = gp_cuda_mark_stream,
    .drop_mark = gp_cuda_drop_mark,
    .count_devices = gp_cuda_count_devices,
    .describe_device = gp_cuda_describe_device,
    .allocate = gp_cuda_allocate,
    .release = gp_cuda_release,
    .pin = gp_cuda_pin,
    .unpin = gp_cuda_unpin,
    .check_peer = gp_cuda_check_peer,
    .staging = staging_of,
};

const gp_gpu_runtime *const gp_gpus = &cuda_runtime;
