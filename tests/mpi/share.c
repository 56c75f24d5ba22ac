#include "mpi/share.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ctype.h>
#include <string.h>

/* A word for each rank lists the GPUs that it sees, by letter: capital if near, small if far. The
 * answer lists what each rank gets in the same way. */
static void assert_shares(const char *sight, const char *expected) {
    gp_offer offers[64] = {0};
    int count = 0;
    int rank = 0;
    for (const char *at = sight; *at; at++) {
        if (*at == ' ')
            rank++;
        else
            offers[count++] =
                (gp_offer){.pci_bus_id = {(char)tolower(*at)}, .rank = rank, .far = islower(*at)};
    }
    gp_share_gpus(offers, count);

    char shares[64] = "";
    size_t length = 0;
    const gp_offer *offer = offers;
    for (const char *at = sight; *at; at++)
        if (*at == ' ' || (offer++)->taken)
            shares[length++] = *at;
    assert_string_equal(shares, expected);
}

static void one_rank_gets_every_gpu(void **state) {
    (void)state;
    assert_shares("ABcd", "ABcd");
}

static void unbound_ranks_get_even_shares(void **state) {
    (void)state;
    assert_shares("ABCD ABCD", "AC BD");
    assert_shares("ABCD ABCD ABCD", "AD B C");
    assert_shares("AB AB AB AB AB", "A B A B A");
}

static void ranks_get_the_gpus_of_their_socket(void **state) {
    (void)state;
    assert_shares("abCD ABcd", "CD AB");
    assert_shares("ABcd abCD ABcd abCD", "A C B D");
    assert_shares("Ab Ab aB aB", "A A B B");
}

static void a_far_gpu_beats_sharing_a_near_one(void **state) {
    (void)state;
    assert_shares("ABcd ABcd ABcd ABcd", "A B c d");
}

static void a_rank_with_one_choice_keeps_it(void **state) {
    (void)state;
    assert_shares("AB Ab", "B A");
    assert_shares("AB A", "B A");
    assert_shares("AB a", "B a");
}

static void the_order_of_devices_does_not_matter(void **state) {
    (void)state;
    assert_shares("BA AB", "A B");
}

static void a_rank_gets_only_what_it_sees(void **state) {
    (void)state;
    assert_shares("A b  A", "A b  A");
    assert_shares("", "");
}

int main(void) {
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(one_rank_gets_every_gpu),
        cmocka_unit_test(unbound_ranks_get_even_shares),
        cmocka_unit_test(ranks_get_the_gpus_of_their_socket),
        cmocka_unit_test(a_far_gpu_beats_sharing_a_near_one),
        cmocka_unit_test(a_rank_with_one_choice_keeps_it),
        cmocka_unit_test(the_order_of_devices_does_not_matter),
        cmocka_unit_test(a_rank_gets_only_what_it_sees),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(cases, NULL, NULL);
}
