/* Makes the kernel refuse calls to this thread and those that it starts, as a sandbox would. Each
 * function returns false if the kernel has no such filters. */
#ifndef TEST_PLACE_REFUSAL_H
#define TEST_PLACE_REFUSAL_H

#include <stdbool.h>

bool refuse_thread_binding(void);
bool refuse_move_pages(void);

/* Every memory policy call, as under Docker's default profile. */
bool refuse_memory_policy(void);

#endif
