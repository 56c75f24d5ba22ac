#include "state.h"

#include "keys.h"

_Static_assert(sizeof(gp_state) == sizeof(gpupool_state), "gpupool_state is a gp_state");

void gp_state_merge(gp_state *total, const gp_state *other) {
    if (other->version == 0)
        return;
    if (total->version == 0) {
        *total = *other;
        return;
    }
    gp_census_merge(&total->census, &other->census);
    if (total->needs & GP_NEEDS_ANY_SUM)
        gp_digits_merge(total->sum, other->sum);
    if (total->needs & GP_NEEDS_SQUARES)
        gp_digits_merge(total->squares, other->squares);
}

gp_data_error gp_states_round(const gp_state *states, size_t count, gpupool_output output,
                              const gp_statistics *rules, uint64_t first_name) {
    gp_statistics statistics = {.scaled_correction = rules->scaled_correction};
    gp_data_error error = {0, 0};
    gp_statistics_add(&statistics, output);
    for (size_t i = 0; i < count && !error.fault_and_position; i++) {
        gp_state copy = states[i];
        gp_exact group = gp_exact_within(copy.census, statistics.needs, copy.sum, copy.squares);
        if (rules->accumulate)
            group.sum = (gp_number){copy.sum, 1, 0, GP_DIGIT_COUNT - 1};
        const gp_data_fault fault = rules->accumulate
                                        ? gp_finish_sum(&group, output, true, i)
                                        : gp_exact_finish(&group, statistics.needs, &statistics, i);
        if (fault)
            gp_report((gp_error_report){.error = &error}, fault, first_name + i, 0);
    }
    return error;
}
