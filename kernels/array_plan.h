/* How the CUDA kernels share out an array reduction, and the workspace that they need for it. A
 * plan depends on shapes and types alone, so it can be made without a GPU. */
#ifndef GP_ARRAY_PLAN_H
#define GP_ARRAY_PLAN_H

#include "array.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    GP_BLOCK_BITS = 8, /* a block has 256 threads */
    GP_ESTIMATE_BYTES = 88,
    GP_EXACT_AREA_BYTES = 2304,
    /* These limits bound the workspace. One launch has at most GP_MOST_BUNDLES, and at most
     * GP_MOST_EXACT_AREAS groups are each shared among several blocks of the exact step. */
    GP_MOST_BUNDLES = 1 << 19,
    GP_MOST_PARTS = 1 << 16,
    GP_MOST_EXACT_AREAS = 2048,
    GP_MOST_WORKSPACE_BYTES = 16 * 1024 * 1024
};

/* How a block's threads are arranged, in powers of two. A team of threads takes one group, and the
 * groups of a block are a bundle. */
typedef struct gp_walk {
    uint8_t width_bits; /* adjacent threads that are in different teams, as for columns */
    uint8_t team_bits;
    uint8_t lane_bits; /* threads of a team that share a line; the others take other lines */
} gp_walk;

GP_INLINE uint32_t gp_team_count(gp_walk walk) {
    return 1U << (GP_BLOCK_BITS - walk.team_bits);
}

typedef struct gp_array_plan {
    gp_walk part_walk; /* of the estimates */
    gp_walk walk;      /* of the merging and of the exact step */
    bool is_matrix;    /* the groups are evenly spaced, and each part is one line below 2^31 */
    bool merges;       /* the estimates go to the workspace, and another kernel merges them */
    uint8_t columns;   /* the adjacent groups that a thread estimates, with one load for all */
    uint32_t bundle_size;
    uint32_t bundles; /* of one launch; there are more launches if the groups need them */
    uint32_t parts;   /* of each group of a box */
    uint32_t exact_parts;
    uint64_t part_length;

    /* The workspace has a verdict for each bundle, and then these. */
    size_t estimates_at;
    size_t areas_at;
    size_t list_at;
    size_t workspace_bytes;
} gp_array_plan;

/* How many columns of a type a thread can take at once. More would not fit its registers. */
GP_INLINE uint8_t gp_columns_per_thread(size_t element_size) {
    return element_size == sizeof(double) ? 2 : 4;
}

/* Whether the shape lets a thread take several columns. Their address must then be aligned too. */
bool gp_has_adjacent_columns(const gp_array_work *work);

gp_array_plan gp_plan_array(const gp_array_work *work, bool several_columns);
/* Enough for either plan, or for that of a sum by key. */
size_t gp_workspace_bytes(const gp_array_work *work);

/* Cuts the members of a list into parts. */
void gp_list_cut(gp_list *list, gp_member *members);

/* Makes one member of the work's list its box, and drops the list. */
void gp_work_take_member(gp_array_work *work, uint32_t member);

/* Leaves `count` groups of a box in the work, from its group `first` on. */
void gp_work_narrow(gp_array_work *work, uint64_t first, uint64_t count);

#ifdef __cplusplus
}
#endif

#endif
