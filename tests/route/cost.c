/* The choice of a route, on a machine whose times the test makes up. */
#include "route/cost.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

enum {
    CALLER = GPUPOOL_ROUTE_CALLER,
    HOST = GPUPOOL_ROUTE_HOST,
    GPU = GPUPOOL_ROUTE_GPU,
    SETTLING_CALLS = 12
};

typedef struct machine {
    gp_costs costs;
    gp_workload workload;
    int64_t times_ns[GP_COST_ROUTES];
    int taken[GP_COST_ROUTES];
} machine;

static machine *fresh_machine(int64_t caller_ns, int64_t host_ns, int64_t gpu_ns) {
    static machine self;
    self = (machine){
        .costs.lock = PTHREAD_MUTEX_INITIALIZER,
        .workload = {.bytes = 4 << 20,
                     .caller_free = true,
                     .alone = true,
                     .host_workers = 8,
                     .gpu_workers = 1},
        .times_ns = {[CALLER] = caller_ns, [HOST] = host_ns, [GPU] = gpu_ns},
    };
    return &self;
}

/* Makes `calls` calls that each take `slowdown` times as long as usual, and counts their routes. */
static void run(machine *self, int calls, int slowdown) {
    memset(self->taken, 0, sizeof self->taken);
    for (int call = 0; call < calls; call++) {
        gp_trial trial;
        const gpupool_route route = gp_costs_choose(&self->costs, &self->workload, &trial);
        self->taken[route]++;
        if (trial.key != 0)
            gp_costs_record(&self->costs, trial, self->times_ns[route] * slowdown);
    }
}

static void each_route_wins_where_it_is_fastest(void **state) {
    (void)state;
    for (int best = CALLER; best <= GPU; best++) {
        machine *self = fresh_machine(400000, 400000, 400000);
        self->times_ns[best] = 100000;
        run(self, SETTLING_CALLS, 1);
        run(self, 1000, 1);
        assert_true(self->taken[best] >= 990);
    }
}

static void outliers_do_not_change_the_choice(void **state) {
    (void)state;
    machine *self = fresh_machine(400000, 100000, 200000);
    run(self, 1, 500);
    run(self, SETTLING_CALLS, 1);
    run(self, GP_COST_SAMPLES - 1, 10);
    run(self, 20, 1);
    assert_true(self->taken[HOST] >= 19);
}

static void a_route_that_has_become_faster_is_found(void **state) {
    (void)state;
    machine *self = fresh_machine(400000, 100000, 200000);
    run(self, SETTLING_CALLS, 1);
    self->times_ns[GPU] = 50000;
    run(self, 400, 1);
    run(self, 100, 1);
    assert_true(self->taken[GPU] >= 95);
}

/* Host workers are slow on the first calls after another route has had the data. */
static void a_route_is_judged_when_warm(void **state) {
    (void)state;
    machine *self = fresh_machine(80000, 50000, 400000);
    self->workload.bytes = 512 << 10;
    int host_calls_in_a_row = 0;
    for (int call = 0; call < SETTLING_CALLS; call++) {
        self->times_ns[HOST] = host_calls_in_a_row < 3 ? 200000 : 50000;
        run(self, 1, 1);
        host_calls_in_a_row = self->taken[HOST] ? host_calls_in_a_row + 1 : 0;
    }
    self->times_ns[HOST] = 50000;
    run(self, 50, 1);
    assert_int_equal(self->taken[HOST], 50);
}

static void a_busy_pool_tries_nothing_new(void **state) {
    (void)state;
    machine *self = fresh_machine(400000, 300000, 100000);
    self->workload.alone = false;
    run(self, 100, 1);
    assert_int_equal(self->taken[HOST], 100);
}

int main(void) {
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(each_route_wins_where_it_is_fastest),
        cmocka_unit_test(outliers_do_not_change_the_choice),
        cmocka_unit_test(a_route_that_has_become_faster_is_found),
        cmocka_unit_test(a_route_is_judged_when_warm),
        cmocka_unit_test(a_busy_pool_tries_nothing_new),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
