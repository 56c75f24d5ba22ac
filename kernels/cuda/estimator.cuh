/* One thread's running estimate of a group, and the loops that feed it. */
#ifndef GP_CUDA_ESTIMATOR_CUH
#define GP_CUDA_ESTIMATOR_CUH

#include "teams.cuh"

namespace {

constexpr uint32_t MOMENTS = GP_NEEDS_SUM | GP_NEEDS_SQUARES;
constexpr uint32_t EVERYTHING = MOMENTS | GP_NEEDS_WINNERS;

/* A sum in one double, for elements no wider than a float, whose products are exact in it. */
class SingleSum {
  public:
    __device__ void add(float x) {
        sum += x;
        mass = __fadd_ru(mass, fabsf(x));
    }

    __device__ void add_product(float x, float y) {
        sum = fma(double(x), double(y), sum);
        mass = __fmaf_ru(fabsf(x), fabsf(y), mass);
    }

    __device__ void add_square(float x) {
        sum = fma(double(x), double(x), sum);
    }

    __device__ gp_ball ball(uint32_t terms, int unit, bool of_squares) const {
        return gp_ball_of_sum(sum, of_squares ? sum : double(mass), terms, unit);
    }

  private:
    double sum = 0;
    float mass = 0; /* It is rounded up, so it stays a bound. */
};

/* A sum in two doubles. */
class PairSum {
  public:
    __device__ void add(double x) {
        const gp_ball sum = gp_two_sum(high, x);
        keep(sum.high, sum.low);
    }

    __device__ void add_product(float x, float y) {
        add(double(x) * double(y));
    }

    __device__ void add_product(double x, double y) {
        const double product = x * y;
        const gp_ball sum = gp_two_sum(high, product);
        keep(sum.high, sum.low + fma(x, y, -product));
    }

    template <class Real> __device__ void add_square(Real x) {
        add_product(x, x);
    }

    __device__ gp_ball ball(uint32_t, int unit, bool) const {
        return gp_ball_of_pair(high, low, drift, unit);
    }

  private:
    double high = 0;
    double low = 0;
    double drift = 0;

    __device__ void keep(double sum, double error) {
        high = sum;
        low += error;
        drift += fabs(low);
    }
};

template <class Reader>
using UsualSum =
    std::conditional_t<sizeof(typename Reader::Real) == sizeof(double), PairSum, SingleSum>;

/* The top of a magnitude, less one: that takes a zero round to the top, out of a minimum's way. */
inline __device__ uint32_t magnitude_key(float x) {
    return 2 * __float_as_uint(x) - 1;
}

inline __device__ uint32_t magnitude_key(double x) {
    return uint32_t((2 * uint64_t(__double_as_longlong(x)) - 1) >> 32);
}

/* `Needs` may cover more than the outputs need. GP_NEEDS_SUM also serves magnitudes. On its own,
 * GP_NEEDS_GREATEST also serves the least, as the greatest of the negated elements. */
template <class Source, class Sum, uint32_t Needs> class Estimator {
  public:
    using Reader = Source;
    using Real = typename Reader::Real;
    static constexpr uint32_t NEEDS = Needs;
    static constexpr bool HAS_Y = Needs & GP_NEEDS_PRODUCTS;
    static constexpr bool IS_ONE_SIDED = Needs == GP_NEEDS_GREATEST;

    Estimator() = default;

    __device__ explicit Estimator(const gp_statistics &statistics)
        : skips(statistics.skip_nan), absolute(statistics.needs & GP_NEEDS_MAGNITUDES),
          gives_index(statistics.has_index), sign(statistics.needs & GP_NEEDS_LEAST ? -1 : 1) {
    }

    /* Element i has the position first + i * step. Positions must rise from call to call. */
    template <int N>
    __device__ __forceinline__ void add(Real (&x)[N], Real (&y)[N], uint32_t first, uint32_t step) {
        terms += N;
        if constexpr ((Needs & GP_NEEDS_WINNERS) != 0)
            compare(x, first, step);
        if (skips) {
#pragma unroll
            for (int i = 0; i < N; i++)
                drop_nan(x[i], y[i]);
        }
        if (Needs == GP_NEEDS_SUM && absolute) {
#pragma unroll
            for (int i = 0; i < N; i++)
                x[i] = fabs(x[i]);
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            accumulate(x[i], y[i]);
    }

    /* `first_index` is that of position 0. */
    __device__ gp_estimate estimate(uint64_t first_index) const {
        constexpr bool IS_DOUBLE = sizeof(Real) == sizeof(double);
        constexpr int FRACTION_BITS = Reader::IS_TUNED ? Reader::PRECISION - 1 : F64::FRACTION_BITS;
        const int unit = int(least_key >> (IS_DOUBLE ? 21 : 24)) -
                         (IS_DOUBLE ? F64::BIAS : F32::BIAS) - FRACTION_BITS;
        gp_estimate result = gp_estimate_of_nothing();
        result.count = (Needs & GP_NEEDS_WINNERS) && isnan(nan_detector) ? NAN : terms - skipped;
        if constexpr ((Needs & GP_NEEDS_ANY_SUM) != 0)
            result.sum = sum.ball(terms, HAS_Y ? 2 * unit : unit, false);
        if constexpr ((Needs & GP_NEEDS_SQUARES) != 0)
            result.squares = squares.ball(terms, 2 * unit, true);
        if ((Needs & GP_NEEDS_LEAST) && least_at != NOWHERE)
            result.least = {least, first_index + least_at + 1};
        if ((Needs & GP_NEEDS_GREATEST) && greatest_at != NOWHERE)
            result.greatest = {greatest, first_index + greatest_at + 1};
        return result;
    }

  private:
    static constexpr uint32_t NOWHERE = UINT32_MAX;

    bool skips;
    bool absolute;
    bool gives_index;
    Real sign;
    Sum sum;
    Sum squares;
    uint32_t least_key = UINT32_MAX;
    uint32_t terms = 0;
    uint32_t skipped = 0;
    Real nan_detector = 0;
    Real least = INFINITY;
    Real greatest = -INFINITY;
    uint32_t least_at = NOWHERE;
    uint32_t greatest_at = NOWHERE;

    /* Without an index, a winner's position matters only among zeros, whose signs may differ. */
    template <int N> __device__ void compare(const Real (&x)[N], uint32_t first, uint32_t step) {
        if constexpr (IS_ONE_SIDED && N > 1 && sizeof(Real) == sizeof(float)) {
            float best = x[0] * sign;
#pragma unroll
            for (int i = 1; i < N; i++)
                best = fmaxf(best, x[i] * sign);
            if (!gives_index && best != 0) {
                greatest_at = best > greatest ? first : greatest_at;
                greatest = best > greatest ? best : greatest;
                return;
            }
        }
#pragma unroll
        for (int i = 0; i < N; i++)
            compare(x[i], first + i * step);
    }

    __device__ void compare(Real x, uint32_t position) {
        if constexpr (IS_ONE_SIDED)
            x *= sign;
        if (x > greatest) {
            greatest = x;
            greatest_at = position;
        }
        if (!IS_ONE_SIDED && x < least) {
            least = x;
            least_at = position;
        }
    }

    __device__ void drop_nan(Real &x, Real &y) {
        if (isnan(x) || (HAS_Y && isnan(y))) {
            x = 0;
            y = 0;
            skipped++;
        }
    }

    __device__ void accumulate(Real x, Real y) {
        if constexpr ((Needs & GP_NEEDS_WINNERS) != 0)
            nan_detector += fabs(x);
        if constexpr (!IS_ONE_SIDED)
            least_key = min(least_key, magnitude_key(x));
        if constexpr (HAS_Y) {
            least_key = min(least_key, magnitude_key(y));
            sum.add_product(x, y);
        }
        if constexpr ((Needs & GP_NEEDS_SUM) != 0)
            sum.add(x);
        if constexpr ((Needs & GP_NEEDS_SQUARES) != 0)
            squares.add_square(x);
    }
};

/* Evenly spaced elements, which a row of a team's threads shares. */
struct Line {
    const char *starts[2];
    int64_t strides[2];
    gpupool_type types[2];
    uint32_t length;
    uint32_t position; /* of its first element */
};

/* Feeds an estimator with one thread's share of a line. All of a batch's loads are in flight before
 * its first element is used. */
template <class Target> class Feeder {
    using Reader = typename Target::Reader;
    using Bits = typename Reader::Bits;
    using Real = typename Reader::Real;
    static constexpr bool HAS_Y = Target::HAS_Y;
    static constexpr int OPERANDS = HAS_Y ? 2 : 1;

  public:
    /* A line that may be far longer than the others is read ahead. Left alone on the GPU, its block
     * would wait for memory most of the time. */
    __device__ Feeder(Target &estimator, const Line &elements, const Seat &place, bool may_be_long)
        : target(estimator), line(elements), seat(place), x_reader(elements.types[GP_X]),
          y_reader(elements.types[GP_Y]), x(elements.starts[GP_X]), y(elements.starts[GP_Y]),
          reads_ahead(may_be_long) {
    }

    /* Aligned vectors cover what they can. The elements before and after them take the same code,
     * in two rounds, and no load strays outside the line. */
    __device__ __forceinline__ void feed() {
        constexpr uint32_t VECTOR_LENGTH = sizeof(uint4) / sizeof(Bits);
        const bool alike = !HAS_Y || (line.strides[GP_Y] == 1 &&
                                      (uintptr_t(x) ^ uintptr_t(y)) % sizeof(uint4) == 0);
        const uint32_t length = line.length;
        uint32_t begin = 0;
        uint32_t end = length;
        if (Reader::IS_TUNED && line.strides[GP_X] == 1 && alike)
            end = min(length, uint32_t(-uintptr_t(x) % sizeof(uint4) / sizeof(Bits)));
#pragma unroll 1
        for (;;) {
            if (begin < end)
                feed_elements(begin, end);
            if (end == length)
                return;
            const uint32_t vectors = (length - end) / VECTOR_LENGTH;
            if constexpr (Reader::IS_TUNED)
                feed_vectors(end, vectors);
            begin = end + vectors * VECTOR_LENGTH;
            end = length;
        }
    }

  private:
    Target &target;
    const Line &line;
    const Seat &seat;
    const Reader x_reader;
    const Reader y_reader;
    const char *const x;
    const char *const y;
    const bool reads_ahead;

    /* Brings a later batch of the team's into the cache. */
    template <int Batch>
    __device__ void read_ahead(const uint4 *const *sources, uint32_t first, uint32_t count) const {
        constexpr uint32_t BATCHES_AHEAD = 4;
        const uint32_t index = first + Batch * (BATCHES_AHEAD * seat.lanes + seat.lane);
#pragma unroll
        for (int k = 0; k < OPERANDS; k++) {
            if (index < count)
                asm volatile("prefetch.global.L2 [%0];" : : "l"(sources[k] + index));
        }
    }

    __device__ __forceinline__ void feed_vectors(uint32_t begin, uint32_t count) {
        using Pack = Vector<typename Reader::Type>;
        constexpr int BATCH = LOADS_IN_FLIGHT / OPERANDS;
        const uint4 *const sources[2] = {reinterpret_cast<const uint4 *>(x + begin * sizeof(Bits)),
                                         reinterpret_cast<const uint4 *>(y + begin * sizeof(Bits))};
#pragma unroll 1
        for (uint32_t first = seat.lane; first < count; first += BATCH * seat.lanes) {
            if (reads_ahead)
                read_ahead<BATCH>(sources, first - seat.lane, count);
            Pack packs[BATCH][OPERANDS];
#pragma unroll
            for (int b = 0; b < BATCH; b++) {
#pragma unroll
                for (int k = 0; k < OPERANDS; k++) {
                    const uint32_t index = first + b * seat.lanes;
                    const uint4 loaded = index < count ? __ldg(sources[k] + index) : uint4{};
                    packs[b][k] = {{loaded.x, loaded.y, loaded.z, loaded.w}};
                }
            }
#pragma unroll
            for (int b = 0; b < BATCH; b++) {
                const uint32_t index = first + b * seat.lanes;
                if (index >= count)
                    break;
                Real values[2][Pack::LENGTH];
#pragma unroll
                for (int i = 0; i < Pack::LENGTH; i++) {
                    values[GP_X][i] = Reader::value(packs[b][GP_X][i]);
                    values[GP_Y][i] = Reader::value(packs[b][OPERANDS - 1][i]);
                }
                target.add(values[GP_X], values[GP_Y], line.position + begin + index * Pack::LENGTH,
                           1);
            }
        }
    }

    /* A cursor over one thread's elements of a line. */
    struct Cursor {
        const char *at[2];
        int64_t steps[2];
        uint32_t index;
    };

    __device__ __forceinline__ void feed_elements(uint32_t begin, uint32_t end) {
        constexpr int BATCH = (sizeof(Bits) == 8 ? 8 : 16) / OPERANDS;
        constexpr int LAST_BATCH = 4;
        const int64_t x_stride = line.strides[GP_X] * x_reader.format().size;
        const int64_t y_stride = line.strides[GP_Y] * y_reader.format().size;
        const uint32_t first = begin + seat.lane;
        Cursor cursor = {{x + first * x_stride, y + first * y_stride},
                         {seat.lanes * x_stride, seat.lanes * y_stride},
                         first};
#pragma unroll 1
        while (cursor.index + (BATCH - 1) * seat.lanes < end)
            feed_batch<BATCH, BATCH / 2>(cursor, end);
#pragma unroll 1
        while (cursor.index < end)
            feed_batch<LAST_BATCH, 1>(cursor, end);
    }

    /* The elements are added `Step` at a time. With a step of 1, the batch may be cut short. */
    template <int Count, int Step>
    __device__ __forceinline__ void feed_batch(Cursor &cursor, uint32_t end) {
        Bits bits[OPERANDS][Count];
#pragma unroll
        for (int i = 0; i < Count; i++) {
            const bool present = Step > 1 || cursor.index + i * seat.lanes < end;
#pragma unroll
            for (int k = 0; k < OPERANDS; k++) {
                bits[k][i] = present ? (k ? y_reader : x_reader).load(cursor.at[k]) : 0;
                cursor.at[k] += cursor.steps[k];
            }
        }
#pragma unroll
        for (int first = 0; first < Count; first += Step) {
            const uint32_t index = cursor.index + first * seat.lanes;
            if (Step == 1 && index >= end)
                break;
            Real values[2][Step];
#pragma unroll
            for (int i = 0; i < Step; i++) {
                values[GP_X][i] = x_reader.value(bits[GP_X][first + i]);
                values[GP_Y][i] = HAS_Y ? y_reader.value(bits[OPERANDS - 1][first + i]) : 0;
            }
            target.add(values[GP_X], values[GP_Y], line.position + index, seat.lanes);
        }
        cursor.index += Count * seat.lanes;
    }
};

} // namespace

#endif
