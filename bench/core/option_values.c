/* Each kind of option is read by a function that sets its target, and gives the value for the
 * result's settings or null after rejecting the text. A null text stands for no value. */
#include "core/document.h"
#include "core/names.h"
#include "core/options.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_t *refuse(bench_run *run, const command_option *option, const char *text,
                      const char *problem) {
    run_reject(run, "--%s '%s': %s", option->name, text, problem);
    return NULL;
}

static const char *check_range(bench_run *run, const command_option *option, uint64_t value) {
    const uint64_t widest = option->kind == OPTION_INTEGER ? INT_MAX : INT64_MAX;
    const uint64_t maximum = option->maximum > 0 ? option->maximum : widest;
    if (value < option->minimum)
        return run_format(run, "must be at least %" PRIu64, option->minimum);
    if (value > maximum)
        return run_format(run, "must be at most %" PRIu64, maximum);
    return NULL;
}

static json_t *read_whole_number(bench_run *run, const command_option *option, const char *text) {
    uint64_t value = 0;
    const char *problem = text ? parse_size(text, &value) : NULL;
    if (problem && option->kind == OPTION_INTEGER)
        problem = run_format(run, "not a whole number from %" PRIu64 " up", option->minimum);
    if (text && !problem)
        problem = check_range(run, option, value);
    if (problem)
        return refuse(run, option, text, problem);
    if (option->kind == OPTION_INTEGER)
        *(int *)option->target = (int)value;
    else
        *(uint64_t *)option->target = value;
    return text ? json_integer((json_int_t)value) : json_null();
}

static json_t *read_number(bench_run *run, const command_option *option, const char *text) {
    double *target = option->target;
    *target = 0;
    if (!text)
        return json_null();
    char *end;
    *target = strtod(text, &end);
    if (end == text || *end != '\0' || !isfinite(*target) || *target < 0)
        return refuse(run, option, text, "not a number from 0 up");
    return json_real(*target);
}

static json_t *read_sizes(bench_run *run, const command_option *option, const char *text) {
    size_list *list = option->target;
    list->count = 0;
    const char *problem = text ? parse_size_list(text, list) : NULL;
    for (size_t i = 0; i < list->count && !problem; i++)
        problem = check_range(run, option, list->values[i]);
    if (problem)
        return refuse(run, option, text, problem);
    json_t *values = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(values, json_integer((json_int_t)list->values[i]));
    return values;
}

static json_t *read_integers(bench_run *run, const command_option *option, const char *text) {
    integer_list *list = option->target;
    list->count = 0;
    const char *problem = text ? parse_integer_list(text, list) : NULL;
    for (size_t i = 0; i < list->count && !problem; i++)
        problem = check_range(run, option, (uint64_t)list->values[i]);
    if (problem)
        return refuse(run, option, text, problem);
    json_t *values = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(values, json_integer(list->values[i]));
    return values;
}

static int find_choice(bench_run *run, const command_option *option, const char *word) {
    const int index = name_index(option->choices, word, -1);
    if (index < 0)
        run_reject_unknown(run, run_format(run, "--%s", option->name), word, option->choices);
    return index;
}

static json_t *read_choice(bench_run *run, const command_option *option, const char *text) {
    int *target = option->target;
    *target = text ? find_choice(run, option, text) : -1;
    if (!text)
        return json_null();
    return *target >= 0 ? json_string(text) : NULL;
}

static json_t *read_choices(bench_run *run, const command_option *option, const char *text) {
    unsigned *target = option->target;
    *target = 0;
    char *rest = text ? run_adopt(run, strdup(text)) : NULL;
    while (rest) {
        const int index = find_choice(run, option, strsep(&rest, ","));
        if (index < 0)
            return NULL;
        *target |= 1U << index;
    }
    json_t *values = json_array();
    for (unsigned i = 0; option->choices[i]; i++)
        if (*target & 1U << i)
            json_array_append_new(values, json_string(option->choices[i]));
    return values;
}

static json_t *read_value(bench_run *run, const command_option *option, const char *text) {
    switch (option->kind) {
    case OPTION_FLAG:
        *(bool *)option->target = text != NULL;
        return json_boolean(text);
    case OPTION_INTEGER:
    case OPTION_SIZE:
        return read_whole_number(run, option, text);
    case OPTION_NUMBER:
        return read_number(run, option, text);
    case OPTION_SIZES:
        return read_sizes(run, option, text);
    case OPTION_INTEGERS:
        return read_integers(run, option, text);
    case OPTION_CHOICE:
        return read_choice(run, option, text);
    case OPTION_CHOICES:
        return read_choices(run, option, text);
    case OPTION_TEXT:
        break;
    }
    *(const char **)option->target = text;
    return text ? document_string(text) : json_null();
}

bool option_assign(bench_run *run, const command_option *option, const char *text) {
    json_t *value = read_value(run, option, text);
    if (value && option->help)
        json_object_set(json_object_get(run->document, "settings"), option->name, value);
    json_decref(value);
    return value != NULL;
}
