/* The kernel of fused copies. Bytes pass through shared memory, so that both the loads and the
 * stores are aligned vectors, however the two ends lie: small requests waste the link. */
#ifndef GP_CUDA_COPY_CUH
#define GP_CUDA_COPY_CUH

#include "launch.cuh"

namespace {

constexpr uint32_t VECTOR_BYTES = sizeof(uint4);
constexpr int PIECE_ROUNDS = 2;
constexpr uint32_t PIECE_BYTES = PIECE_ROUNDS * BLOCK_THREADS * VECTOR_BYTES;

/* A range of memory as `head` loose bytes, aligned vectors, and loose bytes from `tail` on. */
struct Cut {
    uint32_t head;
    uint32_t vectors;
    uint32_t tail;

    __device__ Cut(const void *start, uint32_t bytes) {
        head = min(uint32_t(0 - uintptr_t(start)) % VECTOR_BYTES, bytes);
        vectors = (bytes - head) / VECTOR_BYTES;
        tail = head + vectors * VECTOR_BYTES;
    }

    /* The loose byte that falls to this thread; past the end if none does. */
    __device__ uint32_t loose_byte() const {
        return threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head;
    }
};

/* Gives the place in the stage of the first byte. The vectors begin at stage[1]. */
inline __device__ uint32_t load_piece(uint4 *stage, const uint8_t *from, uint32_t bytes) {
    const Cut cut(from, bytes);
    const uint4 *source = reinterpret_cast<const uint4 *>(from + cut.head);
    const uint32_t start = VECTOR_BYTES - cut.head;

    /* Every load is under way before the first is awaited. */
    uint4 loaded[PIECE_ROUNDS] = {};
#pragma unroll
    for (int round = 0; round < PIECE_ROUNDS; round++) {
        const uint32_t v = round * BLOCK_THREADS + threadIdx.x;
        if (v < cut.vectors)
            loaded[round] = __ldg(source + v);
    }
    if (cut.loose_byte() < bytes)
        reinterpret_cast<uint8_t *>(stage)[start + cut.loose_byte()] =
            __ldg(from + cut.loose_byte());
#pragma unroll
    for (int round = 0; round < PIECE_ROUNDS; round++) {
        const uint32_t v = round * BLOCK_THREADS + threadIdx.x;
        if (v < cut.vectors)
            stage[1 + v] = loaded[round];
    }
    return start;
}

inline __device__ void store_piece(uint8_t *to, const uint4 *stage, uint32_t start,
                                   uint32_t bytes) {
    const Cut cut(to, bytes);
    uint4 *target = reinterpret_cast<uint4 *>(to + cut.head);
    const uint32_t *words = reinterpret_cast<const uint32_t *>(stage) + (start + cut.head) / 4;
    const uint32_t shift = (start + cut.head) % 4 * 8;
    for (uint32_t v = threadIdx.x; v < cut.vectors; v += BLOCK_THREADS) {
        const uint32_t *own = words + 4 * v;
        __stcg(target + v,
               uint4{__funnelshift_r(own[0], own[1], shift), __funnelshift_r(own[1], own[2], shift),
                     __funnelshift_r(own[2], own[3], shift),
                     __funnelshift_r(own[3], own[4], shift)});
    }
    if (cut.loose_byte() < bytes)
        to[cut.loose_byte()] = reinterpret_cast<const uint8_t *>(stage)[start + cut.loose_byte()];
}

/* Each copy has `team_size` blocks, which take its pieces in turn. */
__global__ void __launch_bounds__(BLOCK_THREADS)
    copy_kernel(const gp_device_copy *copies, uint32_t team_size) {
    __shared__ gp_device_copy copy;
    __shared__ uint4 stage[PIECE_BYTES / VECTOR_BYTES + 2];
    fetch_pinned(copy, copies + blockIdx.x / team_size);
    __syncthreads();

    for (uint64_t done = uint64_t(blockIdx.x % team_size) * PIECE_BYTES; done < copy.bytes;
         done += uint64_t(team_size) * PIECE_BYTES) {
        const uint32_t bytes = uint32_t(min(copy.bytes - done, uint64_t(PIECE_BYTES)));
        const uint32_t start =
            load_piece(stage, static_cast<const uint8_t *>(copy.from) + done, bytes);
        __syncthreads();
        store_piece(static_cast<uint8_t *>(copy.to) + done, stage, start, bytes);
        __syncthreads();
    }
}

} // namespace

#endif
