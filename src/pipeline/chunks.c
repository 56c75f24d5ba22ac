#include "pipeline/chunks.h"

#include <stdlib.h>

static void release(const gp_pipeline *pipeline, gp_chunk *chunk) {
    if (chunk->staging.buffer)
        gp_staging_give_back(pipeline->staging, &chunk->staging);
    chunk->next_idle = chunk->window->idle;
    chunk->window->idle = chunk;
}

static void advance(gpupool_job *job, gp_pipeline *pipeline, gp_chunk *chunk) {
    const size_t index = chunk->staging.index;
    if (gp_job_status(job) == GPUPOOL_OK &&
        pipeline->steps->advance(job, pipeline, chunk, gp_job_work(job, index)))
        gp_job_start_work(job, index);
    else
        release(pipeline, chunk);
}

static void start_chunks(gpupool_job *job, gp_pipeline *pipeline, gp_window *window) {
    while (window->idle && !window->waiting && gp_job_status(job) == GPUPOOL_OK) {
        gp_chunk *const chunk = window->idle;
        chunk->staging.job = job;
        chunk->staging.bytes = 0;
        if (!pipeline->steps->claim(pipeline, chunk))
            return;
        window->idle = chunk->next_idle;
        if (chunk->staging.bytes == 0 || gp_staging_take(pipeline->staging, &chunk->staging)) {
            advance(job, pipeline, chunk);
        } else {
            window->waiting = chunk;
            gp_job_suspend(job);
        }
    }
}

void gp_pipeline_begin(gpupool_job *job, void *state) {
    gp_pipeline *const pipeline = state;
    for (size_t i = 0; i < pipeline->window_count; i++)
        start_chunks(job, pipeline, &pipeline->windows[i]);
}

void gp_pipeline_work_ended(gpupool_job *job, void *state, size_t index, int64_t busy_ns) {
    gp_pipeline *const pipeline = state;
    if (index == pipeline->chunk_count)
        return;
    gp_chunk *const chunk = gp_pipeline_chunk(pipeline, index);
    gp_window *const window = chunk->window;
    if (window->waiting == chunk)
        window->waiting = NULL;
    else
        pipeline->busy_ns[gp_sched_is_gpu(pipeline->sched, gp_job_work(job, index)->worker)] +=
            busy_ns;
    advance(job, pipeline, chunk);
    start_chunks(job, pipeline, window);
}

void gp_pipeline_abandon(gpupool_job *job, void *state) {
    const gp_pipeline *const pipeline = state;
    (void)job;
    for (size_t i = 0; i < pipeline->window_count; i++)
        if (pipeline->windows[i].waiting)
            gp_staging_cancel(pipeline->staging, &pipeline->windows[i].waiting->staging);
}

int64_t gp_pipeline_busy_time(const gp_pipeline *pipeline) {
    const int64_t hosts = gp_sched_host_count(pipeline->sched);
    const int64_t count = pipeline->chunk_count > 0 ? (int64_t)pipeline->chunk_count : 1;
    const int64_t host_ns = pipeline->busy_ns[false] / (count < hosts ? count : hosts);
    const int64_t gpu_ns =
        pipeline->busy_ns[true] / (pipeline->window_count ? (int64_t)pipeline->window_count : 1);
    return host_ns > gpu_ns ? host_ns : gpu_ns;
}

/* The chunks of GP_ANY_HOST prefer the host workers' NUMA nodes in turn. */
static void add_window(gp_pipeline *pipeline, int executor, size_t count, bool urgent) {
    const int first_host = gp_sched_gpu_count(pipeline->sched);
    gp_window *const window = &pipeline->windows[pipeline->window_count++];
    window->executor = executor;
    for (size_t i = 0; i < count; i++, pipeline->chunk_count++) {
        const int worker =
            executor >= 0 ? executor : first_host + (int)i % gp_sched_host_count(pipeline->sched);
        gp_chunk *const chunk = gp_pipeline_chunk(pipeline, pipeline->chunk_count);
        *chunk = (gp_chunk){
            .window = window,
            .next_idle = window->idle,
            .node = gp_placement_worker_node(gp_sched_placement(pipeline->sched), worker),
            .staging = {.entry.urgent = urgent, .index = pipeline->chunk_count},
        };
        window->idle = chunk;
    }
}

gpupool_status gp_pipeline_describe(const gp_pipeline_setup *setup, gp_job_spec *spec) {
    const gp_window_sizes *const sizes = setup->sizes;
    size_t count = 0;
    size_t windows = 0;
    for (int executor = GP_ANY_HOST; executor < sizes->executor_end; executor++) {
        count += sizes->of[1 + executor];
        windows += sizes->of[1 + executor] > 0;
    }
    const size_t windows_at = setup->state_size + count * setup->chunk_size;
    const size_t extra_at = windows_at + windows * sizeof(gp_window);
    char *const memory = calloc(1, extra_at + setup->extra_bytes);
    if (!memory)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory to split a job");
    gp_pipeline *const pipeline = (gp_pipeline *)(void *)memory;
    *pipeline = (gp_pipeline){.sched = setup->sched,
                              .staging = setup->staging,
                              .steps = setup->steps,
                              .chunks = memory + setup->state_size,
                              .chunk_size = setup->chunk_size,
                              .windows = (gp_window *)(void *)(memory + windows_at),
                              .extra = memory + extra_at};
    for (int executor = GP_ANY_HOST; executor < sizes->executor_end; executor++)
        if (sizes->of[1 + executor] > 0)
            add_window(pipeline, executor, sizes->of[1 + executor], setup->urgent);
    *spec = (gp_job_spec){.type = setup->type,
                          .state = pipeline,
                          .work_count = count + 1,
                          .home = windows > 0 ? pipeline->windows->executor : 0,
                          .sequential = count == 1};
    return GPUPOOL_OK;
}
