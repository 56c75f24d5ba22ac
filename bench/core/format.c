#include "core/quantity.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* From here on, three digits would round to 1000. */
static const double NEXT_PREFIX = 999.5;

static void three_digits(double value, const char *suffix, char text[QUANTITY_TEXT_SIZE]) {
    const double magnitude = fabs(value);
    if (magnitude >= 1e15 || magnitude < 0.1) {
        snprintf(text, QUANTITY_TEXT_SIZE, "%.2g%s", value, suffix);
        return;
    }
    const int decimals = (magnitude < 99.95) + (magnitude < 9.995);
    snprintf(text, QUANTITY_TEXT_SIZE, "%.*f%s", decimals, value, suffix);
}

/* Each of `units` is 1000 times the one before, and a null ends them. */
static void with_prefix(double value, const char *const *units, char text[QUANTITY_TEXT_SIZE]) {
    for (; units[1] && fabs(value) >= NEXT_PREFIX; units++)
        value /= 1000;
    three_digits(value, *units, text);
}

static void format_bytes(double value, char text[QUANTITY_TEXT_SIZE]) {
    static const char *const binary[] = {" B", " KiB", " MiB", " GiB", " TiB", NULL};
    static const char *const metric[] = {" B", " kB", " MB", " GB", " TB", NULL};
    const char *const *unit = binary;
    double scaled = value;
    for (; unit[1] && scaled >= 1024; unit++)
        scaled /= 1024;
    if (scaled == floor(scaled) && fabs(scaled) < 1024)
        snprintf(text, QUANTITY_TEXT_SIZE, "%.0f%s", scaled, *unit);
    else
        with_prefix(value, metric, text);
}

static void format_exact(double value, char text[QUANTITY_TEXT_SIZE]) {
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, QUANTITY_TEXT_SIZE, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            return;
    }
}

void format_quantity(double value, quantity_unit unit, char text[QUANTITY_TEXT_SIZE]) {
    static const char *const times[] = {" ns", " us", " ms", " s", NULL};
    static const char *const bandwidths[] = {" B/s", " kB/s", " MB/s", " GB/s", " TB/s", NULL};
    static const char *const rates[] = {"/s", " k/s", " M/s", " G/s", NULL};
    if (!isfinite(value)) {
        snprintf(text, QUANTITY_TEXT_SIZE, "-");
        return;
    }
    switch (unit) {
    case UNIT_NONE:
        if (value == floor(value) && fabs(value) < 1e15)
            format_exact(value, text);
        else
            three_digits(value, "", text);
        break;
    case UNIT_BYTES:
        format_bytes(value, text);
        break;
    case UNIT_SECONDS:
        with_prefix(value * 1e9, value == 0 ? &times[3] : times, text);
        break;
    case UNIT_BYTES_PER_SECOND:
        with_prefix(value, bandwidths, text);
        break;
    case UNIT_PER_SECOND:
        with_prefix(value, rates, text);
        break;
    case UNIT_FRACTION:
        snprintf(text, QUANTITY_TEXT_SIZE, "%.*f%%", value != 0 && fabs(value) < 0.0995,
                 value * 100);
        break;
    case UNIT_RATIO:
        three_digits(value, "x", text);
        break;
    case UNIT_EXACT:
        format_exact(value, text);
        break;
    }
}
