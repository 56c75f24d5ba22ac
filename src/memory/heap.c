/* Asking CUDA about a pointer that it does not know takes as long as a dot of 2,000 doubles. Small
 * vectors mostly lie in the program's heap, where no device memory can be. */
#include "memory/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of /proc/self/stat, counted from 1. The name is in parentheses and may hold anything. */
enum {
    NAME_FIELD = 2,
    HEAP_START_FIELD = 47
};

uintptr_t gp_heap_find_start(void) {
    char text[1536] = "";
    const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return UINTPTR_MAX;
    const ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    const char *at = length > 0 ? strrchr(text, ')') : NULL;
    for (int field = NAME_FIELD; at && field < HEAP_START_FIELD; field++)
        at = strchr(at + 1, ' ');
    const uintptr_t start = at ? (uintptr_t)strtoull(at, NULL, 10) : 0;
    return start != 0 ? start : UINTPTR_MAX;
}

bool gp_heap_holds(const gp_memory *memory, const void *address, size_t bytes) {
    const uintptr_t start = (uintptr_t)address;
    const uintptr_t end = (uintptr_t)sbrk(0);
    return start >= memory->heap_start && end != UINTPTR_MAX && start < end && bytes <= end - start;
}
