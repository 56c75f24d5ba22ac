#include "core/document.h"
#include "core/text.h"
#include "core/writers.h"

#include <math.h>

enum {
    COLUMN_GAP = 2,
    SPREAD_GAP = 1
};

/* One printed column. A measured figure takes two: its median and its spread. */
typedef struct text_column {
    const char **cells; /* the title, then a cell for each row */
    size_t width;
    size_t gap; /* before it */
    bool flush_right;
} text_column;

static const char *printable(bench_run *run, const char *text) {
    return run_adopt(run, text_printable(text));
}

static text_column lay_out(bench_run *run, const json_t *column, const json_t *rows, bool spread) {
    const size_t count = json_array_size(rows);
    text_column laid = {
        .cells = run_allocate(run, count + 1, sizeof *laid.cells),
        .gap = spread ? SPREAD_GAP : COLUMN_GAP,
        .flush_right = !spread && column_is_numeric(column, rows),
    };
    laid.cells[0] = spread ? "" : printable(run, text_at(column, "title"));
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);
        char buffer[QUANTITY_TEXT_SIZE];
        if (!spread)
            laid.cells[i + 1] = printable(run, cell_text(row, column, buffer));
        else if (isnan(cell_spread(row, column)))
            laid.cells[i + 1] = "";
        else
            laid.cells[i + 1] =
                run_format(run, "(%s)", run_quantity(run, cell_spread(row, column), UNIT_FRACTION));
    }
    for (size_t i = 0; i <= count; i++)
        if (text_width(laid.cells[i]) > laid.width)
            laid.width = text_width(laid.cells[i]);
    return laid;
}

static void print_line(FILE *out, const text_column *columns, size_t count, size_t line) {
    size_t owed = 0; /* spaces, printed only if something follows them */
    for (size_t i = 0; i < count; i++) {
        const char *cell = columns[i].cells[line];
        const size_t slack = columns[i].width - text_width(cell);
        owed += columns[i].gap + (columns[i].flush_right ? slack : 0);
        if (*cell) {
            fprintf(out, "%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += columns[i].flush_right ? 0 : slack;
    }
    fputc('\n', out);
}

/* Returns whether it showed a spread. */
static bool print_table(FILE *out, bench_run *run, const json_t *table) {
    const json_t *rows = table_rows(run->document, table);
    json_t *shown = table_shown_columns(run->document, table);
    const size_t shown_count = json_array_size(shown);
    text_column *columns = run_allocate(run, 2 * shown_count, sizeof *columns);
    size_t count = 0;
    for (size_t i = 0; i < shown_count; i++) {
        const json_t *column = json_array_get(shown, i);
        columns[count++] = lay_out(run, column, rows, false);
        if (column_has_spread(column, rows))
            columns[count++] = lay_out(run, column, rows, true);
    }
    json_decref(shown);

    if (count > 0) {
        fprintf(out, "%s\n", printable(run, text_at(table, "title")));
        for (size_t line = 0; line <= json_array_size(rows); line++)
            print_line(out, columns, count, line);
        fputc('\n', out);
    }
    return count > shown_count;
}

void write_sentences(FILE *out, bench_run *run) {
    const json_t *left_out = json_object_get(run->document, "left_out");
    const json_t *verdicts = json_object_get(run->document, "verdicts");
    for (size_t i = 0; i < json_array_size(left_out); i++)
        fprintf(out, "Left out: %s\n", printable(run, text_of(json_array_get(left_out, i))));
    if (json_array_size(left_out) > 0 && json_array_size(verdicts) > 0)
        fputc('\n', out);
    /* A sentence stays on one line, for grep; a terminal wraps it. */
    for (size_t i = 0; i < json_array_size(verdicts); i++)
        fprintf(out, "%s\n", printable(run, text_of(json_array_get(verdicts, i))));
    if (!document_is_hardware(run->document))
        fprintf(out, "%s\n", NOT_HARDWARE_NOTICE);
}

void write_text(FILE *out, bench_run *run) {
    const json_t *lines = json_object_get(run->document, "text");
    const json_t *tables = json_object_get(run->document, "tables");
    for (size_t i = 0; i < json_array_size(lines); i++)
        fprintf(out, "%s\n", printable(run, text_of(json_array_get(lines, i))));
    if (json_array_size(lines) > 0)
        fputc('\n', out);

    bool showed_spread = false;
    for (size_t i = 0; i < json_array_size(tables); i++)
        showed_spread |= print_table(out, run, json_array_get(tables, i));
    if (showed_spread)
        fprintf(out, "%s\n\n", SPREAD_NOTICE);
    write_sentences(out, run);
}
