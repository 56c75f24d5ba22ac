#include "core/text.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum {
    PAGE_WIDTH = 100,
    LONGEST_WORD = 40
};

void *must_have(void *memory) {
    if (!memory) {
        fputs("poolbench: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

char *text_format(const char *format, va_list arguments) {
    char *text;
    return must_have(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

/* The length of the character at `text`, or 0 if it is not one. The C library's decoders depend on
 * the locale, and accept values beyond Unicode that JSON does not. */
static size_t decode(const char *text, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    const size_t length = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3fU);
    }
    const bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < smallest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

static char *escape(const char *bytes, bool keep_controls) {
    char *text = must_have(calloc(strlen(bytes) + 1, 4));
    char *end = text;
    while (*bytes) {
        uint32_t character;
        const size_t length = decode(bytes, &character);
        const bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
        if (length == 0 || (control && !keep_controls)) {
            end += snprintf(end, sizeof "\\xff", "\\x%02x", (unsigned char)*bytes++);
        } else {
            end = mempcpy(end, bytes, length);
            bytes += length;
        }
    }
    return text;
}

char *text_valid(const char *bytes) {
    return escape(bytes, true);
}

char *text_printable(const char *bytes) {
    return escape(bytes, false);
}

static locale_t unicode_locale;

static void load_unicode_locale(void) {
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* poolbench stays in the C locale, so that its numbers read the same everywhere. */
static size_t character_width(uint32_t character) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x80)
        return 1;
    pthread_once(&once, load_unicode_locale);
    const locale_t before = uselocale(unicode_locale);
    const int width = wcwidth((wchar_t)character);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text) {
    size_t width = 0;
    while (*text) {
        uint32_t character;
        const size_t length = decode(text, &character);
        width += character_width(character);
        text += length > 0 ? length : 1;
    }
    return width;
}

void text_wrap(FILE *out, const char *text, size_t indent) {
    size_t column = indent;
    while (*text) {
        const size_t spaces = strspn(text, " ");
        const size_t length = strcspn(text + spaces, " \n");
        const bool breaks = text[spaces] == '\n';
        if (breaks || (column > indent && column + spaces + length > PAGE_WIDTH)) {
            fprintf(out, "\n%*s", (int)indent, "");
            column = indent;
            text += spaces + breaks;
        } else {
            fwrite(text, 1, spaces + length, out);
            column += spaces + length;
            text += spaces + length;
        }
    }
    fputc('\n', out);
}

static int smaller(int first, int second) {
    return first < second ? first : second;
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the case of `word`. */
static int edit_distance(const char *word, int rows, const char *name, int columns) {
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            const bool same = tolower((unsigned char)word[i - 1]) == name[j - 1];
            cost[i][j] =
                smaller(cost[i - 1][j - 1] + !same, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && word[i - 1] == name[j - 2] && word[i - 2] == name[j - 1])
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *text_nearest(const char *word, const char *const *known) {
    const char *nearest = NULL;
    int least = INT_MAX;
    word += strspn(word, "-");
    const int length = (int)strnlen(word, LONGEST_WORD);
    for (; *known; known++) {
        const char *name = *known + strspn(*known, "-");
        const int name_length = (int)strnlen(name, LONGEST_WORD);
        const int distance = edit_distance(word, length, name, name_length);
        const bool contains =
            smaller(length, name_length) >= 3 && (strcasestr(name, word) || strcasestr(word, name));
        if (distance < least && (contains || distance <= (length + 1) / 3)) {
            nearest = *known;
            least = distance;
        }
    }
    return nearest;
}
