/* Sleeping on the clock before sleeping on an event.
 *
 * An event wakes its waiter through an interrupt and a thread of CUDA's, and after a long wait each
 * of those finds its CPU asleep too. A few timers around the earliest that the work can end are
 * much quicker, and if it is not over by then, the event's wait follows as usual. */
#include "backend/cuda/engine.h"

#include "observe/clock.h"

enum {
    SHORTEST_NS = 100000,
    LONGEST_NS = 50000000,
    /* A timer is set this much after the earliest end, as most work ends by then. */
    SLACK_NS = 25000,
    /* The one before it comes this early, plus the time that two sleeping CPUs take to wake. */
    MARGIN_NS = 65000,
    LATEST_NS = 400000,
    /* Work that is not over by then is looked at again in steps, a dozen at most, for as long as
     * its time commonly varies. */
    SPREADS_PER_DURATION = 16,
    STEPS_PER_DURATION = 200,
    SHORTEST_STEP_NS = 60000,
    TRUSTED_SAMPLES = 2,
    SLOWEST_FACTOR = 12,
    /* A quiet event gets this many naps, each a quarter longer than the last, before it is slept
     * on: 0.4 ms in all. */
    GATHER_NAPS = 9,
    GATHER_NS = 18000
};

static size_t bytes_of(const gp_batch *batch) {
    size_t bytes = 0;
    for (const gp_task *task = batch->tasks; task; task = task->next)
        bytes += gp_task_bytes(task);
    return bytes;
}

static gp_cuda_pace *pace_of(gp_cuda_lane *lane, const gp_batch *batch) {
    const int kind = batch->tasks->kind == GP_TASK_COPY ? 1 + batch->shares_link : 0;
    return &lane->paces[batch->tasks->role][kind];
}

/* The least that the batch should take, or 0 if that is unknown or too short to sleep through. */
static int64_t least_duration(gp_cuda_lane *lane, const gp_batch *batch) {
    const gp_cuda_pace *const pace = pace_of(lane, batch);
    const double duration_ns = pace->ns_per_byte * (double)bytes_of(batch);
    if (pace->samples < TRUSTED_SAMPLES || duration_ns < SHORTEST_NS)
        return 0;
    return duration_ns < LONGEST_NS ? (int64_t)duration_ns : LONGEST_NS;
}

static void sleep_until(int64_t until_ns) {
    const struct timespec until = {until_ns / GP_SECOND_NS, until_ns % GP_SECOND_NS};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static bool is_running(const gp_cuda_lane *lane, const gp_batch *batch) {
    return cudaEventQuery(lane->slots[batch->slot].end) == cudaErrorNotReady;
}

bool gp_cuda_approach(void *handle, const gp_batch *batch) {
    gp_cuda_engine *const engine = handle;
    gp_cuda_lane *const lane = &engine->lanes[batch->lane];
    gp_cuda_begin_watching(engine);
    const int64_t duration_ns = least_duration(lane, batch);
    if (duration_ns == 0 || batch->failure.status != GPUPOOL_OK || !is_running(lane, batch))
        return false;
    const int64_t now_ns = gp_now_ns();
    const int64_t due_ns = larger(lane->reference_ns, batch->started_ns) + duration_ns + SLACK_NS;
    const int64_t early_ns = due_ns - 2 * lane->lateness_ns - MARGIN_NS;
    if (early_ns >= now_ns + SHORTEST_NS) {
        sleep_until(early_ns);
        const int64_t late_ns = gp_now_ns() - early_ns;
        lane->lateness_ns += ((late_ns < LATEST_NS ? late_ns : LATEST_NS) - lane->lateness_ns) / 4;
        return true;
    }
    const int64_t step_ns = larger(duration_ns / STEPS_PER_DURATION, SHORTEST_STEP_NS);
    if (now_ns > due_ns + larger(duration_ns / SPREADS_PER_DURATION, step_ns))
        return false;
    sleep_until(now_ns < due_ns ? due_ns : now_ns + step_ns);
    return is_running(lane, batch);
}

cudaError_t gp_cuda_gather(cudaEvent_t event) {
    cudaError_t error = cudaEventQuery(event);
    int64_t nap_ns = GATHER_NS;
    for (int nap = 0; nap < GATHER_NAPS && error == cudaErrorNotReady;
         nap++, nap_ns += nap_ns / 4) {
        sleep_until(gp_now_ns() + nap_ns);
        error = cudaEventQuery(event);
    }
    return error;
}

/* A pace that is too fast only shortens a sleep, so any batch that was timed from its own
 * beginning may quicken it. Only a long one that met nothing unusual, such as page faults, may
 * vouch for it. */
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
