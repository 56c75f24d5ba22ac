/* The limits of cgroups, read from trees that look like /proc and /sys. */
#include "place/limits.h"
#include "helpers.h"

enum {
    MIB = 1 << 20
};

static gpupool_process_limits limits_of(const char *const *files) {
    const fake_root root = fake_root_create(files);
    const gpupool_process_limits limits = gp_read_limits(root.path);
    fake_root_remove(&root);
    return limits;
}

TEST(the_tightest_of_nested_version_2_groups_counts, ON_HOST) {
    static const char mounts[] = "20 1 0:5 / /proc rw - proc proc rw\n"
                                 "30 1 0:9 / /my\\040groups rw shared:4 - cgroup2 cgroup2 rw\n";
    const gpupool_process_limits limits =
        limits_of((const char *const[]){"proc/meminfo",
                                        "MemTotal: 9999999 kB\nMemAvailable:   1048576 kB\n",
                                        "proc/self/cgroup",
                                        "0::/job/step:1/task\n",
                                        "proc/self/mountinfo",
                                        mounts,
                                        "my groups/job/cpu.max",
                                        "50000 100000\n",
                                        "my groups/job/memory.max",
                                        "419430400\n",
                                        "my groups/job/memory.current",
                                        "367001600\n",
                                        "my groups/job/memory.stat",
                                        "anon 1\ninactive_file 41943040\nactive_file 10485760\n",
                                        "my groups/job/step:1/cpu.max",
                                        "400000 100000\n",
                                        "my groups/job/step:1/memory.max",
                                        "314572800\n",
                                        "my groups/job/step:1/task/cpu.max",
                                        "max 100000\n",
                                        "my groups/job/step:1/task/memory.max",
                                        "max\n",
                                        NULL});
    assert_true(limits.cpu_quota == 0.5);
    assert_int_equal(limits.memory_limit_bytes, 300 * MIB);
    assert_int_equal(limits.memory_available_bytes, 100 * MIB);
}

TEST(version_1_is_found_in_a_container_that_mounts_a_subtree, ON_HOST) {
    static const char mounts[] = "1 1 0:1 / /unified rw - cgroup2 cgroup2 rw\n"
                                 "2 1 0:2 / /cpuset rw - cgroup cgroup rw,cpuset\n"
                                 "3 1 0:3 /docker/a /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                                 "4 1 0:4 /docker/a /memory rw - cgroup cgroup rw,memory\n";
    const gpupool_process_limits limits = limits_of((const char *const[]){
        "proc/meminfo", "MemAvailable: 1048576 kB\n", "proc/self/cgroup",
        "0::/\n5:cpuset:/other\n4:memory:/docker/a/inner\n3:cpu,cpuacct:/docker/a\n",
        "proc/self/mountinfo", mounts, "cpu/cpu.cfs_quota_us", "250000\n", "cpu/cpu.cfs_period_us",
        "100000\n", "memory/memory.limit_in_bytes", "314572800\n", "memory/memory.usage_in_bytes",
        "104857600\n", "memory/memory.stat", "inactive_file 1\ntotal_inactive_file 52428800\n",
        "memory/inner/memory.limit_in_bytes", "9223372036854771712\n", NULL});
    assert_true(limits.cpu_quota == 2.5);
    assert_int_equal(limits.memory_limit_bytes, 300 * MIB);
    assert_int_equal(limits.memory_available_bytes, 250 * MIB);
}

TEST(without_a_limit_the_machine_has_the_last_word, ON_HOST) {
    const gpupool_process_limits limits = limits_of((const char *const[]){
        "proc/meminfo", "MemAvailable: 1048576 kB\n", "proc/self/cgroup", "damaged\n1:cpu:/\n",
        "proc/self/mountinfo", " - cgroup cpu\n3 1 0:3 / /cpu rw - cgroup cgroup rw,cpu\n",
        "cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us", "100000\n", NULL});
    assert_true(limits.cpu_quota == 0 && limits.memory_limit_bytes == 0);
    assert_int_equal(limits.memory_available_bytes, 1024 * MIB);

    gpupool_process_limits *const own = GPUPOOL_PROCESS_LIMITS();
    assert_ok(gpupool_get_process_limits(own));
    assert_true(own->memory_available_bytes > 0);
    assert_error(gpupool_get_process_limits(NULL), GPUPOOL_ERROR_INVALID, "limits");
}
