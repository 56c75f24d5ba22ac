/* Ended jobs kept for an event loop, and the descriptor that says there are some. */
#include "sched/sched.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The descriptor is readable exactly while the list has a job, so neither call can fail. */
static void set_readable(const gp_sched *sched, bool readable) {
    eventfd_t count = 0;
    if (sched->descriptor >= 0)
        (void)(readable ? eventfd_write(sched->descriptor, 1)
                        : eventfd_read(sched->descriptor, &count));
}

void gp_collect_add(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    atomic_fetch_add(&job->references, 1);
    job->next = NULL;
    if (sched->collected_first) {
        sched->collected_last->next = job;
    } else {
        sched->collected_first = job;
        set_readable(sched, true);
    }
    sched->collected_last = job;
}

size_t gp_collect_take(gp_sched *sched, size_t capacity, gpupool_job **jobs) {
    size_t count = 0;
    gp_lock(sched);
    for (; count < capacity && sched->collected_first; count++) {
        jobs[count] = sched->collected_first;
        sched->collected_first = jobs[count]->next;
    }
    if (count > 0 && !sched->collected_first)
        set_readable(sched, false);
    gp_unlock(sched);
    return count;
}

gpupool_status gp_collect_descriptor(gp_sched *sched, int *descriptor) {
    gpupool_status status = GPUPOOL_OK;
    gp_lock(sched);
    if (sched->descriptor < 0)
        sched->descriptor = eventfd(sched->collected_first != NULL, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sched->descriptor < 0)
        status = gp_fail_system(errno, "cannot create the pool's descriptor");
    *descriptor = sched->descriptor;
    gp_unlock(sched);
    return status;
}

void gp_collect_close(gp_sched *sched) {
    gpupool_job *job = NULL;
    while (gp_collect_take(sched, 1, &job) > 0)
        gp_job_unreference(job);
    if (sched->descriptor >= 0)
        close(sched->descriptor);
}
