/* How one thread of the exact step reads its share of a group, and adds it to its own digits. */
#ifndef GP_CUDA_TERMS_CUH
#define GP_CUDA_TERMS_CUH

#include "teams.cuh"

#include <climits>

namespace {

/* Bounds on the exponents of the last bits of an operand's finite elements that are not 0. */
struct Exponents {
    int least;
    int greatest;
};

/* A plain sum of a tuned type is the commonest work of the exact step. With `IsPlainSum`, a kernel
 * has no code for anything else, and so its values fit the registers. */
template <class Reader, bool IsPlainSum> struct ThreadShare {
    const ArrayLaunch &launch;
    uint64_t group;
    uint32_t part;
    Seat seat;

    static __device__ uint32_t needs_of(const ArrayLaunch &launch) {
        return IsPlainSum ? GP_NEEDS_SUM : launch.work.statistics.needs;
    }

    __device__ gp_stretch whole_group() const {
        const gp_array_work &work = launch.work;
        return gp_group_stretch(&work, group, Reader(work.box.types[GP_X]).format().size,
                                Reader(work.box.types[GP_Y]).format().size);
    }

    /* Widens the bounds of x and of y. */
    __device__ __forceinline__ void find_exponents(Exponents (&seen)[2]) const {
        if constexpr (Reader::IS_TUNED) {
            if (!has_y())
                return find_tuned_exponents(seen[GP_X]);
        }
        visit_terms([&](gp_term x, gp_term y, uint64_t) {
            watch(seen[GP_X], x);
            watch(seen[GP_Y], y);
        });
    }

    __device__ __forceinline__ void add_to(gp_exact &exact) const {
        const gp_statistics &statistics = launch.work.statistics;
        if constexpr (IsPlainSum)
            add_plain_sum(exact);
        else
            visit_terms([&](gp_term x, gp_term y, uint64_t index) {
                gp_exact_add(&exact, statistics.needs, statistics.skip_nan, x, y, Reader::PRECISION,
                             index);
            });
    }

  private:
    using Bits = typename Reader::Bits;

    /* This thread's elements of one line. */
    struct Cursor {
        gpupool_type types[2];
        const char *at[2];
        int64_t steps[2];
        uint64_t left;
        uint64_t index;

        __device__ Bits take(int operand) {
            const Bits bits = Reader(types[operand]).load(at[operand]);
            at[operand] += steps[operand];
            return bits;
        }
    };

    __device__ bool has_y() const {
        return needs_of(launch) & GP_NEEDS_PRODUCTS;
    }

    /* How many of a line's items fall to this thread. */
    __device__ uint64_t own_share(uint64_t count) const {
        return (count + seat.lanes - 1 - seat.lane) >> (__ffs(int(seat.lanes)) - 1);
    }

    __device__ Cursor cursor_of(const gp_stretch &stretch, const gp_line &line) const {
        Cursor cursor;
        cursor.left = own_share(line.length);
        cursor.index = stretch.first_index + line.position + seat.lane;
#pragma unroll
        for (int k = GP_X; k <= GP_Y; k++) {
            const size_t size = Reader(stretch.types[k]).format().size;
            const int64_t stride = stretch.line.strides[k];
            cursor.types[k] = stretch.types[k];
            cursor.at[k] = static_cast<const char *>(
                gp_step(stretch.data[k], size, line.start.of[k] + seat.lane * stride));
            cursor.steps[k] = stride * seat.lanes * int64_t(size);
        }
        return cursor;
    }

    /* The blocks that share a list take its parts in turn, and those of any other group a stretch
     * each. */
    template <class Visitor> __device__ __forceinline__ void visit_lines(Visitor visit) const {
        const gp_list &list = launch.work.list;
        const uint32_t parts = launch.plan.exact_parts;
        const bool by_parts = list.count > 0 && !list.each;
#pragma unroll 1
        for (uint32_t k = part; k < (by_parts ? list.part_count : parts); k += parts) {
            gp_stretch stretch =
                by_parts ? stretch_of_part(list, member_of_part(list, k), k) : whole_group();
            if (!by_parts && parts > 1)
                keep_part(stretch, k, (stretch.end - stretch.begin + parts - 1) / parts);
            gp_line line;
#pragma unroll 1
            for (uint64_t number = gp_first_line(&stretch) + seat.row;
                 gp_find_line(&stretch, number, &line); number += seat.rows)
                visit(stretch, line);
        }
    }

    /* Calls visit(x, y, index). The next elements are on their way meanwhile. */
    template <class Visitor> __device__ __forceinline__ void visit_terms(Visitor visit) const {
        visit_lines([&](const gp_stretch &stretch, const gp_line &line) {
            Cursor cursor = cursor_of(stretch, line);
            const gp_format x_format = Reader(cursor.types[GP_X]).format();
            const gp_format y_format = Reader(cursor.types[GP_Y]).format();
            Bits next_x = cursor.left > 0 ? cursor.take(GP_X) : 0;
            Bits next_y = cursor.left > 0 && has_y() ? cursor.take(GP_Y) : 0;
#pragma unroll 1
            for (; cursor.left > 0; cursor.left--, cursor.index += seat.lanes) {
                const gp_term x = gp_decode(x_format, next_x);
                const gp_term y = has_y() ? gp_decode(y_format, next_y) : x;
                next_x = cursor.left > 1 ? cursor.take(GP_X) : 0;
                next_y = cursor.left > 1 && has_y() ? cursor.take(GP_Y) : 0;
                visit(x, y, cursor.index);
            }
        });
    }

    /* Calls visit(batch) on this thread's elements of x, with zeros after the last, and returns
     * their number. An aligned, contiguous line is read as vectors, and its tail as elements. */
    template <class Visitor>
    __device__ __forceinline__ uint64_t visit_batches(Visitor visit) const {
        using Elements = Batch<typename Reader::Type, 1>;
        constexpr int VECTOR_LENGTH = Vector<typename Reader::Type>::LENGTH;
        uint64_t count = 0;
        visit_lines([&](const gp_stretch &stretch, gp_line line) {
            const Bits *const start =
                static_cast<const Bits *>(stretch.data[GP_X]) + line.start.of[GP_X];
            const int64_t stride = stretch.line.strides[GP_X];
            const bool has_vectors = stride == 1 && uintptr_t(start) % sizeof(uint4) == 0;
            const uint64_t vectors = has_vectors ? line.length / VECTOR_LENGTH : 0;
            const uint4 *vector = reinterpret_cast<const uint4 *>(start) + seat.lane;
            const Bits *element = start + int64_t(vectors * VECTOR_LENGTH + seat.lane) * stride;
            int64_t vectors_left = own_share(vectors);
            int64_t elements_left = own_share(line.length - vectors * VECTOR_LENGTH);
            count += vectors_left * VECTOR_LENGTH + elements_left;
#pragma unroll 1
            while (vectors_left > 0 || elements_left > 0) {
                Elements batch;
                if (vectors_left > 0) {
                    batch.load_apart(vector, seat.lanes,
                                     int(min(vectors_left, int64_t(Elements::VECTORS))));
                    vector += Elements::VECTORS * seat.lanes;
                    vectors_left -= Elements::VECTORS;
                } else {
                    batch.load_apart(element, seat.lanes * stride,
                                     int(min(elements_left, int64_t(Elements::LENGTH))));
                    element += Elements::LENGTH * seat.lanes * stride;
                    elements_left -= Elements::LENGTH;
                }
                visit(batch);
            }
        });
        return count;
    }

    static __device__ void watch(Exponents &exponents, gp_term term) {
        if (term.magnitude && !term.flag)
            exponents = {min(exponents.least, term.exponent),
                         max(exponents.greatest, term.exponent)};
    }

    /* Fields are compared at the top of a word. For the least, a magnitude less one takes a zero
     * round to the top. For the greatest, a field plus one takes NaN and infinity round to 0. */
    __device__ __forceinline__ void find_tuned_exponents(Exponents &seen) const {
        using Type = typename Reader::Type;
        constexpr int SHIFT = 32 - (Type::WIDTH - Type::PRECISION);
        uint32_t least = UINT32_MAX;
        uint32_t greatest = 0;
        visit_batches([&](const Batch<Type, 1> &batch) {
#pragma unroll
            for (int i = 0; i < batch.LENGTH; i++) {
                const Bits doubled = batch[i] << 1;
                least = min(least, uint32_t((doubled - 1) >> (Type::WIDTH - 32)));
                greatest = max(greatest, uint32_t(doubled >> (Type::WIDTH - 32)) + (1u << SHIFT));
            }
        });
        if (int(least >> SHIFT) < Type::SPECIAL_FIELD && greatest >> SHIFT > 0)
            seen = {Type::exponent(Bits(least >> SHIFT) << Type::FRACTION_BITS),
                    Type::exponent(Bits((greatest >> SHIFT) - 1) << Type::FRACTION_BITS)};
    }

    /* Zeros add nothing to the lowest digit, which exists even in a sum without terms. */
    static __device__ void add_finite(gp_number sum, Bits bits) {
        using Type = typename Reader::Type;
        const uint32_t position = Type::exponent(bits) + GP_DIGIT_BIAS;
        const uint32_t shift = position % GP_DIGIT_BITS;
        const Bits size = Bits(Type::significand(bits));
        const int64_t value = std::make_signed_t<Bits>(Type::is_negative(bits) ? 0 - size : size);
        int64_t *const digit = gp_digit(sum, max(int(position / GP_DIGIT_BITS), sum.low));
        if constexpr (Type::WIDTH == 64) {
            digit[0] += uint32_t(value) << shift;
            digit[sum.stride] += value >> (GP_DIGIT_BITS - shift);
        } else {
            digit[0] += int64_t(uint64_t(value) << shift);
        }
    }

    /* Replaces NaNs and infinities by zeros, and notes them in the census. */
    template <class Type>
    __device__ __forceinline__ void take_out_specials(Batch<Type, 1> &batch,
                                                      gp_census &census) const {
#pragma unroll
        for (int i = 0; i < batch.LENGTH; i++) {
            const uint32_t flag = gp_decode(Reader::format(), batch[i]).flag;
            const bool skipped = flag == GP_SAW_NAN && launch.work.statistics.skip_nan;
            census.flags |= skipped ? 0 : flag;
            census.count -= skipped;
            batch.set(i, flag ? 0 : batch[i]);
        }
    }

    /* This lets a digit take up to 55 bits of a term, which saves an addition, and so it must
     * carry often. */
    __device__ __forceinline__ void add_plain_sum(gp_exact &exact) const {
        using Type = typename Reader::Type;
        constexpr uint32_t BATCHES_PER_CARRY = 256 / Batch<Type, 1>::LENGTH - 1;
        constexpr uint32_t MOST_UNCARRIED_TERMS = 1 << (61 - 55);
        const gp_number sum = exact.sum;
        uint32_t batches = 0;
        const uint64_t count = visit_batches([&](Batch<Type, 1> &batch) {
            int greatest_field = 0;
#pragma unroll
            for (int i = 0; i < batch.LENGTH; i++)
                greatest_field = max(greatest_field, Type::field(batch[i]));
            if (greatest_field == Type::SPECIAL_FIELD)
                take_out_specials(batch, exact.census);
#pragma unroll
            for (int i = 0; i < batch.LENGTH; i++)
                add_finite(sum, batch[i]);
            if (++batches == BATCHES_PER_CARRY) {
                gp_number_carry(sum);
                batches = 0;
            }
        });
        exact.census.count += count;
        /* The whole team's digits are added up next, and a state needs them below 2^62. */
        if (batches * Batch<Type, 1>::LENGTH * seat.lanes * seat.rows > MOST_UNCARRIED_TERMS)
            gp_number_carry(sum);
    }
};

} // namespace

#endif
