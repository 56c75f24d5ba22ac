/* The life of a job, from its acceptance to its end. */
#include "sched/sched.h"

#include <stdio.h>
#include <string.h>

/* Lists the job for gp_sched_settle if nothing that it waits for is left. */
static void ripen(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    if (job->open_parts > 0 || job->predecessors > 0 || job->ripe)
        return;
    job->ripe = true;
    job->next = NULL;
    if (sched->ripe_first)
        sched->ripe_last->next = job;
    else
        sched->ripe_first = job;
    sched->ripe_last = job;
}

static void unblock(gpupool_job *job) {
    if (--job->blockers == 0 && job->status == GPUPOOL_OK && job->kind->begin)
        job->kind->begin(job);
}

void gp_job_begin_part(gpupool_job *job) {
    gp_part_enqueue(&job->part);
}

void gp_job_part_done(gp_part *part) {
    gpupool_job *const job = part->job;
    if (job->kind->advance)
        job->kind->advance(part);
    job->open_parts--;
    ripen(job);
}

/* All are unlinked before any is done with, as one part's end may hand a buffer to the next. */
static void withdraw_parts(gpupool_job *job) {
    gp_task *withdrawn = NULL;
    for (gp_part *part = job->parts; part; part = part->sibling) {
        if (!part->queue)
            continue;
        gp_part_unlink(part);
        part->task.next = withdrawn;
        withdrawn = &part->task;
    }
    while (withdrawn) {
        gp_part *const part = (gp_part *)withdrawn;
        withdrawn = withdrawn->next;
        gp_job_part_done(part);
    }
}

void gp_job_fail(gpupool_job *job, gpupool_status status, const char *message) {
    if (job->status != GPUPOOL_OK)
        return;
    job->status = status;
    if (job->label[0])
        snprintf(job->message, sizeof job->message, "job \"%s\": %.250s", job->label, message);
    else
        snprintf(job->message, sizeof job->message, "%s", message);
    withdraw_parts(job);
}

/* The first cause passes unchanged down a chain of any length. */
static void inherit_failure(gpupool_job *job, const gpupool_job *predecessor) {
    const gp_worker *const home = job->home >= 0 ? &job->sched->workers[job->home] : NULL;
    if (job->status != GPUPOOL_OK || predecessor->status == GPUPOOL_OK)
        return;
    if (home && home->faulted) {
        gp_job_fail(job, home->fault.status, home->fault.message);
        return;
    }
    job->status = GPUPOOL_ERROR_PREDECESSOR;
    if (predecessor->status == GPUPOOL_ERROR_PREDECESSOR)
        memcpy(job->message, predecessor->message, strlen(predecessor->message) + 1);
    else
        snprintf(job->message, sizeof job->message, "a job that it follows failed: %.280s",
                 predecessor->message);
    withdraw_parts(job);
}

static bool link_on_device(gp_edge *edge, const gpupool_job *predecessor) {
    const gpupool_job *const follower = edge->follower;
    if (!predecessor->enqueued || predecessor->status != GPUPOOL_OK || !follower->one_task ||
        follower->home != predecessor->home)
        return false;
    edge->lane = predecessor->lane;
    edge->sequence = predecessor->sequence;
    return true;
}

void gp_job_enqueued(gpupool_job *job, int lane, uint64_t sequence) {
    job->enqueued = true;
    job->lane = lane;
    job->sequence = sequence;
    for (gp_edge *edge = job->followers; edge; edge = edge->next)
        if (link_on_device(edge, job))
            unblock(edge->follower);
    if (job->waiters > 0 && job->awaits_enqueue)
        gp_wake(job->sched, gp_job_progress(job));
}

static void link_edge(gp_edge *edge) {
    gpupool_job *const job = edge->follower;
    gpupool_job *const predecessor = edge->predecessor;
    edge->lane = -1;
    if (predecessor->state == GP_JOB_ENDED) {
        inherit_failure(job, predecessor);
        return;
    }
    edge->next = predecessor->followers;
    predecessor->followers = edge;
    job->predecessors++;
    if (!link_on_device(edge, predecessor))
        job->blockers++;
}

void gp_job_accept(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    sched->now_ns = job->submitted_ns;
    job->id = ++sched->last_id;
    if (job->epoch == 0)
        job->epoch = job->id;
    for (gp_drain *drain = sched->drains; drain; drain = drain->next)
        drain->remaining += job->epoch <= drain->epoch;
    sched->unfinished++;

    job->blockers = 1;
    for (uint32_t i = 0; i < job->edge_count; i++)
        link_edge(&job->edges[i]);
    unblock(job);
    ripen(job);
}

/* The list holds the latest follower first, and they should begin in the order of submission. */
static void release_followers(gpupool_job *job) {
    gp_edge *oldest = NULL;
    while (job->followers) {
        gp_edge *const edge = job->followers;
        job->followers = edge->next;
        edge->next = oldest;
        oldest = edge;
    }
    for (gp_edge *edge = oldest; edge; edge = edge->next) {
        inherit_failure(edge->follower, job);
        if (edge->lane < 0)
            unblock(edge->follower);
        edge->follower->predecessors--;
        ripen(edge->follower);
    }
}

static void report_end(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    gp_increment(&sched->retired);
    if (sched->submitters_waiting > 0)
        gp_wake(sched, &sched->room);
    if (job->home >= 0)
        gp_increment(&sched->workers[job->home].finished);
    if (job->worker >= 0)
        sched->workers[job->worker].counters.jobs++;
    const bool failed = job->status != GPUPOOL_OK && job->status != GPUPOOL_ERROR_CANCELLED;
    if (job->collect) {
        gp_collect_add(job);
    } else if (failed && !job->callback && job->references == 1 &&
               sched->unreported.status == GPUPOOL_OK) {
        sched->unreported.status = job->status;
        memcpy(sched->unreported.message, job->message, strlen(job->message) + 1);
    }
}

/* It takes the last job's epoch, so that a drain that waited for that one waits for it too. */
static void accept_idle_job(const gpupool_job *last) {
    gp_sched *const sched = last->sched;
    gpupool_job *const job = sched->idle_job;
    sched->idle_job = NULL;
    job->epoch = last->epoch;
    job->submitted_ns = sched->now_ns;
    gp_job_accept(job);
}

void gp_job_end(gpupool_job *job) {
    gp_sched *const sched = job->sched;
    job->ended_ns = sched->now_ns;
    release_followers(job);
    if (!job->internal)
        report_end(job);
    if (--sched->unfinished == 0 && sched->idle_job)
        accept_idle_job(job);
    for (gp_drain *drain = sched->drains; drain; drain = drain->next)
        if (job->epoch <= drain->epoch && --drain->remaining == 0)
            gp_wake(sched, &sched->quiet);
    if (job->waiters > 0)
        gp_wake(sched, gp_job_progress(job));
    atomic_store_explicit(&job->state, GP_JOB_ENDED, memory_order_release);
    gp_job_unreference(job);
}

void gp_sched_settle(gp_sched *sched) {
    while (sched->ripe_first) {
        gpupool_job *const job = sched->ripe_first;
        sched->ripe_first = job->next;
        job->started = true;
        if (job->kind->conclude)
            job->kind->conclude(job);
        if (job->open_parts > 0) {
            job->ripe = false;
            continue;
        }
        atomic_store_explicit(&job->state, GP_JOB_CONCLUDED, memory_order_release);
        if (job->callback)
            gp_job_enqueue_callback(job);
        else
            gp_job_end(job);
    }
}
