/* poolbench reduce: one exact reduction of the user's own files. */
#include "core/bench.h"
#include "input/array_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    ON_AUTO,
    ON_GPU,
    ON_HOST
};

static const char *const PLACES[] = {
    [ON_AUTO] = "auto", [ON_GPU] = "gpu", [ON_HOST] = "host", NULL};

static const char *const OPERATIONS[] = {
    [GPUPOOL_SUM] = "sum",       [GPUPOOL_ASUM] = "asum",     [GPUPOOL_DOT] = "dot",
    [GPUPOOL_NORM] = "norm",     [GPUPOOL_MIN] = "min",       [GPUPOOL_MAX] = "max",
    [GPUPOOL_ARGMIN] = "argmin", [GPUPOOL_ARGMAX] = "argmax", NULL,
};

static struct {
    int op;
    int place;
    int type;
} asked;

typedef struct reduction_job {
    array_file files[2];
    size_t file_count;
    gpupool_result result;
    double seconds;
} reduction_job;

static bool is_integer(gpupool_type type) {
    return type == GPUPOOL_I32 || type == GPUPOOL_I64;
}

static bool picks_element(void) {
    return asked.op >= GPUPOOL_MIN;
}

static bool check_usage(bench_run *run) {
    const run_settings *settings = run_get_settings(run);
    if (asked.op < 0)
        return run_reject(run, "choose --op sum, asum, dot, norm, min, max, argmin or argmax");
    if (asked.op == GPUPOOL_DOT && settings->operand_count != 2)
        return run_reject(run, "--op dot needs two files");
    if (asked.op != GPUPOOL_DOT && settings->operand_count != 1)
        return run_reject(run, "--op %s takes one file; only dot takes two", OPERATIONS[asked.op]);
    if (settings->operand_count == 2 && strcmp(settings->operands[0], "-") == 0 &&
        strcmp(settings->operands[1], "-") == 0)
        return run_reject(run, "only one of the two files can be standard input");
    return true;
}

static const char *length_text(bench_run *run, const array_file *file) {
    if (file->counted)
        return run_format(run, "%" PRIu64, file->header.count);
    return run_format(run, "at least %" PRIu64, file->position);
}

static bool reject_lengths(bench_run *run, const array_file *x, const array_file *y) {
    return run_reject(run, "the lengths differ: %s has %s elements and %s has %s", x->path,
                      length_text(run, x), y->path, length_text(run, y));
}

static bool check_arrays(bench_run *run, const reduction_job *job) {
    const array_file *x = &job->files[0];
    const array_file *y = &job->files[job->file_count - 1];
    if (x->header.type != y->header.type)
        return run_reject(run, "the types differ: %s holds %s and %s holds %s", x->path,
                          TYPE_NAMES[x->header.type], y->path, TYPE_NAMES[y->header.type]);
    if (x->counted && y->counted && x->header.count != y->header.count)
        return reject_lengths(run, x, y);
    if (is_integer(x->header.type) && asked.op != GPUPOOL_SUM && !picks_element())
        return run_reject(run, "%s holds integers (%s), and --op %s needs a floating type", x->path,
                          TYPE_NAMES[x->header.type], OPERATIONS[asked.op]);
    return true;
}

/* An exact sum is the same in any order, and so is a dot of arrays that are laid out alike. Even
 * min and max depend on it, as the first of -0 and +0 wins. */
static bool order_matters(const reduction_job *job) {
    const npy_header *x = &job->files[0].header;
    const npy_header *y = &job->files[job->file_count - 1].header;
    return picks_element() || x->fortran_order != y->fortran_order || x->rank != y->rank ||
           memcmp(x->shape, y->shape, sizeof x->shape) != 0;
}

static bool open_arrays(bench_run *run, reduction_job *job) {
    for (size_t i = 0; i < job->file_count; i++)
        if (!array_open(run, run_get_settings(run)->operands[i], asked.type, &job->files[i]))
            return false;
    if (!check_arrays(run, job))
        return false;
    for (size_t i = 0; i < job->file_count && order_matters(job); i++)
        if (!array_flatten(run, &job->files[i]))
            return false;
    return true;
}

static bool next_piece(bench_run *run, reduction_job *job, gpupool_reduction *piece) {
    array_file *x = &job->files[0];
    array_file *y = &job->files[job->file_count - 1];
    const size_t capacity =
        array_is_direct(x) && array_is_direct(y) ? SIZE_MAX : ARRAY_PIECE_ELEMENTS;
    size_t y_count = 0;
    piece->first_index = x->position;
    if (!array_next(run, x, capacity, &piece->x, &piece->n))
        return false;
    if (x == y)
        return true;
    return array_next(run, y, capacity, &piece->y, &y_count) &&
           (y_count == piece->n || reject_lengths(run, x, y));
}

static bool round_total(bench_run *run, const gpupool_partial *total, reduction_job *job) {
    const gpupool_route route = job->result.route;
    const gpupool_status status = gpupool_partial_round(total, &job->result);
    job->result.route = route;
    if (status == GPUPOOL_ERROR_EMPTY)
        return run_reject(run, "%s: the array is empty, so it has no %s", job->files[0].path,
                          OPERATIONS[asked.op]);
    if (status == GPUPOOL_ERROR_OVERFLOW)
        return run_reject(run, "%s: overflow: the sum does not fit 64 bits", job->files[0].path);
    return run_check(run, status);
}

static bool reduce_pieces(bench_run *run, gpupool *pool, reduction_job *job) {
    static const gpupool_route routes[] = {[ON_AUTO] = GPUPOOL_ROUTE_AUTO,
                                           [ON_GPU] = GPUPOOL_ROUTE_GPU,
                                           [ON_HOST] = GPUPOOL_ROUTE_HOST};
    gpupool_partial total = {0};
    gpupool_partial part;
    gpupool_reduction *piece =
        GPUPOOL_REDUCTION(.op = (gpupool_op)asked.op, .type = job->files[0].header.type,
                          .route = routes[asked.place], .partial = &part);
    /* Only a result tells the route, but asking for one would fail a piece whose integers overflow
     * on their own, or an empty one. */
    const bool may_overflow = piece->type == GPUPOOL_I64 && piece->op == GPUPOOL_SUM;
    job->result.route = piece->route;

    const double start = wall_seconds();
    do {
        run_progress(run, "%s after %" PRIu64 " elements", OPERATIONS[asked.op],
                     job->files[0].position);
        if (!next_piece(run, job, piece))
            return false;
        if (piece->n == 0 && piece->first_index > 0)
            break;
        gpupool_result *route = may_overflow || piece->n == 0 ? NULL : &job->result;
        if (!run_check(run, gpupool_reduce(pool, piece, route)) ||
            !run_check(run, gpupool_partial_merge(&total, &part)))
            return false;
    } while (piece->n > 0);
    job->seconds = wall_seconds() - start;
    return round_total(run, &total, job);
}

static const char *hex_text(bench_run *run, double value) {
    return isnan(value) ? "nan" : run_format(run, "%a", value);
}

static const char *value_in_words(bench_run *run, const reduction_job *job) {
    const double value = job->result.value;
    if (is_integer(job->files[0].header.type))
        return run_format(run, "%" PRId64, job->result.integer);
    return isfinite(value) ? run_quantity(run, value, UNIT_EXACT) : hex_text(run, value);
}

static void set_answer(bench_run *run, result_row *row, const reduction_job *job) {
    static const char *const route_names[] = {[GPUPOOL_ROUTE_AUTO] = NULL,
                                              [GPUPOOL_ROUTE_CALLER] = "caller",
                                              [GPUPOOL_ROUTE_HOST] = "host",
                                              [GPUPOOL_ROUTE_GPU] = "gpu"};
    const array_file *x = &job->files[0];
    row_text(row, "op", OPERATIONS[asked.op]);
    row_text(row, "type", TYPE_NAMES[x->header.type]);
    row_integer(row, "n", (int64_t)x->position);
    if (is_integer(x->header.type))
        row_integer(row, "value", job->result.integer);
    else
        row_number(row, "value", job->result.value);
    row_text(row, "hex", hex_text(run, job->result.value));
    if (asked.op == GPUPOOL_ARGMIN || asked.op == GPUPOOL_ARGMAX)
        row_integer(row, "index", (int64_t)job->result.index);
    row_text(row, "route", route_names[job->result.route]);
    row_number(row, "seconds", job->seconds);
    row_text(row, "x", x->path);
    row_text(row, "y", job->files[1].path);
}

static void add_answer(bench_run *run, const reduction_job *job) {
    static const table_column columns[] = {
        {"op", "op", UNIT_NONE, COLUMN_KEY},
        {"type", "type"},
        {"n", "elements"},
        {"value", "value", UNIT_EXACT},
        {"hex", "hex"},
        {"index", "index"},
        {"route", "ran on"},
        {"seconds", "time", UNIT_SECONDS},
        {"x", NULL, UNIT_NONE, COLUMN_KEY},
        {"y", NULL, UNIT_NONE, COLUMN_KEY},
        {NULL},
    };
    set_answer(run, result_fields(run), job);
    set_answer(run, table_add_row(result_add_table(run, "rows", "Result", columns)), job);

    const char *files = job->files[0].path;
    if (job->file_count == 2)
        files = run_format(run, "%s and %s", files, job->files[1].path);
    if (asked.op == GPUPOOL_ARGMIN || asked.op == GPUPOOL_ARGMAX)
        result_verdict(run, "The %s of %s is %" PRIu64 ", where the value is %s.",
                       OPERATIONS[asked.op], files, job->result.index, value_in_words(run, job));
    else
        result_verdict(run, "The %s of %s is %s.", OPERATIONS[asked.op], files,
                       value_in_words(run, job));
    for (size_t i = 0; i < job->file_count; i++)
        if (job->files[i].has_trailer)
            result_left_out(run, "The bytes that follow the first array in %s.",
                            job->files[i].path);
}

static bool run_reduce(bench_run *run) {
    static const gpupool_gpu_use uses[] = {[ON_AUTO] = GPUPOOL_GPUS_AUTO,
                                           [ON_GPU] = GPUPOOL_GPUS_REQUIRED,
                                           [ON_HOST] = GPUPOOL_GPUS_NONE};
    reduction_job *job = run_allocate(run, 1, sizeof *job);
    job->file_count = (size_t)run_get_settings(run)->operand_count;

    /* The files come first: a slip in them should not wait for CUDA to start. */
    gpupool *pool = NULL;
    if (check_usage(run) && open_arrays(run, job))
        pool = run_open_pool(run, GPUPOOL_CONFIG(.gpus = uses[asked.place]));
    const bool done = pool && reduce_pieces(run, pool, job);
    if (done)
        add_answer(run, job);
    for (size_t i = 0; i < job->file_count; i++)
        array_close(&job->files[i]);
    return done;
}

const bench_command reduce_command = {
    .name = "reduce",
    .summary = "the exact sum, dot, norm, minimum or maximum of your own files",
    .description =
        "Reduces a .npy file of any shape and byte order, or a raw file with --type. The name - "
        "is standard input. Sums and dots are exact and rounded once, so their bits are the same "
        "wherever they run. Indices, and the pairs of a dot, follow NumPy's flattened C order.",
    .examples =
        (const char *const[]){"poolbench reduce x.npy --op sum",
                              "poolbench reduce x.npy y.npy --op dot --on gpu --json",
                              "zcat weights.bin.gz | poolbench reduce - --type bf16 --op norm",
                              NULL},
    .options =
        (const command_option[]){
            {"op", OPTION_CHOICE, &asked.op, .help = "the operation; required",
             .choices = OPERATIONS},
            {"on", OPTION_CHOICE, &asked.place, .help = "where it runs", .preset = "auto",
             .choices = PLACES},
            {"type", OPTION_CHOICE, &asked.type,
             .help = "the elements of a raw file, in this machine's byte order; bf16 also reads a "
                     ".npy file of 16-bit integers or blobs",
             .choices = TYPE_NAMES},
            {NULL},
        },
    .operands = "X.npy [Y.npy]",
    .minimum_operands = 1,
    .maximum_operands = 2,
    .traits = COMMAND_USES_POOL | COMMAND_ALL_OR_NOTHING,
    .run = run_reduce,
};
