/* The GPUPOOL_* variables, and lists. */
#include "helpers.h"
#include "place/settings.h"

#include <stdlib.h>

TEST(lists_are_written_as_linux_does, ON_HOST) {
    static const char *const cases[][2] = {{"0", "0"},
                                           {"1,0", "0-1"},
                                           {"0-3, 2-5 ,9", "0-5,9"},
                                           {"63,64,8191", "63-64,8191"},
                                           {"0-8191", "0-8191"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const gp_set set = set_of(cases[i][0]);
        assert_string_equal(gp_set_brief(&set).text, cases[i][1]);
    }
    gp_set even = {0};
    for (int cpu = 0; cpu < GP_SET_SIZE; cpu += 2)
        gp_set_add(&even, cpu);
    assert_contains(gp_set_brief(&even).text, "...");
    gp_texts *texts = NULL;
    const gp_set again = set_of(gp_texts_keep_set(&texts, &even));
    assert_true(gp_set_equal(&again, &even));
    gp_texts_free(texts);
}

static void set_all_variables(void) {
    setenv("GPUPOOL_THREADS", "Core", 1);
    setenv("GPUPOOL_CPUS", "0-3;8,10", 1);
    setenv("GPUPOOL_MEMORY", "node:3", 1);
    setenv("GPUPOOL_STRICT", "yes", 1);
    setenv("GPUPOOL_HOST_WORKERS", "7", 1);
    setenv("GPUPOOL_REPORT", "report.json", 1);
    setenv("GPUPOOL_TRACE", "trace.json", 1);
}

TEST(variables_fill_zero_fields, ON_HOST) {
    set_all_variables();
    gpupool_config config = {0};
    assert_ok(gp_settings_apply(&config));
    assert_int_equal(config.threads, GPUPOOL_THREADS_CORE);
    assert_string_equal(config.cpus, "0-3;8,10");
    assert_int_equal(config.memory, GPUPOOL_MEMORY_NODE);
    assert_int_equal(config.memory_node, 3);
    assert_true(config.strict_placement);
    assert_int_equal(config.host_workers, 7);
    assert_string_equal(config.report_path, "report.json");
    assert_string_equal(config.trace_path, "trace.json");
}

TEST(fields_beat_variables_and_an_empty_variable_is_unset, ON_HOST) {
    set_all_variables();
    setenv("GPUPOOL_THREADS", "nonsense", 1);
    setenv("GPUPOOL_TRACE", "", 1);
    setenv("GPUPOOL_STRICT", "0", 1);
    gpupool_config config = {.threads = GPUPOOL_THREADS_NONE,
                             .cpus = "5",
                             .memory = GPUPOOL_MEMORY_NEAR,
                             .host_workers = 1,
                             .report_path = "mine.json"};
    const gpupool_config before = config;
    assert_ok(gp_settings_apply(&config));
    assert_memory_equal(&config, &before, sizeof config);
}

TEST(a_bad_value_is_an_error_that_names_the_variable, ON_HOST) {
    static const char *const cases[][2] = {
        {"GPUPOOL_THREADS", "nearest"}, {"GPUPOOL_CPUS", "3-1"},
        {"GPUPOOL_CPUS", "0;"},         {"GPUPOOL_CPUS", "0,,1"},
        {"GPUPOOL_CPUS", "0x3"},        {"GPUPOOL_CPUS", "99999999999"},
        {"GPUPOOL_MEMORY", "node"},     {"GPUPOOL_MEMORY", "node:"},
        {"GPUPOOL_MEMORY", "-1"},       {"GPUPOOL_STRICT", "2"},
        {"GPUPOOL_HOST_WORKERS", "0"},  {"GPUPOOL_HOST_WORKERS", "1025"},
        {"GPUPOOL_HOST_WORKERS", "4x"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gpupool *pool = NULL;
        setenv(cases[i][0], cases[i][1], 1);
        assert_error(gpupool_create(NULL, &pool), GPUPOOL_ERROR_INVALID, cases[i][0]);
        unsetenv(cases[i][0]);
    }
}

TEST(a_bad_field_is_an_error_that_names_it, ON_HOST) {
    assert_error(gp_settings_apply(GPUPOOL_CONFIG(.threads = (gpupool_thread_policy)99)),
                 GPUPOOL_ERROR_INVALID, "config.threads");
    assert_error(gp_settings_apply(GPUPOOL_CONFIG(.memory = (gpupool_memory_policy)-1)),
                 GPUPOOL_ERROR_INVALID, "config.memory");
    assert_error(gp_settings_apply(GPUPOOL_CONFIG(.memory_node = 1)), GPUPOOL_ERROR_INVALID,
                 "config.memory_node");
    assert_error(gp_settings_apply(GPUPOOL_CONFIG(.cpus = "")), GPUPOOL_ERROR_INVALID,
                 "config.cpus");
    assert_error(gp_settings_apply(GPUPOOL_CONFIG(.host_workers = GPUPOOL_MAX_HOST_WORKERS + 1)),
                 GPUPOOL_ERROR_LIMIT, "config.host_workers");
}
