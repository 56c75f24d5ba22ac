/* The public calls on unrounded states, and on types. */
#include "state.h"
#include "observe/check.h"
#include "pipeline/pipeline.h"
#include "statistics.h"

#include <string.h>

size_t gpupool_type_size(gpupool_type type) {
    return gp_output_size(type);
}

static bool some_statistic_needs(uint64_t needs) {
    for (int op = 0; gp_statistic_of((gpupool_op)op).result != GP_NO_RESULT; op++)
        if (gp_statistic_of((gpupool_op)op).needs == needs)
            return true;
    return false;
}

/* Larger digits could overflow when they are carried. */
static bool has_small_digits(const int64_t *digits) {
    uint64_t high_bits = 0;
    for (int k = 0; k < GP_DIGIT_COUNT; k++)
        high_bits |= ((uint64_t)digits[k] + (UINT64_C(1) << 62)) >> 63;
    return !high_bits && digits[GP_DIGIT_COUNT - 1] >= INT32_MIN &&
           digits[GP_DIGIT_COUNT - 1] <= INT32_MAX;
}

/* Only floating elements can be NaN or infinite. */
static bool is_sound_census(const gp_census *census) {
    const uint32_t specials = GP_SAW_NAN | GP_SAW_PLUS_INFINITY | GP_SAW_MINUS_INFINITY;
    return census->type == gp_wide_type(census->type) && !(census->count >> GP_COUNT_BITS) &&
           !(census->flags & ~(census->type == GPUPOOL_F64 ? specials : 0));
}

static gpupool_status check_state(const char *name, const gp_state *state, size_t index) {
    static const gp_state empty;
    const bool is_sound = state->version == GP_STATE_VERSION
                              ? some_statistic_needs(state->needs) &&
                                    is_sound_census(&state->census) &&
                                    has_small_digits(state->sum) && has_small_digits(state->squares)
                              : memcmp(state, &empty, sizeof empty) == 0;
    return is_sound ? GPUPOOL_OK
                    : gp_fail(GPUPOOL_ERROR_INVALID,
                              "%s[%zu] is neither zero nor a state of a version that gpupool knows",
                              name, index);
}

static gpupool_status check_states(const char *name, const gp_state *states, size_t count) {
    gpupool_status status =
        states || count == 0 ? GPUPOOL_OK : gp_fail(GPUPOOL_ERROR_INVALID, "%s is null", name);
    for (size_t i = 0; i < count && status == GPUPOOL_OK; i++)
        status = check_state(name, &states[i], i);
    return status;
}

static gpupool_status check_pair(const gp_state *total, const gp_state *other, size_t index) {
    if (total->version == 0 || other->version == 0)
        return GPUPOOL_OK;
    if (total->needs != other->needs || total->census.type != other->census.type)
        return gp_fail(GPUPOOL_ERROR_INVALID, "totals[%zu] and others[%zu] come from different %s",
                       index, index,
                       total->needs != other->needs
                           ? "statistics"
                           : "kinds of types: only floating types can be mixed");
    if ((total->census.count + other->census.count) >> GP_COUNT_BITS)
        return gp_fail(GPUPOOL_ERROR_OVERFLOW, "totals[%zu] would have 2^%d elements or more",
                       index, GP_COUNT_BITS);
    return GPUPOOL_OK;
}

gpupool_status gpupool_state_merge(gpupool_state *totals, const gpupool_state *others,
                                   size_t count) {
    gp_state *const sums = (gp_state *)totals;
    const gp_state *const terms = (const gp_state *)others;
    gpupool_status status = check_states("totals", sums, count);
    if (status == GPUPOOL_OK)
        status = check_states("others", terms, count);
    for (size_t i = 0; i < count && status == GPUPOOL_OK; i++)
        status = check_pair(&sums[i], &terms[i], i);
    for (size_t i = 0; i < count && status == GPUPOOL_OK; i++)
        gp_state_merge(&sums[i], &terms[i]);
    return status;
}

/* A state that is all zero bytes can give any output. */
static gpupool_status check_gives(const gp_state *state, size_t index, gpupool_output output) {
    const gpupool_status status =
        gp_output_check("output", output, state->version ? state->census.type : GPUPOOL_I64);
    if (status == GPUPOOL_OK && state->version &&
        (gp_statistic_of(output.op).needs & ~state->needs))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "states[%zu] comes from a statistic that does not determine output.op",
                       index);
    return status;
}

static gpupool_status round_states(const gpupool_state *states, size_t count, double correction,
                                   bool accumulate, const gpupool_output *output) {
    const gp_state *const known = (const gp_state *)states;
    gp_statistics rules = {.accumulate = accumulate};
    if (!output || (!output->data && count > 0))
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s is null", output ? "output.data" : "output");
    if (output->type == GPUPOOL_STATE)
        return gp_fail(GPUPOOL_ERROR_INVALID, "output.type is GPUPOOL_STATE, which is not rounded");
    if (accumulate && !gp_is_count_sum_or_mean(output->op))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "output.op must be GPUPOOL_COUNT, GPUPOOL_SUM or GPUPOOL_MEAN");
    gpupool_status status = gp_correction_read(correction, &rules.scaled_correction);
    if (status == GPUPOOL_OK)
        status = check_states("states", known, count);
    for (size_t i = 0; i < count && status == GPUPOOL_OK; i++)
        status = check_gives(&known[i], i, *output);
    if (status != GPUPOOL_OK || count == 0)
        return status;
    const size_t size = gp_type_size(output->type);
    status = gp_check_alignment("output", output->data, size);
    if (status != GPUPOOL_OK)
        return status;
    if (gp_extents_overlap(gp_extent_of(output->data, count * size),
                           gp_extent_of(known, count * sizeof *known)))
        return gp_fail(GPUPOOL_ERROR_INVALID, "output overlaps states");
    return gp_data_error_check(gp_states_round(known, count, *output, &rules, 0), 0);
}

gpupool_status gpupool_state_round(const gpupool_state *states, size_t count, double correction,
                                   const gpupool_output *output) {
    return round_states(states, count, correction, false, output);
}

gpupool_status gpupool_state_add_to_output(const gpupool_state *states, size_t count,
                                           const gpupool_output *output) {
    return round_states(states, count, 0, true, output);
}
