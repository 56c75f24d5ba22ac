#include "report/page.h"

#include "core/lifetime.h"
#include "report/chart.h"
#include "report/heat_map.h"
#include "report/html.h"
#include "report/saved.h"

#include <math.h>
#include <string.h>

enum {
    LONGEST_OPEN_TABLE = 24
};

static void write_cell(FILE *out, const json_t *row, const json_t *column, bool numeric,
                       bool measured) {
    char buffer[QUANTITY_TEXT_SIZE];
    fputs(numeric ? "<td class=\"number\">" : "<td>", out);
    html_text(out, cell_text(row, column, buffer));
    format_quantity(cell_spread(row, column), UNIT_FRACTION, buffer);
    if (measured && isnan(cell_spread(row, column)))
        fputs("<span class=\"spread\"></span>", out);
    else if (measured)
        fprintf(out, "<span class=\"spread\"> (%s)</span>", buffer);
    fputs("</td>", out);
}

static void write_table(FILE *out, bench_run *run, const json_t *table, const json_t *rows,
                        const json_t *columns) {
    const size_t row_count = json_array_size(rows);
    const size_t column_count = json_array_size(columns);
    bool *numeric = run_allocate(run, column_count, sizeof *numeric);
    bool *measured = run_allocate(run, column_count, sizeof *measured);
    const bool folded = row_count > LONGEST_OPEN_TABLE && json_object_get(table, "charts");

    fputs(folded ? "<details><summary>" : "<details open><summary>", out);
    html_text(out, text_at(table, "title"));
    if (folded)
        fprintf(out, " <span class=\"note\">%zu rows</span>", row_count);
    fputs("</summary><table><tr>", out);
    for (size_t j = 0; j < column_count; j++) {
        const json_t *column = json_array_get(columns, j);
        numeric[j] = column_is_numeric(column, rows);
        measured[j] = column_has_spread(column, rows);
        const char *alignment = measured[j] ? "number measured" : "number";
        html_element(out, "th", numeric[j] ? alignment : NULL, text_at(column, "title"));
    }
    fputs("</tr>\n", out);
    for (size_t i = 0; i < row_count; i++) {
        fputs("<tr>", out);
        for (size_t j = 0; j < column_count; j++)
            write_cell(out, json_array_get(rows, i), json_array_get(columns, j), numeric[j],
                       measured[j]);
        fputs("</tr>\n", out);
    }
    fputs("</table></details>\n", out);
}

static void write_figures(FILE *out, bench_run *run, const json_t *result) {
    const json_t *lines = json_object_get(result, "text");
    if (json_array_size(lines) > 0) {
        fputs("<pre>", out);
        for (size_t i = 0; i < json_array_size(lines); i++) {
            html_text(out, text_of(json_array_get(lines, i)));
            fputc('\n', out);
        }
        fputs("</pre>\n", out);
    }

    const json_t *tables = json_object_get(result, "tables");
    fputs("<div class=\"charts\">\n", out);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        if (strcmp(text_at(result, "command"), "numa") == 0 &&
            strcmp(text_at(table, "key"), "cells") == 0)
            write_numa_maps(out, run, result, table_rows(result, table));
        else
            write_charts(out, run, result, table);
    }
    fputs("</div>\n", out);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        json_t *columns = table_shown_columns(result, table);
        if (json_array_size(columns) > 0)
            write_table(out, run, table, table_rows(result, table), columns);
        json_decref(columns);
    }
}

/* As "node7: AMD EPYC 9654, 96 of 192 CPUs allowed, 4 x NVIDIA H100". */
static const char *describe_machine(bench_run *run, const json_t *result) {
    const json_t *machine = json_object_get(result, "machine");
    const json_t *devices = json_object_get(machine, "devices");
    const char *processor = text_at(machine, *text_at(machine, "cpu") ? "cpu" : "architecture");
    const char *text =
        run_format(run, "%s: %s, %s of %s CPUs allowed", text_at(machine, "hostname"), processor,
                   run_quantity(run, number_at(machine, "allowed_cpus"), UNIT_NONE),
                   run_quantity(run, number_at(machine, "cpus"), UNIT_NONE));
    size_t alike = 1;
    for (size_t i = 0; i < json_array_size(devices); i++, alike++) {
        const char *name = text_at(json_array_get(devices, i), "name");
        if (strcmp(name, text_at(json_array_get(devices, i + 1), "name")) != 0) {
            text = run_format(run, "%s, %zu x %s", text, alike, name);
            alike = 0;
        }
    }
    if (*text_at(machine, "driver_version"))
        text = run_format(run, "%s, driver %s", text, text_at(machine, "driver_version"));
    return text;
}

static void write_setting(FILE *out, const char *name, const json_t *value) {
    char buffer[QUANTITY_TEXT_SIZE];
    if (json_is_null(value) || json_is_false(value) ||
        (json_is_array(value) && json_array_size(value) == 0))
        return;
    fputs(" --", out);
    html_text(out, name);
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputc(i == 0 ? ' ' : ',', out);
        html_text(out, value_text(json_array_get(value, i), UNIT_EXACT, buffer));
    }
    if (json_is_string(value) || json_is_number(value)) {
        fputc(' ', out);
        html_text(out, value_text(value, UNIT_EXACT, buffer));
    }
}

static void write_provenance(FILE *out, bench_run *run, const json_t *result) {
    fputs("<p class=\"note\"><code>poolbench ", out);
    html_text(out, text_at(result, "command"));
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(result, "settings"), name, value) {
        write_setting(out, name, value);
    }
    fputs("</code><br>", out);
    html_text(out, run_format(run, "%s; gpupool %s; %s", describe_machine(run, result),
                              text_at(result, "version"), text_at(result, "started")));
    fputs("</p>\n", out);
}

static void write_section(FILE *out, bench_run *run, const json_t *result, size_t number,
                          bool several_hosts) {
    const char *name = text_at(result, "command");
    fprintf(out, "<section id=\"result-%zu\"><h2>", number);
    html_text(out, several_hosts ? run_format(run, "%s on %s", name, result_host(result)) : name);
    for (const bench_command *const *command = bench_commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            html_element(out, "small", NULL, run_format(run, " %s", (*command)->summary));
    fputs("</h2>\n", out);
    if (!document_is_hardware(result))
        html_element(out, "p", "alarm", NOT_HARDWARE_NOTICE);
    if (*text_at(result, "error"))
        html_element(out, "p", "alarm", run_format(run, "Failed: %s", text_at(result, "error")));
    const json_t *verdicts = json_object_get(result, "verdicts");
    for (size_t i = 0; i < json_array_size(verdicts); i++)
        html_element(out, "p", "verdict", text_of(json_array_get(verdicts, i)));
    write_figures(out, run, result);

    const json_t *left_out = json_object_get(result, "left_out");
    for (size_t i = 0; i < json_array_size(left_out); i++)
        html_element(out, "p", NULL,
                     run_format(run, "Left out: %s", text_of(json_array_get(left_out, i))));
    write_provenance(out, run, result);
    fputs("</section>\n", out);
}

void write_page(FILE *out, bench_run *run, const json_t *results) {
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none';style-src 'unsafe-inline'\">\n"
            "<title>poolbench report</title>\n<style>\n%s</style></head>\n"
            "<body><h1>poolbench report</h1>\n",
            PAGE_STYLE);
    bool hardware = true;
    for (size_t i = 0; i < json_array_size(results); i++)
        hardware = hardware && document_is_hardware(json_array_get(results, i));
    const bool several_hosts = results_span_hosts(results);
    if (json_array_size(results) > 0 && !several_hosts)
        html_element(out, "p", "note", describe_machine(run, json_array_get(results, 0)));
    if (!hardware)
        html_element(out, "p", "alarm", NOT_HARDWARE_NOTICE);
    if (run_interrupted())
        html_element(out, "p", "alarm", "The run was interrupted, so this page is incomplete.");

    write_summary(out, run, results);
    for (size_t i = 0; i < json_array_size(results); i++)
        write_section(out, run, json_array_get(results, i), i, several_hosts);
    fprintf(out, "<p class=\"note\">%s Bands and whiskers show that range.</p></body></html>\n",
            SPREAD_NOTICE);
}
