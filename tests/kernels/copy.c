/* gp_host_copy against a loop of memcpy, with the bytes around the rows compared too. */
#include "formats.h"

#include <host.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    LINE = 64
};

typedef struct side {
    size_t offset;
    size_t gap; /* between rows */
} side;

/* The source ends where its allocation does, so that a sanitizer sees any read beyond it. */
static void check(side to, side from, size_t bytes, size_t rows) {
    const size_t to_pitch = bytes + to.gap;
    const size_t from_pitch = bytes + from.gap;
    const size_t to_bytes = to.offset + rows * to_pitch + LINE;
    const size_t from_bytes = from.offset + (rows ? (rows - 1) * from_pitch + bytes : 0);
    unsigned char *const source = malloc(from_bytes ? from_bytes : 1);
    unsigned char *const expected = calloc(to_bytes, 1);
    unsigned char *const actual = malloc(to_bytes);
    if (!source || !expected || !actual)
        abort();

    for (size_t index = 0; index < from_bytes; index++)
        source[index] = (unsigned char)(1 + index % 251);
    for (size_t row = 0; row < rows; row++)
        memcpy(expected + to.offset + row * to_pitch, source + from.offset + row * from_pitch,
               bytes);
    for (int streaming = 0; streaming <= 1; streaming++) {
        memset(actual, 0, to_bytes);
        gp_host_copy(actual + to.offset, to_pitch, source + from.offset, from_pitch, bytes, rows,
                     streaming);
        assert_int_equal(memcmp(actual, expected, to_bytes), 0);
    }
    free(source);
    free(expected);
    free(actual);
}

static void one_row_of_every_length(void **state) {
    (void)state;
    for (size_t bytes = 0; bytes < 4500; bytes++)
        check((side){bytes * 7 % 67}, (side){bytes % 61}, bytes, 1);
}

static void one_row_at_every_offset(void **state) {
    (void)state;
    for (size_t offset = 0; offset < LINE; offset++) {
        check((side){offset}, (side){3}, 512, 1);
        check((side){offset}, (side){offset}, 40000, 1);
    }
}

static void rows_with_and_without_gaps(void **state) {
    (void)state;
    uint64_t random = 1;
    for (int trial = 0; trial < 400; trial++) {
        const side to = {draw(&random) % LINE, trial & 1 ? draw(&random) % 200 : 0};
        const side from = {draw(&random) % LINE, trial & 2 ? draw(&random) % 200 : 0};
        const size_t bytes = draw(&random) % (trial & 4 ? 20000 : 700);
        check(to, from, bytes, draw(&random) % 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_row_of_every_length),
        cmocka_unit_test(one_row_at_every_offset),
        cmocka_unit_test(rows_with_and_without_gaps),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
