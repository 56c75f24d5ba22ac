/* The first byte picks the variable that is set, and the rest is its value. */
#include "fuzz.h"
#include "place/settings.h"

enum {
    VARIABLE_COUNT = 7
};

typedef struct environment {
    int unset_before;
    const char *value;
    const char *name;
} environment;

static const char *look_up(const char *name, void *source) {
    environment *const variables = source;
    if (variables->unset_before-- != 0)
        return NULL;
    variables->name = name;
    return variables->value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    char *const value = fuzz_string(data + 1, size - 1);
    environment variables = {.unset_before = data[0] % VARIABLE_COUNT, .value = value};
    gpupool_config config = {0};
    if (gp_settings_apply_from(look_up, &variables, &config) == GPUPOOL_OK) {
        /* What a variable may say is also valid in a config. */
        variables.unset_before = -1;
        require(gp_settings_apply_from(look_up, &variables, &config) == GPUPOOL_OK);
    } else {
        require(variables.name && strstr(gpupool_last_error(), variables.name));
    }
    free(value);
    return 0;
}
