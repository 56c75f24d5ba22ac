#include "observe/busy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include <cmocka.h>

enum {
    SPAN_NS = 20000
};

/* Against a count of single nanoseconds. The intervals move on, but overlap and come out of order.
 */
static void the_total_is_the_length_of_the_union(void **state) {
    (void)state;
    static gp_busy busy;
    static bool covered[SPAN_NS + 200];
    int64_t expected_ns = 0;
    uint64_t random = 1;
    for (int64_t now_ns = 100; now_ns < SPAN_NS; now_ns += 10) {
        random = random * UINT64_C(6364136223846793005) + 1;
        const int64_t begin_ns = now_ns - (int64_t)(random >> 40) % 100;
        const int64_t end_ns =
            begin_ns + (int64_t)(random >> 20 & 0xffff) % (random >> 60 ? 8 : 150);
        gp_busy_add(&busy, begin_ns, end_ns);
        for (int64_t at = begin_ns; at < end_ns; at++) {
            expected_ns += !covered[at];
            covered[at] = true;
        }
        assert_int_equal(busy.total_ns, expected_ns);
    }
    assert_true(busy.first > 0);
}

static void forgotten_time_is_never_counted_twice(void **state) {
    (void)state;
    static gp_busy busy;
    const int64_t count = INT64_C(3) * GP_BUSY_MEMORY;
    for (int64_t i = 0; i < count; i++)
        gp_busy_add(&busy, 10 * i, 10 * i + 9);
    gp_busy_add(&busy, 0, 10 * count);
    assert_in_range(busy.total_ns, 9 * count + GP_BUSY_MEMORY - 1, 10 * count);
}

int main(void) {
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(the_total_is_the_length_of_the_union),
        cmocka_unit_test(forgotten_time_is_never_counted_twice),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
