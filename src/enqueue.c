/* The public calls of an array reduction in the application's own stream, which need no pool. */
#include "array_plan.h"
#include "array_request.h"
#include "observe/check.h"
#include "observe/sized.h"
#include "place/touch.h"

enum {
    WORKSPACE_ALIGNMENT = 256
};

static size_t plan_workspace(gp_array_job_plan *plan) {
    if (plan->work.list.count > 0)
        gp_list_cut(&plan->work.list, plan->members);
    return gp_workspace_bytes(&plan->work);
}

static uint64_t group_length(const gp_array_work *work) {
    if (work->offsets || work->keys.given)
        return 0;
    return work->box.end + (work->list.each ? 0 : work->list.length);
}

gpupool_status gpupool_get_array_reduction_info(const gpupool_array_reduction *reduction,
                                                gpupool_array_reduction_info *info) {
    gpupool_array_reduction given;
    gp_array_job_plan plan;
    gpupool_status status = GP_SIZED_READ_RESERVED("reduction", reduction, &given);
    if (status != GPUPOOL_OK)
        return status;
    status = gp_array_request_read(&given, NULL, &plan);
    if (status == GPUPOOL_OK) {
        const gpupool_array_reduction_info ours = {.group_count = plan.work.box.group_count,
                                                   .group_length = group_length(&plan.work),
                                                   .workspace_bytes = plan_workspace(&plan)};
        status = gp_sized_write("info", info, &ours, sizeof ours);
    }
    gp_array_request_free(&plan);
    return status;
}

typedef struct stream_request {
    gp_stream_scope scope;
    gp_extent recent; /* the latest allocation, which the next range often shares */
    gp_place recent_place;
    gp_extent workspace;
    gp_extent status;
} stream_request;

/* Memory that a graph allocates is unknown to CUDA's query until the graph is launched. It differs
 * from pageable memory only in that the CPU cannot read it. */
static gp_location locate_address(const gp_stream_scope *scope, const void *address) {
    gp_location location = gp_runtime->locate(scope->locator, address);
    if (scope->is_capturing && location.kind == GP_PAGEABLE && !location.unmapped &&
        !gp_may_be_readable(address)) {
        location.kind = GP_DEVICE;
        location.current_access = GP_FULL_ACCESS;
    }
    return location;
}

/* An array may go on through adjacent mappings. */
static gpupool_status locate_in_stream(stream_request *self, const char *name, const void *address,
                                       size_t bytes) {
    gp_extent extent = {(uintptr_t)address, (uintptr_t)address};
    gp_place place = {GP_DEVICE, -1};
    for (bool goes_on = true; goes_on && !gp_extent_holds(extent, (uintptr_t)address, bytes);) {
        const bool is_first = extent.end == (uintptr_t)address;
        const gp_location location = locate_address(&self->scope, (const void *)extent.end);
        const bool reached = location.kind == GP_MANAGED || location.current_access != GP_NO_ACCESS;
        if (location.refusal != 0)
            return gp_fail(GPUPOOL_ERROR_CUDA, "CUDA could not say whose memory %s is (error %d)",
                           name, location.refusal);
        if (is_first && !reached)
            return gp_fail(
                GPUPOOL_ERROR_INVALID, "%s is %s, which the stream's GPU %d cannot reach", name,
                location.kind == GP_DEVICE ? "device memory" : "host memory", self->scope.device);
        if (!is_first && !(reached && location.origin == GP_FROM_MAPPING))
            break;
        place.kind = location.kind;
        place.read_only |= location.current_access == GP_READ_ACCESS;
        extent.start -= is_first ? location.offset : 0;
        extent.end += location.room == SIZE_MAX ? bytes : location.room;
        goes_on = location.origin == GP_FROM_MAPPING;
    }
    if (!gp_extent_holds(extent, (uintptr_t)address, bytes))
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "%s needs %zu bytes, but its allocation ends after %zu", name, bytes,
                       (size_t)(extent.end - (uintptr_t)address));
    self->recent = extent;
    self->recent_place = place;
    return GPUPOOL_OK;
}

static gpupool_status locate(void *user, const char *name, const void *address, size_t bytes,
                             gp_place *place) {
    stream_request *const self = user;
    const gp_extent extent = gp_extent_of(address, bytes);
    if (gp_extents_overlap(extent, self->workspace))
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s overlaps the workspace", name);
    if (gp_extents_overlap(extent, self->status))
        return gp_fail(GPUPOOL_ERROR_INVALID, "%s overlaps status", name);
    const gpupool_status status = gp_extent_holds(self->recent, extent.start, bytes)
                                      ? GPUPOOL_OK
                                      : locate_in_stream(self, name, address, bytes);
    *place = self->recent_place;
    return status;
}

static gpupool_status check_workspace(stream_request *self,
                                      const gpupool_enqueue_options *options) {
    gp_place place;
    if (!options->workspace)
        return gp_fail(GPUPOOL_ERROR_INVALID, "workspace is null");
    gpupool_status status =
        gp_check_alignment("workspace", options->workspace, WORKSPACE_ALIGNMENT);
    if (status != GPUPOOL_OK)
        return status;
    if (options->workspace_bytes > PTRDIFF_MAX)
        return gp_fail(GPUPOOL_ERROR_INVALID, "workspace_bytes overflows the address space");
    status = locate(self, "workspace", options->workspace,
                    options->workspace_bytes > 0 ? options->workspace_bytes : 1, &place);
    if (status == GPUPOOL_OK && place.kind == GP_PINNED)
        status = gp_fail(GPUPOOL_ERROR_INVALID, "workspace is host memory, not device memory");
    self->workspace = gp_extent_of(options->workspace, options->workspace_bytes);
    if (status != GPUPOOL_OK || !options->status)
        return status;
    status = gp_check_alignment("status", options->status, sizeof *options->status);
    if (status != GPUPOOL_OK)
        return status;
    status = locate(self, "status", options->status, sizeof *options->status, &place);
    self->status = gp_extent_of(options->status, sizeof *options->status);
    return status != GPUPOOL_OK ? status : gp_route_check_writable("status", place);
}

static gpupool_status enqueue(stream_request *self, const gpupool_array_reduction *given,
                              const gpupool_enqueue_options *options) {
    gp_array_job_plan plan;
    gpupool_status status =
        gp_array_request_read(given, &(gp_memory_checker){self, locate, NULL}, &plan);
    const size_t needed = status == GPUPOOL_OK ? plan_workspace(&plan) : 0;
    if (options->workspace_bytes < needed)
        status = gp_fail(GPUPOOL_ERROR_INVALID,
                         "workspace_bytes is %zu, but this reduction needs a workspace of %zu",
                         options->workspace_bytes, needed);
    plan.work.report.status = options->status;
    if (status == GPUPOOL_OK)
        status = gp_runtime->enqueue_array(&self->scope, &plan.work, options->workspace);
    gp_array_request_free(&plan);
    return status;
}

gpupool_status gpupool_enqueue_reduce_array(const gpupool_array_reduction *reduction,
                                            const gpupool_enqueue_options *options) {
    gpupool_array_reduction given;
    gpupool_enqueue_options where;
    gpupool_status status = GP_SIZED_READ_RESERVED("reduction", reduction, &given);
    if (status == GPUPOOL_OK)
        status = gp_sized_read("options", options, &where, sizeof where);
    if (status != GPUPOOL_OK)
        return status;
    if (given.route != GPUPOOL_ROUTE_AUTO || given.on != 0 || given.after_stream)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "route, on and after_stream are for jobs, and must be zero in a stream");
    if (given.keys && given.array_count > 1)
        return gp_fail(GPUPOOL_ERROR_INVALID,
                       "array_count is set with keys, but only a job takes such a list");
    if (!gp_runtime)
        return gp_fail(GPUPOOL_ERROR_NO_DEVICE, "gpupool was built without CUDA");
    stream_request self = {0};
    status = gp_runtime->enter_stream(where.stream, &self.scope);
    if (status == GPUPOOL_OK)
        status = check_workspace(&self, &where);
    if (status == GPUPOOL_OK)
        status = enqueue(&self, &given, &where);
    gp_runtime->leave_stream(&self.scope);
    return status;
}
