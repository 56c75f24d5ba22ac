/* Chooses the kernels of an array reduction, and launches them as its plan says. */
#include "columns.cuh"
#include "exact.cuh"
#include "grid.cuh"

#include <initializer_list>

namespace {

using Kernel = void (*)(ArrayLaunch);

/* What decides the kernel of the estimates. */
struct Choice {
    uint32_t type_bit; /* as in gp_list */
    uint32_t needs;
    bool gives_doubles;
    bool several_columns;
};

/* Null means that there is no kernel for several columns: their sums would not fit the registers.
 */
template <class Reader, class Sum, uint32_t Needs> Kernel kernel_of(Choice choice) {
    using Target = Estimator<Reader, Sum, Needs>;
    if (!choice.several_columns)
        return estimate_kernel<Target>;
    if constexpr (Reader::IS_TUNED && std::is_same_v<Sum, UsualSum<Reader>> &&
                  Needs != GP_NEEDS_PRODUCTS && Needs != EVERYTHING)
        return columns_kernel<Target>;
    else
        return nullptr;
}

/* The kernel for the least of six sets of needs that covers those given. */
template <class Reader, class Sum = UsualSum<Reader>> Kernel kernel_for_needs(Choice choice) {
    const uint32_t needs = choice.needs;
    if (needs & GP_NEEDS_PRODUCTS)
        return kernel_of<Reader, Sum, GP_NEEDS_PRODUCTS>(choice);
    if (!(needs & ~uint32_t(GP_NEEDS_ANY_SUM)))
        return kernel_of<Reader, Sum, GP_NEEDS_SUM>(choice);
    if constexpr (Reader::IS_TUNED) {
        if (needs == GP_NEEDS_SQUARES)
            return kernel_of<Reader, Sum, GP_NEEDS_SQUARES>(choice);
        if (needs == MOMENTS)
            return kernel_of<Reader, Sum, MOMENTS>(choice);
        if (needs == GP_NEEDS_LEAST || needs == GP_NEEDS_GREATEST)
            return kernel_of<Reader, UsualSum<Reader>, GP_NEEDS_GREATEST>(choice);
    }
    return kernel_of<Reader, Sum, EVERYTHING>(choice);
}

/* One double would seldom settle a double's worth of a sum of floats. */
Kernel estimate_kernel_for(Choice choice) {
    switch (choice.type_bit) {
    case 1u << GPUPOOL_F64:
        return kernel_for_needs<F64Reader>(choice);
    case 1u << GPUPOOL_F32:
        return choice.gives_doubles ? kernel_for_needs<F32Reader, PairSum>(choice)
                                    : kernel_for_needs<F32Reader>(choice);
    case 1u << GPUPOOL_F16:
        return kernel_for_needs<F16Reader>(choice);
    case 1u << GPUPOOL_BF16:
        return kernel_for_needs<BF16Reader>(choice);
    default:
        return kernel_for_needs<GeneralReader>(choice);
    }
}

/* Sums are the commonest case, and a kernel without the other statistics merges them sooner. */
Kernel merge_kernel_for(uint32_t needs) {
    return needs & ~uint32_t(GP_NEEDS_ANY_SUM) ? merge_kernel<EVERYTHING>
                                               : merge_kernel<GP_NEEDS_SUM>;
}

template <class Reader> Kernel tuned_exact_kernel(uint32_t needs) {
    return needs == GP_NEEDS_SUM ? exact_kernel<Reader, true> : exact_kernel<Reader, false>;
}

Kernel exact_kernel_for(uint32_t types, uint32_t needs) {
    if (types == 1u << GPUPOOL_F64)
        return tuned_exact_kernel<F64Reader>(needs);
    return types == 1u << GPUPOOL_F32 ? tuned_exact_kernel<F32Reader>(needs)
                                      : exact_kernel<GeneralReader, false>;
}

Choice choose(const gp_statistics &statistics, uint32_t type_bit, bool several_columns) {
    Choice choice = {type_bit, statistics.needs, false, several_columns};
    for (int i = 0; i < statistics.count; i++) {
        const gpupool_output output = statistics.outputs[i];
        choice.gives_doubles |= output.type == GPUPOOL_F64 &&
                                (gp_statistic_of(output.op).needs & ~uint32_t(GP_NEEDS_WINNERS));
    }
    return choice;
}

/* The gp_type_bit of each of a pass's arrays. */
uint32_t types_of(const gp_array_work &pass) {
    const gpupool_type *const types = pass.box.types;
    const bool has_y = pass.statistics.needs & GP_NEEDS_PRODUCTS;
    return pass.list.count > 0 ? pass.list.types
                               : gp_type_bit(types[GP_X], types[has_y ? GP_Y : GP_X]);
}

/* The kernel for the moments of several columns keeps fewer blocks running. Only short elements or
 * short columns gain more than that costs. */
bool takes_several_columns(const gp_array_work &pass) {
    constexpr uint64_t LONGEST_SHORT_COLUMN = 64;
    const size_t size = gp_type_size(pass.box.types[GP_X]);
    if (pass.statistics.needs == MOMENTS && size >= sizeof(float) &&
        pass.box.end - pass.box.begin > LONGEST_SHORT_COLUMN)
        return false;
    const uintptr_t first = uintptr_t(pass.box.data[GP_X]) + pass.box.first_group * size;
    return gp_has_adjacent_columns(&pass) && !pass.statistics.has_state &&
           first % (gp_columns_per_thread(size) * size) == 0 &&
           estimate_kernel_for(choose(pass.statistics, types_of(pass), true));
}

/* A list has one launch of estimates for each of its types. */
cudaError_t start_bundles(ArrayLaunch launch, int multiprocessors, void *stream) {
    const gp_array_work &work = launch.work;
    const gp_array_plan &plan = launch.plan;
    const bool estimates = !work.statistics.has_state;
    const Kernel merge = merge_kernel_for(work.statistics.needs);
    const bool overlaps = kernels_can_overlap(merge);
    const uint64_t blocks =
        divide_up(work.list.count > 0 ? work.list.part_count : work.box.group_count,
                  gp_team_count(plan.part_walk) * plan.columns);
    cudaError_t error = cudaSuccess;
    for (uint32_t types = types_of(work); estimates && types && !error; types &= types - 1) {
        launch.types = types & -types;
        error = start_overlapping(
            overlaps, estimate_kernel_for(choose(work.statistics, launch.types, plan.columns > 1)),
            blocks, plan.parts, stream, launch);
    }
    if (plan.merges && !error)
        error = start_overlapping(overlaps, merge, plan.bundles, 1, stream, launch);
    if (!estimates && !plan.merges)
        launch.verdicts = nullptr;
    const uint64_t items = uint64_t(plan.bundles) * plan.exact_parts;
    return error ? error
                 : start_overlapping(overlaps,
                                     exact_kernel_for(types_of(work), work.statistics.needs),
                                     clamp(items, 1, uint64_t(multiprocessors) * EXACT_BLOCKS), 1,
                                     stream, launch);
}

cudaError_t start_pass(const gp_array_work &pass, const gp_array_plan &plan,
                       const gp_device_workspace &workspace, void *stream) {
    char *const memory = static_cast<char *>(workspace.memory);
    const uint64_t groups = pass.box.group_count;
    const uint64_t most = uint64_t(plan.bundles) * plan.bundle_size;
    cudaError_t error = cudaSuccess;
    for (uint64_t first = 0; first < groups && !error; first += most) {
        ArrayLaunch launch = {pass,
                              plan,
                              0,
                              reinterpret_cast<Verdict *>(memory),
                              reinterpret_cast<gp_estimate *>(memory + plan.estimates_at),
                              reinterpret_cast<ExactArea *>(memory + plan.areas_at)};
        gp_work_narrow(&launch.work, first, clamp(groups - first, 0, most));
        launch.plan.bundles = uint32_t(divide_up(launch.work.box.group_count, plan.bundle_size));
        error = start_bundles(launch, workspace.multiprocessors, stream);
    }
    return error;
}

/* ---- Bringing a list to the device ---- */

/* A graph keeps a launch's arguments, so a list that travels in them can be captured. */
struct Parcel {
    uint64_t words[500];
};

__global__ void unpack_kernel(uint64_t *to, uint32_t count, const __grid_constant__ Parcel parcel) {
    for (uint32_t i = threadIdx.x; i < count; i += BLOCK_THREADS)
        to[i] = parcel.words[i];
}

__global__ void fetch_kernel(uint64_t *to, uint32_t count, const uint64_t *from) {
    const uint32_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (i < count)
        to[i] = from[i];
}

cudaError_t upload(void *destination, const void *source, size_t bytes, bool is_pinned,
                   void *stream) {
    uint64_t *const to = static_cast<uint64_t *>(destination);
    const uint64_t *const from = static_cast<const uint64_t *>(source);
    const uint32_t count = uint32_t(bytes / sizeof *from);
    if (is_pinned)
        return start(fetch_kernel, divide_up(count, BLOCK_THREADS), 1, stream, to, count, from);
    Parcel parcel = {};
    cudaError_t error = cudaSuccess;
    for (uint32_t done = 0, length = 0; done < count && !error; done += length) {
        length = uint32_t(clamp(count - done, 0, sizeof parcel / sizeof *from));
        memcpy(&parcel, from + done, length * sizeof *from);
        error = start(unpack_kernel, 1, 1, stream, to + done, length, parcel);
    }
    return error;
}

/* ---- Gathering ---- */

__global__ void gather_kernel(const __grid_constant__ gp_box box, int operand, void *to) {
    const uint64_t cell = uint64_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
    const uint64_t length = box.end - box.begin;
    if (cell >= length * box.group_count)
        return;
    const bool columns = gp_box_has_columns(&box);
    const uint64_t group = columns ? cell % box.group_count : cell / length;
    const uint64_t position = columns ? cell / box.group_count : cell % length;
    const gp_distance across = gp_distance_to(&box.kept, 0, box.first_group + group);
    const gp_distance along = gp_distance_to(&box.reduced, 0, box.begin + position);
    const int64_t offset =
        operand == GP_X ? across.of[GP_X] + along.of[GP_X] : across.of[GP_Y] + along.of[GP_Y];
    const size_t size = gp_type_size(box.types[operand]);
    gp_store_bits(size, to, cell, gp_load_bits(size, box.data[operand], offset));
}

} // namespace

int gp_device_load_arrays(void) {
    constexpr uint32_t NEEDS[] = {GP_NEEDS_SUM, GP_NEEDS_PRODUCTS, GP_NEEDS_SQUARES,
                                  MOMENTS,      GP_NEEDS_GREATEST, EVERYTHING};
    const cudaError_t others[] = {load(merge_kernel<GP_NEEDS_SUM>), load(merge_kernel<EVERYTHING>),
                                  load(unpack_kernel), load(fetch_kernel), load(gather_kernel)};
    cudaError_t error = cudaSuccess;
    for (const cudaError_t other : others)
        error = error ? error : other;
    /* The first type after the tuned ones stands for all the rest. */
    for (uint32_t type_bit = 1; type_bit <= 2u << GPUPOOL_BF16 && !error; type_bit *= 2) {
        for (const uint32_t needs : {uint32_t(GP_NEEDS_SUM), EVERYTHING})
            error = error ? error : load(exact_kernel_for(type_bit, needs));
        for (const uint32_t needs : NEEDS)
            for (int flags = 0; flags < 4 && !error; flags++)
                if (const Kernel kernel =
                        estimate_kernel_for({type_bit, needs, flags % 2 == 1, flags >= 2}))
                    error = load(kernel);
    }
    return error;
}

int gp_device_reduce_array(const gp_array_work *work, const gp_device_workspace *workspace,
                           void *stream) {
    if (work->keys.given)
        return gp_device_reduce_by_key(work, workspace, stream);
    if (gp_work_is_flat(work))
        return gp_device_reduce_flat(work, workspace, stream);
    const gp_array_plan plan = gp_plan_array(work, false);
    const gp_list &list = work->list;
    gp_member *const members =
        reinterpret_cast<gp_member *>(static_cast<char *>(workspace->memory) + plan.list_at);
    gp_axes *const layouts = reinterpret_cast<gp_axes *>(members + list.count);
    cudaError_t error = upload(members, list.members, list.count * sizeof *members,
                               workspace->list_is_pinned, stream);
    if (!error)
        error = upload(layouts, list.layouts, list.layout_count * sizeof *layouts,
                       workspace->list_is_pinned, stream);
    gp_array_work pass = *work;
    pass.list.members = members;
    pass.list.layouts = layouts;
    for (int i = 0; i < GP_PASS_COUNT && !error; i++) {
        pass.statistics = gp_statistics_of_pass(&work->statistics, i);
        if (pass.statistics.count > 0)
            error = start_pass(pass, takes_several_columns(pass) ? gp_plan_array(work, true) : plan,
                               *workspace, stream);
    }
    return error;
}

int gp_device_gather(const gp_gather *gather, void *stream) {
    const gp_box &box = *gather->box;
    return start(gather_kernel, divide_up((box.end - box.begin) * box.group_count, BLOCK_THREADS),
                 1, stream, box, gather->operand, gather->to);
}
