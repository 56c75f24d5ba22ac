/* What every reduction kernel is told, how its blocks meet, and how the answer leaves. */
#ifndef GP_CUDA_LAUNCH_CUH
#define GP_CUDA_LAUNCH_CUH

#include "exact.h"
#include "tiles.cuh"

namespace {

/* The best that some blocks of a min or max have found. */
struct WinnerSlot {
    int64_t rank;
    uint32_t tile_plus_one; /* 0 while the slot is empty */
    uint32_t lock;
};

/* The last block of a reduction empties whatever the reduction used. */
struct Scratch {
    unsigned long long digits[GP_DIGIT_COUNT];
    uint32_t flags;
    uint32_t arrivals;
    WinnerSlot winners[BLOCK_THREADS];
};

static_assert(sizeof(Scratch) <= GP_DEVICE_SCRATCH_AREA_BYTES);

/* Each row of the grid is a team of blocks that does one reduction: `single`, or one of `fused`. */
struct Launch {
    gp_device_reduction single;
    const gp_device_reduction *fused;
    gp_outcome *outcomes; /* may be null */
    Scratch *scratch_areas;
    uint32_t span; /* in tiles */
    gp_formula formula;
    gpupool_type result_type; /* of what `result` points to, unless that is an index */
    uint64_t first_index;

    __device__ uint32_t team_size() const {
        return gridDim.x;
    }

    __device__ uint32_t team_rank() const {
        return blockIdx.x;
    }

    __device__ gp_outcome &outcome() const {
        return outcomes[blockIdx.y];
    }

    __device__ Scratch &scratch() const {
        return scratch_areas[blockIdx.y];
    }
};

/* Copies a struct from pinned to shared memory. Adjacent lanes make it one request on the link,
 * where a load by every thread would make dozens. A barrier must follow. */
template <class Struct> __device__ void fetch_pinned(Struct &to, const Struct *from) {
    static_assert(sizeof(Struct) % sizeof(uint64_t) == 0);
    if (threadIdx.x < sizeof(Struct) / sizeof(uint64_t)) {
        const uint64_t word = __ldg(reinterpret_cast<const uint64_t *>(from) + threadIdx.x);
        memcpy(reinterpret_cast<uint64_t *>(&to) + threadIdx.x, &word, sizeof word);
    }
}

/* A barrier must follow. */
inline __device__ void fetch_job(gp_device_reduction &job, const Launch &launch) {
    if (launch.fused)
        fetch_pinned(job, launch.fused + blockIdx.y);
    else if (threadIdx.x == 0)
        job = launch.single;
}

/* True in every thread of the one block that arrives last, which then sees what all the others
 * wrote before they arrived. One atomic that acquires and releases is quicker than two fences. */
inline __device__ bool arrives_last(Scratch &scratch) {
    __syncthreads();
    uint32_t earlier = 0;
    if (threadIdx.x == 0)
        asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                     : "=r"(earlier)
                     : "l"(&scratch.arrivals), "r"(gridDim.x - 1)
                     : "memory");
    return __syncthreads_or(threadIdx.x == 0 && earlier == gridDim.x - 1);
}

/* For one thread to call. */
inline __device__ void deliver_outcome(const Launch &launch, const gp_device_reduction &job,
                                       gp_outcome outcome) {
    const bool is_index = gp_statistic_of(launch.formula.op).result == GP_INDEX_RESULT;
    if (launch.outcomes)
        launch.outcome() = outcome;
    if (job.result && outcome.status == GPUPOOL_OK)
        gp_store_bits(is_index ? sizeof outcome.index : gp_type_size(launch.result_type),
                      job.result, 0, gp_result_bytes(launch.formula, outcome));
}

/* For the whole block to call: thread k brings digit k, and thread 0 the rest. */
inline __device__ __noinline__ void deliver_state(gp_state &state, gpupool_op op, uint64_t count,
                                                  int64_t digit, uint32_t flags, gp_winner winner) {
    const uint32_t needs = gp_statistic_of(op).needs;
    if (threadIdx.x < GP_DIGIT_COUNT) {
        state.sum[threadIdx.x] = needs & GP_NEEDS_ANY_SUM ? digit : 0;
        state.squares[threadIdx.x] = needs & GP_NEEDS_SQUARES ? digit : 0;
    }
    if (threadIdx.x != 0)
        return;
    state.version = GP_STATE_VERSION;
    state.reserved = 0;
    state.needs = needs;
    state.census = {count, flags, GPUPOOL_F64, {winner, winner}};
}

/* For the whole block to call: thread k brings digit k, and thread 0 the rest. */
inline __device__ void deliver_partial(const Launch &launch, gp_partial &partial, int64_t digit,
                                       uint32_t flags, uint64_t winner_bits,
                                       uint64_t winner_index) {
    static_assert(GP_DIGIT_COUNT <= BLOCK_THREADS);
    if (threadIdx.x < GP_DIGIT_COUNT)
        partial.digits[threadIdx.x] = digit;
    if (threadIdx.x != 0)
        return;
    partial.winner_bits = winner_bits;
    partial.winner_index = winner_index;
    partial.flags = flags;
    partial.reserved = 0;
    if (launch.outcomes)
        launch.outcome() = {0, 0, GPUPOOL_OK, 0};
}

} // namespace

#endif
