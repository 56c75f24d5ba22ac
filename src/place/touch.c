#include "place/touch.h"

#include "place/kernel.h"
#include "place/limits.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    /* One huge page. The kernel holds the process's map while it populates a range, and other
     * threads that map memory or fault wait for that. */
    STRIPE_BYTES = 2 << 20,
    /* Clearing this much takes far longer than starting a thread. */
    THREAD_BYTES = 16 << 20,
    /* More threads than this only wait for the memory of one NUMA node. */
    MOST_THREADS = 16,
    /* MADV_POPULATE_READ and MADV_POPULATE_WRITE, which older headers lack. */
    POPULATE_READ = 22,
    POPULATE_WRITE = 23
};

typedef struct toucher {
    char *start; /* of a page */
    size_t bytes;
    int advice;
    bool may_write; /* where the kernel has no such advice */
    atomic_size_t next;
    atomic_int error; /* an errno; it stops the work */
} toucher;

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int touch_stripe(const toucher *self, char *start, size_t bytes) {
    if (madvise(start, bytes, self->advice) == 0)
        return 0;
    if (errno == ENOMEM || !self->may_write)
        return errno;
    const size_t step = page_bytes();
    for (size_t at = 0; at < bytes; at += step)
        ((volatile char *)start)[at] = 0;
    return 0;
}

static void *touch_stripes(void *argument) {
    toucher *const self = argument;
    while (self->error == 0) {
        const size_t at = atomic_fetch_add(&self->next, STRIPE_BYTES);
        if (at >= self->bytes)
            break;
        const size_t left = self->bytes - at;
        const int error =
            touch_stripe(self, self->start + at, left < STRIPE_BYTES ? left : STRIPE_BYTES);
        if (error)
            self->error = error;
    }
    return NULL;
}

static int count_threads(size_t bytes) {
    const size_t wanted = bytes / THREAD_BYTES < MOST_THREADS ? bytes / THREAD_BYTES : MOST_THREADS;
    gp_set cpus;
    if (wanted < 2 || !gp_thread_cpus(0, &cpus))
        return 1;
    const int usable = gp_cpus_within_quota(gp_set_count(&cpus), gp_read_limits("").cpu_quota);
    return usable < (int)wanted ? usable : (int)wanted;
}

/* Returns 0 or an errno. The threads that can start do the work of those that cannot. */
static int touch(toucher *self) {
    pthread_t threads[MOST_THREADS];
    const int others = count_threads(self->bytes) - 1;
    int started = 0;
    while (started < others && pthread_create(&threads[started], NULL, touch_stripes, self) == 0)
        started++;
    touch_stripes(self);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return self->error;
}

gpupool_status gp_touch_new(char *start, size_t bytes) {
    const int error = touch(&(toucher){start, bytes, POPULATE_WRITE, true});
    return error ? gp_fail_system(error, "cannot get %zu bytes of host memory", bytes) : GPUPOOL_OK;
}

/* A line of the map starts as "7f3a2c000000-7f3a2c021000 r--p". */
bool gp_is_mapped_read_only(uintptr_t start, uintptr_t end) {
    FILE *const map = fopen("/proc/self/maps", "re");
    char line[64];
    bool found = false;
    while (map && !found && fscanf(map, " %63[^\n]%*[^\n]", line) == 1) {
        char *rest = NULL;
        const uintptr_t first = strtoul(line, &rest, 16);
        const uintptr_t last = strtoul(rest + 1, &rest, 16);
        found = first < end && last > start && rest[1] == 'r' && rest[2] != 'w';
    }
    if (map)
        fclose(map);
    return found;
}

bool gp_may_be_readable(const void *address) {
    char byte = 0;
    const struct iovec to = {&byte, 1};
    const struct iovec from = {(void *)address, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

bool gp_touch_existing(char *start, size_t bytes) {
    const size_t head = (uintptr_t)start % page_bytes();
    if (touch(&(toucher){start - head, head + bytes, POPULATE_WRITE, false}) == 0 ||
        !gp_is_mapped_read_only((uintptr_t)start, (uintptr_t)start + bytes))
        return false;
    (void)touch(&(toucher){start - head, head + bytes, POPULATE_READ, false});
    return true;
}
