/* Workers' queues, and who is woken for them. */
#include "sched/sched.h"

enum {
    /* Each woken host worker wakes this many more, so that no one thread pays for them all. */
    WAKE_FANOUT = 4,
    /* How far a host worker looks for a part near it, and how often a part can be passed over. */
    NEAR_LOOKAHEAD = 8,
    MOST_PASSES = 4
};

void gp_station_init(gp_station *station) {
    for (int role = 0; role < GP_ROLE_COUNT; role++)
        TAILQ_INIT(&station->parts[role]);
    TAILQ_INIT(&station->callbacks);
}

static gp_station *station_of(const gp_part *part) {
    gp_sched *const sched = part->job->sched;
    return part->worker == GP_ANY_HOST ? &sched->hosts : &sched->workers[part->worker].station;
}

static void set_searching(gp_worker *worker, bool searching) {
    if (gp_worker_is_host(worker) && worker->searching != searching) {
        worker->searching = searching;
        worker->sched->hosts_searching += searching ? 1U : -1U;
    }
}

void gp_worker_wake(gp_worker *worker) {
    if (!worker->sleeper.asleep)
        return;
    gp_wake_sleeper(worker->sched, &worker->sleeper);
    set_searching(worker, true);
}

static bool wake_one_host(gp_sched *sched, int node) {
    gp_worker *chosen = NULL;
    for (int index = sched->gpu_count; index < sched->worker_count; index++) {
        gp_worker *const worker = &sched->workers[index];
        if (!worker->sleeper.asleep)
            continue;
        if (!chosen || worker->node == node)
            chosen = worker;
        if (node < 0 || worker->node == node)
            break;
    }
    if (chosen)
        gp_worker_wake(chosen);
    return chosen != NULL;
}

/* While shared parts wait and a host worker sleeps, at least one is searching. */
static void wake_hosts(gp_sched *sched, unsigned most_searching, int node) {
    while (sched->hosts_searching < most_searching &&
           sched->hosts_searching < sched->hosts.waiting && wake_one_host(sched, node))
        continue;
}

void gp_worker_search(gp_worker *worker, bool searching) {
    gp_sched *const sched = worker->sched;
    set_searching(worker, searching);
    if (searching || !gp_worker_is_host(worker) || sched->hosts.waiting == 0)
        return;
    const gp_part *next = TAILQ_FIRST(&sched->hosts.parts[GP_ROLE_URGENT]);
    if (!next)
        next = TAILQ_FIRST(&sched->hosts.parts[GP_ROLE_COMPUTE]);
    wake_hosts(sched, sched->hosts_searching + WAKE_FANOUT, next ? next->node : -1);
}

static void append(gp_part *part, gp_part_queue *queue) {
    part->queue = queue;
    TAILQ_INSERT_TAIL(queue, part, link);
}

static void offer(gp_part *part, gp_part_queue *queue) {
    gp_sched *const sched = part->job->sched;
    append(part, queue);
    part->parked = false;
    part->passed = 0;
    part->queued_ns = sched->now_ns;
    station_of(part)->waiting++;
    if (part->worker == GP_ANY_HOST)
        wake_hosts(sched, WAKE_FANOUT, part->node);
    else
        gp_worker_wake(&sched->workers[part->worker]);
}

static gp_role queue_role(const gp_part *part) {
    const bool host = !gp_sched_is_gpu(part->job->sched, part->worker);
    if (part->job->urgent || (host && part->pressing))
        return GP_ROLE_URGENT;
    if (host)
        return GP_ROLE_COMPUTE;
    return part->sidelong ? GP_ROLE_PEER : part->task.role;
}

void gp_part_enqueue(gp_part *part) {
    if (part->queue)
        gp_part_unlink(part);
    else
        part->job->open_parts++;
    part->task.status = GPUPOOL_OK;
    offer(part, &station_of(part)->parts[queue_role(part)]);
}

void gp_part_park(gp_part *part, gp_part_queue *queue) {
    part->job->open_parts++;
    part->parked = true;
    append(part, queue);
}

void gp_part_unlink(gp_part *part) {
    TAILQ_REMOVE(part->queue, part, link);
    part->queue = NULL;
    if (part->parked)
        return;
    station_of(part)->waiting--;
    /* If it slept behind this part, it is not listening for more. */
    if (part->worker >= 0)
        gp_worker_wake(&part->job->sched->workers[part->worker]);
}

void gp_job_enqueue_callback(gpupool_job *job) {
    gp_part *const part = &job->part;
    part->worker = job->worker >= 0 ? job->worker : job->home;
    part->node = -1;
    offer(part, &station_of(part)->callbacks);
}

gpupool_job *gp_worker_take_callback(gp_worker *worker) {
    gp_part *part = TAILQ_FIRST(&worker->station.callbacks);
    if (!part && gp_worker_is_host(worker))
        part = TAILQ_FIRST(&worker->sched->hosts.callbacks);
    if (!part)
        return NULL;
    gp_part_unlink(part);
    return part->job;
}

gp_part *gp_worker_peek(const gp_worker *worker, gp_part_queue *queue) {
    gp_part *const first = TAILQ_FIRST(queue);
    if (!first || first->worker != GP_ANY_HOST || first->node < 0 || worker->node < 0 ||
        first->passed >= MOST_PASSES)
        return first;
    gp_part *part = first;
    for (int seen = 0; part && seen < NEAR_LOOKAHEAD; seen++, part = TAILQ_NEXT(part, link)) {
        if (part->node == worker->node) {
            first->passed++;
            return part;
        }
    }
    return first;
}
