/* The kernel of every sum, asum, dot and norm. Terms go from an adder's registers to the block's
 * bins, from there to digits, one for each thread, and through the scratch to the last block. */
#ifndef GP_CUDA_SUM_CUH
#define GP_CUDA_SUM_CUH

#include "adders.cuh"
#include "launch.cuh"

namespace {

struct BlockSum {
    int64_t digits[GP_DIGIT_COUNT];
    int64_t carries[GP_DIGIT_COUNT];
    int lowest_digit;
    int highest_digit;
};

template <class Summer>
__device__ void add_span(const gp_device_reduction &job, uint32_t begin, uint32_t end,
                         bool absolute) {
    using Type = typename Summer::Type;
    constexpr bool HAS_Y = Summer::OPERANDS == 2;
    const Tiling<Type, Summer::OPERANDS> tiling(job);
    Summer summer;
#pragma unroll 1
    for (uint32_t tile = begin; tile < end; tile++) {
        typename Summer::Input x;
        typename Summer::Input y;
        if (tiling.is_whole(tile)) {
            x.load_vectors(tiling.vectors(job.x, tile));
            if constexpr (HAS_Y)
                y.load_vectors(tiling.vectors(job.y, tile));
        } else {
            x.load_elements(tiling.elements(job.x, tile), tiling.length(tile), 0);
            if constexpr (HAS_Y)
                y.load_elements(tiling.elements(job.y, tile), tiling.length(tile), 0);
        }
        if (Type::IS_FLOAT && !Summer::MULTIPLIES && absolute)
            x.clear_signs();
        if constexpr (HAS_Y)
            summer.add(x, y);
        else
            summer.add(x, x);
    }
    summer.flush();
}

/* Empties the bins. One step of carrying makes each digit grow by less than 2^32 a span. What stays
 * in a digit is signed, so that a negative sum does not spread over the digits above. */
template <class Source> __device__ void collect_bins(BlockSum &sum) {
    const uint32_t k = threadIdx.x;
    int64_t kept = 0;
    __syncthreads();
    if (k < GP_DIGIT_COUNT) {
        const int64_t total = Source::take_digit(k);
        kept = int32_t(total);
        sum.carries[k] = (total - kept) >> GP_DIGIT_BITS;
    }
    __syncthreads();
    if (k < GP_DIGIT_COUNT)
        sum.digits[k] += kept + (k ? sum.carries[k - 1] : 0);
}

/* True in the last block, whose digits and flags then become those of the whole team. Only thread
 * 0's flags count. */
inline __device__ bool merge_blocks(Scratch &scratch, int64_t &digit, uint32_t &flags) {
    if (digit)
        atomicAdd(&scratch.digits[threadIdx.x], static_cast<unsigned long long>(digit));
    if (threadIdx.x == 0 && flags)
        atomicOr(&scratch.flags, flags);
    if (!arrives_last(scratch))
        return false;
    if (threadIdx.x < GP_DIGIT_COUNT)
        digit = int64_t(atomicExch(&scratch.digits[threadIdx.x], 0));
    if (threadIdx.x == 0)
        flags = atomicExch(&scratch.flags, 0);
    return true;
}

/* Not inlined, so that it is optimised once for all the kernels. */
inline __device__ __noinline__ gp_outcome round_sum(gpupool_op op, gpupool_type type,
                                                    const BlockSum &sum, uint32_t flags) {
    return gp_round_digits(op, type, sum.digits, sum.lowest_digit, sum.highest_digit, flags);
}

inline __device__ void finish_sum(const Launch &launch, const gp_device_reduction &job,
                                  BlockSum &sum, uint32_t flags) {
    int64_t digit = threadIdx.x < GP_DIGIT_COUNT ? sum.digits[threadIdx.x] : 0;
    if (launch.team_size() > 1 && !merge_blocks(launch.scratch(), digit, flags))
        return;
    if (job.partial) {
        deliver_partial(launch, *job.partial, digit, flags, 0, 0);
        return;
    }
    if (launch.result_type == GPUPOOL_STATE) {
        deliver_state(*static_cast<gp_state *>(job.result), launch.formula.op, job.n, digit, flags,
                      {});
        return;
    }
    if (threadIdx.x < GP_DIGIT_COUNT)
        sum.digits[threadIdx.x] = digit;
    if (digit) {
        atomicMin(&sum.lowest_digit, int(threadIdx.x));
        atomicMax(&sum.highest_digit, int(threadIdx.x));
    }
    __syncthreads();
    if (threadIdx.x == 0)
        deliver_outcome(launch, job, round_sum(launch.formula.op, launch.result_type, sum, flags));
}

template <class Summer>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS) sum_kernel(const Launch launch) {
    using Target = typename Summer::Target;
    __shared__ gp_device_reduction job;
    __shared__ BlockSum sum;
    fetch_job(job, launch);
    Target::clear();
    if (threadIdx.x < GP_DIGIT_COUNT)
        sum.digits[threadIdx.x] = 0;
    if (threadIdx.x == 0) {
        sum.lowest_digit = GP_DIGIT_COUNT;
        sum.highest_digit = 0;
    }
    await_kernel_ahead();
    __syncthreads();

    const uint32_t tiles = Tiling<typename Summer::Type, Summer::OPERANDS>(job).count();
    for (uint32_t begin = launch.team_rank() * launch.span; begin < tiles;
         begin += launch.team_size() * launch.span) {
        add_span<Summer>(job, begin, min(begin + launch.span, tiles),
                         launch.formula.op == GPUPOOL_ASUM);
        collect_bins<Target>(sum);
    }
    finish_sum(launch, job, sum, Target::flags());
}

} // namespace

#endif
