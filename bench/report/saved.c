#include "report/saved.h"

#include "core/lifetime.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static json_t *read_json(bench_run *run, const char *path) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!file) {
        run_reject(run, "%s: %s", path, strerror(errno));
        return NULL;
    }
    /* Editors on Windows put a byte order mark first. */
    int first = fgetc(file);
    if (first == 0xef && fgetc(file) == 0xbb && fgetc(file) == 0xbf)
        first = fgetc(file);
    ungetc(first, file);

    json_error_t error;
    json_t *document = json_loadf(file, 0, &error);
    if (!document && ferror(file))
        run_reject(run, "%s: %s", path, strerror(errno));
    else if (!document && first == EOF)
        run_reject(run, "%s is empty; the run that should have written it may have failed", path);
    else if (!document)
        run_reject(run, "%s is not JSON (line %d: %s); save a result with poolbench COMMAND --json",
                   path, error.line, error.text);
    if (file != stdin)
        fclose(file);
    return document;
}

static bool check_result(bench_run *run, const char *path, const json_t *document) {
    const json_t *schema = json_object_get(document, "schema");
    if (json_is_integer(schema) && json_integer_value(schema) != DOCUMENT_SCHEMA)
        return run_reject(run,
                          "%s has schema %" JSON_INTEGER_FORMAT ", and this poolbench reads %d",
                          path, json_integer_value(schema), DOCUMENT_SCHEMA);
    if (!json_is_integer(schema) || !*text_at(document, "command") ||
        !json_is_array(json_object_get(document, "tables")))
        return run_reject(run, "%s is not a result of poolbench; save one with --json", path);
    return true;
}

bool load_results(bench_run *run, const char *path, json_t *results) {
    json_t *document = read_json(run, path);
    json_t *held = json_object_get(document, "results");
    bool loaded = document && check_result(run, path, document);
    for (size_t i = 0; loaded && i < json_array_size(held); i++)
        loaded = check_result(run, path, json_array_get(held, i));
    if (loaded && json_is_array(held))
        json_array_extend(results, held);
    else if (loaded)
        json_array_append(results, document);
    json_decref(document);
    return loaded;
}

void inherit_hardware_mark(bench_run *run, const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++)
        if (!document_is_hardware(json_array_get(results, i)))
            row_boolean(result_fields(run), "hardware", false);
}

static const char *topology_file(const json_t *result) {
    return text_at(json_object_get(result, "settings"), "topology");
}

bool result_is_of_file(const json_t *result) {
    return *topology_file(result) != '\0';
}

const char *result_host(const json_t *result) {
    return result_is_of_file(result) ? topology_file(result)
                                     : text_at(json_object_get(result, "machine"), "hostname");
}

bool results_span_hosts(const json_t *results) {
    for (size_t i = 1; i < json_array_size(results); i++)
        if (strcmp(result_host(json_array_get(results, i)),
                   result_host(json_array_get(results, 0))) != 0)
            return true;
    return false;
}

/* topo lists the GPUs of a file, though it ran on none. */
const json_t *result_gpus(const json_t *result) {
    const json_t *devices = json_object_get(json_object_get(result, "machine"), "devices");
    return result_is_of_file(result) ? json_object_get(result, "gpus") : devices;
}

const char *missing_gpus(bench_run *run, const json_t *wanted, const json_t *gpus) {
    const char *missing = "";
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *bus_id = text_at(json_array_get(wanted, i), "pci_bus_id");
        bool present = false;
        for (size_t j = 0; j < json_array_size(gpus); j++)
            present |= strcmp(bus_id, text_at(json_array_get(gpus, j), "pci_bus_id")) == 0;
        found += present;
        if (!present)
            missing = run_append(run, missing, ", ", bus_id);
    }
    return found == json_array_size(gpus) ? missing : "";
}

static json_t *columns_in_roles(const json_t *table, column_role one, column_role other) {
    const json_t *columns = json_object_get(table, "columns");
    json_t *chosen = json_array();
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const column_role role = column_role_of(json_array_get(columns, i));
        if (role == one || role == other)
            json_array_append(chosen, json_array_get(columns, i));
    }
    return chosen;
}

json_t *key_columns(const json_t *table) {
    return columns_in_roles(table, COLUMN_KEY, COLUMN_KEY);
}

json_t *judged_columns(const json_t *table) {
    return columns_in_roles(table, COLUMN_HIGHER_BETTER, COLUMN_LOWER_BETTER);
}

const char *name_row(bench_run *run, const json_t *row, const json_t *columns) {
    const char *name = "";
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        const json_t *value = json_object_get(row, text_at(column, "key"));
        if (!value || json_is_null(value))
            continue;
        char buffer[QUANTITY_TEXT_SIZE];
        const char *part = cell_text(row, column, buffer);
        const bool speaks_for_itself = json_is_string(value)
                                           ? part[strspn(part, "0123456789,-")] != '\0' || !*part
                                           : column_unit(column) == UNIT_BYTES;
        if (!speaks_for_itself)
            part = run_format(run, "%s %s", column_title(column), part);
        name = run_append(run, name, ", ", part);
    }
    return name;
}

const char *identify_row(bench_run *run, const json_t *row, const json_t *columns) {
    const char *identity = "";
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *value = json_object_get(row, text_at(json_array_get(columns, i), "key"));
        char buffer[QUANTITY_TEXT_SIZE];
        const char *part = value_text(value, UNIT_EXACT, buffer);
        identity = run_format(run, "%s%zu:%s", identity, strlen(part), part);
    }
    return identity;
}
