/* Chooses a kernel and a grid for reductions of contiguous vectors, and for copies. */
#include "copy.cuh"
#include "extremum.cuh"
#include "grid.cuh"
#include "sum.cuh"
#include "windows.cuh"

namespace {

/* A running block is never preempted, so its span bounds how long an urgent kernel waits. Half
 * of this is too little to hide a block's start and end on a card as fast as the H200. */
constexpr uint32_t STREAMING_SPAN = 256 * 1024 / TILE_BYTES;
/* Up to here one block is done sooner than several can meet. */
constexpr uint32_t LONE_BLOCK_TILES = 4;
/* These keep enough reads in flight to fill the link to the host. */
constexpr uint32_t LINK_BLOCKS = 32;
/* Tile numbers then fit 32 bits with room to step past the end, and digits stay below 2^62. */
constexpr uint64_t MOST_TILES = uint64_t(1) << 30;
/* Blocks beyond the end of a short copy still cost a read over the link each. */
constexpr uint64_t COPY_BLOCK_BUDGET = 8192;

static_assert(STREAMING_SPAN <= longest_span(1));

using Kernel = void (*)(Launch);

constexpr int operands_of(gp_formula formula) {
    return formula.op == GPUPOOL_DOT ? 2 : 1;
}

template <class Type, Terms Kind> Kernel float_sum_kernel(gpupool_mode mode) {
    if (mode == GPUPOOL_FAST)
        return sum_kernel<FastAdder<Type, Kind>>;
    return sum_kernel<ExactAdder<Type, Kind>>;
}

template <class Type> Kernel kernel_for_type(gp_formula formula) {
    if (gp_picks_winner(formula.op))
        return extremum_kernel<Type>;
    if constexpr (Type::IS_FLOAT) {
        if (formula.op == GPUPOOL_DOT)
            return float_sum_kernel<Type, Terms::PRODUCTS>(formula.mode);
        if (formula.op == GPUPOOL_NORM)
            return float_sum_kernel<Type, Terms::SQUARES>(formula.mode);
        return float_sum_kernel<Type, Terms::ELEMENTS>(formula.mode);
    } else {
        return sum_kernel<IntegerAdder<Type>>;
    }
}

Kernel kernel_for(gp_formula formula) {
    switch (formula.type) {
    case GPUPOOL_F64:
        return kernel_for_type<F64>(formula);
    case GPUPOOL_F32:
        return kernel_for_type<F32>(formula);
    case GPUPOOL_F16:
        return kernel_for_type<F16>(formula);
    case GPUPOOL_BF16:
        return kernel_for_type<BF16>(formula);
    case GPUPOOL_I32:
        return kernel_for_type<I32>(formula);
    case GPUPOOL_I64:
        return kernel_for_type<I64>(formula);
    default:
        return nullptr;
    }
}

/* Spans grow only once every block of a wave, which all run at the same time, has one. */
constexpr uint64_t span_for(uint64_t tiles, uint64_t wave) {
    const uint64_t waves = divide_up(tiles, wave * STREAMING_SPAN);
    return tiles <= LONE_BLOCK_TILES ? tiles : divide_up(tiles, wave * waves);
}

/* In a graph, a kernel follows a kernel sooner than it follows a memset. */
__global__ void clear_kernel(Scratch *scratch) {
    let_next_kernel_start();
    await_kernel_ahead();
    uint64_t *const words = reinterpret_cast<uint64_t *>(scratch);
    for (uint32_t i = threadIdx.x; i < sizeof *scratch / sizeof *words; i += BLOCK_THREADS)
        words[i] = 0;
}

/* Launches one reduction over the whole device. Scratch memory that is not known to be zero is
 * cleared first, if the blocks need it. */
cudaError_t start_single(Launch launch, bool over_link, int multiprocessors, bool scratch_is_zero,
                         void *stream) {
    const size_t element_size = gp_type_size(launch.formula.type);
    const int operands = operands_of(launch.formula);
    const uint64_t n = launch.single.n;
    if (n == 0 || n > MOST_TILES * (TILE_BYTES / operands / element_size))
        return cudaErrorInvalidValue;
    const uint64_t tiles = count_tiles(launch.single, element_size, operands);
    const uint64_t wave = over_link ? LINK_BLOCKS : resident_blocks(multiprocessors);
    launch.span = uint32_t(span_for(tiles, wave));
    const uint64_t spans = divide_up(tiles, launch.span);
    const bool clears = spans > 1 && !scratch_is_zero;
    const bool overlaps = kernels_can_overlap(clear_kernel);
    const cudaError_t error =
        clears ? start_overlapping(overlaps, clear_kernel, 1, 1, stream, launch.scratch_areas)
               : cudaSuccess;
    return error ? error
                 : start_overlapping(overlaps, kernel_for(launch.formula),
                                     over_link ? clamp(spans, 1, wave) : spans, 1, stream, launch);
}

cudaError_t load_vector_kernels() {
    constexpr gpupool_type TYPES[] = {GPUPOOL_F64,  GPUPOOL_F32, GPUPOOL_F16,
                                      GPUPOOL_BF16, GPUPOOL_I32, GPUPOOL_I64};
    /* The other operations and modes share the kernels of these. */
    constexpr gpupool_op SUMS[] = {GPUPOOL_SUM, GPUPOOL_DOT, GPUPOOL_NORM};
    constexpr gpupool_mode MODES[] = {GPUPOOL_EXACT, GPUPOOL_FAST};

    cudaError_t error = load(copy_kernel);
    if (!error)
        error = load(clear_kernel);
    for (const gpupool_type type : TYPES) {
        if (!error)
            error = load(kernel_for({GPUPOOL_MIN, type, GPUPOOL_EXACT}));
        for (const gpupool_op op : SUMS)
            for (const gpupool_mode mode : MODES)
                if (!error)
                    error = load(kernel_for({op, type, mode}));
    }
    return error;
}

} // namespace

int gp_device_load(gp_device_module kernels) {
    if (kernels == GP_VECTOR_KERNELS)
        return load_vector_kernels();
    return kernels == GP_ARRAY_KERNELS ? gp_device_load_arrays() : gp_device_load_keys();
}

int gp_device_reduce(gp_formula formula, const gp_device_reduction *reduction, bool over_link,
                     int multiprocessors, void *scratch, gp_outcome *outcome, void *stream) {
    Scratch *const areas = static_cast<Scratch *>(scratch);
    const Launch launch = {*reduction, nullptr, outcome, areas, 0, formula, gp_scalar_type(formula),
                           0};
    return start_single(launch, over_link, multiprocessors, true, stream);
}

int gp_device_reduce_flat(const gp_array_work *work, const gp_device_workspace *workspace,
                          void *stream) {
    const gpupool_output output = work->statistics.outputs[0];
    const gp_formula formula = {output.op == GPUPOOL_MEAN ? GPUPOOL_SUM : output.op,
                                work->box.types[GP_X], GPUPOOL_EXACT};
    const size_t size = gp_type_size(formula.type);
    const gp_stretch stretch = gp_box_stretch(work, 0, size, size);
    const gp_device_reduction reduction = {
        gp_step(stretch.data[GP_X], size, int64_t(stretch.begin)),
        gp_step(stretch.data[GP_Y], size, int64_t(stretch.begin)), stretch.end - stretch.begin,
        output.data, nullptr};
    Scratch *const areas =
        static_cast<Scratch *>(workspace->scratch ? workspace->scratch : workspace->memory);
    const Launch launch = {reduction, nullptr, nullptr,     areas,
                           0,         formula, output.type, stretch.first_index + stretch.begin};
    return start_single(launch, false, workspace->multiprocessors, workspace->scratch, stream);
}

int gp_device_reduce_many(gp_formula formula, const gp_device_reduction *reductions, size_t count,
                          int multiprocessors, void *scratch, gp_outcome *outcomes, void *stream) {
    const size_t element_size = gp_type_size(formula.type);
    const int operands = operands_of(formula);
    uint64_t span = longest_span(operands);
    uint64_t team_size = 1;
    if (count > 0 && reductions->n * element_size > GP_DEVICE_ONE_BLOCK_BYTES) {
        if (count > GP_DEVICE_SCRATCH_AREAS)
            return cudaErrorInvalidValue;
        uint64_t longest = 0;
        for (size_t i = 0; i < count; i++)
            longest =
                clamp(count_tiles(reductions[i], element_size, operands), longest, MOST_TILES);
        span = span_for(count * longest, resident_blocks(multiprocessors));
        team_size = divide_up(longest, span);
    }
    const Launch launch = {{},
                           reductions,
                           outcomes,
                           static_cast<Scratch *>(scratch),
                           uint32_t(span),
                           formula,
                           gp_scalar_type(formula),
                           0};
    return start(kernel_for(formula), team_size, count, stream, launch);
}

int gp_device_copy_many(const gp_device_copy *copies, size_t count, size_t longest, void *stream) {
    if (count == 0)
        return cudaSuccess;
    const uint64_t team_size = clamp(divide_up(longest, PIECE_BYTES), 1, COPY_BLOCK_BUDGET / count);
    return start(copy_kernel, count * team_size, 1, stream, copies, uint32_t(team_size));
}
