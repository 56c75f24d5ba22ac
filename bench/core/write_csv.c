#include "core/document.h"
#include "core/writers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A spreadsheet runs a cell that starts with one of these, quoted or not, unless it is a number. */
static bool looks_like_formula(const char *text) {
    const char *start = text + strspn(text, " ");
    if (*start == '\0' || !strchr("=+-@\t\r\n", *start))
        return false;
    char *end;
    (void)strtod(start, &end);
    return *start != '-' || !isdigit((unsigned char)start[1]) || *end != '\0';
}

static void put_text(FILE *out, const char *text) {
    const char *quote = strpbrk(text, ",;\"\t\r\n") ? "\"" : "";
    fputs(quote, out);
    if (looks_like_formula(text))
        fputc('\'', out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quote, out);
}

static void put_value(FILE *out, const json_t *value) {
    char buffer[QUANTITY_TEXT_SIZE];
    if (json_is_string(value))
        put_text(out, json_string_value(value));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out);
    else if (json_is_number(value))
        fputs(value_text(value, UNIT_EXACT, buffer), out);
}

/* Appends the table's rows to `lines` as flat objects, and their keys to `header`. */
static void flatten(bench_run *run, const json_t *table, bool named, json_t *header,
                    json_t *lines) {
    const json_t *columns = json_object_get(table, "columns");
    const json_t *rows = table_rows(run->document, table);
    const size_t first = json_array_size(lines);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *line = json_object();
        if (named)
            json_object_set(line, "table", json_object_get(table, "key"));
        json_object_set(line, "hardware", json_object_get(run->document, "hardware"));
        json_array_append_new(lines, line);
    }
    for (size_t j = 0; j < json_array_size(columns); j++) {
        const char *key = text_at(json_array_get(columns, j), "key");
        const char *spread_key = run_format(run, "%s_spread", key);
        json_object_set_new(header, key, json_string(key));
        for (size_t i = 0; i < json_array_size(rows); i++) {
            const json_t *row = json_array_get(rows, i);
            json_t *line = json_array_get(lines, first + i);
            json_t *spread = json_object_get(json_object_get(row, "spread"), key);
            json_object_set(line, key, json_object_get(row, key));
            if (spread) {
                json_object_set(line, spread_key, spread);
                json_object_set_new(header, spread_key, json_string(spread_key));
            }
        }
    }
}

static void put_line(FILE *out, json_t *header, const json_t *line) {
    const char *separator = "";
    for (void *field = json_object_iter(header); field;
         field = json_object_iter_next(header, field)) {
        fputs(separator, out);
        put_value(out, json_object_get(line, json_object_iter_key(field)));
        separator = ",";
    }
    fputc('\n', out);
}

void write_csv(FILE *out, bench_run *run) {
    const json_t *tables = json_object_get(run->document, "tables");
    const bool several = json_array_size(tables) > 1;
    json_t *header = json_object();
    json_t *lines = json_array();
    if (several)
        json_object_set_new(header, "table", json_string("table"));
    for (size_t i = 0; i < json_array_size(tables); i++)
        flatten(run, json_array_get(tables, i), several, header, lines);
    if (!document_is_hardware(run->document))
        json_object_set_new(header, "hardware", json_string("hardware"));

    if (json_array_size(tables) > 0)
        put_line(out, header, header);
    for (size_t i = 0; i < json_array_size(lines); i++)
        put_line(out, header, json_array_get(lines, i));
    json_decref(lines);
    json_decref(header);
    fflush(out);
    write_sentences(stderr, run);
}
