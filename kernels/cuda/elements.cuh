/* The six element types, as the bits that a thread holds. */
#ifndef GP_CUDA_ELEMENTS_CUH
#define GP_CUDA_ELEMENTS_CUH

#include "accumulator.h"

#include <cuda_fp16.h>
#include <type_traits>

namespace {

template <class Storage, class Arithmetic, int FractionBits> struct FloatFormat {
    using Bits = Storage;
    using Real = Arithmetic; /* the narrowest C type that holds every value */
    static constexpr bool IS_FLOAT = true;
    static constexpr int WIDTH = 8 * sizeof(Bits);
    static constexpr int FRACTION_BITS = FractionBits;
    static constexpr int PRECISION = FractionBits + 1;
    static constexpr int SPECIAL_FIELD = (1 << (WIDTH - PRECISION)) - 1;
    static constexpr int BIAS = SPECIAL_FIELD / 2;
    static constexpr Bits MAGNITUDE_MASK = Bits(~Bits(0)) >> 1;
    static constexpr Bits INFINITY_BITS = Bits(SPECIAL_FIELD) << FRACTION_BITS;

    static __device__ bool is_negative(Bits bits) {
        return bits > MAGNITUDE_MASK;
    }

    static __device__ int field(Bits bits) {
        return int(bits >> FRACTION_BITS) & SPECIAL_FIELD;
    }

    /* A finite magnitude is significand(bits) * 2^exponent(bits). */
    static __device__ uint64_t significand(Bits bits) {
        /* Taking all but 1 off the field leaves the hidden bit, unless the field is 0. */
        return Bits((bits & MAGNITUDE_MASK) - (Bits(normal_field(bits) - 1) << FRACTION_BITS));
    }

    static __device__ int exponent(Bits bits) {
        return normal_field(bits) - BIAS - FRACTION_BITS;
    }

  private:
    /* The greater of the field and 1. If this is written in C++, the compiler makes separate code
     * for a field of 0 at every use. */
    static __device__ int normal_field(Bits bits) {
        int greater;
        asm("max.s32 %0, %1, 1;" : "=r"(greater) : "r"(field(bits)));
        return greater;
    }
};

struct F64 : FloatFormat<uint64_t, double, 52> {
    static __device__ double value(Bits bits) {
        return __longlong_as_double(int64_t(bits));
    }
};

struct F32 : FloatFormat<uint32_t, float, 23> {
    static __device__ float value(Bits bits) {
        return __uint_as_float(bits);
    }
};

struct F16 : FloatFormat<uint16_t, float, 10> {
    static __device__ float value(Bits bits) {
        return __half2float(__ushort_as_half(bits));
    }
};

struct BF16 : FloatFormat<uint16_t, float, 7> {
    static __device__ float value(Bits bits) {
        return __uint_as_float(uint32_t(bits) << 16);
    }
};

template <class Integer> struct IntegerFormat {
    using Bits = std::make_unsigned_t<Integer>;
    static constexpr bool IS_FLOAT = false;
    static constexpr int WIDTH = 8 * sizeof(Bits);

    static __device__ Integer value(Bits bits) {
        return Integer(bits);
    }
};

using I32 = IntegerFormat<int32_t>;
using I64 = IntegerFormat<int64_t>;

/* The bits of the same number as a double, or as an int64_t. */
template <class Type> __device__ uint64_t widen(typename Type::Bits bits) {
    if constexpr (Type::IS_FLOAT)
        return uint64_t(__double_as_longlong(Type::value(bits)));
    else
        return uint64_t(int64_t(Type::value(bits)));
}

/* What one load brings. It stays in registers only while every index is a constant, so loops over
 * it are unrolled. */
template <class Type> struct Vector {
    using Bits = typename Type::Bits;
    static constexpr int WORDS = 4;
    static constexpr int LENGTH = sizeof(uint4) / sizeof(Bits);

    uint32_t words[WORDS];

    __device__ Bits operator[](int index) const {
        if constexpr (Type::WIDTH == 64)
            return uint64_t(words[2 * index + 1]) << 32 | words[2 * index];
        else if constexpr (Type::WIDTH == 32)
            return words[index];
        else
            return Bits(words[index / 2] >> (index % 2 * 16));
    }

    /* Elements are to be set in rising order. */
    __device__ void set(int index, Bits bits) {
        if constexpr (Type::WIDTH == 64) {
            words[2 * index] = uint32_t(bits);
            words[2 * index + 1] = uint32_t(bits >> 32);
        } else if constexpr (Type::WIDTH == 32) {
            words[index] = bits;
        } else {
            words[index / 2] = index % 2 ? words[index / 2] | uint32_t(bits) << 16 : bits;
        }
    }

    /* The bits of a word that are not signs. */
    static constexpr __device__ uint32_t magnitude_mask(int word) {
        if (Type::WIDTH == 16)
            return 0x7fff7fff;
        return Type::WIDTH == 64 && word % 2 == 0 ? 0xffffffff : 0x7fffffff;
    }
};

} // namespace

#endif
