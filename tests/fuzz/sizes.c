#include "core/quantity.h"
#include "fuzz.h"

#include <errno.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_string(data, size);
    uint64_t value = 0;
    size_list list;
    const bool is_size = parse_size(text, &value) == NULL;
    const bool is_list = parse_size_list(text, &list) == NULL;
    require(!is_list || (list.count >= 1 && list.count <= LIST_CAPACITY));
    require(!is_size || (is_list && list.count == 1 && list.values[0] == value));

    if (*text && strspn(text, "0123456789") == strlen(text)) {
        errno = 0;
        const uint64_t expected = strtoull(text, NULL, 10);
        require(errno == 0 ? is_size && value == expected : !is_size);
    }
    free(text);
    return 0;
}
