#include "helpers.h"

#include "place/kernel.h"

#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *topology_path(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/place/topologies/%s.xml", SOURCE_ROOT, name);
    return path;
}

gpupool_machine *open_topology(const char *name) {
    gpupool_machine *machine = NULL;
    assert_ok(
        gpupool_machine_create(GPUPOOL_MACHINE_SOURCE(.xml_path = topology_path(name)), &machine));
    return machine;
}

void check_plan(gpupool_machine *machine, const gpupool_config *config, const char *expected) {
    gpupool_machine_info *const info = GPUPOOL_MACHINE_INFO();
    assert_ok(gpupool_machine_get_info(machine, info));
    char text[1024] = "";
    for (int gpu = 0; gpu < info->gpu_count; gpu++) {
        gpupool_worker_info *const plan = GPUPOOL_WORKER_INFO();
        assert_ok(gpupool_machine_plan(machine, config, gpu, plan));
        const size_t length = strlen(text);
        snprintf(text + length, sizeof text - length, "%s%s/%s", gpu ? " " : "", plan->asked_cpus,
                 plan->memory_nodes);
    }
    assert_string_equal(text, expected);
}

gpupool_worker_info worker_info(gpupool *pool, int worker) {
    gpupool_worker_info info = *GPUPOOL_WORKER_INFO();
    assert_ok(gpupool_get_worker_info(pool, worker, &info));
    return info;
}

gp_set own_cpus(void) {
    gp_set cpus;
    assert_true(gp_thread_cpus(0, &cpus));
    return cpus;
}

static int note_cpus(const gpupool_context *context, void *argument) {
    (void)context;
    *(gp_set *)argument = own_cpus();
    return 0;
}

gp_set cpus_seen_on(gpupool *pool, int worker) {
    gp_set cpus = {0};
    assert_ok(gpupool_launch(pool, GPUPOOL_CALL(.function = note_cpus, .argument = &cpus,
                                                .on = GPUPOOL_WORKER(worker))));
    return cpus;
}

gp_set set_of(const char *list) {
    gp_set set;
    assert_null(gp_set_parse_next(&list, &set));
    return set;
}

void pin_self(const gp_set *cpus) {
    assert_int_equal(sched_setaffinity(0, sizeof cpus->words, (const cpu_set_t *)cpus->words), 0);
}

void write_in_book(const char *message, void *user) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    log_book *const book = user;
    pthread_mutex_lock(&lock);
    const size_t length = strlen(book->text);
    snprintf(book->text + length, sizeof book->text - length, "%s\n", message);
    pthread_mutex_unlock(&lock);
}

void write_file(const char *path, const char *text) {
    FILE *const file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

fake_root fake_root_create(const char *const *files) {
    fake_root root = {"/tmp/gpupool-root-XXXXXX"};
    assert_non_null(mkdtemp(root.path));
    for (; *files; files += 2) {
        char path[256];
        snprintf(path, sizeof path, "%s/%s", root.path, files[0]);
        for (char *slash = path + strlen(root.path); (slash = strchr(slash + 1, '/'));
             *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        write_file(path, files[1]);
    }
    return root;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void fake_root_remove(const fake_root *root) {
    assert_int_equal(nftw(root->path, remove_entry, 8, FTW_DEPTH), 0);
}
