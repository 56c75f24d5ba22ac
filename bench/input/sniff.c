#include "input/sniff.h"

#include <ctype.h>
#include <string.h>

typedef struct text_census {
    size_t characters;
    size_t numeric;  /* digits, and what stands in and between numbers */
    size_t wordlike; /* letters, digits, and the usual marks between words */
    size_t separators;
    size_t digits;
    size_t line_ends;
    size_t beyond_ascii;
    size_t controls;
    bool ends_line;
} text_census;

static bool starts_with(const unsigned char *bytes, size_t size, const char *magic) {
    return size >= strlen(magic) && memcmp(bytes, magic, strlen(magic)) == 0;
}

static text_census take_census(const unsigned char *bytes, size_t size) {
    const bool utf16 = starts_with(bytes, size, "\xff\xfe");
    const size_t utf8_mark = starts_with(bytes, size, "\xef\xbb\xbf") ? 3 : 0;
    text_census census = {0};
    for (size_t i = utf16 ? 2 : utf8_mark; i + utf16 < size; i += 1U + utf16) {
        const unsigned char byte = utf16 && bytes[i + 1] != 0 ? 0xff : bytes[i];
        census.characters++;
        census.numeric += byte != 0 && strchr("0123456789+-.eE,;\" \t\r\n", byte);
        census.wordlike += isalnum(byte) || (byte != 0 && strchr(",;:._-#/()'\" \t\r\n", byte));
        census.separators += isspace(byte) || byte == ',' || byte == ';';
        census.ends_line = byte == '\n';
        census.digits += isdigit(byte) != 0;
        census.line_ends += byte == '\n' || byte == '\r';
        census.beyond_ascii += byte >= 0x80;
        census.controls += iscntrl(byte) && !isspace(byte);
    }
    return census;
}

/* Numbers of one magnitude share their most significant byte, which every eighth byte is. */
static bool has_one_magnitude(const unsigned char *bytes, size_t size) {
    enum {
        STRIDE = 8,
        TOP = STRIDE - 1
    };
    for (size_t i = TOP + STRIDE; i < size; i += STRIDE)
        if (bytes[i] != bytes[TOP])
            return false;
    return size > TOP + STRIDE && isgraph(bytes[TOP]);
}

static bool spells_numbers(const text_census *census) {
    const bool all = census->numeric == census->characters && census->characters > 8;
    const bool mostly = census->line_ends > 0 && census->numeric * 5 > census->characters * 3;
    return census->digits > 0 && (mostly || (all && census->digits < census->numeric));
}

static bool spells_words(const text_census *census) {
    const bool long_enough = census->characters >= (census->ends_line ? 3 : 8);
    return long_enough && census->separators > 0 && census->wordlike * 5 > census->characters * 4;
}

static bool is_text(const unsigned char *bytes, size_t size, bool raw) {
    const text_census census = take_census(bytes, size);
    if (census.controls > 0 || census.beyond_ascii * 10 > census.characters)
        return false;
    /* The bytes of 0.54f spell "q=\n?", so being printable is not enough to refuse raw data. */
    return !raw || spells_numbers(&census) ||
           (spells_words(&census) && !has_one_magnitude(bytes, size));
}

const char *sniff_foreign_format(const unsigned char *bytes, size_t size, bool raw) {
    static const char compressed[] =
        "this file is compressed: unpack it into a pipe, as in zcat FILE | poolbench reduce -";
    static const struct {
        const char *magic;
        const char *advice;
    } formats[] = {
        {"PK\3\4", "this is a .npz or other zip archive: unzip it and name one .npy file from it"},
        {"\x89HDF", "this is an HDF5 file: save one of its datasets with numpy.save"},
        {"\x1f\x8b\x08", compressed},
        {"\x28\xb5\x2f\xfd", compressed},
        {"\3757zXZ", compressed},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (starts_with(bytes, size, formats[i].magic) && (!raw || strlen(formats[i].magic) >= 4))
            return formats[i].advice;
    if (size > 0 && is_text(bytes, size, raw))
        return "this is a text file, such as CSV, and not a .npy or raw binary file: convert it "
               "with numpy.save('x.npy', numpy.loadtxt(FILE, delimiter=','))";
    return NULL;
}
