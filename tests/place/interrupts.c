/* The CPU of a GPU's interrupts, read from trees that look like /proc and /sys. */
#include "place/interrupts.h"
#include "helpers.h"

#define INTERRUPT(number) ("sys/bus/pci/devices/0000:3b:00.0/msi_irqs/" #number)

static void check_interrupt_cpus(const char *const *files, const char *wanted) {
    const fake_root root = fake_root_create(files);
    const gp_set cpus = gp_interrupt_cpus(root.path, "0000:3b:00.0");
    assert_string_equal(gp_set_brief(&cpus).text, wanted);
    fake_root_remove(&root);
}

TEST(the_lowest_interrupt_gives_the_cpu, ON_HOST) {
    check_interrupt_cpus(
        (const char *const[]){INTERRUPT(100), "msix\n", INTERRUPT(99), "msix\n", INTERRUPT(101),
                              "msix\n", "proc/irq/99/effective_affinity_list", "14\n",
                              "proc/irq/100/effective_affinity_list", "15\n", NULL},
        "14");
}

TEST(a_system_that_does_not_say_gives_no_cpu, ON_HOST) {
    check_interrupt_cpus((const char *const[]){NULL}, "none");
    check_interrupt_cpus((const char *const[]){INTERRUPT(42), "msix\n", NULL}, "none");
    check_interrupt_cpus((const char *const[]){INTERRUPT(42), "msix\n",
                                               "proc/irq/42/effective_affinity_list", "\n", NULL},
                         "none");
}

TEST(a_worker_keeps_more_than_half_of_its_cpus, ON_HOST) {
    static const char *const cases[][3] = {{"0-15", "14", "0-13,15"}, {"0-2", "0,20", "1-2"},
                                           {"0-7", "8", "0-7"},       {"0-1", "1", "0-1"},
                                           {"0-7", "0-3", "0-7"},     {"5", "5", "5"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gp_set cpus = set_of(cases[i][0]);
        const gp_set interrupted = set_of(cases[i][1]);
        gp_avoid_interrupts(&cpus, &interrupted);
        assert_string_equal(gp_set_brief(&cpus).text, cases[i][2]);
    }
}
