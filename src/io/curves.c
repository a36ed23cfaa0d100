// Draws each metric of a JSON-lines file against the step, as one panel of an SVG.
#include "io/run.h"
#include "tensor4d/progress.h"

#include <stdlib.h>
#include <string.h>

enum { WIDTH = 720, PANEL = 200, LEFT = 80, TOP = 32, PLOT_WIDTH = 616, PLOT_HEIGHT = 140 };

typedef struct {
    double step, value;
} Point;

typedef struct {
    char *name;
    Point *points;
    int64_t count;
} Curve;

typedef struct {
    Curve *curves;
    int64_t count;
    double last_step;
} Chart;

// ---- Reading

static bool add_point(Chart *chart, const char *name, Point point) {
    int64_t index = 0;
    while (index < chart->count && strcmp(chart->curves[index].name, name) != 0)
        index++;
    if (index == chart->count && (!T4_APPEND(chart->curves, chart->count) ||
                                  !(chart->curves[index].name = t4_format("%s", name))))
        return false;
    Point *added = T4_APPEND(chart->curves[index].points, chart->curves[index].count);
    if (added)
        *added = point;
    chart->last_step = fmax(chart->last_step, point.step);
    return added != NULL;
}

static bool read_chart(FILE *stream, Chart *chart) {
    char *text = NULL;
    size_t capacity = 0;
    bool done = true;
    while (done && getline(&text, &capacity, stream) > 0) {
        json_t *line = json_loads(text, 0, NULL), *value = NULL;
        double step = json_number_value(json_object_get(line, "step"));
        const char *name = NULL;
        json_object_foreach (line, name, value)
            if (done && json_is_number(value) && strcmp(name, "step") != 0)
                done = add_point(chart, name, (Point){step, json_number_value(value)});
        json_decref(line);
    }
    free(text);
    return done;
}

// ---- Drawing

static void print_as_xml(FILE *svg, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&", *text))
            fprintf(svg, "&#%d;", *text);
        else
            t4_print_name(svg, (char[]){*text, '\0'});
    }
}

static void print_number(FILE *svg, int x, int y, const char *prefix, int digits, double value) {
    fprintf(svg, "<text x='%d' y='%d' text-anchor='end' fill='#555'>%s%.*g</text>\n", x, y, prefix,
            digits, value);
}

// Where there are more points than pixels, it takes the mean of neighbours.
static void thin_out(Curve *curve) {
    int64_t group = t4_ceil_div(curve->count, PLOT_WIDTH), kept = 0;
    for (int64_t first = 0; first < curve->count; first += group) {
        int64_t count = t4_min(group, curve->count - first);
        Point mean = {0};
        for (const Point *point = curve->points + first; point < curve->points + first + count;
             point++) {
            mean.step += point->step / (double)count;
            mean.value += point->value / (double)count;
        }
        curve->points[kept++] = mean;
    }
    curve->count = kept;
}

static void draw_panel(FILE *svg, Curve *curve, int64_t index, double last_step) {
    fprintf(svg, "<g transform='translate(%d %d)'>\n<text y='-10' font-weight='bold'>", LEFT,
            TOP + (int)index * PANEL);
    print_as_xml(svg, curve->name);
    fprintf(svg, "</text>\n<rect width='%d' height='%d' fill='none' stroke='#ccc'/>\n", PLOT_WIDTH,
            PLOT_HEIGHT);
    print_number(svg, PLOT_WIDTH, -10, "last ", 4, curve->points[curve->count - 1].value);
    print_number(svg, PLOT_WIDTH, PLOT_HEIGHT + 16, "step ", 15, last_step);

    thin_out(curve);
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < curve->count; i++) {
        low = fmin(low, curve->points[i].value);
        high = fmax(high, curve->points[i].value);
    }
    print_number(svg, -6, 10, "", 4, high);
    print_number(svg, -6, PLOT_HEIGHT, "", 4, low);
    fputs("<path fill='none' stroke='#1f6fb2' stroke-width='2' stroke-linecap='round' d='", svg);
    for (int64_t i = 0; i < curve->count; i++) {
        Point point = curve->points[i];
        double depth = high > low ? (high - point.value) / (high - low) : 0.5;
        // A first stroke of no length shows a lone point as a dot.
        fprintf(svg, i == 0 ? "M%ld %ldh0" : "L%ld %ld",
                lround(PLOT_WIDTH * point.step / last_step), lround(PLOT_HEIGHT * depth));
    }
    fputs("'/>\n</g>\n", svg);
}

static bool write_svg(const Chart *chart, const char *path) {
    T4NewFile file;
    if (!t4_new_file_begin(&file, path))
        return false;
    fprintf(file.stream,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
            "font-family='sans-serif' font-size='13'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, (int)chart->count * PANEL);
    for (int64_t i = 0; i < chart->count; i++)
        draw_panel(file.stream, &chart->curves[i], i, chart->last_step);
    fputs("</svg>\n", file.stream);
    return t4_new_file_end(&file, false);
}

bool t4_draw_curves(const char *metrics_path, const char *svg_path) {
    if (!t4_is_file(metrics_path))
        return true;
    FILE *stream = fopen(metrics_path, "re");
    if (!stream)
        return t4_fail_on_file("open", metrics_path);
    Chart chart = {.last_step = 1};
    bool done = read_chart(stream, &chart) && (chart.count == 0 || write_svg(&chart, svg_path));
    fclose(stream);
    for (int64_t i = 0; i < chart.count; i++) {
        t4_deallocate(chart.curves[i].name);
        t4_deallocate(chart.curves[i].points);
    }
    t4_deallocate(chart.curves);
    return done;
}
