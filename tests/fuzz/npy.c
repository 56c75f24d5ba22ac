#include "input/npy.h"
#include "fuzz.h"
#include "input/sniff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* What is refused even with --type is refused without it. */
    require(!sniff_foreign_format(data, size, true) || sniff_foreign_format(data, size, false));

    npy_header header;
    if (!npy_parse(data, size, &header)) {
        require(header.problem[0] != '\0');
        return 0;
    }
    require(header.data_offset <= size && header.rank <= NPY_MAX_RANK);
    require(header.count <= (INT64_MAX - header.data_offset) / type_size(header.type));
    uint64_t rest = header.count;
    bool empty = false;
    for (int i = 0; i < header.rank; i++) {
        empty = empty || header.shape[i] == 0;
        require(empty || rest % header.shape[i] == 0);
        rest = empty ? rest : rest / header.shape[i];
    }
    require(empty ? header.count == 0 : rest == 1);
    return 0;
}
