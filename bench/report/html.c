#include "core/text.h"
#include "report/page.h"

#include <stdlib.h>

void html_text(FILE *out, const char *text) {
    char *printable = text_printable(text);
    for (const char *next = printable; *next; next++) {
        switch (*next) {
        case '&':
            fputs("&amp;", out);
            break;
        case '<':
            fputs("&lt;", out);
            break;
        case '>':
            fputs("&gt;", out);
            break;
        case '"':
            fputs("&quot;", out);
            break;
        case '\'':
            fputs("&#39;", out);
            break;
        default:
            fputc(*next, out);
        }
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
