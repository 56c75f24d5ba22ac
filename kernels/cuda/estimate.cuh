/* The kernels of the first step. A team estimates a group and writes its outputs. Where a group is
 * cut into parts, the teams store their estimates, and a second kernel merges those. */
#ifndef GP_CUDA_ESTIMATE_CUH
#define GP_CUDA_ESTIMATE_CUH

#include "estimator.cuh"

namespace {

/* Positions within a stretch have 32 bits here. A longer one is left to the exact step. */
constexpr uint64_t LONGEST_STRETCH = uint64_t(1) << 31;

/* Calls visit(field, slot) for each 8-byte field that `needs` uses. */
template <class Visitor>
__device__ __forceinline__ void visit_fields(gp_estimate &estimate, uint32_t needs, Visitor visit) {
    int slot = 0;
    const auto visit_ball = [&](gp_ball &ball) {
        visit(ball.high, slot++);
        visit(ball.low, slot++);
        visit(ball.radius, slot++);
    };
    const auto visit_candidate = [&](gp_candidate &candidate) {
        double place = gp_double_of(candidate.place);
        visit(candidate.value, slot++);
        visit(place, slot++);
        candidate.place = gp_bits_of(place);
    };
    visit(estimate.count, slot++);
    if (needs & GP_NEEDS_ANY_SUM)
        visit_ball(estimate.sum);
    if (needs & GP_NEEDS_SQUARES)
        visit_ball(estimate.squares);
    if (needs & GP_NEEDS_LEAST)
        visit_candidate(estimate.least);
    if (needs & GP_NEEDS_GREATEST)
        visit_candidate(estimate.greatest);
}

constexpr __host__ __device__ int count_fields(uint32_t needs) {
    return 1 + (needs & GP_NEEDS_ANY_SUM ? 3 : 0) + (needs & GP_NEEDS_SQUARES ? 3 : 0) +
           (needs & GP_NEEDS_LEAST ? 2 : 0) + (needs & GP_NEEDS_GREATEST ? 2 : 0);
}

/* For the whole block to call. The first thread of a team gets the estimate of its first 2^bits.
 * `needs` is part of `Needs`. */
template <uint32_t Needs>
__device__ __forceinline__ void merge_team(gp_estimate &estimate, gp_walk walk, int bits,
                                           uint32_t needs = Needs) {
    __shared__ double fields[count_fields(Needs)][BLOCK_THREADS];
    const uint32_t end = 1u << (walk.width_bits + bits);
#pragma unroll 1
    for (uint32_t distance = 1u << walk.width_bits; distance < end; distance *= 2) {
        gp_estimate other = estimate;
        if (distance < WARP_SIZE) {
            visit_fields(other, needs, [&](double &field, int) {
                field = __shfl_xor_sync(~0u, field, distance);
            });
        } else {
            visit_fields(other, needs,
                         [&](double &field, int slot) { fields[slot][threadIdx.x] = field; });
            __syncthreads();
            visit_fields(other, needs, [&](double &field, int slot) {
                field = fields[slot][threadIdx.x ^ distance];
            });
            __syncthreads();
        }
        gp_estimate_merge(&estimate, &other, needs);
    }
}

/* The stretch that falls to a team, and the element of the outputs or estimates that it gives. */
struct Share {
    gp_stretch stretch;
    uint64_t index;
    bool exists;
};

template <class Reader>
__device__ __forceinline__ Share find_share(const ArrayLaunch &launch, uint32_t place) {
    const gp_array_work &work = launch.work;
    Share share = {};
    if (work.list.count > 0) {
        const uint32_t part = blockIdx.x * gp_team_count(launch.plan.part_walk) + place;
        if (part >= work.list.part_count)
            return share;
        const uint32_t member = member_of_part(work.list, part);
        if (gp_member_type_bit(&work.list.members[member]) & launch.types)
            share = {stretch_of_part(work.list, member, part), part, true};
        return share;
    }
    const uint64_t group = work.offsets ? group_of(launch, blockIdx.x, place)
                                        : blockIdx.x * gp_team_count(launch.plan.part_walk) + place;
    if (group >= work.box.group_count)
        return share;
    share = {gp_box_stretch(&work, group, Reader(work.box.types[GP_X]).format().size,
                            Reader(work.box.types[GP_Y]).format().size),
             group, true};
    if (launch.plan.merges) {
        keep_part(share.stretch, blockIdx.y, launch.plan.part_length);
        share.index = group * launch.plan.parts + blockIdx.y;
    }
    return share;
}

/* Hides a value's origin from the compiler. What follows from it is then worked out again where it
 * is needed, and holds no registers during the loops between. */
inline __device__ uint32_t fresh(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

/* Finds a line of the team's share, counted from its first. True means that more may follow. */
template <class Reader>
__device__ __forceinline__ bool find_line(const ArrayLaunch &launch, uint32_t place,
                                          uint32_t number, Line &line) {
    const gp_stretch stretch = find_share<Reader>(launch, place).stretch;
    gp_line part = {};
    const bool found = stretch.end - stretch.begin < LONGEST_STRETCH &&
                       gp_find_line(&stretch, gp_first_line(&stretch) + number, &part);
#pragma unroll
    for (int k = GP_X; k <= GP_Y; k++) {
        line.starts[k] = static_cast<const char *>(
            gp_step(stretch.data[k], Reader(stretch.types[k]).format().size, part.start.of[k]));
        line.strides[k] = stretch.line.strides[k];
        line.types[k] = stretch.types[k];
    }
    line.length = uint32_t(part.length);
    line.position = uint32_t(part.position - stretch.begin);
    return found && stretch.outer;
}

/* The same for a matrix, in the few instructions that its short rows can afford. */
template <class Reader>
__device__ __forceinline__ Line find_matrix_line(const ArrayLaunch &launch, uint32_t place) {
    const gp_box &box = launch.work.box;
    const uint32_t group = blockIdx.x * gp_team_count(launch.plan.part_walk) + place;
    const uint64_t skipped = blockIdx.y * launch.plan.part_length;
    Line line;
#pragma unroll
    for (int k = GP_X; k <= GP_Y; k++) {
        line.strides[k] = box.reduced.axes[0].strides[k];
        line.types[k] = box.types[k];
        line.starts[k] = static_cast<const char *>(
            gp_step(box.data[k], Reader(box.types[k]).format().size,
                    int64_t(box.first_group + group) * box.kept.axes[0].strides[k] +
                        int64_t(box.begin + skipped) * line.strides[k]));
    }
    const uint32_t length = uint32_t(min(box.end - box.begin - skipped, launch.plan.part_length));
    line.length = group < uint32_t(box.group_count) ? length : 0;
    line.position = 0;
    return line;
}

/* For the whole block to call. If a team's share exists, its estimate is stored or rounded as
 * element `index`. True in its first thread means that the group is not settled. */
template <class Target>
__device__ __forceinline__ bool deliver(const ArrayLaunch &launch, gp_walk walk,
                                        gp_estimate estimate, bool exists, uint64_t index) {
    merge_team<Target::NEEDS>(estimate, walk, walk.team_bits);
    if (!exists || Seat(walk).rank > 0)
        return false;
    if (Target::IS_ONE_SIDED)
        estimate.least = {-estimate.greatest.value, estimate.greatest.place};
    if (launch.plan.merges)
        launch.estimates[index] = estimate;
    return !launch.plan.merges &&
           !gp_estimate_finish(&estimate, Target::IS_ONE_SIDED ? GP_NEEDS_WINNERS : Target::NEEDS,
                               &launch.work.statistics, index);
}

/* With offsets, a bundle has at most 32 groups. This has a bit for each that its team leaves to the
 * whole block. */
inline __device__ uint32_t &long_groups() {
    __shared__ uint32_t places;
    return places;
}

/* For the whole block to call. */
inline __device__ __noinline__ void find_long_groups(const ArrayLaunch &launch) {
    const uint32_t place = Seat(launch.plan.walk).team;
    if (threadIdx.x == 0)
        long_groups() = 0;
    __syncthreads();
    const uint64_t group = group_of(launch, blockIdx.x, place);
    if (group < launch.work.box.group_count &&
        is_too_long(gp_box_stretch(&launch.work, group, 1, 1), launch.plan.walk))
        atomicOr(&long_groups(), 1u << place);
    __syncthreads();
}

/* In round 0 each team takes its own share. In round r, the whole block takes the long group at
 * place r - 1. All of that follows from the round's number, which alone is kept during the loops.
 */
struct Round {
    gp_walk walk;
    uint32_t place;
    bool takes_part;

    __device__ Round(const ArrayLaunch &launch, uint32_t number) {
        number = fresh(number);
        walk = number ? gp_walk{0, GP_BLOCK_BITS, GP_BLOCK_BITS} : launch.plan.part_walk;
        place = number ? number - 1 : Seat(walk).team;
        takes_part = number || !launch.work.offsets || !(long_groups() >> place & 1);
    }

    /* 0 means that there is none. */
    static __device__ uint32_t after(const ArrayLaunch &launch, uint32_t number) {
        return launch.work.offsets ? __ffs(int(uint64_t(long_groups()) >> number << number)) : 0;
    }
};

/* For the whole block to call. Gives the verdict on the group that this thread has finished. */
template <class Target>
__device__ __forceinline__ Verdict estimate_round(const ArrayLaunch &launch, uint32_t number) {
    using Reader = typename Target::Reader;
    Target estimator(launch.work.statistics);
    const bool is_matrix = launch.plan.is_matrix;
#pragma unroll 1
    for (uint32_t turn = 0;;) {
        const Round round(launch, number);
        const Seat seat(round.walk);
        Line line = {};
        if (is_matrix)
            line = find_matrix_line<Reader>(launch, round.place);
        const bool more = !is_matrix && round.takes_part &&
                          find_line<Reader>(launch, round.place, seat.row + turn * seat.rows, line);
        turn = more ? turn + 1 : 0;
        Feeder<Target>(estimator, line, seat, launch.work.offsets).feed();
        if (turn == 0)
            break;
    }

    const Round round(launch, number);
    const uint32_t group = blockIdx.x * gp_team_count(round.walk) + round.place;
    Share share = {{}, group * launch.plan.parts + blockIdx.y, group < launch.work.box.group_count};
    share.stretch.first_index =
        launch.work.first_index + launch.work.box.begin + blockIdx.y * launch.plan.part_length;
    if (!is_matrix)
        share = find_share<Reader>(launch, round.place);
    gp_estimate estimate = estimator.estimate(share.stretch.first_index + share.stretch.begin);
    if (share.stretch.end - share.stretch.begin >= LONGEST_STRETCH)
        estimate.count = NAN;
    return deliver<Target>(launch, round.walk, estimate, round.takes_part && share.exists,
                           share.index)
               ? Verdict(round.place + 1)
               : NONE_OPEN;
}

template <class Target>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    estimate_kernel(const __grid_constant__ ArrayLaunch launch) {
    /* A register that spilled to memory would cost as much as a short group's elements do. */
    __shared__ volatile Verdict verdicts[BLOCK_THREADS];
    follow_kernel_ahead();
    verdicts[threadIdx.x] = NONE_OPEN;
    if (launch.work.offsets)
        find_long_groups(launch);
    uint32_t round = 0;
#pragma unroll 1
    do {
        if (const Verdict verdict = estimate_round<Target>(launch, round))
            verdicts[threadIdx.x] = verdicts[threadIdx.x] ? ALL_OPEN : verdict;
        round = Round::after(launch, round);
    } while (round > 0);
    if (!launch.plan.merges)
        give_verdict(launch, verdicts[threadIdx.x]);
}

/* A bundle for each block. It also readies the areas of the exact step, and for outputs that no
 * estimate can give it does only that. `Needs` is as for an Estimator. */
template <uint32_t Needs>
__global__ void __launch_bounds__(BLOCK_THREADS)
    merge_kernel(const __grid_constant__ ArrayLaunch launch) {
    follow_kernel_ahead();
    const gp_array_work &work = launch.work;
    const gp_statistics &statistics = work.statistics;
    const uint32_t needs = Needs == EVERYTHING ? statistics.needs : Needs;
    const gp_list &list = work.list;
    const Seat seat(launch.plan.walk);
    const uint64_t group = group_of(launch, blockIdx.x, seat.team);
    const bool exists = group < work.box.group_count;
    uint32_t begin = uint32_t(group) * launch.plan.parts;
    uint32_t end = begin + launch.plan.parts;
    if (exists && list.count > 0) {
        begin = list.members[group].first_part;
        end = list.each && group + 1 < list.count ? list.members[group + 1].first_part
                                                  : list.part_count;
    }
    gp_estimate estimate = gp_estimate_of_nothing();
    if (exists && !statistics.has_state) {
#pragma unroll 4
        for (uint32_t part = begin + seat.rank; part < end;
             part += 1u << launch.plan.walk.team_bits)
            gp_estimate_merge(&estimate, &launch.estimates[part], needs);
    }
    const uint32_t most_parts = list.count > 0 ? list.part_count : launch.plan.parts;
    merge_team<Needs>(estimate, launch.plan.walk,
                      min(32 - __clz(int(most_parts - 1)), int(launch.plan.walk.team_bits)), needs);
    const bool open =
        exists && seat.rank == 0 &&
        (statistics.has_state || !gp_estimate_finish(&estimate, Needs, &statistics, group));
    if (give_verdict(launch, open ? Verdict(seat.team + 1) : NONE_OPEN) && exists &&
        launch.plan.exact_parts > 1) {
        uint64_t *const words = reinterpret_cast<uint64_t *>(&launch.areas[group]);
        for (uint32_t i = seat.rank; i < sizeof(ExactArea) / sizeof *words;
             i += 1u << launch.plan.walk.team_bits)
            words[i] = 0;
    }
}

} // namespace

#endif
