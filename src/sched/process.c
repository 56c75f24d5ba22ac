/* What becomes of pools when the process exits or forks. */
#include "observe/clock.h"
#include "sched/sched.h"
#include "sched/thread.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How long exit waits for threads to come out of CUDA or the application's code. */
static const int64_t grace_ns = GP_SECOND_NS;

static atomic_uint forks;
static _Thread_local bool exiting_here;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER; /* guards the four below */
static gp_sched *schedulers;
static bool fork_hooked;
static bool exit_hooked;
static bool exit_hooked_after_cuda;

/* A signal handler may call exit while its own thread holds the lock. */
static bool lock_briefly(pthread_mutex_t *lock) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

static void halt(gp_sched *sched, int64_t deadline_ns) {
    const unsigned this_thread = gp_this_thread.sched == sched && !gp_this_thread.in_hook;
    if (atomic_exchange(&sched->halted, true) || !lock_briefly(&sched->lock))
        return;
    gp_wake(sched, &sched->room);
    gp_wake(sched, &sched->quiet);
    for (int i = 0; i < GP_WAITER_GROUPS; i++)
        gp_wake(sched, &sched->progress[i]);
    while (sched->threads_outside > this_thread && gp_sleep(sched, &sched->quiet, deadline_ns))
        continue;
    gp_unlock(sched);
}

static void at_exit(void) {
    exiting_here = true;
    const int64_t deadline_ns = gp_deadline(grace_ns);
    if (!lock_briefly(&list_lock))
        return;
    for (gp_sched *sched = schedulers; sched; sched = sched->next_in_process)
        halt(sched, deadline_ns);
    pthread_mutex_unlock(&list_lock);
}

/* The child has none of the pools' threads, and their locks may be held for ever. */
static void in_child(void) {
    atomic_fetch_add(&forks, 1);
    schedulers = NULL;
    gp_this_thread = (gp_thread_state){0};
    pthread_mutex_init(&list_lock, NULL);
}

/* Exit hooks run in reverse, so one registered after CUDA's runs while CUDA still works. */
gpupool_status gp_process_join(gp_sched *sched) {
    pthread_mutex_lock(&list_lock);
    bool *const hooked =
        sched->gpu_count > 0 || exit_hooked_after_cuda ? &exit_hooked_after_cuda : &exit_hooked;
    fork_hooked = fork_hooked || pthread_atfork(NULL, NULL, in_child) == 0;
    *hooked = *hooked || atexit(at_exit) == 0;
    const bool ready = fork_hooked && *hooked;
    if (ready) {
        sched->next_in_process = schedulers;
        schedulers = sched;
    }
    pthread_mutex_unlock(&list_lock);
    return ready ? GPUPOOL_OK : gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory for the exit hook");
}

void gp_process_leave(gp_sched *sched) {
    pthread_mutex_lock(&list_lock);
    gp_sched **link = &schedulers;
    while (*link && *link != sched)
        link = &(*link)->next_in_process;
    if (*link)
        *link = sched->next_in_process;
    pthread_mutex_unlock(&list_lock);
}

void gp_process_yield_to_exit(void) {
    while (!exiting_here && syscall(SYS_gettid) == getpid())
        pause();
}

unsigned gp_process_id(void) {
    return atomic_load_explicit(&forks, memory_order_relaxed);
}

gpupool_status gp_process_check(const gp_sched *sched) {
    if (sched->process != gp_process_id())
        return gp_fail(GPUPOOL_ERROR_FORKED,
                       "the pool was created before fork, and its threads are in the parent");
    return GPUPOOL_OK;
}
