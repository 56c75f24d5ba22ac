#include "peers/starpu_peer.h"

#ifdef HAVE_STARPU
#include "gpu/library.h"

#include <sched.h>
#include <starpu.h>
#include <stdio.h>

enum {
    SONAME_VERSIONS = 16
};

static struct {
    int (*init)(struct starpu_conf *configuration);
    void (*shutdown)(void);
    void (*pause)(void);
    void (*resume)(void);
    struct starpu_task *(*create_task)(void);
    int (*submit)(struct starpu_task *task);
    int (*wait_for_all)(void);
} starpu;

/* The structs of the header hold for its release series only, whatever the soname's number. */
static bool load(void) {
    static const library_symbol symbols[] = {
        {"starpu_init", &starpu.init},
        {"starpu_shutdown", &starpu.shutdown},
        {"starpu_pause", &starpu.pause},
        {"starpu_resume", &starpu.resume},
        {"starpu_task_create", &starpu.create_task},
        {"starpu_task_submit", &starpu.submit},
        {"starpu_task_wait_for_all", &starpu.wait_for_all},
        {NULL, NULL},
    };
    char names[SONAME_VERSIONS][32];
    const char *files[SONAME_VERSIONS + 1] = {NULL};
    for (int version = 0; version < SONAME_VERSIONS; version++) {
        snprintf(names[version], sizeof names[version], "libstarpu-%d.%d.so.%d",
                 STARPU_MAJOR_VERSION, STARPU_MINOR_VERSION, version);
        files[version] = names[version];
    }
    return library_load("POOLBENCH_STARPU", files, symbols);
}

static const char *start(void) {
    if (!load())
        return "its library was not found; POOLBENCH_STARPU can name it";
    /* StarPU moves the calling thread about while it measures the machine. */
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    const int error = starpu.init(NULL);
    if (known)
        sched_setaffinity(0, sizeof allowed, &allowed);
    if (error)
        return "starpu_init failed";
    starpu.pause();
    return NULL;
}

static void resume_worker(void) {
    starpu.resume();
}

static void pause_worker(void) {
    starpu.pause();
}

static void count_task(void **buffers, void *argument) {
    (void)buffers;
    ++*(size_t *)argument;
}

/* starpu_task_submit is quicker than starpu_task_insert, which has arguments to parse. */
static size_t run_empty_tasks(size_t count) {
    static struct starpu_codelet codelet = {.cpu_funcs = {count_task}};
    _Alignas(128) size_t ran[128 / sizeof(size_t)] = {0};
    int error = 0;
    for (size_t index = 0; index < count && !error; index++) {
        struct starpu_task *const task = starpu.create_task();
        task->cl = &codelet;
        task->cl_arg = ran;
        error = starpu.submit(task);
    }
    starpu.wait_for_all();
    return ran[0];
}

static void stop(void) {
    starpu.resume();
    starpu.shutdown();
}

const starpu_calls starpu_peer = {start, resume_worker, pause_worker, run_empty_tasks, stop};

#else

static const char *start(void) {
    return "poolbench was built without its header";
}

const starpu_calls starpu_peer = {.start = start};

#endif
