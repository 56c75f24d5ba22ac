/* The scheduler's lock, and sleeping and waking under it. */
#include "observe/clock.h"
#include "sched/sched.h"

#include <errno.h>
#include <unistd.h>

void gp_lock(gp_sched *sched) {
    pthread_mutex_lock(&sched->lock);
}

static void deliver(gp_wake_up wake_up) {
    if (wake_up.sleeper)
        gp_sleeper_ring(wake_up.sleeper);
    else
        pthread_cond_broadcast(wake_up.condition);
}

void gp_unlock(gp_sched *sched) {
    gp_wake_up wakes[GP_DEFERRED_WAKES];
    const unsigned count = sched->wake_count;
    for (unsigned i = 0; i < count; i++)
        wakes[i] = sched->wakes[i];
    sched->wake_count = 0;
    pthread_mutex_unlock(&sched->lock);
    for (unsigned i = 0; i < count; i++)
        deliver(wakes[i]);
}

static void defer(gp_sched *sched, gp_wake_up wake_up) {
    if (sched->wake_count < GP_DEFERRED_WAKES)
        sched->wakes[sched->wake_count++] = wake_up;
    else
        deliver(wake_up);
}

void gp_wake(gp_sched *sched, pthread_cond_t *condition) {
    for (unsigned i = 0; i < sched->wake_count; i++)
        if (sched->wakes[i].condition == condition)
            return;
    defer(sched, (gp_wake_up){.condition = condition});
}

void gp_wake_sleeper(gp_sched *sched, gp_sleeper *sleeper) {
    if (sleeper->asleep)
        defer(sched, (gp_wake_up){.sleeper = sleeper});
    sleeper->asleep = false;
}

void gp_wake_now(gp_sched *sched) {
    while (sched->wake_count > 0)
        deliver(sched->wakes[--sched->wake_count]);
}

void gp_sleeper_init(gp_sleeper *sleeper) {
    pthread_mutex_init(&sleeper->lock, NULL);
    pthread_cond_init(&sleeper->bell, NULL);
}

void gp_sleeper_destroy(gp_sleeper *sleeper) {
    pthread_cond_destroy(&sleeper->bell);
    pthread_mutex_destroy(&sleeper->lock);
}

void gp_sleeper_ring(gp_sleeper *sleeper) {
    pthread_mutex_lock(&sleeper->lock);
    sleeper->rung = true;
    pthread_mutex_unlock(&sleeper->lock);
    pthread_cond_signal(&sleeper->bell);
}

void gp_sleeper_doze(gp_sched *sched, gp_sleeper *sleeper) {
    sleeper->asleep = true;
    gp_unlock(sched);
    pthread_mutex_lock(&sleeper->lock);
    while (!sleeper->rung)
        pthread_cond_wait(&sleeper->bell, &sleeper->lock);
    sleeper->rung = false;
    pthread_mutex_unlock(&sleeper->lock);
    gp_lock(sched);
    sleeper->asleep = false;
}

bool gp_sleep(gp_sched *sched, pthread_cond_t *condition, int64_t deadline_ns) {
    if (sched->wake_count > 0) {
        gp_unlock(sched);
        gp_lock(sched);
        return true;
    }
    /* A thread cancelled in the wait would die holding the lock. */
    const struct timespec deadline = {deadline_ns / GP_SECOND_NS, deadline_ns % GP_SECOND_NS};
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const int error = deadline_ns < 0 ? pthread_cond_wait(condition, &sched->lock)
                                      : pthread_cond_timedwait(condition, &sched->lock, &deadline);
    pthread_setcancelstate(cancel_state, NULL);
    return error != ETIMEDOUT;
}

int64_t gp_deadline(int64_t timeout_ns) {
    int64_t deadline_ns = 0;
    if (timeout_ns < 0 || __builtin_add_overflow(gp_now_ns(), timeout_ns, &deadline_ns))
        return GPUPOOL_FOREVER;
    return deadline_ns;
}

/* The monotonic clock, so that setting the date moves no timeout. */
void gp_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void gp_semaphore_wait(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

/* Once the process is exiting, CUDA and the jobs' buffers may be gone: the thread does no more. */
static void stop_if_halted(gp_sched *sched) {
    if (!sched->halted)
        return;
    gp_wake(sched, &sched->quiet);
    gp_unlock(sched);
    for (;;)
        pause();
}

void gp_go_outside(gp_sched *sched) {
    stop_if_halted(sched);
    sched->threads_outside++;
    gp_unlock(sched);
}

void gp_come_back(gp_sched *sched) {
    gp_lock(sched);
    sched->threads_outside--;
    stop_if_halted(sched);
}
