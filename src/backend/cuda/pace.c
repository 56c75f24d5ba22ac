/* Sleeping on the clock before sleeping on an event.
 *
 * An event wakes its waiter through an interrupt and a thread of CUDA's, and after a long wait each
 * of those finds its CPU asleep too. Two timers, one shortly before and one at the earliest that
 * the work can end, are much quicker, and if the work is not over then, the event's wait follows as
 * usual. */
#include "backend/cuda/engine.h"

#include "observe/clock.h"

enum {
    SHORTEST_NS = 100000,
    LONGEST_NS = 50000000,
    /* The last timer is set this much after the earliest end, as most work ends by then. */
    SLACK_NS = 25000,
    /* The one before it comes this early, plus the time that two sleeping CPUs take to wake. */
    MARGIN_NS = 40000,
    LATEST_NS = 400000,
    TRUSTED_SAMPLES = 2,
    SLOWEST_FACTOR = 12,
    /* A quiet event gets this many naps, each twice the last, before it is slept on. */
    GATHER_NAPS = 4,
    GATHER_NS = 30000
};

static size_t bytes_of(const gp_batch *batch) {
    size_t bytes = 0;
    for (const gp_task *task = batch->tasks; task; task = task->next)
        bytes += gp_task_bytes(task);
    return bytes;
}

static gp_cuda_pace *pace_of(gp_cuda_lane *lane, const gp_batch *batch) {
    return &lane->paces[batch->tasks->role][batch->tasks->kind == GP_TASK_COPY];
}

static int64_t earliest_end(gp_cuda_lane *lane, const gp_batch *batch, int64_t now_ns) {
    const gp_cuda_pace *const pace = pace_of(lane, batch);
    const double duration_ns = pace->ns_per_byte * (double)bytes_of(batch);
    if (pace->samples < TRUSTED_SAMPLES || duration_ns < SHORTEST_NS)
        return now_ns;
    const int64_t begin_ns =
        lane->reference_ns > batch->started_ns ? lane->reference_ns : batch->started_ns;
    return begin_ns + (duration_ns < LONGEST_NS ? (int64_t)duration_ns : LONGEST_NS);
}

static void sleep_until(int64_t until_ns) {
    const struct timespec until = {until_ns / GP_SECOND_NS, until_ns % GP_SECOND_NS};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

bool gp_cuda_approach(void *handle, const gp_batch *batch) {
    gp_cuda_lane *const lane = &((gp_cuda_engine *)handle)->lanes[batch->lane];
    const int64_t now_ns = gp_now_ns();
    const int64_t lead_ns = 2 * lane->lateness_ns + MARGIN_NS;
    const int64_t until_ns = earliest_end(lane, batch, now_ns) - lead_ns;
    if (until_ns < now_ns + SHORTEST_NS || batch->failure.status != GPUPOOL_OK)
        return false;
    sleep_until(until_ns);
    const int64_t late_ns = gp_now_ns() - until_ns;
    lane->lateness_ns += ((late_ns < LATEST_NS ? late_ns : LATEST_NS) - lane->lateness_ns) / 4;
    return true;
}

void gp_cuda_pace_wait(gp_cuda_lane *lane, const gp_batch *batch) {
    const int64_t now_ns = gp_now_ns();
    const int64_t until_ns = earliest_end(lane, batch, now_ns);
    if (until_ns > now_ns && cudaEventQuery(lane->slots[batch->slot].end) == cudaErrorNotReady)
        sleep_until(until_ns + SLACK_NS);
}

cudaError_t gp_cuda_gather(cudaEvent_t event) {
    cudaError_t error = cudaEventQuery(event);
    for (int nap = 0; nap < GATHER_NAPS && error == cudaErrorNotReady; nap++) {
        sleep_until(gp_now_ns() + ((int64_t)GATHER_NS << nap));
        error = cudaEventQuery(event);
    }
    return error;
}

/* A pace that is too fast only shortens a sleep, so any batch that was timed from its own
 * beginning may quicken it. Only a long one that met nothing unusual such as page faults, may vouch
 * for it. */
void gp_cuda_pace_learn(gp_cuda_lane *lane, const gp_batch *batch) {
    gp_cuda_pace *const pace = pace_of(lane, batch);
    const int64_t duration_ns = batch->end_ns - batch->begin_ns;
    const double bytes = (double)bytes_of(batch);
    const bool typical = lane->slots[batch->slot].begin_recorded && duration_ns >= SHORTEST_NS &&
                         (size_t)duration_ns <= SLOWEST_FACTOR * batch->estimate_ns;
    if ((typical && pace->samples == 0) || (lane->slots[batch->slot].begin_recorded &&
                                            (double)duration_ns < pace->ns_per_byte * bytes))
        pace->ns_per_byte = (double)duration_ns / bytes;
    if (typical && pace->samples < TRUSTED_SAMPLES)
        pace->samples++;
}
