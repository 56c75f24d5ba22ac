/* Every policy on the small machines in topologies/, through the public queries. */
#include "helpers.h"

static void check(const char *topology, const gpupool_config *config, const char *expected) {
    gpupool_machine *const machine = open_topology(topology);
    check_plan(machine, config, expected);
    gpupool_machine_destroy(machine);
}

static void check_refused(const char *topology, const gpupool_config *config, gpupool_status status,
                          const char *words) {
    gpupool_machine *const machine = open_topology(topology);
    assert_error(gpupool_machine_plan(machine, config, 0, GPUPOOL_WORKER_INFO()), status, words);
    gpupool_machine_destroy(machine);
}

static gpupool_locality locality_of(const char *topology, int gpu) {
    gpupool_machine *const machine = open_topology(topology);
    gpupool_worker_info *const plan = GPUPOOL_WORKER_INFO();
    assert_ok(gpupool_machine_plan(machine, NULL, gpu, plan));
    gpupool_machine_destroy(machine);
    return plan->locality;
}

#define THREADS(policy) GPUPOOL_CONFIG(.threads = GPUPOOL_THREADS_##policy)
#define MEMORY(policy) GPUPOOL_CONFIG(.memory = GPUPOOL_MEMORY_##policy)
#define NODE(number) GPUPOOL_CONFIG(.memory = GPUPOOL_MEMORY_NODE, .memory_node = (number))

TEST(near_is_the_default_and_follows_the_system_numbers, ON_HOST) {
    check("two-sockets", NULL, "0-1,4-5/0 0-1,4-5/0 0-1,4-5/0 2-3,6-7/1");
    check("interleaved", THREADS(NEAR), "1,3/1 1,3/1");
    check("one-node", NULL, "0-1/0");
    assert_int_equal(locality_of("two-sockets", 3), GPUPOOL_LOCALITY_KNOWN);
}

TEST(near_is_smaller_than_a_socket_of_several_nodes, ON_HOST) {
    check("four-nodes", THREADS(NEAR), "2-3/1 6-7/3");
    check("four-nodes", THREADS(SOCKET), "0-3/1 4-7/3");
}

TEST(core_gives_whole_cores_while_they_last, ON_HOST) {
    check("two-sockets", THREADS(CORE), "0,4/0 1,5/0 0,4/0 2,6/1");
}

TEST(a_gpu_keeps_its_own_core_from_one_that_borrows, ON_HOST) {
    check("confined", THREADS(CORE), "6/3 6/3");
    check("one-of-two", THREADS(CORE), "0/0 1/0");
}

TEST(far_follows_the_latencies, ON_HOST) {
    check("four-nodes", THREADS(FAR), "4-5/1 0-3/3");
    check("four-nodes", MEMORY(FAR), "2-3/2 6-7/0");
    check("interleaved", THREADS(FAR), "0,2/1 0,2/1");
}

TEST(far_fails_where_nothing_far_is_allowed, ON_HOST) {
    check_refused("one-node", THREADS(FAR), GPUPOOL_ERROR_NOT_PLACED, "nothing far");
    check_refused("one-of-two", THREADS(FAR), GPUPOOL_ERROR_NOT_PLACED, "0000:10:00.0");
    check_refused("one-of-two", MEMORY(FAR), GPUPOOL_ERROR_NOT_PLACED, "GPUPOOL_MEMORY");
    check_refused("bare", THREADS(FAR), GPUPOOL_ERROR_NOT_PLACED, "does not say where");
}

TEST(none_gives_all_that_is_allowed, ON_HOST) {
    check("four-nodes", THREADS(NONE), "0-7/1 0-7/3");
    check("confined", THREADS(NONE), "4,6/3 4,6/3");
}

TEST(the_nearest_allowed_stands_in, ON_HOST) {
    check("confined", THREADS(NEAR), "6/3 6/3");
    check("confined", THREADS(SOCKET), "4,6/3 4,6/3");
    check("one-of-two", THREADS(NEAR), "0-1/0 0-1/0");
    assert_int_equal(locality_of("confined", 0), GPUPOOL_LOCALITY_DISALLOWED);
    assert_int_equal(locality_of("confined", 1), GPUPOOL_LOCALITY_KNOWN);
}

TEST(a_machine_without_sockets_cores_or_sizes_still_has_a_plan, ON_HOST) {
    check("bare", THREADS(NEAR), "0-3/0-1 2-3/1");
    check("bare", THREADS(SOCKET), "0-3/0-1 2-3/1");
    check("bare", THREADS(CORE), "0/0-1 2/1");
    assert_int_equal(locality_of("bare", 0), GPUPOOL_LOCALITY_UNKNOWN);
}

TEST(explicit_cpus_beat_the_policy, ON_HOST) {
    check("four-nodes", GPUPOOL_CONFIG(.cpus = "7;0-2,5", .threads = GPUPOOL_THREADS_FAR),
          "7/1 0-2,5/3");
    check("four-nodes", GPUPOOL_CONFIG(.cpus = "1"), "1/1 1/3");
    check_refused("four-nodes", GPUPOOL_CONFIG(.cpus = "1;2;3"), GPUPOOL_ERROR_INVALID,
                  "3 lists for 2");
    check_refused("confined", GPUPOOL_CONFIG(.cpus = "4-6"), GPUPOOL_ERROR_NOT_PLACED, "only 4,6");
}

TEST(memory_is_chosen_apart_from_threads, ON_HOST) {
    check("four-nodes", NODE(0), "2-3/0 6-7/0");
    check("four-nodes", MEMORY(INTERLEAVED), "2-3/0-3 6-7/0-3");
    check("confined", MEMORY(INTERLEAVED), "6/2-3 6/2-3");
    check_refused("confined", NODE(1), GPUPOOL_ERROR_NOT_PLACED, "not allowed");
    check_refused("confined", NODE(77), GPUPOOL_ERROR_NOT_PLACED, "does not exist");
}

TEST(only_ordinary_memory_is_chosen_unasked, ON_HOST) {
    check("odd-memory", NULL, "0-1/0 2-3/0");
    check("odd-memory", MEMORY(INTERLEAVED), "0-1/0 2-3/0");
    check("odd-memory", NODE(2), "0-1/2 2-3/2");
    check("odd-memory", NODE(3), "0-1/3 2-3/3");
    check_refused("odd-memory", NODE(1), GPUPOOL_ERROR_NOT_PLACED, "has no memory");
    check_refused("odd-memory", NODE(9), GPUPOOL_ERROR_NOT_PLACED, "a GPU's memory");
}

static gpupool_machine *open_with(const char *const *bus_ids, int count) {
    gpupool_machine *machine = NULL;
    assert_ok(
        gpupool_machine_create(GPUPOOL_MACHINE_SOURCE(.xml_path = topology_path("two-sockets"),
                                                      .pci_bus_ids = bus_ids, .gpu_count = count),
                               &machine));
    return machine;
}

TEST(a_device_listed_twice_gets_a_second_core, ON_HOST) {
    gpupool_machine *const machine = open_with((const char *[]){"0000:90:00.0", "0000:90:00.0"}, 2);
    check_plan(machine, THREADS(CORE), "2,6/1 3,7/1");
    gpupool_machine_destroy(machine);
}

TEST(a_bus_id_may_be_spelled_as_cuda_does_or_be_missing, ON_HOST) {
    gpupool_machine *const machine =
        open_with((const char *[]){"00000000:90:00.0", "0000:AB:00.0", "", "GPU-1234"}, 4);
    check_plan(machine, NULL, "2-3,6-7/1 0-7/0-1 0-7/0-1 0-7/0-1");
    gpupool_gpu_info *const gpu = GPUPOOL_GPU_INFO();
    assert_ok(gpupool_machine_get_gpu(machine, 1, gpu));
    assert_string_equal(gpu->pci_bus_id, "0000:ab:00.0");
    assert_int_equal(gpu->locality, GPUPOOL_LOCALITY_UNKNOWN);
    gpupool_machine_destroy(machine);
}

static void check_same_plan(gpupool_machine *all, int index, gpupool_machine *some, int position) {
    for (int policy = GPUPOOL_THREADS_NEAR; policy <= GPUPOOL_THREADS_CORE; policy++) {
        const gpupool_config *const config =
            GPUPOOL_CONFIG(.threads = (gpupool_thread_policy)policy);
        gpupool_worker_info *const before = GPUPOOL_WORKER_INFO();
        gpupool_worker_info *const after = GPUPOOL_WORKER_INFO();
        assert_ok(gpupool_machine_plan(all, config, index, before));
        assert_ok(gpupool_machine_plan(some, config, position, after));
        assert_string_equal(before->pci_bus_id, after->pci_bus_id);
        assert_string_equal(before->asked_cpus, after->asked_cpus);
        assert_string_equal(before->memory_nodes, after->memory_nodes);
    }
}

TEST(reordering_or_hiding_devices_moves_no_bus_id, ON_HOST) {
    enum {
        COUNT = 6 /* the topology lacks the last two */
    };
    static const char *const bus_ids[COUNT] = {"0000:10:00.0", "0000:20:00.0", "0000:30:00.0",
                                               "0000:90:00.0", "0000:e0:00.0", "0000:e1:00.0"};
    gpupool_machine *const all = open_with(bus_ids, COUNT);
    for (unsigned shown = 1; shown < 1U << COUNT; shown++) {
        const char *visible[COUNT];
        int indices[COUNT];
        int count = 0;
        for (int turn = 0; turn < COUNT; turn++) {
            const int index = (int)(shown + COUNT - (unsigned)turn) % COUNT;
            if (shown >> index & 1) {
                indices[count] = index;
                visible[count++] = bus_ids[index];
            }
        }
        gpupool_machine *const some = open_with(visible, count);
        for (int position = 0; position < count; position++)
            check_same_plan(all, indices[position], some, position);
        gpupool_machine_destroy(some);
    }
    gpupool_machine_destroy(all);
}
