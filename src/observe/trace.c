#include "observe/trace.h"

#include "observe/error.h"
#include "observe/output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LABEL_SIZE = 48,
    /* Perfetto wants thread ids to differ between processes, and from every process id. */
    TRACKS_PER_WORKER = 10000
};

typedef struct record {
    gp_trace_span span; /* its label pointer is not used */
    char label[LABEL_SIZE];
} record;

/* A ring of the latest spans. Its pages are touched only as it fills. */
struct gp_trace {
    gp_output *output;
    uint64_t added;
    record records[GP_TRACE_CAPACITY];
};

gpupool_status gp_trace_create(const char *setting, const char *path, gp_trace **trace) {
    *trace = NULL;
    gp_trace *const created = calloc(1, sizeof *created);
    if (!created)
        return gp_fail(GPUPOOL_ERROR_NO_MEMORY, "%s: out of memory for the trace", setting);
    const gpupool_status status = gp_output_open(setting, path, &created->output);
    if (status == GPUPOOL_OK)
        *trace = created;
    else
        free(created);
    return status;
}

void gp_trace_add(gp_trace *trace, const gp_trace_span *span) {
    record *const slot = &trace->records[trace->added++ % GP_TRACE_CAPACITY];
    const char *const label = span->label ? span->label : "";
    const size_t length = strnlen(label, LABEL_SIZE - 1);
    memcpy(slot->label, label, length);
    slot->label[length] = '\0';
    slot->span = *span;
    if (span->end_ns < span->begin_ns)
        slot->span.end_ns = span->begin_ns;
}

static int compare(int64_t left, int64_t right) {
    return (left > right) - (left < right);
}

static int compare_tracks(const gp_trace_span *left, const gp_trace_span *right) {
    const int order = compare(left->worker, right->worker);
    return order != 0 ? order : compare(left->lane, right->lane);
}

/* Of two batches that begin together the longer comes first, as it encloses the other. */
static int compare_batches(const gp_trace_span *left, const gp_trace_span *right) {
    int order = compare_tracks(left, right);
    if (order == 0)
        order = compare(left->begin_ns, right->begin_ns);
    return order != 0 ? order : compare(right->end_ns, left->end_ns);
}

static int compare_records(const void *left_record, const void *right_record) {
    const gp_trace_span *const left = &((const record *)left_record)->span;
    const gp_trace_span *const right = &((const record *)right_record)->span;
    const int order = compare_batches(left, right);
    return order != 0 ? order : compare((int64_t)left->job, (int64_t)right->job);
}

/* From integers, since %f would follow the application's locale. */
static void write_microseconds(FILE *stream, const char *key, int64_t ns) {
    if (ns < 0)
        ns = 0;
    fprintf(stream, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)(ns % 1000));
}

/* Leaves the event's object open. */
static void begin_event(FILE *stream, char phase, const char *name, const gp_trace_span *span) {
    const int process = span->worker + 1;
    fprintf(stream, "{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":", phase, process,
            (process * TRACKS_PER_WORKER) + span->lane);
    gp_output_string(stream, name);
}

static void write_name(FILE *stream, const char *what, const char *name,
                       const gp_trace_span *span) {
    begin_event(stream, 'M', what, span);
    fputs(",\"args\":{\"name\":", stream);
    gp_output_string(stream, name);
    fputs("}}", stream);
}

static void write_worker_name(FILE *stream, const gp_trace_span *span) {
    char name[64];
    if (span->device < 0)
        snprintf(name, sizeof name, "worker %d (host)", span->worker);
    else
        snprintf(name, sizeof name, "worker %d (GPU %d)", span->worker, span->device);
    write_name(stream, "process_name", name, span);
}

static void begin_slice(FILE *stream, const char *name, const char *category,
                        const gp_trace_span *span, int64_t begin_ns, int64_t end_ns) {
    fputs(",\n", stream);
    begin_event(stream, 'X', name, span);
    fputs(",\"cat\":", stream);
    gp_output_string(stream, category);
    write_microseconds(stream, "ts", begin_ns);
    write_microseconds(stream, "dur", end_ns - begin_ns);
}

static void write_job(FILE *stream, const record *job, int64_t begin_ns, int64_t end_ns) {
    const gp_trace_span *const span = &job->span;
    begin_slice(stream, job->label[0] ? job->label : span->kind, span->kind, span, begin_ns,
                end_ns);
    fprintf(stream, ",\"args\":{\"job\":%" PRIu64 ",\"bytes\":%" PRIu64, span->job, span->bytes);
    write_microseconds(stream, "queued_us", span->queued_ns);
    fprintf(stream, ",\"status\":\"%s\"}}", gpupool_status_name(span->status));
}

/* Only the batch was timed. Its jobs stand side by side beneath it in equal shares, because
 * viewers give up on slices stacked thousands deep. */
static void write_batch(FILE *stream, const record *jobs, int64_t count, int64_t begin_ns) {
    const int64_t duration = jobs->span.end_ns - begin_ns;
    if (count > 1) {
        begin_slice(stream, "batch", "batch", &jobs->span, begin_ns, jobs->span.end_ns);
        fprintf(stream, ",\"args\":{\"jobs\":%" PRId64 "}}", count);
    }
    int64_t from_ns = begin_ns;
    for (int64_t index = 0; index < count; index++) {
        const int64_t share = (duration / count) + (index < duration % count);
        write_job(stream, &jobs[index], from_ns, from_ns + share);
        from_ns += share;
    }
}

/* Writes the track that `records` starts with, and returns how many records it had. */
static size_t write_track(FILE *stream, const record *records, size_t count) {
    fputs(",\n", stream);
    write_name(stream, "thread_name", records->span.lane_name, &records->span);
    int64_t busy_until_ns = INT64_MIN;
    size_t first = 0;
    while (first < count && compare_tracks(&records->span, &records[first].span) == 0) {
        const gp_trace_span *const span = &records[first].span;
        size_t last = first + 1;
        while (last < count && compare_batches(span, &records[last].span) == 0)
            last++;
        /* Viewers drop a slice that straddles the end of another, as clock jitter can make it. */
        int64_t begin_ns = span->begin_ns;
        if (span->end_ns > busy_until_ns) {
            if (begin_ns < busy_until_ns)
                begin_ns = busy_until_ns;
            busy_until_ns = span->end_ns;
        }
        write_batch(stream, &records[first], (int64_t)(last - first), begin_ns);
        first = last;
    }
    return first;
}

static void write_trace(gp_trace *trace) {
    FILE *const stream = gp_output_stream(trace->output);
    record *const records = trace->records;
    const size_t count = trace->added < GP_TRACE_CAPACITY ? trace->added : GP_TRACE_CAPACITY;
    qsort(records, count, sizeof *records, compare_records);

    fprintf(stream,
            "{\"displayTimeUnit\":\"ns\",\n\"otherData\":{\"spans\":%zu,\"dropped_spans\":%" PRIu64
            "},\n\"traceEvents\":[",
            count, trace->added - count);
    for (size_t at = 0; at < count; at += write_track(stream, &records[at], count - at)) {
        if (at > 0 && records[at].span.worker == records[at - 1].span.worker)
            continue;
        fputs(at > 0 ? ",\n" : "\n", stream);
        write_worker_name(stream, &records[at].span);
    }
    fputs("\n]}\n", stream);
}

gpupool_status gp_trace_finish(gp_trace *trace, bool keep) {
    if (!trace)
        return GPUPOOL_OK;
    if (keep)
        write_trace(trace);
    const gpupool_status status = gp_output_close(trace->output, keep);
    free(trace);
    return status;
}
