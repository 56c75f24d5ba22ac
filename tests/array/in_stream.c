/* What is special to the call in the application's stream. The other files check its results. */
#include "keyed.h"
#include "trial.h"

#if TEST_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

static placement in_stream(void) {
    placement where = all_in(TEST_DEVICE);
    where.call = IN_STREAM;
    return where;
}

static problem moments(view x, uint32_t axes) {
    problem self = problem_of(x, axes);
    self.data = PATTERN_MIXED;
    problem_ask(&self, GPUPOOL_MEAN, GPUPOOL_F32);
    problem_ask(&self, GPUPOOL_VARIANCE, GPUPOOL_F64);
    problem_build(&self);
    return self;
}

static void check_outputs(const trial *self) {
    answers expected = solve(self->source);
    trial_check(self, &expected, GPUPOOL_OK);
    answers_destroy(&expected);
}

TEST(the_query_needs_no_pool_and_no_data, ON_HOST) {
    const gpupool_array x = {.type = GPUPOOL_F32, .rank = 3, .shape = {4, 5, 6}};
    const gpupool_output output = {.op = GPUPOOL_SUM, .type = GPUPOOL_F32};
    gpupool_array_reduction *reduction =
        GPUPOOL_ARRAY_REDUCTION(.x = &x, .axes = GPUPOOL_AXIS(0) | GPUPOOL_AXIS(2),
                                .outputs = &output, .output_count = 1);
    gpupool_array_reduction_info *info = GPUPOOL_ARRAY_REDUCTION_INFO();
    assert_ok(gpupool_get_array_reduction_info(reduction, info));
    assert_int_equal(info->group_count, 5);
    assert_int_equal(info->group_length, 24);
    reduction->axes = GPUPOOL_AXIS(3);
    assert_error(gpupool_get_array_reduction_info(reduction, info), GPUPOOL_ERROR_INVALID, "axes");
}

TEST(the_workspace_does_not_grow_with_the_input, ON_HOST) {
    const gpupool_output output = {.op = GPUPOOL_VARIANCE, .type = GPUPOOL_F64};
    for (int turn = 0; turn <= 2 * 40 + 1; turn++) {
        const int64_t rows = INT64_C(1) << turn / 2;
        const gpupool_array x = {.rank = 2, .shape = {rows, (INT64_C(1) << 40) / rows}};
        gpupool_array_reduction_info *info = GPUPOOL_ARRAY_REDUCTION_INFO();
        assert_ok(gpupool_get_array_reduction_info(
            GPUPOOL_ARRAY_REDUCTION(.x = &x, .axes = GPUPOOL_AXIS(turn % 2), .outputs = &output,
                                    .output_count = 1),
            info));
        assert_in_range(info->workspace_bytes, 1, 64 << 20);
    }
}

TEST(calls_queue_behind_a_held_kernel_and_share_a_workspace, ON_ONE_GPU) {
    gpupool *pool = test_pool(NULL);
    problem sources[] = {moments(matrix(GPUPOOL_F64, 3, 40000), GPUPOOL_AXIS(1)),
                         moments(matrix(GPUPOOL_F32, 3000, 40), GPUPOOL_AXIS(0)),
                         moments(matrix(GPUPOOL_BF16, 3000, 9), GPUPOOL_AXIS(1))};
    trial trials[COUNT(sources)];
    const gpupool_enqueue_options *shared = &trials[0].stream;
    for (size_t i = 0; i < COUNT(sources); i++) {
        trial_begin(&trials[i], pool, &sources[i], in_stream());
        /* CUDA may wait for the device when it loads a kernel at its first launch. */
        assert_ok(trial_run(&trials[i]));
        trial_refresh(&trials[i]);
        if (trials[i].stream.workspace_bytes > shared->workspace_bytes)
            shared = &trials[i].stream;
    }
    test_gate *gate = test_gate_create();
    assert_int_equal(test_enqueue_hold(shared->stream, gate), 0);
    for (size_t i = 0; i < 2 * COUNT(sources); i++)
        assert_ok(gpupool_enqueue_reduce_array(&trials[i % COUNT(sources)].reduction, shared));
    trial_check_untouched(&trials[0]);
    test_gate_open(gate);
    assert_int_equal(test_stream_wait(shared->stream), 0);
    assert_int_equal(test_counters(pool, 0).jobs, 0);
    for (size_t i = 0; i < COUNT(sources); i++) {
        check_outputs(&trials[i]);
        trial_end(&trials[i]);
        problem_destroy(&sources[i]);
    }
    test_gate_destroy(gate);
    assert_ok(gpupool_destroy(pool));
}

TEST(success_leaves_the_status_word_alone_and_the_word_is_optional, ON_ONE_GPU) {
    gpupool *pool = test_pool(NULL);
    problem source = problem_of(matrix(GPUPOOL_I64, 50, 3), GPUPOOL_AXIS(1));
    source.data = PATTERN_EXTREME;
    problem_ask(&source, GPUPOOL_SUM, GPUPOOL_I64);
    problem_build(&source);
    trial self;
    trial_begin(&self, pool, &source, in_stream());
    gpupool_enqueue_options unwatched = self.stream;
    unwatched.status = NULL;
    assert_ok(gpupool_enqueue_reduce_array(&self.reduction, &unwatched));
    assert_status(trial_run(&self), GPUPOOL_ERROR_OVERFLOW);
    source.data = PATTERN_NORMAL;
    problem_build(&source);
    trial_refresh(&self);
    assert_status(trial_run(&self), GPUPOOL_ERROR_OVERFLOW);
    check_outputs(&self);
    trial_end(&self);
    problem_destroy(&source);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_null_stream_is_the_legacy_one, ON_ONE_GPU) {
    gpupool *pool = test_pool(NULL);
    problem source = moments(matrix(GPUPOOL_F32, 30, 400), GPUPOOL_AXIS(1));
    trial self;
    trial_begin(&self, pool, &source, in_stream());
    gpupool_enqueue_options legacy = self.stream;
    legacy.stream = NULL;
    assert_ok(gpupool_enqueue_reduce_array(&self.reduction, &legacy));
    assert_int_equal(test_stream_wait(test_legacy_stream(0)), 0);
    check_outputs(&self);
    trial_end(&self);
    problem_destroy(&source);
    assert_ok(gpupool_destroy(pool));
}

TEST(a_bad_workspace_or_status_or_a_route_is_refused, ON_ONE_GPU) {
    gpupool *pool = test_pool(NULL);
    problem source = moments(matrix(GPUPOOL_F32, 30, 400), GPUPOOL_AXIS(1));
    trial self;
    trial_begin(&self, pool, &source, in_stream());
    gpupool_enqueue_options bad[] = {self.stream, self.stream, self.stream};
    bad[0].workspace = NULL;
    bad[1].workspace = (char *)self.stream.workspace + 8;
    bad[2].workspace_bytes--;
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_error(gpupool_enqueue_reduce_array(&self.reduction, &bad[i]), GPUPOOL_ERROR_INVALID,
                     "workspace");
    }
    gpupool_enqueue_options shared = self.stream;
    shared.status = self.outputs[0].data;
    assert_error(gpupool_enqueue_reduce_array(&self.reduction, &shared), GPUPOOL_ERROR_INVALID,
                 "outputs[0] overlaps status");
    assert_status(gpupool_enqueue_reduce_array(&self.reduction, NULL), GPUPOOL_ERROR_INVALID);
    self.reduction.route = GPUPOOL_ROUTE_HOST;
    assert_error(trial_run(&self), GPUPOOL_ERROR_INVALID, "route");
    trial_check_untouched(&self);
    trial_end(&self);
    problem_destroy(&source);
    assert_ok(gpupool_destroy(pool));
}

#if TEST_HAS_CUDA

/* The graph allocates the workspace, fills an input of its own with bytes of 0x3f, and sums it. The
 * input is larger than one of the mappings that CUDA makes for a graph. */
TEST(a_capture_takes_the_graphs_own_memory_but_no_pageable_memory, ON_ONE_GPU) {
    enum {
        LENGTH = 1 << 24
    };
    gpupool *pool = test_pool(NULL);
    const float pageable[4] = {0};
    double *sum = test_alloc(pool, TEST_PINNED, 0, sizeof *sum);
    const gpupool_output output = {GPUPOOL_SUM, GPUPOOL_F64, sum};
    gpupool_array x = {pageable, GPUPOOL_F32, 1, {COUNT(pageable)}};
    const gpupool_array_reduction *reduction =
        GPUPOOL_ARRAY_REDUCTION(.x = &x, .outputs = &output, .output_count = 1);
    gpupool_enqueue_options *options = GPUPOOL_ENQUEUE_OPTIONS(.workspace_bytes = 1 << 20);
    cudaStream_t stream = NULL;
    cudaGraph_t graph = NULL;
    void *input = NULL;
    assert_int_equal(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    options->stream = stream;
    assert_int_equal(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    assert_int_equal(cudaMallocAsync(&options->workspace, options->workspace_bytes, stream),
                     cudaSuccess);
    assert_int_equal(cudaMallocAsync(&input, LENGTH * sizeof(float), stream), cudaSuccess);
    assert_int_equal(cudaMemsetAsync(input, 0x3f, LENGTH * sizeof(float), stream), cudaSuccess);
    assert_error(gpupool_enqueue_reduce_array(reduction, options), GPUPOOL_ERROR_INVALID,
                 "x is host memory");
    x = (gpupool_array){input, GPUPOOL_F32, 1, {LENGTH}};
    assert_ok(gpupool_enqueue_reduce_array(reduction, options));
    assert_int_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess);
#if !TEST_HAS_STANDIN
    const double wanted = 0x1.7e7e7ep-1 * LENGTH;
    cudaGraphExec_t executable = NULL;
    assert_int_equal(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
    assert_int_equal(cudaGraphLaunch(executable, stream), cudaSuccess);
    assert_int_equal(test_stream_wait(stream), 0);
    assert_true(*sum == wanted);
    *sum = 0;
    assert_ok(gpupool_reduce_array(pool, reduction, NULL));
    assert_true(*sum == wanted);
    assert_int_equal(cudaGraphExecDestroy(executable), cudaSuccess);
#endif
    assert_int_equal(cudaFreeAsync(input, stream), cudaSuccess);
    assert_int_equal(cudaFreeAsync(options->workspace, stream), cudaSuccess);
    assert_int_equal(test_stream_wait(stream), 0);
    assert_int_equal(cudaGraphDestroy(graph), cudaSuccess);
    assert_int_equal(cudaStreamDestroy(stream), cudaSuccess);
    assert_ok(gpupool_destroy(pool));
}

#endif

#if TEST_HAS_CUDA && !TEST_HAS_STANDIN

static void check_replays(gpupool *pool, problem source) {
    problem_ask(&source, GPUPOOL_SUM, GPUPOOL_F32);
    problem_ask(&source, source.keys.views ? GPUPOOL_MEAN : GPUPOOL_STDDEV, GPUPOOL_F64);
    problem_build(&source);
    trial self;
    trial_begin(&self, pool, &source, in_stream());
    cudaStream_t stream = self.stream.stream;
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    assert_int_equal(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    assert_ok(gpupool_enqueue_reduce_array(&self.reduction, &self.stream));
    assert_int_equal(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    assert_int_equal(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
    trial_check_untouched(&self);
    /* The graph must hold its own copy of the description. */
    for (size_t i = 0; i < view_count(&source); i++)
        self.x[i] = (gpupool_array){0};
    for (source.seed = 0; source.seed < 12; source.seed += 4) {
        source.data = source.seed == 4 ? PATTERN_SUM_TIE : PATTERN_NORMAL;
        if (source.offsets)
            source.offsets[1] += 1000;
        for (int64_t row = 0; source.keys.views && row < 300; row++)
            source.key_values[row] = (int64_t)source.seed;
        problem_build(&source);
        trial_refresh(&self);
        assert_int_equal(cudaGraphLaunch(executable, stream), cudaSuccess);
        assert_int_equal(test_stream_wait(stream), 0);
        check_outputs(&self);
    }
    assert_int_equal(cudaGraphExecDestroy(executable), cudaSuccess);
    assert_int_equal(cudaGraphDestroy(graph), cudaSuccess);
    trial_end(&self);
    problem_destroy(&source);
}

TEST(a_captured_graph_is_replayed_on_new_data, ON_REAL_GPU) {
    gpupool *pool = test_pool(NULL);
    check_replays(pool, problem_of(vector(GPUPOOL_F64, 300000), 0));
    check_replays(pool, problem_of(matrix(GPUPOOL_F32, 2000, 32), GPUPOOL_AXIS(1)));
    check_replays(pool, problem_of(matrix(GPUPOOL_F32, 2000, 32), GPUPOOL_AXIS(0)));
    problem ragged = problem_of(vector(GPUPOOL_F32, 100000), 0);
    ragged.offset_type = GPUPOOL_I32;
    ragged.offset_count = 3;
    ragged.offsets = test_zeroed(ragged.offset_count, sizeof *ragged.offsets);
    ragged.offsets[2] = 100000;
    check_replays(pool, ragged);
    const problem list = problem_of_list(300, false);
    for (int64_t i = 0; i < list.array_count; i++)
        list.x.views[i] = vector(i % 2 ? GPUPOOL_BF16 : GPUPOOL_F32, i);
    check_replays(pool, list);
    for (int64_t columns = 1; columns <= 64; columns *= 64) {
        problem keyed = problem_of(matrix(GPUPOOL_F32, 5000, columns), 0);
        problem_add_keys(&keyed, GPUPOOL_I64, 300, KEYS_SKEWED);
        check_replays(pool, keyed);
    }
    assert_ok(gpupool_destroy(pool));
}

#endif
