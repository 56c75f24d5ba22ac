/* Forming batches from a worker's queues. */
#include "observe/clock.h"
#include "sched/sched.h"

enum {
    /* Independent work stays queued beyond this depth, so that it fuses and can be cancelled. The
     * application's launches and device links cannot fuse, and go as deep as the slots allow. */
    FUSING_DEPTH = 4,
    /* A batch holds about this much device time: enough, times the depth, to outlast a wake-up. */
    BATCH_BUDGET_NS = 200000,
    /* Reductions that queue behind others hold no buffer, so they can share one wake-up. */
    BACKLOG_BUDGET_NS = 1000000,
    /* How far past a part whose compute lane is full a worker looks for one with room. */
    ROOM_LOOKAHEAD = 8,
    URGENT_TURNS = 4
};

static size_t weight_of(const gp_task *task) {
    if (task->kind == GP_TASK_REDUCE && task->reduce.unrounded)
        return GP_PARTIAL_WEIGHT;
    return gp_task_is_small(task) ? 1 : GP_LAUNCH_WEIGHT;
}

static bool is_fusable(const gp_task *task) {
    return task->kind == GP_TASK_REDUCE || task->kind == GP_TASK_COPY;
}

static uint64_t depth_of(const gp_lane *lane) {
    return lane->started - lane->ended;
}

static bool is_live(const gp_worker *worker, const gp_edge *edge) {
    return edge->lane >= 0 && edge->sequence >= worker->lanes[edge->lane].ended;
}

static bool has_live_link(const gp_worker *worker, const gpupool_job *job) {
    for (uint32_t i = 0; i < job->edge_count; i++)
        if (is_live(worker, &job->edges[i]))
            return true;
    return false;
}

/* Straight behind a predecessor if it is last on its lane, as that needs no event. Otherwise the
 * emptiest lane, and for the pool's own kernels one that none of the application's holds up. */
static gp_lane *choose_compute_lane(gp_worker *worker, const gp_part *part) {
    const int compute_lanes = worker->sched->config.compute_lanes;
    const gpupool_job *const job = part->job;
    for (uint32_t i = 0; i < job->edge_count; i++) {
        const gp_edge *const edge = &job->edges[i];
        if (is_live(worker, edge) && edge->lane < compute_lanes &&
            edge->sequence + 1 == worker->lanes[edge->lane].started)
            return &worker->lanes[edge->lane];
    }
    const uint64_t call_penalty = is_fusable(&part->task) ? GP_LANE_SLOTS : 0;
    gp_lane *best = worker->lanes;
    for (gp_lane *lane = best + 1; lane < worker->lanes + compute_lanes; lane++)
        if (depth_of(lane) + lane->calls * call_penalty <
            depth_of(best) + best->calls * call_penalty)
            best = lane;
    return best;
}

static gp_lane *find_room(gp_worker *worker, gp_role role, const gp_part *part) {
    gp_lane *const lane =
        role == GP_ROLE_COMPUTE
            ? choose_compute_lane(worker, part)
            : &worker->lanes[gp_lane_of(role, worker->sched->config.compute_lanes)];
    const bool fuses = is_fusable(&part->task) && !has_live_link(worker, part->job);
    return depth_of(lane) < (fuses ? FUSING_DEPTH : GP_LANE_SLOTS - 1) ? lane : NULL;
}

/* What a batch waits for on other lanes: for each, one past the sequence of the batch, or 0. */
typedef struct lane_waits {
    uint64_t until[GP_MAX_LANES];
} lane_waits;

static void add_waits(const gp_worker *worker, const gpupool_job *job, gp_batch *batch,
                      lane_waits *waits) {
    for (uint32_t i = 0; i < job->edge_count; i++) {
        const gp_edge *const edge = &job->edges[i];
        if (!is_live(worker, edge) || edge->lane == batch->lane ||
            edge->sequence < waits->until[edge->lane])
            continue;
        waits->until[edge->lane] = edge->sequence + 1;
        batch->follows |= 1U << edge->lane;
        batch->waits_briefly &= gp_lane_is_brief(&worker->lanes[edge->lane]);
        batch->follow_slot[edge->lane] = (uint8_t)(edge->sequence % GP_LANE_SLOTS);
    }
}

/* A part joins a batch only if any wait that it adds is brief, so that no job is held up by a later
 * one's link. */
static bool waits_cover(const gp_worker *worker, const gpupool_job *job, const gp_batch *batch,
                        const lane_waits *waits) {
    for (uint32_t i = 0; i < job->edge_count; i++) {
        const gp_edge *const edge = &job->edges[i];
        if (is_live(worker, edge) && edge->lane != batch->lane &&
            edge->sequence >= waits->until[edge->lane] &&
            !gp_lane_is_brief(&worker->lanes[edge->lane]))
            return false;
    }
    return true;
}

static void start_part(gp_worker *worker, gp_batch *batch, gp_part *part) {
    gpupool_job *const job = part->job;
    gp_part_unlink(part);
    part->task.next = NULL;
    batch->count++;
    if (job->started)
        return;
    job->started = true;
    job->started_ns = batch->started_ns;
    if (!job->internal && batch->started_ns > part->queued_ns)
        worker->counters.queued_ns += (uint64_t)(batch->started_ns - part->queued_ns);
}

/* Adds `part` and those behind it, for as long as they fit. */
static void fill_batch(gp_worker *worker, gp_batch *batch, gp_part *part) {
    gp_task *last = batch->tasks;
    const bool backlog = !batch->lane_was_idle && last->role == GP_ROLE_COMPUTE;
    const size_t budget_ns = backlog ? BACKLOG_BUDGET_NS : BATCH_BUDGET_NS;
    size_t weight = weight_of(last);
    batch->estimate_ns = gp_task_estimate_ns(last);
    lane_waits waits = {0};
    add_waits(worker, ((gp_part *)last)->job, batch, &waits);
    while (is_fusable(last) && part) {
        gp_part *const behind = TAILQ_NEXT(part, link);
        weight += weight_of(&part->task);
        const size_t cost_ns = batch->estimate_ns + gp_task_estimate_ns(&part->task);
        if (part->task.kind != last->kind || weight > GP_BATCH_WEIGHT || cost_ns > budget_ns ||
            !waits_cover(worker, part->job, batch, &waits))
            break;
        batch->estimate_ns = cost_ns;
        add_waits(worker, part->job, batch, &waits);
        start_part(worker, batch, part);
        last->next = &part->task;
        last = last->next;
        part = behind;
    }
}

/* Only a part tied to one lane by its link is passed, so none can be passed for ever. */
static gp_part *find_part_with_room(gp_worker *worker, gp_role role, gp_lane **lane) {
    gp_part *part = TAILQ_FIRST(&worker->station.parts[role]);
    for (int seen = 1; part && !(*lane = find_room(worker, role, part)); seen++) {
        const bool tied = role == GP_ROLE_COMPUTE && has_live_link(worker, part->job);
        part = tied && seen < ROOM_LOOKAHEAD ? TAILQ_NEXT(part, link) : NULL;
    }
    return part;
}

static gp_batch *take_from(gp_worker *worker, gp_station *station, gp_role role) {
    gp_lane *lane = worker->lanes;
    gp_part *const part = gp_worker_is_host(worker) ? gp_worker_peek(worker, &station->parts[role])
                                                    : find_part_with_room(worker, role, &lane);
    if (!part)
        return NULL;
    gp_part *const behind = TAILQ_NEXT(part, link);
    const unsigned slot = gp_worker_is_host(worker) ? 0 : (unsigned)(lane->started % GP_LANE_SLOTS);
    gp_batch *const batch = &lane->slots[slot];
    batch->tasks = &part->task;
    batch->count = 0;
    batch->lane = lane->index;
    batch->slot = slot;
    batch->lane_was_idle = depth_of(lane) == 0;
    batch->waits_briefly = true;
    batch->follows = 0;
    batch->started_ns = gp_now_ns();
    batch->launches = 0;
    batch->failure.status = GPUPOOL_OK;
    start_part(worker, batch, part);
    if (!gp_worker_is_host(worker)) {
        fill_batch(worker, batch, behind);
        batch->brief = gp_batch_is_brief(worker, batch);
    } else if (behind) {
        gp_job_prefetch(behind->job);
    }
    if (worker->faulted)
        gp_batch_fail(batch, NULL, gp_failure_raise(&worker->fault));
    return batch;
}

/* The queues of one priority take turns: a GPU worker's roles, or a host worker's own queue and
 * the shared one. */
static gp_batch *take_in_turn(gp_worker *worker, bool urgent) {
    static const gp_role normal_roles[] = {GP_ROLE_COMPUTE, GP_ROLE_UPLOAD, GP_ROLE_DOWNLOAD,
                                           GP_ROLE_PEER, GP_ROLE_GATE};
    const bool host = gp_worker_is_host(worker);
    const unsigned gpu_queues = urgent ? 1 : sizeof normal_roles / sizeof *normal_roles;
    const unsigned count = host ? 2 : gpu_queues;
    unsigned *const turn = urgent ? &worker->urgent_turn : &worker->normal_turn;
    for (unsigned tried = 0; tried < count; tried++) {
        *turn = *turn + 1 < count ? *turn + 1 : 0;
        gp_station *const station = host && *turn == 1 ? &worker->sched->hosts : &worker->station;
        gp_batch *const batch =
            take_from(worker, station, urgent ? GP_ROLE_URGENT : normal_roles[host ? 0 : *turn]);
        if (batch)
            return batch;
    }
    return NULL;
}

gp_batch *gp_batch_take(gp_worker *worker) {
    bool urgent = worker->urgent_streak < URGENT_TURNS;
    gp_batch *batch = take_in_turn(worker, urgent);
    if (!batch) {
        urgent = !urgent;
        batch = take_in_turn(worker, urgent);
    }
    if (!batch || !urgent)
        worker->urgent_streak = 0;
    else if (worker->urgent_streak < URGENT_TURNS)
        worker->urgent_streak++;
    return batch;
}
