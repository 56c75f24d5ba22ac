#include "report/html.h"

#include "core/text.h"

#include <limits.h>
#include <stdlib.h>

void html_text(FILE *out, const char *text) {
    static const char *const entities[UCHAR_MAX + 1] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;", ['\''] = "&#39;"};
    char *printable = text_printable(text);
    for (const char *next = printable; *next; next++) {
        const char *entity = entities[(unsigned char)*next];
        if (entity)
            fputs(entity, out);
        else
            fputc(*next, out);
    }
    free(printable);
}

void html_element(FILE *out, const char *tag, const char *class_name, const char *text) {
    if (class_name)
        fprintf(out, "<%s class=\"%s\">", tag, class_name);
    else
        fprintf(out, "<%s>", tag);
    html_text(out, text);
    fprintf(out, "</%s>", tag);
}

/* A drawing shrinks with the page only as far as its text stays legible. */
static const double SMALLEST_SCALE = 0.65;

void svg_begin_figure(FILE *out, const char *caption, const char *warning, double width,
                      double height) {
    fprintf(out, "<figure style=\"width:%.0fpx\"><figcaption>", width);
    html_text(out, caption);
    html_element(out, "span", "note", warning);
    fprintf(out,
            "</figcaption><div class=\"scroll\"><svg role=\"img\" width=\"%.0f\" height=\"%.0f\" "
            "style=\"min-width:%.0fpx\" viewBox=\"0 0 %.0f %.0f\" aria-label=\"",
            width, height, SMALLEST_SCALE * width, width, height);
    html_text(out, caption);
    fputs("\">\n", out);
}

void svg_text(FILE *out, double x, double y, const char *anchor, const char *class_name,
              const char *text) {
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" class=\"%s\">", x, y + 4, anchor,
            class_name);
    html_text(out, text);
    fputs("</text>\n", out);
}
