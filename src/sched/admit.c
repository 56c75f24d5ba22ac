/* How a submitted job gets in: the bound, then the inbox or the lock.
 *
 * A stream of small jobs would spend most of its time fighting the workers for the lock. So a plain
 * job for one worker is only dropped in the inbox, and whoever next holds the lock accepts the lot.
 */
#include "observe/clock.h"
#include "sched/sched.h"
#include "sched/thread.h"

enum {
    PREFETCH_DISTANCE = 4,
    /* With this many jobs ahead of it, a submitter loses nothing by a pause that lets room gather.
     * Taking each place as it comes free would halve the workers' speed. */
    DEEP_QUEUE = 1024,
    GATHER_NS = 200000
};

/* `retired` is on a cache line of the workers', so it is read only when the pool looks full. */
static bool take_room(gp_sched *sched) {
    const size_t depth = sched->config.queue_depth;
    size_t admitted = atomic_load_explicit(&sched->admitted, memory_order_relaxed);
    do {
        if (admitted >= atomic_load_explicit(&sched->retired_seen, memory_order_relaxed) + depth) {
            const size_t retired = sched->retired;
            atomic_store_explicit(&sched->retired_seen, retired, memory_order_relaxed);
            if (admitted >= retired + depth)
                return false;
        }
    } while (!atomic_compare_exchange_weak(&sched->admitted, &admitted, admitted + 1));
    return true;
}

static bool is_late(const gp_sched *sched) {
    return sched->closed || sched->halted;
}

static gpupool_status await_room(gp_sched *sched, const gpupool_options *options) {
    const size_t depth = sched->config.queue_depth;
    if (options->when_full == GPUPOOL_FULL_FAIL)
        return gp_fail(GPUPOOL_ERROR_FULL, "the pool is full: %zu jobs are unfinished", depth);
    const int64_t deadline_ns = gp_deadline(
        options->when_full == GPUPOOL_FULL_TIMEOUT ? options->full_timeout_ns : GPUPOOL_FOREVER);
    bool admitted = false;
    const int64_t pause_ns = gp_deadline(GATHER_NS);
    gp_lock(sched);
    if (depth >= DEEP_QUEUE && (deadline_ns < 0 || deadline_ns > pause_ns) && !is_late(sched))
        gp_sleep(sched, &sched->room, pause_ns);
    sched->submitters_waiting++;
    do {
        admitted = !is_late(sched) && take_room(sched);
    } while (!admitted && !is_late(sched) && gp_sleep(sched, &sched->room, deadline_ns));
    sched->submitters_waiting--;
    const bool late = is_late(sched);
    gp_unlock(sched);
    if (admitted)
        return GPUPOOL_OK;
    if (late)
        return gp_sched_refuse(sched);
    return gp_fail(GPUPOOL_ERROR_TIMEOUT, "the pool stayed full: %zu jobs are unfinished", depth);
}

/* Its worker is the only one who could act on it, so it can wait until that worker looks. */
static bool is_plain(const gpupool_job *job) {
    return job->edge_count == 0 && job->kind->begin == gp_job_begin_part && job->home >= 0 &&
           !job->urgent && !gp_this_thread.sched;
}

/* Returns false if the inbox is full. Destroy waits for this call and then empties the inbox. */
static bool drop_in_inbox(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    gp_worker *const worker = &sched->workers[job->home];
    const unsigned role_bit = 1U << job->part.task.role;
    pthread_mutex_lock(&sched->inbox_lock);
    const size_t written = atomic_load_explicit(&sched->inbox_written, memory_order_relaxed);
    if (written - sched->inbox_read_seen == GP_INBOX_SLOTS)
        sched->inbox_read_seen = sched->inbox_read;
    const bool fits = written - sched->inbox_read_seen < GP_INBOX_SLOTS;
    const bool ring = fits && worker->listening & role_bit;
    if (fits) {
        sched->inbox[written % GP_INBOX_SLOTS] = job;
        atomic_store_explicit(&sched->inbox_written, written + 1, memory_order_release);
    }
    if (ring)
        worker->listening = 0;
    pthread_mutex_unlock(&sched->inbox_lock);
    if (ring)
        gp_sleeper_ring(&worker->sleeper);
    return fits;
}

void gp_inbox_absorb(gp_sched *sched) {
    const size_t written = atomic_load_explicit(&sched->inbox_written, memory_order_acquire);
    size_t read = atomic_load_explicit(&sched->inbox_read, memory_order_relaxed);
    for (size_t ahead = read; read != written; read++) {
        for (; ahead != written && ahead - read < PREFETCH_DISTANCE; ahead++)
            gp_job_prefetch(sched->inbox[ahead % GP_INBOX_SLOTS]);
        gp_job_accept(sched->inbox[read % GP_INBOX_SLOTS]);
    }
    atomic_store_explicit(&sched->inbox_read, read, memory_order_release);
}

/* A queue that is not empty waits for room on a lane, and the lane's watcher will wake the worker.
 * Only a part that is tied to its lane can be passed by a newcomer. */
bool gp_inbox_listen(gp_worker *worker) {
    gp_sched *const sched = worker->sched;
    unsigned roles = 0;
    for (int role = 0; role < GP_ROLE_COUNT; role++) {
        const gp_part *const first = TAILQ_FIRST(&worker->station.parts[role]);
        if (!first || first->job->edge_count > 0)
            roles |= 1U << role;
    }
    pthread_mutex_lock(&sched->inbox_lock);
    const bool empty = sched->inbox_written == sched->inbox_read;
    if (empty)
        worker->listening = roles;
    pthread_mutex_unlock(&sched->inbox_lock);
    return empty;
}

static void count_in(const gpupool_job *job) {
    if (!job->internal && job->home >= 0)
        atomic_fetch_add(&job->sched->workers[job->home].assigned, 1);
}

/* Destroy does not wait for a pool thread's call, so that one is checked under the lock. */
gpupool_status gp_job_submit(gpupool_job *job, gpupool_job *gate, const gpupool_options *options) {
    gp_sched *const sched = job->sched;
    const bool bounded = !job->internal && !gp_this_thread.sched;
    const gpupool_status status =
        !bounded || take_room(sched) ? GPUPOOL_OK : await_room(sched, options);
    if (status != GPUPOOL_OK)
        return status;
    job->submitted_ns = gp_now_ns();
    job->epoch = gp_this_thread.sched == sched ? gp_this_thread.epoch : 0;
    if (bounded)
        count_in(job);
    if (bounded && is_plain(job) && drop_in_inbox(job))
        return GPUPOOL_OK;

    gp_lock(sched);
    const bool late = !bounded && is_late(sched);
    if (!late && !bounded && !job->internal) {
        atomic_fetch_add(&sched->admitted, 1);
        count_in(job);
    }
    if (!late) {
        gp_inbox_absorb(sched);
        if (gate) {
            gate->submitted_ns = job->submitted_ns;
            gate->epoch = job->epoch;
            gp_job_accept(gate);
        }
        gp_job_accept(job);
        gp_sched_settle(sched);
    }
    gp_unlock(sched);
    return late ? gp_sched_refuse(sched) : GPUPOOL_OK;
}

bool gp_job_submit_when_idle(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    gp_lock(sched);
    const bool first = !sched->idle_job;
    if (first)
        sched->idle_job = job;
    gp_unlock(sched);
    return first;
}
