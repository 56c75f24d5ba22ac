/* What it costs to wait for one kernel, in wall time and in CPU time. */
#include "gpu/waits.h"
#include "peers/peers.h"

typedef struct kernel_case {
    const char *name;
    uint64_t kernel_ns;
    int calls; /* enough for a trial of 20 ms or more, over which the CPU time is steady */
    double wall_target;
} kernel_case;

static const kernel_case KERNELS[] = {
    {"empty", 0, 400, 0.7},
    {"150 us", 150000, 150, 0.85},
    {"1 ms", 1000000, 30, 0.85},
    {"20 ms", 20000000, 4, 0.85},
};

static bool measure_kernel(peers *self, const kernel_case *kernel, comparison *measured) {
    const int calls = self->quick ? 1 : kernel->calls;
    const waited_calls launches = {&self->fixture, kernel->kernel_ns, calls, self->outputs};
    variant sides[] = {
        waited_variant(kernel->name, WAIT_POOL, launches),
        waited_variant("a blocking event", WAIT_SLEEP, launches),
        waited_variant("spinning wait", WAIT_SPIN, launches),
    };
    if (!measure(self->run, sides, COUNT_OF(sides)))
        return false;
    *measured = (comparison){
        .name = kernel->name, .ours = sides[0], .peer = sides[1], .spinning = sides[2]};
    return true;
}

/* wait.sleep and wait.cost show the same trials, which whichever comes first makes. */
static void compare_waits(peers *self, bool by_cpu_time) {
    if (!self->waits)
        self->waits = run_allocate(self->run, COUNT_OF(KERNELS), sizeof *self->waits);
    for (size_t index = 0; index < COUNT_OF(KERNELS); index++) {
        const kernel_case *const kernel = &KERNELS[index];
        comparison *const sides = &self->waits[index];
        if (sides->name || measure_kernel(self, kernel, sides)) {
            sides->by_cpu_time = by_cpu_time;
            sides->target = by_cpu_time ? 0.7 : kernel->wall_target;
            peers_add_row(self, sides);
        }
        peers_end_case(self, kernel->name);
    }
}

void rows_wait_sleep(peers *self) {
    compare_waits(self, false);
}

void rows_wait_cost(peers *self) {
    compare_waits(self, true);
}

/* What sleeping saves, so this is the one row whose peer spins. */
void rows_wait_cpu(peers *self) {
    const uint64_t kernel_ns = self->quick ? 1000000 : 20000000;
    const int calls = self->quick ? 2 : 10;
    const waited_calls launches = {&self->fixture, kernel_ns, calls, self->outputs};
    variant sides[] = {waited_variant("sleeping wait", WAIT_POOL, launches),
                       waited_variant("cudaStreamSynchronize", WAIT_SPIN, launches)};
    if (measure_rounds(self->run, sides, 2, peers_few_rounds(self))) {
        const char *const note = run_format(self->run, "%.1f%% of a core against %.0f%%",
                                            100 * series_median(&sides[0].extra[0]),
                                            100 * series_median(&sides[1].extra[0]));
        peers_add_row(self, &(comparison){.name = "CPU time a job",
                                          .target = NO_TARGET,
                                          .ours = sides[0],
                                          .peer = sides[1],
                                          .by_cpu_time = true,
                                          .note = note});
    }
}
