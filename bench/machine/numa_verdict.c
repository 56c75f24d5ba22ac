#include "machine/numa_verdict.h"

/* Among hundreds of pairs some differ by chance, but not by this much. */
static const double least_loss = 0.05;

/* The cell that the others of its series are held against: the fastest of the near ones, or of all
 * if none is near. */
static const numa_cell *reference_for(const numa_cell *cells, size_t count, int series_id) {
    const numa_cell *best = NULL;
    for (const numa_cell *cell = cells; cell < cells + count; cell++) {
        if (cell->series_id != series_id || !cell->placed)
            continue;
        if (!best || cell->near > best->near ||
            (cell->near == best->near && series_median(&cell->rate) > series_median(&best->rate)))
            best = cell;
    }
    return best;
}

numa_verdict judge_cells(const numa_cell *cells, size_t count) {
    numa_verdict verdict = {NUMA_NOT_PLACED};
    for (const numa_cell *cell = cells; cell < cells + count; cell++) {
        const numa_cell *const best = reference_for(cells, count, cell->series_id);
        if (!cell->placed || cell == best)
            continue;
        const double loss = 1 - series_median(&cell->rate) / series_median(&best->rate);
        numa_outcome outcome = NUMA_NO_DIFFERENCE;
        if (cell->rate.count < SAMPLES_TO_JUDGE || best->rate.count < SAMPLES_TO_JUDGE)
            outcome = NUMA_TOO_FEW_SAMPLES;
        else if (!cell->near && loss >= least_loss && series_differ(&best->rate, &cell->rate))
            outcome = NUMA_COST;
        if (outcome == NUMA_COST && loss > verdict.loss)
            verdict = (numa_verdict){outcome, best, cell, loss};
        else if (outcome > verdict.outcome)
            verdict.outcome = outcome;
    }
    return verdict;
}
