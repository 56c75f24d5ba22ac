/* The kernel of min, max, argmin and argmax. The pass over the data keeps no indices: it finds the
 * first tile that holds the best rank, and the last block reads that tile again. */
#ifndef GP_CUDA_EXTREMUM_CUH
#define GP_CUDA_EXTREMUM_CUH

#include "launch.cuh"

namespace {

template <class Type> using Rank = std::conditional_t<Type::WIDTH == 64, int64_t, int32_t>;

/* The order of gp_winner_rank, in the element's own width. `flip` is -1 for a minimum, else 0. */
template <class Type> __device__ Rank<Type> rank_of(typename Type::Bits bits, int flip) {
    if constexpr (Type::IS_FLOAT) {
        const Rank<Type> magnitude = bits & Type::MAGNITUDE_MASK;
        if (magnitude > Rank<Type>(Type::INFINITY_BITS))
            return Type::MAGNITUDE_MASK;
        return Type::is_negative(bits) == (flip != 0) ? magnitude : -magnitude;
    } else {
        return Type::value(bits) ^ flip;
    }
}

template <class Type> __device__ Rank<Type> best_rank(const Batch<Type, 1> &x, int flip) {
    if constexpr (Type::WIDTH == 16) {
        /* Ranking each element would take longer than loading it. Compared as integers, two at a
         * time, these three include the least and the greatest number, and a NaN if there is one.
         */
        uint32_t finalists[3] = {x.word(0), x.word(0), x.word(0)};
#pragma unroll
        for (int w = 1; w < x.WORDS; w++) {
            finalists[0] = __vmaxs2(finalists[0], x.word(w));
            finalists[1] = __vmaxu2(finalists[1], x.word(w));
            finalists[2] = __vminu2(finalists[2], x.word(w));
        }
        int32_t best = INT32_MIN;
#pragma unroll
        for (const uint32_t pair : finalists) {
            best = max(best, rank_of<Type>(uint16_t(pair), flip));
            best = max(best, rank_of<Type>(uint16_t(pair >> 16), flip));
        }
        return best;
    } else {
        Rank<Type> best = rank_of<Type>(x[0], flip);
#pragma unroll
        for (int i = 1; i < x.LENGTH; i++)
            best = max(best, rank_of<Type>(x[i], flip));
        return best;
    }
}

struct Candidate {
    int64_t rank;
    uint32_t place; /* a tile, or an offset in one */

    static __device__ Candidate none() {
        return {INT64_MIN, UINT32_MAX};
    }

    __device__ void consider(Candidate other) {
        if (other.rank > rank || (other.rank == rank && other.place < place))
            *this = other;
    }
};

/* Gives every thread the best of all their candidates. */
inline __device__ __noinline__ Candidate best_in_block(Candidate best) {
    __shared__ Candidate of_warp[BLOCK_THREADS / WARP_SIZE];
#pragma unroll
    for (int distance = WARP_SIZE / 2; distance; distance /= 2)
        best.consider({__shfl_xor_sync(~0u, best.rank, distance),
                       __shfl_xor_sync(~0u, best.place, distance)});
    if (threadIdx.x % WARP_SIZE == 0)
        of_warp[threadIdx.x / WARP_SIZE] = best;
    __syncthreads();
#pragma unroll
    for (const Candidate &other : of_warp)
        best.consider(other);
    __syncthreads();
    return best;
}

inline __device__ Candidate read_slot(const volatile WinnerSlot &slot) {
    const Candidate held = {slot.rank, slot.tile_plus_one - 1};
    return held.place == UINT32_MAX ? Candidate::none() : held;
}

/* A rank and a tile are too wide for one atomic, hence the lock. Its holder is running, so it ends,
 * and with a slot for each of many blocks there is seldom a rival. */
inline __device__ void offer_to_slot(WinnerSlot &slot, Candidate best) {
    while (atomicCAS(&slot.lock, 0, 1))
        continue;
    __threadfence();
    volatile WinnerSlot &locked = slot;
    best.consider(read_slot(locked));
    locked.rank = best.rank;
    locked.tile_plus_one = best.place + 1;
    __threadfence();
    atomicExch(&slot.lock, 0);
}

/* True in the last block, where `best` becomes the best of the whole team. */
inline __device__ bool merge_candidates(Scratch &scratch, Candidate &best) {
    if (threadIdx.x == 0)
        offer_to_slot(scratch.winners[blockIdx.x % BLOCK_THREADS], best);
    if (!arrives_last(scratch))
        return false;
    volatile WinnerSlot &slot = scratch.winners[threadIdx.x];
    const Candidate held = read_slot(slot);
    slot.rank = 0;
    slot.tile_plus_one = 0;
    best = best_in_block(held);
    return true;
}

/* Repeats of the tile's first element pad it: they never come before the original. */
template <class Type>
__device__ Batch<Type, 1> load_padded(const gp_device_reduction &job, uint32_t tile) {
    const Tiling<Type, 1> tiling(job);
    const typename Type::Bits *elements = tiling.elements(job.x, tile);
    Batch<Type, 1> x;
    x.load_elements(elements, tiling.length(tile), __ldg(elements));
    return x;
}

/* The first of this thread's tiles that holds its best rank. */
template <class Type>
__device__ Candidate scan_tiles(const Launch &launch, const gp_device_reduction &job, int flip) {
    const Tiling<Type, 1> tiling(job);
    const uint32_t tiles = tiling.count();
    const uint32_t first = launch.team_rank() * launch.span;
    Candidate best = {INT64_MIN, first};
    for (uint32_t begin = first; begin < tiles; begin += launch.team_size() * launch.span) {
        const uint32_t end = min(begin + launch.span, tiles);
#pragma unroll 1
        for (uint32_t tile = begin; tile < end; tile++) {
            Batch<Type, 1> x;
            if (tiling.is_whole(tile))
                x.load_vectors(tiling.vectors(job.x, tile));
            else
                x = load_padded<Type>(job, tile);
            const int64_t rank = best_rank(x, flip);
            if (rank > best.rank)
                best = {rank, tile};
        }
    }
    return best;
}

/* The offset of the tile's winner, in every thread. */
template <class Type>
__device__ uint32_t search_tile(const gp_device_reduction &job, uint32_t tile, int flip) {
    const Batch<Type, 1> x = load_padded<Type>(job, tile);
    Rank<Type> best = rank_of<Type>(x[0], flip);
    int index = 0;
#pragma unroll
    for (int i = 1; i < x.LENGTH; i++) {
        const Rank<Type> rank = rank_of<Type>(x[i], flip);
        index = rank > best ? i : index;
        best = max(best, rank);
    }
    return best_in_block({best, x.offset_of(index)}).place;
}

template <class Type>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    extremum_kernel(const Launch launch) {
    __shared__ gp_device_reduction job;
    fetch_job(job, launch);
    await_kernel_ahead();
    __syncthreads();

    const int flip = gp_picks_least(launch.formula.op) ? -1 : 0;
    const Tiling<Type, 1> tiling(job);
    uint32_t tile = 0;
    if (tiling.count() > 1) {
        Candidate best = best_in_block(scan_tiles<Type>(launch, job, flip));
        if (launch.team_size() > 1 && !merge_candidates(launch.scratch(), best))
            return;
        tile = best.place;
    }

    const uint32_t offset = search_tile<Type>(job, tile, flip);
    const uint64_t index = launch.first_index + tiling.first_index(tile) + offset;
    const uint64_t bits = widen<Type>(__ldg(tiling.elements(job.x, tile) + offset));
    if (job.partial) {
        deliver_partial(launch, *job.partial, 0, GP_HAS_WINNER, bits, index);
    } else if (launch.result_type == GPUPOOL_STATE) {
        deliver_state(*static_cast<gp_state *>(job.result), launch.formula.op, job.n, 0, 0,
                      {bits, index + 1});
    } else if (threadIdx.x == 0) {
        gp_outcome outcome = gp_round_winner(launch.formula, bits, index);
        if (Type::IS_FLOAT && gp_type_size(launch.result_type) < sizeof bits)
            outcome.bits = gp_encode(gp_format_of(launch.result_type),
                                     gp_decode(gp_format_of(GPUPOOL_F64), bits));
        deliver_outcome(launch, job, outcome);
    }
}

} // namespace

#endif
