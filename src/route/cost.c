/* Each route that could win is tried a few times, and after that only as often as loses about 2% of
 * the time. Noise only ever adds time, so the least of the latest samples decides. There is no
 * floating point here, as this runs on the application's threads. */
#include "route/cost.h"

enum {
    KIB = 1024,
    /* Up to this, a hand-over costs more than the work. */
    TRIVIAL_BYTES = 32 * KIB,
    CALLER_FIRST_BYTES = 1024 * KIB,
    CALLER_LARGEST_BYTES = 32 * 1024 * KIB,
    /* No machine does better than these, so a route that could not win even so is not tried. */
    HOST_FLOOR_NS = 8000,
    GPU_FLOOR_NS = 15000,
    LINK_BYTES_PER_NS = 400,
    /* A route is tried several times in a row, as its first calls find its threads cold. */
    TRIAL_CALLS = 4,
    HOPELESS_FACTOR = 4,
    RETRY_AFTER = 200,
    FEWEST_BETWEEN_RETRIES = 64,
    RATE_SHIFT = 16,
    ROUTE_BITS = 2,
    PROBES = 8
};

static uint64_t key_of(const gp_workload *workload) {
    const int octave = 63 - __builtin_clzll(workload->bytes);
    const uint64_t size = 2 * (uint64_t)octave + (workload->bytes >> (octave - 1) & 1);
    const gp_formula formula = workload->formula;
    const uint64_t work = (uint64_t)formula.op << 4 | (uint64_t)formula.type << 1 | formula.mode;
    return (size << 10 | work << 2 | (uint64_t)workload->pinned << 1 | workload->caller_free)
           << ROUTE_BITS;
}

static gp_cost_cell *find_cell(gp_costs *costs, uint64_t key) {
    const uint64_t home = key * UINT64_C(0x9E3779B97F4A7C15) >> 40;
    gp_cost_cell *cell = NULL;
    for (uint64_t probe = 0; probe < PROBES; probe++) {
        cell = &costs->cells[(home + probe) % GP_COST_CELLS];
        if (cell->key == key)
            return cell;
        if (cell->key == 0)
            break;
    }
    *cell = (gp_cost_cell){.key = key};
    return cell;
}

static bool is_possible(const gp_workload *workload, gpupool_route route) {
    if (route == GPUPOOL_ROUTE_CALLER)
        return workload->caller_free &&
               (workload->bytes <= CALLER_LARGEST_BYTES || workload->host_workers == 1);
    return route == GPUPOOL_ROUTE_HOST || workload->gpu_workers > 0;
}

static uint64_t floor_ns(const gp_workload *workload, gpupool_route route) {
    if (route == GPUPOOL_ROUTE_GPU)
        return GPU_FLOOR_NS + workload->bytes / LINK_BYTES_PER_NS / (size_t)workload->gpu_workers;
    return route == GPUPOOL_ROUTE_HOST ? HOST_FLOOR_NS : 0;
}

static gpupool_route first_guess(const gp_workload *workload) {
    return workload->caller_free && workload->bytes <= CALLER_FIRST_BYTES ? GPUPOOL_ROUTE_CALLER
                                                                          : GPUPOOL_ROUTE_HOST;
}

static gpupool_route find_leader(const gp_cost_cell *cell, const gp_workload *workload) {
    gpupool_route leader = first_guess(workload);
    for (gpupool_route route = GPUPOOL_ROUTE_CALLER; route <= GPUPOOL_ROUTE_GPU; route++)
        if (is_possible(workload, route) && cell->routes[route].count > 0 &&
            cell->routes[route].least < cell->routes[leader].least)
            leader = route;
    return leader;
}

static bool deserves_try(const gp_cost_history *history, const gp_cost_history *leader) {
    if (history->count == 0)
        return true;
    const uint64_t loss = history->least - leader->least;
    return history->neglect > RETRY_AFTER * loss + (uint64_t)FEWEST_BETWEEN_RETRIES * leader->least;
}

static gpupool_route find_challenger(const gp_cost_cell *cell, const gp_workload *workload,
                                     gpupool_route leader) {
    const gp_cost_history *const best = &cell->routes[leader];
    const uint64_t best_ns = (workload->bytes / KIB * best->least) >> (RATE_SHIFT - 10);
    if (best->count == 0)
        return leader;
    for (gpupool_route route = GPUPOOL_ROUTE_CALLER; route <= GPUPOOL_ROUTE_GPU; route++) {
        const gp_cost_history *const history = &cell->routes[route];
        if (route == leader || !is_possible(workload, route) ||
            floor_ns(workload, route) >= best_ns)
            continue;
        if (deserves_try(history, best))
            return route;
    }
    return leader;
}

static gpupool_route choose_when_alone(gp_cost_cell *cell, const gp_workload *workload,
                                       gpupool_route leader) {
    const gp_cost_history *const tried = &cell->routes[cell->on_trial];
    const bool hopeless =
        tried->count >= 2 && tried->least / HOPELESS_FACTOR > cell->routes[leader].least;
    if (cell->trial_calls == 0 || hopeless || !is_possible(workload, cell->on_trial)) {
        cell->on_trial = find_challenger(cell, workload, leader);
        cell->trial_calls =
            cell->on_trial != leader || cell->routes[leader].count == 0 ? TRIAL_CALLS : 1;
    }
    cell->trial_calls--;
    return cell->on_trial;
}

gpupool_route gp_costs_choose(gp_costs *costs, const gp_workload *workload, gp_trial *trial) {
    *trial = (gp_trial){0};
    if (workload->bytes <= TRIVIAL_BYTES)
        return first_guess(workload);
    const uint64_t key = key_of(workload);
    pthread_mutex_lock(&costs->lock);
    gp_cost_cell *const cell = find_cell(costs, key);
    gpupool_route route = find_leader(cell, workload);
    if (workload->alone) {
        route = choose_when_alone(cell, workload, route);
        *trial = (gp_trial){key | route, workload->bytes};
    }
    pthread_mutex_unlock(&costs->lock);
    return route;
}

static uint32_t least_of(const gp_cost_history *history) {
    uint32_t least = UINT32_MAX;
    for (uint32_t i = 0; i < history->count && i < GP_COST_SAMPLES; i++)
        least = history->samples[i] < least ? history->samples[i] : least;
    return least;
}

void gp_costs_record(gp_costs *costs, gp_trial trial, int64_t elapsed_ns) {
    const uint64_t route = trial.key & ((1U << ROUTE_BITS) - 1);
    const uint64_t rate = ((uint64_t)(elapsed_ns > 0 ? elapsed_ns : 0) << RATE_SHIFT) / trial.bytes;
    const uint32_t sample = rate < UINT32_MAX ? (uint32_t)rate + 1 : UINT32_MAX;
    pthread_mutex_lock(&costs->lock);
    gp_cost_cell *const cell = find_cell(costs, trial.key - route);
    gp_cost_history *const history = &cell->routes[route];
    for (int other = 0; other < GP_COST_ROUTES; other++)
        cell->routes[other].neglect += sample;
    history->neglect = 0;
    history->samples[history->count++ % GP_COST_SAMPLES] = sample;
    if (history->count == 2 * GP_COST_SAMPLES)
        history->count = GP_COST_SAMPLES;
    history->least = least_of(history);
    pthread_mutex_unlock(&costs->lock);
}
