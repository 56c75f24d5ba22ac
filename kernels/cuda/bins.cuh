/* A block's exact accumulator in shared memory, which takes any term at all.
 *
 * Shared memory adds 32-bit words atomically in hardware, but 64-bit ones only in a retry loop. So
 * a row of bins stands for half a digit, takes 16-bit pieces, and keeps its other bits for carries.
 * Lanes use different columns of a row, so that they seldom meet in a bank. */
#ifndef GP_CUDA_BINS_CUH
#define GP_CUDA_BINS_CUH

#include "tiles.cuh"

namespace {

/* The rows cover 2^Lowest to 2^Highest. */
template <int Lowest, int Highest, int Columns> class Bins {
  public:
    static constexpr int PIECE_BITS = GP_DIGIT_BITS / 2;
    /* How many numbers a thread may add between two calls of take_digit. */
    static constexpr int CAPACITY = (1 << (31 - PIECE_BITS)) / (BLOCK_THREADS / Columns);

    /* A barrier must follow. */
    static __device__ void clear() {
#pragma unroll
        for (uint32_t first = 0; first < ROWS * QUADS; first += BLOCK_THREADS) {
            if (first + threadIdx.x < ROWS * QUADS)
                storage().quads[first + threadIdx.x] = {0, 0, 0, 0};
        }
        if (threadIdx.x == 0)
            storage().flags = 0;
    }

    static __device__ uint32_t &flags() {
        return storage().flags;
    }

    /* Adds (high * 2^64 + low) * 2^exponent, whose first factor is below 2^Width. */
    template <int Width>
    static __device__ void add(uint64_t low, uint64_t high, int exponent, bool negative) {
        const uint32_t position = exponent - Lowest;
        const uint32_t shift = position % PIECE_BITS;
        add_pieces<Width>({low << shift, high << shift | low >> 1 >> (63 - shift)}, position,
                          negative ? -1 : 1);
    }

    /* Adds the square of root * 2^exponent, for a root below 2^Width. Shifting the root by half as
     * much takes fewer instructions than shifting its square. */
    template <int Width> static __device__ void add_square(uint64_t root, int exponent) {
        using Root = std::conditional_t<Width + PIECE_BITS / 2 <= 32, uint32_t, uint64_t>;
        const uint32_t half_position = exponent - Lowest / 2;
        const uint64_t shifted = Root(root) << half_position % (PIECE_BITS / 2);
        add_pieces<2 * Width>({shifted * shifted, gp_multiply_high(shifted, shifted)},
                              2 * half_position, 1);
    }

    /* Adds sign * magnitude * 2^exponent, for a sign of 1 or -1 and a magnitude below 2^Width. In
     * two's complement only the top piece has a sign, and one multiplication makes all pieces. */
    template <int Width> static __device__ void add_short(int magnitude, int sign, int exponent) {
        static_assert(Width < 32);
        const uint32_t position = exponent - Lowest;
        const int64_t value = int64_t(magnitude) * int(uint32_t(sign) << position % PIECE_BITS);
        int *const bin = bin_at(position);
        atomicAdd(bin, int(uint16_t(value)));
        if constexpr (Width <= PIECE_BITS) {
            atomicAdd(bin + Columns, int(value) >> PIECE_BITS);
        } else {
            atomicAdd(bin + Columns, int(uint32_t(value) >> PIECE_BITS));
            atomicAdd(bin + 2 * Columns, int(value >> 32));
        }
    }

    /* `value` is finite. */
    static __device__ void add_double(double value) {
        const uint64_t bits = uint64_t(__double_as_longlong(value));
        if (bits & F64::MAGNITUDE_MASK)
            add<F64::PRECISION>(F64::significand(bits), 0, F64::exponent(bits),
                                F64::is_negative(bits));
    }

    static __device__ void add_integer(int64_t value, int exponent) {
        if (value)
            add<64>(value < 0 ? 0 - uint64_t(value) : uint64_t(value), 0, exponent, value < 0);
    }

    /* Empties the two rows of a gp_partial's digit, and gives their total. */
    static __device__ int64_t take_digit(int digit) {
        const int row = 2 * (digit - (Lowest + GP_DIGIT_BIAS) / GP_DIGIT_BITS);
        if (row < 0 || row >= ROWS)
            return 0;
        return take_row(row) + take_row(row + 1) * (1 << PIECE_BITS);
    }

  private:
    static_assert(Lowest % GP_DIGIT_BITS == 0 && Highest % GP_DIGIT_BITS == 0);
    static constexpr int ROWS = (Highest - Lowest) / PIECE_BITS;
    static constexpr int QUADS = Columns / 4;

    struct Storage {
        int4 quads[ROWS * QUADS];
        uint32_t flags;
    };

    /* Not passed by reference: a function that is not inlined must know that it is shared memory.
     */
    static __device__ Storage &storage() {
        __shared__ Storage shared;
        return shared;
    }

    /* Counting in bytes saves a shift for each number that is added. */
    static __device__ int *bin_at(uint32_t position) {
        int *const column = reinterpret_cast<int *>(storage().quads) + threadIdx.x % Columns;
        constexpr uint32_t BYTES_PER_BIT = Columns * sizeof(int) / PIECE_BITS;
        return reinterpret_cast<int *>(reinterpret_cast<char *>(column) +
                                       (position & ~(PIECE_BITS - 1u)) * BYTES_PER_BIT);
    }

    /* The halves hold a number of `Width` bits that has been shifted to the start of its row. */
    template <int Width>
    static __device__ void add_pieces(const uint64_t (&halves)[2], uint32_t position, int sign) {
        constexpr int PIECES = (Width + 2 * (PIECE_BITS - 1)) / PIECE_BITS;
        constexpr int PER_HALF = 64 / PIECE_BITS;
        int *const bin = bin_at(position);
#pragma unroll
        for (int p = 0; p < PIECES; p++) {
            const int piece = uint16_t(halves[p / PER_HALF] >> (p % PER_HALF * PIECE_BITS));
            atomicAdd(bin + p * Columns, piece * sign);
        }
    }

    static __device__ int64_t take_row(int row) {
        int64_t total = 0;
#pragma unroll
        for (int q = 0; q < QUADS; q++) {
            /* Each lane starts in another bank. */
            int4 &quad = storage().quads[row * QUADS + (q + threadIdx.x) % QUADS];
            const int4 taken = quad;
            quad = {0, 0, 0, 0};
            total += int64_t(taken.x) + taken.y + taken.z + taken.w;
        }
        return total;
    }
};

/* Products of floats lie between 2^-298 and 2^256, and a sum of them arrives as a double with 53
 * bits of its own. Doubles need every digit, so they get fewer columns. Their squares add the most
 * pieces for each byte that is read, and need more to keep up. */
template <class Type, bool Squares = false>
using BinsFor =
    std::conditional_t<std::is_same_v<Type, F64>,
                       Bins<-GP_DIGIT_BIAS, GP_DIGIT_BIAS, Squares ? 16 : 8>, Bins<-352, 320, 32>>;

/* A NaN or an infinity is added like any other element, to spare a branch. Its flag overrules the
 * digits. */
template <class Target, class Type> __device__ void flag_special_elements(const Vector<Type> &x) {
    int greatest = 0;
#pragma unroll
    for (int i = 0; i < x.LENGTH; i++)
        greatest = max(greatest, Type::field(x[i]));
    if (greatest < Type::SPECIAL_FIELD)
        return;
    uint32_t flags = 0;
#pragma unroll
    for (int i = 0; i < x.LENGTH; i++)
        flags |= gp_term_flag(widen<Type>(x[i]));
    atomicOr(&Target::flags(), flags);
}

/* Not inlined, here and below, so that the loops that seldom come here keep their registers. */
template <class Type> __device__ __noinline__ void bin_elements(Vector<Type> x) {
    using Target = BinsFor<Type>;
#pragma unroll
    for (int i = 0; i < x.LENGTH; i++) {
        if constexpr (Type::WIDTH == 64)
            Target::template add<Type::PRECISION>(Type::significand(x[i]), 0, Type::exponent(x[i]),
                                                  Type::is_negative(x[i]));
        else
            Target::template add_short<Type::PRECISION>(int(Type::significand(x[i])),
                                                        Type::is_negative(x[i]) ? -1 : 1,
                                                        Type::exponent(x[i]));
    }
    flag_special_elements<Target>(x);
}

template <class Type> __device__ __noinline__ void bin_squares(Vector<Type> x) {
    using Target = BinsFor<Type, true>;
#pragma unroll
    for (int i = 0; i < x.LENGTH; i++)
        Target::template add_square<Type::PRECISION>(Type::significand(x[i]), Type::exponent(x[i]));
    flag_special_elements<Target>(x);
}

template <class Type> __device__ __noinline__ void bin_products(Vector<Type> x, Vector<Type> y) {
    using Target = BinsFor<Type>;
    uint32_t flags = 0;
#pragma unroll
    for (int i = 0; i < x.LENGTH; i++) {
        if (max(Type::field(x[i]), Type::field(y[i])) == Type::SPECIAL_FIELD) {
            flags |= gp_product_flag(widen<Type>(x[i]), widen<Type>(y[i]));
            continue;
        }
        const uint64_t left = Type::significand(x[i]);
        const uint64_t right = Type::significand(y[i]);
        Target::template add<2 * Type::PRECISION>(
            left * right, Type::WIDTH == 64 ? gp_multiply_high(left, right) : 0,
            Type::exponent(x[i]) + Type::exponent(y[i]), Type::is_negative(x[i] ^ y[i]));
    }
    if (flags)
        atomicOr(&Target::flags(), flags);
}

} // namespace

#endif
