/* How long a small upload takes behind a backlog of large ones. */
#include "peers/background.h"

typedef struct uploads {
    peers *shared;
    checked_job backlog;
    size_t parts; /* the jobs or calls into which the backlog is divided */
    checked_job timed;
    gpupool_priority priority;
    gpu_queue second_queue;
} uploads;

static checked_job backlog_part(const uploads *work, size_t part) {
    const copy_spec *const whole = &work->backlog.data;
    const size_t bytes = work->backlog.bytes / work->parts;
    return (checked_job){.data = {.to = (char *)whole->to + part * bytes,
                                  .from = (const char *)whole->from + part * bytes},
                         .bytes = bytes};
}

static bool clear_uploads(void *context) {
    uploads *const work = context;
    fixture *const owner = &work->shared->fixture;
    return checked_job_clear(owner, &work->backlog) && checked_job_clear(owner, &work->timed);
}

static bool upload_in_pool(void *context, trial *figures) {
    uploads *const work = context;
    fixture *const owner = &work->shared->fixture;
    background_jobs made = {.first_slow = work->parts - 1};
    bool started = true;
    for (size_t index = 0; index < work->parts && started; index++) {
        checked_job part = backlog_part(work, index);
        started = checked_job_submit(owner, &part, NULL, &made.jobs[made.count++]);
    }
    return time_beside(owner, &made, started, &work->timed, work->priority, figures);
}

static bool enqueue_copy(fixture *owner, checked_job copy, const gpu_queue *queue) {
    return fixture_cuda(
        owner, gpu_runtime.copy_async(copy.data.to, copy.data.from, copy.bytes, queue->stream));
}

static bool upload_in_second_stream(void *context, trial *figures) {
    const uploads *const work = context;
    fixture *const owner = &work->shared->fixture;
    bool done = true;
    for (size_t index = 0; index < work->parts && done; index++)
        done = enqueue_copy(owner, backlog_part(work, index), &owner->queues[0]);
    peers_pause(PAUSE_NS);
    const stopwatch watch = stopwatch_start();
    done = done && enqueue_copy(owner, work->timed, &work->second_queue) &&
           peers_wait(work->shared, &work->second_queue);
    stopwatch_stop(watch, 1, figures);
    return peers_wait(work->shared, &owner->queues[0]) && done;
}

static bool check_uploads(void *context) {
    const uploads *const work = context;
    fixture *const owner = &work->shared->fixture;
    return checked_job_verify(owner, &work->timed) && checked_job_verify(owner, &work->backlog);
}

/* The two priorities share the peer's trials, each of which lasts as long as the backlog. */
static void compare_with_second_stream(peers *self, uploads normal, size_t parts) {
    bench_run *const run = self->run;
    const char *const behind = run_format(run, "behind %zu job%s", parts, plural(parts));
    normal.parts = parts;
    uploads urgent = normal;
    urgent.priority = GPUPOOL_URGENT;
    variant sides[4] = {
        {"normal", clear_uploads, upload_in_pool, check_uploads, &normal},
        {"urgent", clear_uploads, upload_in_pool, check_uploads, &urgent},
        {"a second stream", clear_uploads, upload_in_second_stream, check_uploads, &normal},
    };
    sides[3] = peers_spinning(self, sides[2]);
    if (measure_rounds(run, sides, COUNT_OF(sides), peers_few_rounds(self))) {
        const char *const size = run_quantity(run, (double)normal.backlog.bytes, UNIT_BYTES);
        for (int ours = 0; ours < 2; ours++) {
            const comparison compared = {.name = run_format(run, "%s %s", sides[ours].name, behind),
                                         .target = 20,
                                         .ours = sides[ours],
                                         .peer = sides[2],
                                         .spinning = sides[3]};
            add_row_beside(self, compared, run_format(run, "the other %s", size));
        }
    }
    peers_end_case(self, behind);
}

void rows_copy_neighbour(peers *self) {
    fixture *const owner = &self->fixture;
    const size_t timed_bytes = self->quick ? BLOCK_BYTES : MIB;
    const size_t room = fixture_room(owner, PLACE_PINNED);
    const size_t bytes = halve_to_fit(self->large, room, 64 * MIB);
    void *const source = fixture_allocate(owner, PLACE_PINNED, bytes);
    uploads work = {
        .shared = self,
        .backlog = {.data = {.to = peers_buffer(self, 0), .from = source}, .bytes = bytes},
        .timed = {.data = {.to = fixture_allocate(owner, 0, timed_bytes), .from = source},
                  .bytes = timed_bytes},
    };
    if (source && work.backlog.data.to && work.timed.data.to &&
        array_fill(owner, PLACE_PINNED, RANDOM_DOUBLES, source, bytes) &&
        fixture_cuda(owner, gpu_runtime.open_queue(&work.second_queue))) {
        compare_with_second_stream(self, work, 1);
        compare_with_second_stream(self, work, MOST_BACKGROUND_JOBS);
        gpu_runtime.close_queue(&work.second_queue);
    }
    /* Later rows choose their sizes by the memory that is left. */
    fixture_check(owner, gpupool_free(owner->pool, source, NULL));
}
