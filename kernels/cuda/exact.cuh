/* The kernel of the second step, which reduces exactly the groups that the estimates left open.
 *
 * Each thread has digits of its own in shared memory, so it needs no atomics. They cover only the
 * exponents that a first look at the data has found. Where those span so much that the digits of
 * all threads do not fit, fewer threads do the work. */
#ifndef GP_CUDA_EXACT_CUH
#define GP_CUDA_EXACT_CUH

#include "terms.cuh"

namespace {

/* This fits the shared memory that every block may have, and serves all threads on most data. */
constexpr int DIGIT_WORDS = 22 * BLOCK_THREADS;

/* With three on a multiprocessor, a block has the registers that it needs. */
constexpr int EXACT_BLOCKS = 3;

struct ExactMemory {
    int64_t words[DIGIT_WORDS];
    Exponents exponents[2];
    Verdict verdicts[BLOCK_THREADS];
};

/* Thread t's words are t, t + threads, and so on: its census, its sum and its squares. */
struct DigitLayout {
    gp_number sum;
    gp_number squares;
    int census_rows;
    int rows;
    int thread_bits;

    __device__ DigitLayout(uint32_t needs, const Exponents *exponents, int precision) {
        const Exponents x = exponents[GP_X];
        const Exponents y = needs & GP_NEEDS_PRODUCTS ? exponents[GP_Y] : x;
        const bool has_terms = x.least <= x.greatest && y.least <= y.greatest;
        sum = squares = {nullptr, 0, 1, 0};
        if (needs == GP_NEEDS_SUM)
            cover(sum, 0, 0);
        if (has_terms && (needs & (GP_NEEDS_SUM | GP_NEEDS_MAGNITUDES)))
            cover(sum, x.least, x.greatest + precision);
        if (has_terms && (needs & (GP_NEEDS_PRODUCTS | GP_NEEDS_SQUARES)))
            cover(needs & GP_NEEDS_PRODUCTS ? sum : squares, x.least + y.least,
                  x.greatest + y.greatest + 2 * precision);
        if (needs & GP_NEEDS_SQUARES)
            gp_make_room_for_square(sum, &squares.low, &squares.high);
        census_rows = needs & GP_NEEDS_WINNERS ? 5 : 1;
        rows = census_rows + length(sum) + length(squares);
        thread_bits = min(31 - __clz(DIGIT_WORDS / rows), int(GP_BLOCK_BITS));
    }

    __device__ gp_exact group_at(int64_t *words, gpupool_type type) const {
        gp_exact group = {{0, 0, type, {}}, sum, squares};
        group.sum.digits = words + (census_rows << thread_bits);
        group.squares.digits = group.sum.digits + (length(sum) << thread_bits);
        group.sum.stride = group.squares.stride = 1 << thread_bits;
        return group;
    }

    __device__ void store(const gp_census &census, int64_t *words) const {
        words[0] = int64_t(census.count | uint64_t(census.flags) << GP_COUNT_BITS);
        if (census_rows == 1)
            return;
#pragma unroll
        for (int side = GP_LEAST; side <= GP_GREATEST; side++) {
            words[(1 + 2 * side) << thread_bits] = int64_t(census.winners[side].bits);
            words[(2 + 2 * side) << thread_bits] = int64_t(census.winners[side].place);
        }
    }

    __device__ gp_census load(const int64_t *words, gpupool_type type) const {
        const uint64_t word = uint64_t(words[0]);
        gp_census census = {
            word & ((uint64_t(1) << GP_COUNT_BITS) - 1), uint32_t(word >> GP_COUNT_BITS), type, {}};
        if (census_rows == 1)
            return census;
#pragma unroll
        for (int side = GP_LEAST; side <= GP_GREATEST; side++)
            census.winners[side] = {uint64_t(words[(1 + 2 * side) << thread_bits]),
                                    uint64_t(words[(2 + 2 * side) << thread_bits])};
        return census;
    }

  private:
    static __device__ int length(gp_number number) {
        return number.high - number.low + 1;
    }

    static __device__ void cover(gp_number &number, int least, int end) {
        number.low = (least + GP_DIGIT_BIAS) / GP_DIGIT_BITS;
        number.high =
            min((end + GP_DIGIT_BIAS) / GP_DIGIT_BITS + GP_SPARE_DIGITS, GP_DIGIT_COUNT - 1);
    }
};

/* A block's work on some groups of one bundle, or on one part of each. */
template <class Reader, bool IsPlainSum> class ExactStep {
  public:
    __device__ ExactStep(const ArrayLaunch &given, ExactMemory &shared, uint32_t item)
        : launch(given), memory(shared), needs(Share::needs_of(given)),
          bundle(item % given.plan.bundles), part(item / given.plan.bundles) {
    }

    __device__ __forceinline__ void run(Verdict verdict) {
        gp_walk walk = launch.plan.walk;
        const bool all = verdict == ALL_OPEN;
        const uint32_t end = all ? launch.plan.bundle_size : verdict;
        if (!all || has_long_group(walk))
            walk = as_one_team(walk);
#pragma unroll 1
        for (uint32_t first = all ? 0 : end - 1; first < end; first += gp_team_count(walk))
            reduce_groups(first, walk);
    }

  private:
    using Share = ThreadShare<Reader, IsPlainSum>;

    const ArrayLaunch &launch;
    ExactMemory &memory;
    const uint32_t needs;
    const uint32_t bundle;
    const uint32_t part;

    __device__ bool has_long_group(gp_walk walk) const {
        const uint64_t group = group_of(launch, bundle, Seat(walk).team);
        return launch.work.offsets &&
               __syncthreads_or(group < launch.work.box.group_count &&
                                is_too_long(share_of(group, Seat(walk)).whole_group(), walk));
    }

    __device__ Share share_of(uint64_t group, const Seat &seat) const {
        return {launch, group, part, seat};
    }

    /* The first look is spared if the type's whole range fits. */
    __device__ __forceinline__ DigitLayout choose_layout(uint32_t first, gp_walk walk) const {
        if constexpr (Reader::IS_TUNED) {
            const int last_bit = Reader::Type::BIAS + Reader::Type::FRACTION_BITS;
            const Exponents all = {1 - last_bit, Reader::Type::SPECIAL_FIELD - 1 - last_bit};
            const Exponents both[2] = {all, all};
            const DigitLayout layout(needs, both, Reader::PRECISION);
            if (layout.thread_bits == GP_BLOCK_BITS)
                return layout;
        }
        Exponents seen[2] = {{INT_MAX, INT_MIN}, {INT_MAX, INT_MIN}};
        if (threadIdx.x < 2)
            memory.exponents[threadIdx.x] = seen[0];
        __syncthreads();
        const Seat seat(walk);
        const uint64_t group = group_of(launch, bundle, first + seat.team);
        if (group < launch.work.box.group_count)
            share_of(group, seat).find_exponents(seen);
#pragma unroll
        for (int k = GP_X; k <= GP_Y; k++) {
            atomicMin(&memory.exponents[k].least, seen[k].least);
            atomicMax(&memory.exponents[k].greatest, seen[k].greatest);
        }
        __syncthreads();
        return DigitLayout(needs, memory.exponents, Reader::PRECISION);
    }

    /* Leaves the team's totals with its first thread. */
    __device__ void merge_team(const DigitLayout &layout, gp_walk walk, const Seat &seat,
                               bool active, gp_census &census) const {
        int64_t *const own = memory.words + threadIdx.x;
#pragma unroll 1
        for (uint32_t half = 1u << walk.team_bits >> 1; half > 0; half /= 2) {
            if (active && seat.rank / 2 < half && seat.rank >= half)
                layout.store(census, own);
            __syncthreads();
            if (!active || seat.rank >= half)
                continue;
            const int64_t *const other = own + (half << walk.width_bits);
            const gp_census others = layout.load(other, census.type);
            gp_census_merge(&census, &others);
            for (int row = layout.census_rows; row < layout.rows; row++)
                own[row << layout.thread_bits] += other[row << layout.thread_bits];
        }
    }

    __device__ __forceinline__ void reduce_groups(uint32_t first, gp_walk full) const {
        const gp_array_work &work = launch.work;
        const DigitLayout layout = choose_layout(first, full);
        gp_walk walk = full;
        walk.team_bits = uint8_t(min(int(full.team_bits), layout.thread_bits));
        walk.lane_bits = uint8_t(min(int(full.lane_bits), int(walk.team_bits)));
        walk.width_bits = uint8_t(min(int(full.width_bits), layout.thread_bits - walk.team_bits));
        const Seat seat(walk);
        int64_t *const own = memory.words + threadIdx.x;
#pragma unroll 1
        for (uint32_t done = 0; done < gp_team_count(full);
             done += 1u << (layout.thread_bits - walk.team_bits)) {
            const uint64_t group = group_of(launch, bundle, first + done + seat.team);
            const bool active =
                threadIdx.x >> layout.thread_bits == 0 && group < work.box.group_count;
            gp_exact exact = layout.group_at(
                own, gp_census_type(needs, work.box.types[GP_X], work.box.types[GP_Y]));
            if (active) {
                for (int row = layout.census_rows; row < layout.rows; row++)
                    own[row << layout.thread_bits] = 0;
                share_of(group, seat).add_to(exact);
            }
            merge_team(layout, walk, seat, active, exact.census);
            /* merge_parts moves the digits to global memory. With two calls, the first can use the
             * quicker instructions for shared memory. */
            if (active && seat.rank == 0 && launch.plan.exact_parts == 1)
                finish(exact, group);
            else if (active && seat.rank == 0 && merge_parts(exact, group))
                finish(exact, group);
            __syncthreads();
        }
    }

    __device__ __forceinline__ void finish(const gp_exact &exact, uint64_t group) const {
        const gp_array_work &work = launch.work;
        if (const gp_data_fault fault = gp_exact_finish(&exact, needs, &work.statistics, group))
            gp_report(work.report, fault, work.first_name + group, 0);
    }

    static __device__ void add_to_area(gp_number number, int64_t *digits) {
        /* Signed remainders keep a negative number from spreading over the digits above it. */
        int64_t carry = 0;
        for (int k = number.low; k <= number.high; k++) {
            const int64_t total = *gp_digit(number, k) + carry;
            const int64_t kept = k < number.high ? int32_t(total) : total;
            carry = (total - kept) >> GP_DIGIT_BITS;
            if (kept)
                atomicAdd(reinterpret_cast<unsigned long long *>(digits + k),
                          static_cast<unsigned long long>(kept));
        }
    }

    /* True in the thread that brings a group's last part, for which `exact` becomes the whole. */
    __device__ bool merge_parts(gp_exact &exact, uint64_t group) const {
        const uint32_t parts = launch.plan.exact_parts;
        ExactArea &area = launch.areas[group];
        gp_census *const censuses = reinterpret_cast<gp_census *>(launch.estimates) + group * parts;
        add_to_area(exact.sum, area.sum);
        add_to_area(exact.squares, area.squares);
        atomicAdd(&area.count, static_cast<unsigned long long>(exact.census.count));
        atomicOr(&area.flags, exact.census.flags);
        censuses[part] = exact.census;
        __threadfence();
        if (atomicAdd(&area.arrivals, 1u) + 1 < parts)
            return false;
        __threadfence();
        for (uint32_t k = 0; (needs & GP_NEEDS_WINNERS) && k < parts; k++) {
#pragma unroll
            for (int side = GP_LEAST; side <= GP_GREATEST; side++) {
                const volatile gp_winner &rival = censuses[k].winners[side];
                gp_census_consider(&exact.census, side, {rival.bits, rival.place});
            }
        }
        exact.census.count = area.count;
        exact.census.flags = area.flags;
        exact = gp_exact_within(exact.census, needs, area.sum, area.squares);
        return true;
    }
};

/* An item is one part of one bundle. Most are settled, so a block looks at 256 verdicts at once. */
template <class Reader, bool IsPlainSum>
__global__ void __launch_bounds__(BLOCK_THREADS, EXACT_BLOCKS)
    exact_kernel(const __grid_constant__ ArrayLaunch launch) {
    __shared__ ExactMemory memory;
    follow_kernel_ahead();
    const uint32_t items = launch.plan.bundles * launch.plan.exact_parts;
#pragma unroll 1
    for (uint32_t first = blockIdx.x; first < items; first += BLOCK_THREADS * gridDim.x) {
        const uint32_t own = first + threadIdx.x * gridDim.x;
        Verdict verdict = NONE_OPEN;
        if (own < items)
            verdict = launch.verdicts ? launch.verdicts[own % launch.plan.bundles] : ALL_OPEN;
        if (!__syncthreads_or(verdict))
            continue;
        memory.verdicts[threadIdx.x] = verdict;
        __syncthreads();
#pragma unroll 1
        for (uint32_t k = 0; k < BLOCK_THREADS && first + k * gridDim.x < items; k++) {
            if (memory.verdicts[k] != NONE_OPEN)
                ExactStep<Reader, IsPlainSum>(launch, memory, first + k * gridDim.x)
                    .run(memory.verdicts[k]);
        }
    }
}

} // namespace

#endif
