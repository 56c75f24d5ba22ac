/* A result as a JSON document, which is both what --json prints and what every writer reads. The
 * readers take documents from files too, so they accept a missing or mistyped member anywhere. */
#ifndef POOLBENCH_DOCUMENT_H
#define POOLBENCH_DOCUMENT_H

#include "core/result.h"

#include <jansson.h>

/* Raised when a member changes its meaning or goes away, not when one is added. */
enum {
    DOCUMENT_SCHEMA = 1
};

extern const char NOT_HARDWARE_NOTICE[];
extern const char SPREAD_NOTICE[];

json_t *document_create(const char *command);

/* Moves the closing members behind the command's own, where a reader looks for them. */
void document_complete(json_t *document);

bool document_is_hardware(const json_t *document);

/* A JSON string from any bytes. */
json_t *document_string(const char *bytes);

/* The string, or "" for anything else. */
const char *text_of(const json_t *value);
const char *text_at(const json_t *object, const char *key);

/* The number, or NaN for anything else. */
double number_at(const json_t *object, const char *key);

const json_t *table_rows(const json_t *document, const json_t *table);
json_t *table_find_column(const json_t *table, const char *key);

/* The columns that text and HTML show: those with a title and a value in some row. The caller
 * owns the array. */
json_t *table_shown_columns(const json_t *document, const json_t *table);

/* Its title, or else its key. */
const char *column_title(const json_t *column);
quantity_unit column_unit(const json_t *column);
column_role column_role_of(const json_t *column);
bool column_is_numeric(const json_t *column, const json_t *rows);
bool column_has_spread(const json_t *column, const json_t *rows);

/* A value as people read it. The text is the value's own, static, or in `buffer`. */
const char *value_text(const json_t *value, quantity_unit unit, char buffer[QUANTITY_TEXT_SIZE]);
const char *cell_text(const json_t *row, const json_t *column, char buffer[QUANTITY_TEXT_SIZE]);

/* NaN for a cell that has no spread. */
double cell_spread(const json_t *row, const json_t *column);

series cell_samples(bench_run *run, const json_t *row, const json_t *column);

#endif
