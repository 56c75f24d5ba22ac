#include "core/names.h"

#include "core/result.h"

#include <string.h>

const char *const UNIT_NAMES[] = {
    [UNIT_NONE] = "none",
    [UNIT_BYTES] = "bytes",
    [UNIT_SECONDS] = "seconds",
    [UNIT_BYTES_PER_SECOND] = "bytes_per_second",
    [UNIT_PER_SECOND] = "per_second",
    [UNIT_FRACTION] = "fraction",
    [UNIT_RATIO] = "ratio",
    [UNIT_EXACT] = "exact",
    NULL,
};

const char *const ROLE_NAMES[] = {
    [COLUMN_PLAIN] = "plain",
    [COLUMN_KEY] = "key",
    [COLUMN_HIGHER_BETTER] = "higher_better",
    [COLUMN_LOWER_BETTER] = "lower_better",
    NULL,
};

const char *const CHART_NAMES[] = {
    [CHART_CURVES] = "curves",
    [CHART_BARS] = "bars",
    [CHART_HEAT_MAP] = "heat_map",
    [CHART_TIMELINE] = "timeline",
    NULL,
};

int name_index(const char *const *names, const char *name, int otherwise) {
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return otherwise;
}
