#include "array_plan.h"

#include "device.h"
#include "key_plan.h"
#include "sizes.h"

enum {
    KIB = 1024,
    VECTOR_BYTES = 16,
    LINE_BYTES = 128,
    /* A large GPU runs about this many blocks at once. */
    WAVE = 512,
    /* With this many, the last wave is a small part of the whole. */
    MANY_BLOCKS = 4 * WAVE,
    /* A thread reads this much to outweigh its start and its share of the merging and rounding. */
    THREAD_BYTES = 32 * VECTOR_BYTES,
    /* It has this much in flight at once. */
    BATCH_BYTES = 4 * VECTOR_BYTES,
    /* A block reads this much in the time that a further launch takes. */
    UNSPLIT_BYTES = 192 * KIB,
    SHORTEST_PART_BYTES = 32 * KIB,
    /* Parts are multiples of this, so that they keep the alignment of their group. */
    PART_GRAIN = 1024,
    SHORTEST_LIST_PART = 32 * PART_GRAIN
};

/* The logarithm, rounded down, but within the bounds. */
static uint8_t bits_of(uint64_t value, int least, int greatest) {
    const int bits = value ? 63 - __builtin_clzll(value) : 0;
    if (bits > greatest)
        return (uint8_t)greatest;
    return (uint8_t)(bits < least ? least : bits);
}

/* As many threads as each get enough to do, but more where that makes a team read whole cache
 * lines, or where the groups are too few to fill the GPU. */
static uint8_t threads_for(uint64_t bytes, uint64_t groups) {
    uint8_t bits = bits_of(bytes / THREAD_BYTES, 0, GP_BLOCK_BITS);
    bits = bits_of(bytes / LINE_BYTES, bits, bits > 3 ? bits : 3);
    while (bits < GP_BLOCK_BITS && bytes >> bits >= 2 * (uint64_t)VECTOR_BYTES &&
           groups < (uint64_t)WAVE << (GP_BLOCK_BITS - bits))
        bits++;
    return bits;
}

static gp_walk walk_rows(const gp_box *box, uint64_t bytes) {
    const uint64_t line_bytes =
        (uint64_t)box->reduced.axes[0].extent * gp_type_size(box->types[GP_X]);
    const uint8_t team = threads_for(bytes, box->group_count);
    const uint8_t lanes = box->reduced.rank > 1 ? threads_for(line_bytes, UINT64_MAX) : team;
    return (gp_walk){0, team, lanes < team ? lanes : team};
}

/* A block spans at least a cache line of groups, and grows deeper while blocks are few. The columns
 * of one thread count as one group here. */
static gp_walk walk_columns(const gp_box *box, uint64_t columns) {
    const uint64_t groups = box->group_count / columns;
    const size_t size = gp_type_size(box->types[GP_X]) * columns;
    const uint64_t bytes = (box->end - box->begin) * size;
    const int widest = bits_of(2 * least_of(groups, MANY_BLOCKS) - 1, 0, GP_BLOCK_BITS);
    const int narrowest = bits_of(LINE_BYTES / size, 0, GP_BLOCK_BITS);
    int width = widest;
    while (width > narrowest && groups >> width < MANY_BLOCKS &&
           bytes >> (GP_BLOCK_BITS - width) >=
               (groups >> width < WAVE ? BATCH_BYTES : THREAD_BYTES))
        width--;
    const uint8_t team = (uint8_t)(GP_BLOCK_BITS - width);
    const uint64_t line_bytes = (uint64_t)box->reduced.axes[0].extent * size;
    return (gp_walk){(uint8_t)width, team,
                     box->reduced.rank > 1 ? bits_of(line_bytes / BATCH_BYTES, 0, team) : team};
}

/* Groups too few to fill the GPU are cut into parts, for one wave of blocks or for two long ones.
 */
static void cut_groups(const gp_array_work *work, gp_array_plan *plan) {
    const uint64_t groups = work->box.group_count;
    const uint64_t length = plan->part_length;
    const uint64_t bundles = divide_up(groups, plan->bundle_size);
    const uint64_t block_bytes = length * gp_type_size(work->box.types[GP_X]) *
                                 least_of(groups, plan->bundle_size) *
                                 (work->statistics.needs & GP_NEEDS_PRODUCTS ? 2 : 1);
    if (bundles >= WAVE || block_bytes <= UNSPLIT_BYTES)
        return;
    const uint64_t blocks =
        block_bytes * bundles > (uint64_t)WAVE * UNSPLIT_BYTES ? 2 * WAVE : WAVE;
    const uint64_t parts = least_of(least_of(block_bytes / SHORTEST_PART_BYTES, blocks / bundles),
                                    GP_MOST_PARTS / groups);
    const uint64_t grain = plan->walk.width_bits > 0 ? 1 : PART_GRAIN;
    if (parts < 2 || length <= grain)
        return;
    plan->part_length = divide_up(divide_up(length, parts), grain) * grain;
    plan->parts = (uint32_t)divide_up(length, plan->part_length);
    plan->merges = true;
    plan->exact_parts = groups <= GP_MOST_EXACT_AREAS ? (uint32_t)least_of(plan->parts, WAVE) : 1;

    /* The merging has few estimates for each thread, unless the exact step is all that there is. */
    gp_walk *const walk = &plan->walk;
    if (!work->statistics.has_state) {
        const uint8_t team = bits_of(plan->parts / 4, walk->team_bits, GP_BLOCK_BITS);
        *walk = (gp_walk){(uint8_t)least_of(walk->width_bits, GP_BLOCK_BITS - team), team,
                          walk->lane_bits == walk->team_bits ? team : walk->lane_bits};
    }
    plan->bundle_size = gp_team_count(*walk);
}

static void plan_box(const gp_array_work *work, gp_array_plan *plan) {
    const gp_box *const box = &work->box;
    const uint64_t groups = greatest_of(box->group_count, 1);
    const uint64_t bytes = (box->end - box->begin) * gp_type_size(box->types[GP_X]);
    if (work->offsets) {
        const uint8_t team = (uint8_t)greatest_of(threads_for(bytes / groups, groups), 3);
        plan->walk = (gp_walk){0, team, team};
    } else {
        plan->walk =
            gp_box_has_columns(box) ? walk_columns(box, plan->columns) : walk_rows(box, bytes);
    }
    plan->part_walk = plan->walk;
    plan->part_length = box->end - box->begin;
    plan->bundle_size = gp_team_count(plan->walk) * plan->columns;
    if (!work->offsets && box->group_count > 0)
        cut_groups(work, plan);
    plan->is_matrix = !work->offsets && box->kept.rank == 1 && box->reduced.rank == 1 &&
                      plan->part_length <= INT32_MAX;
}

static void plan_list(const gp_array_work *work, gp_array_plan *plan) {
    const gp_list *const list = &work->list;
    const uint64_t groups = work->box.group_count;
    const size_t size = gp_type_size(work->box.types[GP_X]);
    const uint8_t part_team =
        threads_for(least_of(list->longest, list->part_length) * size, list->part_count);
    const uint8_t team = list->each ? threads_for(list->longest * size, groups) : GP_BLOCK_BITS;
    const uint64_t parts =
        list->each ? divide_up(list->longest, list->part_length) : list->part_count;
    plan->walk = (gp_walk){0, team, team};
    plan->part_walk = (gp_walk){0, part_team, part_team};
    plan->bundle_size = gp_team_count(plan->walk);
    plan->merges = true;
    if (groups <= GP_MOST_EXACT_AREAS)
        plan->exact_parts =
            (uint32_t)greatest_of(least_of(least_of(parts, WAVE), MANY_BLOCKS / groups), 1);
}

bool gp_has_adjacent_columns(const gp_array_work *work) {
    const gp_box *const box = &work->box;
    const uint8_t columns = gp_columns_per_thread(gp_type_size(box->types[GP_X]));
    return work->list.count == 0 && !work->offsets && gp_is_tuned_type(box->types[GP_X]) &&
           box->kept.rank == 1 && box->reduced.rank == 1 && box->end - box->begin <= INT32_MAX &&
           box->kept.axes[0].strides[GP_X] == 1 && gp_box_has_columns(box) &&
           box->group_count % columns == 0 && box->reduced.axes[0].strides[GP_X] % columns == 0;
}

gp_array_plan gp_plan_array(const gp_array_work *work, bool several_columns) {
    const uint64_t groups = work->box.group_count;
    gp_array_plan plan = {.columns = 1, .parts = 1, .exact_parts = 1};
    if (several_columns)
        plan.columns = gp_columns_per_thread(gp_type_size(work->box.types[GP_X]));
    if (work->list.count > 0)
        plan_list(work, &plan);
    else
        plan_box(work, &plan);
    plan.bundles = (uint32_t)least_of(divide_up(groups, plan.bundle_size), GP_MOST_BUNDLES);

    /* The exact step keeps the winners of its parts where the estimates were. */
    const uint64_t estimates =
        greatest_of(work->list.part_count, groups * greatest_of(plan.parts, plan.exact_parts));
    plan.estimates_at = aligned(plan.bundles * sizeof(uint16_t));
    plan.areas_at = plan.estimates_at + (plan.merges ? aligned(estimates * GP_ESTIMATE_BYTES) : 0);
    plan.list_at = plan.areas_at + (plan.exact_parts > 1 ? groups * GP_EXACT_AREA_BYTES : 0);
    plan.workspace_bytes = aligned(
        greatest_of(plan.list_at + gp_list_bytes(&work->list), GP_DEVICE_SCRATCH_AREA_BYTES));
    return plan;
}

size_t gp_workspace_bytes(const gp_array_work *work) {
    if (work->keys.given)
        return gp_plan_keys(work).workspace_bytes;
    const size_t bytes = gp_plan_array(work, false).workspace_bytes;
    return gp_has_adjacent_columns(work)
               ? greatest_of(bytes, gp_plan_array(work, true).workspace_bytes)
               : bytes;
}

void gp_list_cut(gp_list *list, gp_member *members) {
    list->members = members;
    list->part_length =
        greatest_of(divide_up(list->length, (uint64_t)GP_EXTRA_PARTS * PART_GRAIN) * PART_GRAIN,
                    SHORTEST_LIST_PART);
    list->part_count = 0;
    for (gp_member *member = members; member < members + list->count; member++) {
        member->first_part = list->part_count;
        list->part_count += member->length <= list->part_length
                                ? 1
                                : (uint32_t)divide_up(member->length, list->part_length);
    }
}

void gp_work_take_member(gp_array_work *work, uint32_t member) {
    const gp_stretch stretch = gp_member_stretch(&work->list, member);
    const gp_box whole = work->box;
    work->box = (gp_box){.data = {stretch.data[GP_X], stretch.data[GP_Y]},
                         .types = {stretch.types[GP_X], stretch.types[GP_Y]},
                         .group_count = 1,
                         .end = stretch.end,
                         .kept = {1, {{1, {0, 0}}}},
                         .reduced = stretch.outer ? *stretch.outer : (gp_axes){1, {stretch.line}}};
    if (work->keys.given) {
        work->box.first_group = whole.first_group;
        work->box.group_count = whole.group_count;
        work->box.kept.axes[0] = work->box.reduced.axes[1];
        work->box.reduced.rank = 1;
    }
    work->first_index = stretch.first_index;
    work->list = (gp_list){0};
}

void gp_work_narrow(gp_array_work *work, uint64_t first, uint64_t count) {
    work->box.first_group += first;
    work->box.group_count = count;
    work->first_name += first;
    if (work->offsets)
        work->offsets = gp_step(work->offsets, gp_type_size(work->offset_type), (int64_t)first);
    for (int i = 0; i < work->statistics.count; i++) {
        gpupool_output *const output = &work->statistics.outputs[i];
        output->data = (char *)output->data + first * gp_output_size(output->type);
    }
}
