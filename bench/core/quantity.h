/* Sizes and lists as people type them, and quantities as people read them. A parser returns null,
 * or a static text that says what is wrong. */
#ifndef POOLBENCH_QUANTITY_H
#define POOLBENCH_QUANTITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LIST_CAPACITY = 256,
    QUANTITY_TEXT_SIZE = 48
};

typedef struct size_list {
    size_t count;
    uint64_t values[LIST_CAPACITY];
} size_list;

typedef struct integer_list {
    size_t count;
    int values[LIST_CAPACITY];
} integer_list;

/* "33.5MB", "1GiB", "1e6", "4k", "2^20", "128_000_003". kB, MB, GB and TB are powers of 1000;
 * KiB to TiB and the bare letters k, M, G and T are powers of 1024. */
const char *parse_size(const char *text, uint64_t *size);

/* Sizes and ranges between commas. "4k..1G" goes up by factors of 4, and "100..1e6x10" by factors
 * of 10; a range includes both its ends. */
const char *parse_size_list(const char *text, size_list *list);

/* "0,0,2-3": numbers from 0 up, in the order given, repeats kept. */
const char *parse_integer_list(const char *text, integer_list *list);

/* Values are always held in the base unit; only their display is scaled. */
typedef enum quantity_unit {
    UNIT_NONE = 0,
    UNIT_BYTES,
    UNIT_SECONDS,
    UNIT_BYTES_PER_SECOND,
    UNIT_PER_SECOND,
    UNIT_FRACTION, /* 0.95 shows as 95% */
    UNIT_RATIO,    /* 2.5 shows as 2.50x */
    UNIT_EXACT     /* as many digits as it takes to read the same double back */
} quantity_unit;

void format_quantity(double value, quantity_unit unit, char text[QUANTITY_TEXT_SIZE]);

#endif
