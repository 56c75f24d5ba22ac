/* Sets of CPU or node numbers, and their text in Linux list form. They are plain values, so that
 * planning needs no allocation. */
#ifndef GP_SET_H
#define GP_SET_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    GP_SET_SIZE = 8192, /* the most CPUs that Linux can be built for */
    GP_SET_WORD_BITS = CHAR_BIT * sizeof(unsigned long),
    GP_SET_WORDS = GP_SET_SIZE / GP_SET_WORD_BITS
};

/* The layout is that of the kernel's masks. */
typedef struct gp_set {
    unsigned long words[GP_SET_WORDS];
} gp_set;

void gp_set_add(gp_set *set, int member);
bool gp_set_has(const gp_set *set, int member);
int gp_set_count(const gp_set *set);
bool gp_set_is_empty(const gp_set *set);
bool gp_set_equal(const gp_set *a, const gp_set *b);
bool gp_set_intersects(const gp_set *a, const gp_set *b);
bool gp_set_includes(const gp_set *whole, const gp_set *part);
gp_set gp_set_intersection(const gp_set *a, const gp_set *b);
void gp_set_unite(gp_set *set, const gp_set *other);

/* The smallest member above `previous`, or -1. Start from -1. */
int gp_set_next(const gp_set *set, int previous);

// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name to declare
#define GP_SET_FOR_EACH(member, set)                                                               \
    for (int member = gp_set_next(set, -1); (member) >= 0; (member) = gp_set_next(set, member))
// NOLINTEND(bugprone-macro-parentheses)

/* Writes "0-11,24-35" and returns its full length, as snprintf does. */
size_t gp_set_format(const gp_set *set, char *text, size_t capacity);

/* A set's text for a message: "none" if it is empty, and cut short if it is long. */
typedef struct gp_set_label {
    char text[64];
} gp_set_label;
gp_set_label gp_set_brief(const gp_set *set);

/* Reads one list of a text such as "0-3;8,10" and moves *cursor to the next, or to null after the
 * last. Returns null, or a static text that says what is wrong. */
const char *gp_set_parse_next(const char **cursor, gp_set *set);

/* Texts that live as long as their owner. Equal texts are stored once. */
typedef struct gp_texts gp_texts;

/* Both return null when memory runs out. */
const char *gp_texts_keep(gp_texts **texts, const char *text);
const char *gp_texts_keep_set(gp_texts **texts, const gp_set *set);
void gp_texts_free(gp_texts *texts);

#endif
