/* StarPU as a peer, with the one CPU worker that its environment variables ask for. */
#ifndef POOLBENCH_STARPU_PEER_H
#define POOLBENCH_STARPU_PEER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct starpu_calls {
    /* Returns null, or a static text that says why StarPU is absent. It starts paused. */
    const char *(*start)(void);
    /* Its worker spins whenever it is not paused, which would slow the other side's trials. */
    void (*resume)(void);
    void (*pause)(void);
    /* Returns how many of the tasks ran. */
    size_t (*run_empty_tasks)(size_t count);
    void (*stop)(void);
} starpu_calls;

extern const starpu_calls starpu_peer;

#endif
