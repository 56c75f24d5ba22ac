#include "observe/busy.h"

static gp_interval *at(gp_busy *busy, uint64_t index) {
    return &busy->recent[index % GP_BUSY_MEMORY];
}

/* Moves the intervals from `from` onward so that they start at `to`. */
static void shift(gp_busy *busy, uint64_t from, uint64_t to) {
    const uint64_t count = busy->last - from;
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t offset = to > from ? count - 1 - i : i;
        *at(busy, to + offset) = *at(busy, from + offset);
    }
    busy->last = to + count;
}

void gp_busy_add(gp_busy *busy, int64_t begin_ns, int64_t end_ns) {
    if (busy->last - busy->first == GP_BUSY_MEMORY)
        busy->horizon_ns = at(busy, busy->first++)->end_ns;
    gp_interval added = {begin_ns > busy->horizon_ns ? begin_ns : busy->horizon_ns, end_ns};
    if (added.end_ns <= added.begin_ns)
        return;

    uint64_t later = busy->last;
    while (later > busy->first && at(busy, later - 1)->begin_ns > added.end_ns)
        later--;
    uint64_t place = later;
    for (; place > busy->first && at(busy, place - 1)->end_ns >= added.begin_ns; place--) {
        const gp_interval *const touched = at(busy, place - 1);
        busy->total_ns -= touched->end_ns - touched->begin_ns;
        if (touched->begin_ns < added.begin_ns)
            added.begin_ns = touched->begin_ns;
        if (touched->end_ns > added.end_ns)
            added.end_ns = touched->end_ns;
    }
    shift(busy, later, place + 1);
    *at(busy, place) = added;
    busy->total_ns += added.end_ns - added.begin_ns;
}
