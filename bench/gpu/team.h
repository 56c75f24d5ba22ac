/* Threads that sleep until they are all given the same function to run. */
#ifndef POOLBENCH_TEAM_H
#define POOLBENCH_TEAM_H

#include <stddef.h>

typedef struct team team;
typedef void team_task(void *context, int member, int member_count);

/* Null if a thread or memory cannot be had. */
team *team_start(int member_count);

/* Returns when every member has. */
void team_run(team *members, team_task *task, void *context);

/* A null team is fine. */
void team_stop(team *members);

/* Where a member's even share of n items begins; the next member's begins where it ends. */
static inline size_t team_share(size_t n, int member, int member_count) {
    const size_t index = (size_t)member;
    const size_t rest = n % (size_t)member_count;
    return n / (size_t)member_count * index + (index < rest ? index : rest);
}

#endif
