#include "place/set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void gp_set_add(gp_set *set, int member) {
    if (member >= 0 && member < GP_SET_SIZE)
        set->words[member / GP_SET_WORD_BITS] |= 1UL << (member % GP_SET_WORD_BITS);
}

bool gp_set_has(const gp_set *set, int member) {
    return member >= 0 && member < GP_SET_SIZE &&
           (set->words[member / GP_SET_WORD_BITS] >> (member % GP_SET_WORD_BITS) & 1);
}

int gp_set_count(const gp_set *set) {
    int count = 0;
    for (int word = 0; word < GP_SET_WORDS; word++)
        if (set->words[word])
            count += __builtin_popcountl(set->words[word]);
    return count;
}

bool gp_set_is_empty(const gp_set *set) {
    return gp_set_next(set, -1) < 0;
}

bool gp_set_equal(const gp_set *a, const gp_set *b) {
    return memcmp(a->words, b->words, sizeof a->words) == 0;
}

bool gp_set_intersects(const gp_set *a, const gp_set *b) {
    for (int word = 0; word < GP_SET_WORDS; word++)
        if (a->words[word] & b->words[word])
            return true;
    return false;
}

bool gp_set_includes(const gp_set *whole, const gp_set *part) {
    for (int word = 0; word < GP_SET_WORDS; word++)
        if (part->words[word] & ~whole->words[word])
            return false;
    return true;
}

gp_set gp_set_intersection(const gp_set *a, const gp_set *b) {
    gp_set both;
    for (int word = 0; word < GP_SET_WORDS; word++)
        both.words[word] = a->words[word] & b->words[word];
    return both;
}

void gp_set_unite(gp_set *set, const gp_set *other) {
    for (int word = 0; word < GP_SET_WORDS; word++)
        set->words[word] |= other->words[word];
}

int gp_set_next(const gp_set *set, int previous) {
    const int first = previous + 1;
    unsigned long wanted = ~0UL << (first % GP_SET_WORD_BITS);
    for (int word = first / GP_SET_WORD_BITS; word < GP_SET_WORDS; word++) {
        if (set->words[word] & wanted)
            return word * GP_SET_WORD_BITS + __builtin_ctzl(set->words[word] & wanted);
        wanted = ~0UL;
    }
    return -1;
}

size_t gp_set_format(const gp_set *set, char *text, size_t capacity) {
    size_t length = 0;
    if (capacity > 0)
        text[0] = '\0';
    for (int first = gp_set_next(set, -1); first >= 0;) {
        int last = first;
        while (gp_set_has(set, last + 1))
            last++;
        char *const end = length < capacity ? text + length : NULL;
        const size_t room = end ? capacity - length : 0;
        const char *const comma = length ? "," : "";
        if (last > first)
            length += (size_t)snprintf(end, room, "%s%d-%d", comma, first, last);
        else
            length += (size_t)snprintf(end, room, "%s%d", comma, first);
        first = gp_set_next(set, last);
    }
    return length;
}

gp_set_label gp_set_brief(const gp_set *set) {
    gp_set_label label;
    const size_t length = gp_set_format(set, label.text, sizeof label.text);
    if (length == 0)
        memcpy(label.text, "none", sizeof "none");
    if (length >= sizeof label.text)
        memcpy(label.text + sizeof label.text - sizeof "...", "...", sizeof "...");
    return label;
}

static const char *parse_number(const char **cursor, int *number) {
    const char *at = *cursor + strspn(*cursor, " ");
    if (*at < '0' || *at > '9')
        return "a number is missing";
    for (*number = 0; *at >= '0' && *at <= '9'; at++) {
        *number = *number * 10 + (*at - '0');
        if (*number >= GP_SET_SIZE)
            return "a number is above 8191";
    }
    *cursor = at + strspn(at, " ");
    return NULL;
}

static const char *parse_range(const char **cursor, gp_set *set) {
    int first = 0;
    const char *problem = parse_number(cursor, &first);
    int last = first;
    if (!problem && **cursor == '-') {
        ++*cursor;
        problem = parse_number(cursor, &last);
    }
    if (problem)
        return problem;
    if (last < first)
        return "a range runs backwards";
    for (int member = first; member <= last; member++)
        gp_set_add(set, member);
    return NULL;
}

const char *gp_set_parse_next(const char **cursor, gp_set *set) {
    *set = (gp_set){0};
    for (const char *at = *cursor;; at++) {
        const char *const problem = parse_range(&at, set);
        if (problem)
            return problem;
        if (*at == ';' || *at == '\0') {
            *cursor = *at ? at + 1 : NULL;
            return NULL;
        }
        if (*at != ',')
            return "only digits, '-', ',' and ';' may appear";
    }
}

struct gp_texts {
    gp_texts *next;
    char text[];
};

/* Takes over `entry`, whose text is filled in. */
static const char *keep(gp_texts **texts, gp_texts *entry) {
    for (const gp_texts *known = *texts; known; known = known->next) {
        if (strcmp(known->text, entry->text) == 0) {
            free(entry);
            return known->text;
        }
    }
    entry->next = *texts;
    *texts = entry;
    return entry->text;
}

const char *gp_texts_keep(gp_texts **texts, const char *text) {
    const size_t size = strlen(text) + 1;
    gp_texts *const entry = malloc(sizeof *entry + size);
    if (!entry)
        return NULL;
    memcpy(entry->text, text, size);
    return keep(texts, entry);
}

const char *gp_texts_keep_set(gp_texts **texts, const gp_set *set) {
    const size_t size = gp_set_format(set, NULL, 0) + 1;
    gp_texts *const entry = malloc(sizeof *entry + size);
    if (!entry)
        return NULL;
    gp_set_format(set, entry->text, size);
    return keep(texts, entry);
}

void gp_texts_free(gp_texts *texts) {
    while (texts) {
        gp_texts *const next = texts->next;
        free(texts);
        texts = next;
    }
}
