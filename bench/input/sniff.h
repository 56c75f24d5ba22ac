/* Tells, from its first bytes, a file that people take for an array and that is none. */
#ifndef POOLBENCH_SNIFF_H
#define POOLBENCH_SNIFF_H

#include <stdbool.h>
#include <stddef.h>

/* What the file is and what to do about it, or null if it may be raw elements. If the user said
 * that it is `raw`, only evidence that numbers would hardly ever show by chance counts. */
const char *sniff_foreign_format(const unsigned char *bytes, size_t size, bool raw);

#endif
