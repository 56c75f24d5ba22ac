/* The way of an array reduction. Device data is reduced where it lies, and host data on the CPU,
 * unless the caller names a route or a worker. */
#include "route/route.h"

#include "array_plan.h"
#include "keys.h"
#include "memory/staging.h"
#include "sizes.h"

#include <stdlib.h>

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    /* A host chunk outweighs its hand-over, and still lets an urgent job in within a millisecond.
     */
    SMALLEST_HOST_CHUNK = 256 * KIB,
    LARGEST_HOST_CHUNK = 8 * MIB,
    CHUNKS_PER_HOST_WORKER = 4,
    /* A kernel that reads host memory holds the upload lane no longer than a piece of a copy does.
     */
    LINK_CHUNK = 32 * MIB,
    /* A chunk takes this many columns at once, so that it reads a long stretch of each row. */
    CHUNK_COLUMNS = 512,
    /* On the CPU, a column's state costs as much as some thousands of its elements. So a chunk has
     * this many rows, or all of them. To make room it is larger, and takes fewer strips of columns.
     */
    ROWS_PER_STATE = 16384,
    COLUMN_CHUNK_FACTOR = 2,
    STRIP_COLUMNS = 128,
    /* A staging buffer keeps a quarter for a chunk's results, and the rest for what it reads. */
    RESULT_BYTES = GP_STAGING_BUFFER_BYTES / 4,
    INPUT_BYTES =
        GP_STAGING_BUFFER_BYTES - RESULT_BYTES - (GPUPOOL_MAX_OUTPUTS + 3) * GP_BUFFER_ALIGNMENT,
    HOST_STATE_BYTES = 4 * MIB,
    MOST_TABLE_MEMBERS = 32768,
    MOST_TABLE_LAYOUTS = (INPUT_BYTES - MOST_TABLE_MEMBERS * sizeof(gp_member)) / sizeof(gp_axes),
    /* One host worker needs a window of two to have its next chunk ready. */
    HOST_WORKER_WINDOW = 2,
    GPU_WINDOW = 8,
    /* Adding this many elements by key outweighs exporting and merging one state. */
    ELEMENTS_PER_STATE = 1024,
    /* Adding a row of this many columns outweighs reading its key in one more chunk. */
    COLUMNS_PER_KEY_READ = 16
};

/* ---- Sources ---- */

/* With offsets or keys, only the data says where a group's elements are, so nothing is staged. */
static bool reads_in_place(const gp_array_work *work) {
    return work->offsets || work->keys.given;
}

/* Whether data that a GPU serves goes to the CPU all the same. Only the CPU reads both managed and
 * pageable memory in place. */
static bool passes_over_gpu(const gp_array_job_plan *plan, const gp_place *places) {
    if (plan->route == GPUPOOL_ROUTE_HOST)
        return true;
    return reads_in_place(&plan->work) && plan->route != GPUPOOL_ROUTE_GPU &&
           (places[GP_X].kind == GP_PAGEABLE || places[GP_Y].kind == GP_PAGEABLE);
}

static int choose_executor(const gp_sched *sched, const gp_array_job_plan *plan,
                           const gp_place *places) {
    const int resident = gp_resident_worker(places[GP_X], places[GP_Y]);
    if (resident >= 0 && !passes_over_gpu(plan, places))
        return resident;
    if (plan->route != GPUPOOL_ROUTE_GPU)
        return GP_ANY_HOST;
    if (places[GP_X].kind == GP_PAGEABLE || places[GP_Y].kind == GP_PAGEABLE)
        return GP_ANY_GPU;
    const int before = plan->source_count > 0 ? plan->sources[plan->source_count - 1].executor : -1;
    return before >= 0 ? before : gp_sched_least_loaded_gpu(sched);
}

/* The bytes of one group's results, or of its states. */
static size_t result_bytes(const gp_statistics *statistics, bool as_states) {
    size_t bytes = 0;
    for (int i = 0; i < statistics->count; i++)
        bytes += gp_output_size(as_states ? GPUPOOL_STATE : statistics->outputs[i].type);
    return bytes;
}

/* How many groups have their results, or their states, in `bytes`. */
static uint64_t groups_in(size_t bytes, const gp_statistics *statistics, bool as_states) {
    return bytes / greatest_of(result_bytes(statistics, as_states), 1);
}

static bool is_over_link(const gp_sched *sched, const gp_array_source *source) {
    return gp_runs_on_gpu(sched, source->executor) &&
           (source->places[GP_X].kind == GP_PINNED || source->places[GP_Y].kind == GP_PINNED);
}

/* The most input that one task of the source takes. */
static size_t most_bytes(const gp_sched *sched, const gp_array_source *source, size_t job_bytes) {
    if (source->staged)
        return INPUT_BYTES;
    if (gp_runs_on_gpu(sched, source->executor))
        return is_over_link(sched, source) ? LINK_CHUNK : SIZE_MAX;
    const size_t share = job_bytes / CHUNKS_PER_HOST_WORKER / (size_t)gp_sched_host_count(sched);
    return least_of(greatest_of(share, SMALLEST_HOST_CHUNK), LARGEST_HOST_CHUNK);
}

static bool same_place(gp_place left, gp_place right) {
    return left.kind == right.kind && left.worker == right.worker;
}

/* A member that lies as a table's do would go the same way, so it needs no choice of its own. */
static bool joins_table(const gp_array_job_plan *plan, const gp_array_source *table,
                        const gp_member *member, const gp_place *places, size_t bytes) {
    const gp_array_work *const work = &plan->work;
    if (!table->is_table || table->list.count == MOST_TABLE_MEMBERS ||
        member->layout > MOST_TABLE_LAYOUTS ||
        (work->list.each &&
         (table->list.count + 1) * result_bytes(&work->statistics, false) > RESULT_BYTES))
        return false;
    return bytes == 0 || (same_place(places[GP_X], table->places[GP_X]) &&
                          same_place(places[GP_Y], table->places[GP_Y]) && table->bytes > 0 &&
                          table->bytes + bytes <= table->most_bytes);
}

static gpupool_status append(gp_array_job_plan *plan, const gp_array_source *source) {
    if (plan->source_count == plan->source_capacity) {
        const size_t capacity = 2 * plan->source_capacity + 1;
        gp_array_source *const sources = realloc(plan->sources, capacity * sizeof *sources);
        if (!sources)
            return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "no memory to plan an array reduction");
        plan->sources = sources;
        plan->source_capacity = capacity;
    }
    plan->sources[plan->source_count++] = *source;
    return GPUPOOL_OK;
}

static gpupool_status add_source(const gp_sched *sched, gp_array_job_plan *plan, uint32_t member,
                                 const gp_place *places, size_t bytes, int named_worker) {
    const gp_array_work *const work = &plan->work;
    gp_array_source source = {
        .places = {places[GP_X], places[GP_Y]},
        .executor = named_worker >= 0 ? named_worker : choose_executor(sched, plan, places),
        .first_member = member,
        .bytes = bytes,
    };
    if (work->list.count > 0)
        gp_list_add_to_totals(&source.list, &plan->members[member]);
    source.staged = source.bytes > 0 && !(gp_reaches(sched, source.executor, places[GP_X]) &&
                                          gp_reaches(sched, source.executor, places[GP_Y]));
    if (source.staged && reads_in_place(work))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s must lie where the route or worker can read them in place: in host "
                       "memory for the CPU, and in its own or pinned memory for a GPU",
                       work->offsets ? "with offsets, x and y" : "x and its keys");
    if (source.executor == GP_ANY_GPU && !source.staged)
        source.executor = gp_sched_least_loaded_gpu(sched);
    /* The job's size is not known yet, so a table on the host grows with what has come before. */
    source.most_bytes = most_bytes(sched, &source, plan->bytes);
    source.is_table = work->list.count > 0 && !work->keys.given && !source.staged &&
                      work->list.members[member].layout <= MOST_TABLE_LAYOUTS &&
                      source.bytes <= source.most_bytes;
    return append(plan, &source);
}

gpupool_status gp_route_add_array(const gp_sched *sched, gp_array_job_plan *plan, uint32_t member,
                                  const gp_place *places, size_t bytes, int named_worker) {
    gp_array_source *const last =
        plan->source_count > 0 ? &plan->sources[plan->source_count - 1] : NULL;
    plan->bytes += bytes;
    if (!last || !joins_table(plan, last, &plan->members[member], places, bytes))
        return add_source(sched, plan, member, places, bytes, named_worker);
    gp_list_add_to_totals(&last->list, &plan->members[member]);
    last->bytes += bytes;
    return GPUPOOL_OK;
}

/* ---- Chunks ---- */

static void complete_table(gp_array_job_plan *plan, gp_array_source *source) {
    const gp_list *const whole = &plan->work.list;
    source->list.each = whole->each;
    source->list.layouts = whole->layouts;
    source->list.layout_count = (uint32_t)least_of(whole->layout_count, MOST_TABLE_LAYOUTS);
    gp_list_cut(&source->list, plan->members + source->first_member);
}

/* A chunk has whole groups if enough of them fit. Otherwise it has a part of each. */
static uint64_t cut_array(const gp_sched *sched, const gp_array_job_plan *plan,
                          gp_array_source *source) {
    const gp_array_work *const work = &plan->work;
    const bool is_member = source->list.count > 0;
    const uint64_t groups = is_member ? 1 : work->box.group_count;
    const uint64_t length = is_member ? source->list.length : work->box.end;
    const uint64_t group_bytes = greatest_of(source->bytes / groups, 1);
    const bool has_columns = !is_member && !work->offsets && gp_box_has_columns(&work->box);
    const bool stays_on_host =
        !source->staged && !gp_runs_on_gpu(sched, source->executor) &&
        gp_reaches_outputs(sched, plan->output_places, work->statistics.count, source->executor);
    const uint64_t most_states =
        groups_in(stays_on_host ? HOST_STATE_BYTES : RESULT_BYTES, &work->statistics, true);
    size_t most = most_bytes(sched, source, plan->bytes);
    uint64_t fewest = has_columns ? least_of(least_of(groups, CHUNK_COLUMNS), most_states) : 1;
    if (has_columns && stays_on_host && length > 0) {
        const uint64_t column_bytes = group_bytes / length * least_of(length, ROWS_PER_STATE);
        const uint64_t strips = most * COLUMN_CHUNK_FACTOR / column_bytes / STRIP_COLUMNS;
        fewest = least_of(fewest, greatest_of(strips, 1) * STRIP_COLUMNS);
        most = greatest_of(most * COLUMN_CHUNK_FACTOR, fewest * column_bytes);
    }
    source->chunk_length = greatest_of(length, 1);
    if (work->offsets || group_bytes <= most / fewest) {
        source->chunk_groups = greatest_of(most / group_bytes / fewest, 1) * fewest;
    } else {
        const uint64_t parts = divide_up(group_bytes, most / fewest);
        const uint64_t longest = most / fewest / (group_bytes / length);
        const uint64_t grain = longest >= KIB ? GP_BUFFER_ALIGNMENT : 1;
        source->chunk_groups = fewest;
        source->chunk_length =
            least_of(divide_up(divide_up(length, parts), grain), longest / grain) * grain;
        source->gives_states = true;
    }
    if (source->executor == GP_ANY_GPU ||
        !gp_reaches_outputs(sched, plan->output_places, work->statistics.count, source->executor))
        source->chunk_groups =
            least_of(source->chunk_groups, groups_in(RESULT_BYTES, &work->statistics, false));
    if (work->offsets && !gp_reaches(sched, source->executor, plan->offsets_place))
        source->chunk_groups = least_of(source->chunk_groups, INPUT_BYTES / sizeof(int64_t) - 1);
    return divide_up(groups, source->chunk_groups) *
           greatest_of(divide_up(length, source->chunk_length), 1);
}

/* The CPU takes a list with keys whole. That spares it the states of many groups. */
static void join_host_sources(const gp_sched *sched, gp_array_job_plan *plan) {
    gp_array_source *const first = plan->sources;
    if (plan->work.box.group_count <= groups_in(RESULT_BYTES, &plan->work.statistics, true))
        return;
    for (size_t i = 0; i < plan->source_count; i++)
        if (gp_runs_on_gpu(sched, first[i].executor))
            return;
    first->list = (gp_list){0};
    first->bytes = plan->bytes;
    plan->source_count = 1;
}

/* A chunk with keys has some rows of a few groups, or else all the rows of some groups. Each chunk
 * of the second kind reads every key, so there are no more of those than can work at once. */
static uint64_t cut_by_key(const gp_sched *sched, const gp_array_job_plan *plan,
                           gp_array_source *source) {
    const gp_array_work *const work = &plan->work;
    const uint64_t groups = work->box.group_count;
    const uint64_t columns = gp_column_count(work);
    const uint64_t rows =
        greatest_of(source->list.count > 0 ? source->list.length : work->box.end, 1);
    const uint64_t parts = divide_up(source->bytes, most_bytes(sched, source, plan->bytes));
    const uint64_t part_rows = divide_up(rows, greatest_of(parts, 1));
    const uint64_t most_states = groups_in(RESULT_BYTES, &work->statistics, true);
    const bool has_few_groups =
        groups <= most_states && groups * ELEMENTS_PER_STATE <= part_rows * columns;
    source->gives_states = plan->source_count > 1 || (parts > 1 && has_few_groups);
    source->chunk_length = source->gives_states ? part_rows : rows;
    source->chunk_groups = source->gives_states ? most_states : groups;
    if (!source->gives_states && source->executor == GP_ANY_HOST) {
        const uint64_t most_chunks =
            (uint64_t)gp_sched_host_count(sched) * divide_up(columns, COLUMNS_PER_KEY_READ);
        const uint64_t result_parts =
            groups / groups_in(SMALLEST_HOST_CHUNK, &work->statistics, false);
        source->chunk_groups =
            divide_up(groups, least_of(greatest_of(parts + result_parts, 1), most_chunks));
    }
    if (!gp_reaches_outputs(sched, plan->output_places, work->statistics.count, source->executor))
        source->chunk_groups =
            least_of(source->chunk_groups, groups_in(RESULT_BYTES, &work->statistics, false));
    return divide_up(groups, source->chunk_groups) * divide_up(rows, source->chunk_length);
}

static uint64_t cut_source(const gp_sched *sched, gp_array_job_plan *plan,
                           gp_array_source *source) {
    if (plan->work.keys.given)
        return cut_by_key(sched, plan, source);
    if (!source->is_table)
        return cut_array(sched, plan, source);
    complete_table(plan, source);
    return 1;
}

static void widen_windows(const gp_sched *sched, gp_window_sizes *windows,
                          const gp_array_source *source, uint64_t chunks) {
    uint64_t most = source->staged ? GP_STAGING_BUFFERS : GPU_WINDOW;
    if (!gp_runs_on_gpu(sched, source->executor))
        most = source->executor >= 0 ? HOST_WORKER_WINDOW : (uint64_t)gp_sched_host_count(sched);
    for (int executor = GP_ANY_HOST; executor < windows->executor_end; executor++) {
        uint16_t *const count = &windows->of[1 + executor];
        if (executor == source->executor ||
            (gp_is_among(sched, executor, source->executor) && !gp_route_avoids(sched, executor)))
            *count = (uint16_t)greatest_of(*count, least_of(*count + chunks, most));
    }
}

static bool is_one_task(const gp_sched *sched, const gp_array_job_plan *plan, uint64_t chunks) {
    const gp_array_work *const work = &plan->work;
    const gp_array_source *const source = plan->sources;
    return chunks == 1 && work->list.count == 0 && !plan->scalar && !source->staged &&
           (!work->offsets || gp_reaches(sched, source->executor, plan->offsets_place)) &&
           gp_reaches_outputs(sched, plan->output_places, work->statistics.count, source->executor);
}

/* Host workers fill and empty the staging buffers, apart from copies too short to hand over. */
static bool moves_pageable_memory(const gp_array_job_plan *plan) {
    const gp_array_work *const work = &plan->work;
    bool moves = work->offsets && plan->offsets_place.kind == GP_PAGEABLE;
    for (int i = 0; i < work->statistics.count; i++)
        moves |= plan->output_places[i].kind == GP_PAGEABLE &&
                 work->box.group_count * gp_output_size(work->statistics.outputs[i].type) >
                     GP_SHORT_COPY_BYTES;
    return moves;
}

void gp_route_arrays(const gp_sched *sched, gp_array_job_plan *plan) {
    const bool is_one_group = plan->work.list.count > 0 && !plan->work.list.each;
    bool on_gpu = plan->source_count == 0 && plan->route == GPUPOOL_ROUTE_GPU;
    uint64_t all_chunks = 0;
    if (plan->work.keys.given && plan->source_count > 1)
        join_host_sources(sched, plan);
    plan->needs_hosts = moves_pageable_memory(plan);
    plan->windows.executor_end = gp_sched_gpu_count(sched);
    for (size_t i = 0; i < plan->source_count; i++)
        if (plan->sources[i].executor >= plan->windows.executor_end)
            plan->windows.executor_end = plan->sources[i].executor + 1;
    for (int executor = GP_ANY_HOST; executor < plan->windows.executor_end; executor++)
        plan->windows.of[1 + executor] = 0;
    for (size_t i = 0; i < plan->source_count; i++) {
        gp_array_source *const source = &plan->sources[i];
        const uint64_t chunks = cut_source(sched, plan, source);
        source->gives_states |= is_one_group && plan->source_count > 1;
        widen_windows(sched, &plan->windows, source, chunks);
        all_chunks += chunks;
        on_gpu |= gp_runs_on_gpu(sched, source->executor);
        plan->needs_hosts |= source->staged || !gp_runs_on_gpu(sched, source->executor);
    }
    plan->route = on_gpu ? GPUPOOL_ROUTE_GPU : GPUPOOL_ROUTE_HOST;
    plan->one_task = is_one_task(sched, plan, all_chunks);
}
