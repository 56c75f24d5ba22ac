/* How a block reads its operands: a tile at a time, with all of a thread's loads in flight at once.
 * A run of tiles that one block takes is a span. */
#ifndef GP_CUDA_TILES_CUH
#define GP_CUDA_TILES_CUH

#include "device.h"
#include "elements.cuh"

namespace {

constexpr int WARP_SIZE = 32;
constexpr int BLOCK_THREADS = 256;
constexpr int RESIDENT_BLOCKS = 4; /* on a multiprocessor, at least; it caps the registers */
constexpr int LOADS_IN_FLIGHT = 4; /* for each thread, all operands together */
constexpr int TILE_BYTES = BLOCK_THREADS * LOADS_IN_FLIGHT * sizeof(uint4);
constexpr int LINE_BYTES = 128;

/* From compute capability 9.0 on, a kernel can be launched so that it may start before the one
 * ahead of it has ended, which hides the gap between them. Otherwise these two do nothing. */
inline __device__ void await_kernel_ahead() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

inline __device__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/* The adders' headroom is worked out from this. A reduction for one block fits one span however
 * it lies. */
constexpr __host__ __device__ uint32_t longest_span(int operands) {
    return GP_DEVICE_ONE_BLOCK_BYTES * operands / TILE_BYTES + 1;
}

/* Tiles begin on x's cache lines, so the first lacks this many bytes. */
inline __host__ __device__ uint32_t skew_of(const void *x) {
    return uint32_t(uintptr_t(x) % LINE_BYTES);
}

inline __host__ __device__ uint64_t count_tiles(const gp_device_reduction &job, size_t element_size,
                                                int operands) {
    const uint32_t bytes = TILE_BYTES / operands;
    return (job.n * element_size + skew_of(job.x) + bytes - 1) / bytes;
}

/* One thread's share of one operand's tile. */
template <class Type, int Operands> struct Batch {
    using Bits = typename Type::Bits;
    static constexpr int VECTORS = LOADS_IN_FLIGHT / Operands;
    static constexpr int LENGTH = VECTORS * Vector<Type>::LENGTH;
    static constexpr int WORDS = VECTORS * Vector<Type>::WORDS;

    Vector<Type> vectors[VECTORS];

    __device__ Bits operator[](int index) const {
        return vectors[index / Vector<Type>::LENGTH][index % Vector<Type>::LENGTH];
    }

    __device__ uint32_t word(int index) const {
        return vectors[index / Vector<Type>::WORDS].words[index % Vector<Type>::WORDS];
    }

    __device__ void set(int index, Bits bits) {
        vectors[index / Vector<Type>::LENGTH].set(index % Vector<Type>::LENGTH, bits);
    }

    /* Loads `count` vectors that lie `step` apart. Zeros fill the rest. */
    __device__ void load_apart(const uint4 *first, uint32_t step, int count) {
#pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            const uint4 loaded = v < count ? __ldg(first + v * step) : uint4{};
            vectors[v] = {{loaded.x, loaded.y, loaded.z, loaded.w}};
        }
    }

    /* The same for elements. */
    __device__ void load_apart(const Bits *first, int64_t step, int count, Bits padding = 0) {
#pragma unroll
        for (int i = 0; i < LENGTH; i++, first += step)
            set(i, i < count ? __ldg(first) : padding);
    }

    __device__ void load_vectors(const uint4 *tile) {
        load_apart(tile + threadIdx.x, BLOCK_THREADS, VECTORS);
    }

    /* Where in its tile load_elements finds element `index`. */
    static __device__ uint32_t offset_of(int index) {
        return index * BLOCK_THREADS + threadIdx.x;
    }

    __device__ void load_elements(const Bits *tile, uint32_t count, Bits padding) {
        const uint32_t own = (count + BLOCK_THREADS - 1 - threadIdx.x) / BLOCK_THREADS;
        load_apart(tile + threadIdx.x, BLOCK_THREADS, int(own), padding);
    }

    __device__ void clear_signs() {
#pragma unroll
        for (Vector<Type> &vector : vectors) {
#pragma unroll
            for (int w = 0; w < vector.WORDS; w++)
                vector.words[w] &= vector.magnitude_mask(w);
        }
    }
};

/* A job's tiles. A whole one is read as vectors. Those at the ends, and all of them when x and y
 * are not aligned alike, are read by the element, so no load strays outside an array. */
template <class Type, int Operands> class Tiling {
  public:
    using Bits = typename Type::Bits;

    __device__ explicit Tiling(const gp_device_reduction &reduction) : job(reduction) {
        const uint32_t skew = skew_of(job.x);
        const bool alike = Operands == 1 || (uintptr_t(job.y) - skew) % sizeof(uint4) == 0;
        first_whole = skew ? 1 : 0;
        end_of_whole = alike ? uint32_t((job.n * sizeof(Bits) + skew) / BYTES) : 0;
    }

    __device__ uint32_t count() const {
        return uint32_t(count_tiles(job, sizeof(Bits), Operands));
    }

    __device__ bool is_whole(uint32_t tile) const {
        return tile >= first_whole && tile < end_of_whole;
    }

    __device__ const uint4 *vectors(const void *operand, uint32_t tile) const {
        const char *bytes = static_cast<const char *>(operand);
        return reinterpret_cast<const uint4 *>(bytes + (uint64_t(tile) * BYTES - skew_of(job.x)));
    }

    __device__ uint64_t first_index(uint32_t tile) const {
        return tile ? (uint64_t(tile) * BYTES - skew_of(job.x)) / sizeof(Bits) : 0;
    }

    __device__ const Bits *elements(const void *operand, uint32_t tile) const {
        return static_cast<const Bits *>(operand) + first_index(tile);
    }

    __device__ uint32_t length(uint32_t tile) const {
        const uint64_t next = first_index(tile + 1);
        return uint32_t((next < job.n ? next : job.n) - first_index(tile));
    }

  private:
    static constexpr uint32_t BYTES = TILE_BYTES / Operands;

    const gp_device_reduction &job;
    uint32_t first_whole;
    uint32_t end_of_whole;
};

} // namespace

#endif
