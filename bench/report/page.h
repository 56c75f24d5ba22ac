/* The HTML writer. */
#ifndef POOLBENCH_PAGE_H
#define POOLBENCH_PAGE_H

#include "core/document.h"

#include <stdio.h>

extern const char PAGE_STYLE[];

void write_page(FILE *out, bench_run *run, const json_t *results);

/* Writes text so that it stays text, between tags or in a quoted attribute. All that comes from a
 * result reaches the page through here. */
void html_text(FILE *out, const char *text);

/* An element that holds only text. `class_name` may be null. */
void html_element(FILE *out, const char *tag, const char *class_name, const char *text);

#endif
