#include "core/quantity.h"
#include "fuzz.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_string(data, size);
    integer_list list;
    const bool is_list = parse_integer_list(text, &list) == NULL;
    free(text);
    if (!is_list)
        return 0;

    require(list.count >= 1 && list.count <= LIST_CAPACITY);
    char spelled[LIST_CAPACITY * sizeof ",2147483647"];
    size_t length = 0;
    for (size_t i = 0; i < list.count; i++)
        length +=
            (size_t)snprintf(spelled + length, sizeof spelled - length, ",%d", list.values[i]);
    integer_list again;
    require(parse_integer_list(spelled + 1, &again) == NULL && again.count == list.count);
    require(memcmp(again.values, list.values, list.count * sizeof *list.values) == 0);
    return 0;
}
