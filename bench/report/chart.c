#include "report/chart.h"

#include "core/lifetime.h"
#include "core/names.h"
#include "report/heat_map.h"
#include "report/saved.h"

#include <math.h>
#include <string.h>

/* The columns that a hint names, each a JSON array. */
typedef struct chart_columns {
    json_t *x;
    json_t *value;
    json_t *group;
    json_t *panel;
    json_t *label;
} chart_columns;

static json_t *find_columns(bench_run *run, const json_t *table, const char *keys) {
    json_t *columns = json_array();
    for (char *rest = run_adopt(run, strdup(keys)); rest;) {
        json_t *column = table_find_column(table, strsep(&rest, ","));
        if (column)
            json_array_append(columns, column);
    }
    return columns;
}

static bool read_point(chart *plot, const chart_columns *columns, const json_t *row,
                       const json_t *value_column, chart_point *point) {
    bench_run *run = plot->run;
    point->value = number_at(row, text_at(value_column, "key"));
    if (isnan(point->value))
        return false;
    point->x = number_at(row, text_at(json_array_get(columns->x, 0), "key"));
    const series samples = cell_samples(run, row, value_column);
    point->low = fmin(series_quantile(&samples, 0.25), point->value);
    point->high = fmax(series_quantile(&samples, 0.75), point->value);

    const char *group = name_row(run, row, columns->group);
    if (json_array_size(columns->value) > 1)
        group = run_append(run, group, ", ", column_title(value_column));
    point->group = name_position(run, &plot->groups, group);
    point->x_name = name_position(run, &plot->x_names, name_row(run, row, columns->x));
    point->label = name_position(run, &plot->labels, name_row(run, row, columns->label));
    point->panel = name_position(run, &plot->panels, name_row(run, row, columns->panel));
    return true;
}

static void draw_panels(const chart *plot, chart_kind kind, const chart_point *points,
                        size_t count) {
    static void (*const painters[])(const chart *, const chart_panel *) = {
        [CHART_CURVES] = draw_curves,
        [CHART_BARS] = draw_bars,
        [CHART_HEAT_MAP] = draw_heat_map,
        [CHART_TIMELINE] = draw_timeline,
    };
    /* With one x there is no curve to see, as in scaling over a single GPU. */
    if (kind == CHART_CURVES && plot->x_names.count == 1)
        kind = CHART_BARS;
    const bool needs_number = kind == CHART_CURVES || kind == CHART_TIMELINE;
    chart_point *chosen = run_allocate(plot->run, count, sizeof *chosen);
    for (size_t index = 0; index < plot->panels.count; index++) {
        chart_panel panel = {.points = chosen, .name = plot->panels.names[index]};
        for (size_t i = 0; i < count; i++)
            if (points[i].panel == index && !(needs_number && isnan(points[i].x)))
                chosen[panel.count++] = points[i];
        if (panel.count > 0)
            painters[kind](plot, &panel);
    }
}

static void write_chart(chart *plot, chart_kind kind, const chart_columns *columns,
                        const json_t *rows) {
    const size_t value_count = json_array_size(columns->value);
    const size_t room = json_array_size(rows) * value_count;
    const json_t *x = json_array_get(columns->x, 0);
    const json_t *value = json_array_get(columns->value, 0);
    plot->x_title = column_title(x);
    plot->x_unit = column_unit(x);
    plot->value_title = value_count == 1 ? column_title(value) : "";
    plot->value_unit = column_unit(value);

    chart_point *points = run_allocate(plot->run, room, sizeof *points);
    size_t count = 0;
    for (size_t i = 0; i < room; i++)
        count += read_point(plot, columns, json_array_get(rows, i / value_count),
                            json_array_get(columns->value, i % value_count), &points[count]);
    draw_panels(plot, kind, points, count);
}

void write_charts(FILE *out, bench_run *run, const json_t *result, const json_t *table) {
    const json_t *hints = json_object_get(table, "charts");
    for (size_t i = 0; i < json_array_size(hints); i++) {
        const json_t *hint = json_array_get(hints, i);
        const int kind = name_index(CHART_NAMES, text_at(hint, "kind"), -1);
        if (kind < 0)
            continue;
        const chart_columns columns = {
            .x = find_columns(run, table, text_at(hint, "x")),
            .value = find_columns(run, table, text_at(hint, "value")),
            .group = find_columns(run, table, text_at(hint, "group")),
            .panel = find_columns(run, table, text_at(hint, "panel")),
            .label = find_columns(run, table, text_at(hint, "label")),
        };
        chart plot = {.run = run, .out = out, .title = text_at(hint, "title")};
        plot.warning = chart_warning(result);
        write_chart(&plot, (chart_kind)kind, &columns, table_rows(result, table));
        json_decref(columns.x);
        json_decref(columns.value);
        json_decref(columns.group);
        json_decref(columns.panel);
        json_decref(columns.label);
    }
}
