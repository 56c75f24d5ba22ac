#include "gpu/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool load_file(const char *file, const library_symbol *symbols) {
    void *const library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return false;
    for (const library_symbol *symbol = symbols; symbol->name; symbol++) {
        void *const address = dlsym(library, symbol->name);
        if (!address) {
            dlclose(library);
            return false;
        }
        memcpy(symbol->function, &address, sizeof address);
    }
    return true;
}

bool library_load(const char *variable, const char *const *files, const library_symbol *symbols) {
    const char *const chosen = getenv(variable);
    if (chosen && *chosen)
        return load_file(chosen, symbols);
    for (const char *const *file = files; *file; file++)
        if (load_file(*file, symbols))
            return true;
    return false;
}
