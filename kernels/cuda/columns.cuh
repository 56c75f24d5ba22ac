/* The first step for the columns of a matrix. A thread takes a few adjacent columns with one load,
 * which short elements need to fill the memory's pipeline, and short columns to outweigh its start.
 */
#ifndef GP_CUDA_COLUMNS_CUH
#define GP_CUDA_COLUMNS_CUH

#include "estimate.cuh"

namespace {

template <class Target> class Columns {
    using Reader = typename Target::Reader;
    using Bits = typename Reader::Bits;
    using Real = typename Reader::Real;

  public:
    /* As gp_columns_per_thread says. */
    static constexpr int COUNT = sizeof(Bits) == sizeof(double) ? 2 : 4;

    __device__ explicit Columns(const gp_statistics &statistics) {
#pragma unroll
        for (Target &estimator : estimators)
            estimator = Target(statistics);
    }

    /* Adds this thread's share of `length` rows, which lie `stride` elements apart. */
    __device__ __forceinline__ void add(const Bits *first, int64_t stride, uint32_t length,
                                        const Seat &seat) {
        constexpr int BATCH = LOADS_IN_FLIGHT * sizeof(uint4) / sizeof(Cells);
        const Bits *at = first + seat.lane * stride;
        uint32_t row = seat.lane;
#pragma unroll 1
        for (; row + (BATCH - 1) * seat.lanes < length; row += BATCH * seat.lanes)
            add_rows<BATCH>(at, seat.lanes * stride, row, seat.lanes);
#pragma unroll 1
        for (; row < length; row += seat.lanes)
            add_rows<1>(at, seat.lanes * stride, row, seat.lanes);
    }

    /* Gives the next column's estimate. Registers cannot be indexed, so the others move up. */
    __device__ __forceinline__ gp_estimate take(uint64_t first_index) {
        const gp_estimate estimate = estimators[0].estimate(first_index);
#pragma unroll
        for (int column = 1; column < COUNT; column++)
            estimators[column - 1] = estimators[column];
        return estimate;
    }

  private:
    using Cells = std::conditional_t<sizeof(Bits) == 2, uint2, uint4>;

    Target estimators[COUNT];

    template <int Rows>
    __device__ __forceinline__ void add_rows(const Bits *&at, int64_t step, uint32_t row,
                                             uint32_t lanes) {
        Vector<typename Reader::Type> rows[Rows];
#pragma unroll
        for (int i = 0; i < Rows; i++, at += step) {
            const Cells cells = __ldg(reinterpret_cast<const Cells *>(at));
            memcpy(rows[i].words, &cells, sizeof cells);
        }
#pragma unroll
        for (int column = 0; column < COUNT; column++) {
            Real values[2][Rows] = {};
#pragma unroll
            for (int i = 0; i < Rows; i++)
                values[GP_X][i] = Reader::value(rows[i][column]);
            estimators[column].add(values[GP_X], values[GP_Y], row, lanes);
        }
    }
};

/* Two sums for each column need more registers, so fewer blocks fit a multiprocessor. */
template <class Target>
__global__ void __launch_bounds__(BLOCK_THREADS, Target::NEEDS == MOMENTS ? 3 : RESIDENT_BLOCKS)
    columns_kernel(const __grid_constant__ ArrayLaunch launch) {
    constexpr int COUNT = Columns<Target>::COUNT;
    follow_kernel_ahead();
    const gp_box &box = launch.work.box;
    const gp_walk walk = launch.plan.part_walk;
    const Seat seat(walk);
    const uint32_t first = (blockIdx.x * gp_team_count(walk) + seat.team) * COUNT;
    const bool exists = first < uint32_t(box.group_count);
    const uint64_t begin = box.begin + blockIdx.y * launch.plan.part_length;
    const int64_t stride = box.reduced.axes[0].strides[GP_X];
    Columns<Target> columns(launch.work.statistics);
    columns.add(static_cast<const typename Target::Reader::Bits *>(box.data[GP_X]) +
                    box.first_group + first + int64_t(begin) * stride,
                stride, exists ? uint32_t(min(box.end - begin, launch.plan.part_length)) : 0, seat);
    Verdict verdict = NONE_OPEN;
#pragma unroll 1
    for (uint32_t column = 0; column < COUNT; column++) {
        if (deliver<Target>(launch, walk, columns.take(launch.work.first_index + begin), exists,
                            (first + column) * launch.plan.parts + blockIdx.y))
            verdict = verdict ? ALL_OPEN : Verdict(seat.team * COUNT + column + 1);
    }
    if (!launch.plan.merges)
        give_verdict(launch, verdict);
}

} // namespace

#endif
