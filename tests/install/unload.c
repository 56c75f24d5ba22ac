/* A host that loads the library as a plug-in, unloads it with a pool alive, and exits. */
#include <dlfcn.h>
#include <gpupool.h>
#include <stdio.h>

int main(void) {
    void *const library = dlopen("libgpupool.so.0", RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    __typeof__(gpupool_create) *const create = dlsym(library, "gpupool_create");
    __typeof__(gpupool_version) *const version = dlsym(library, "gpupool_version");
    gpupool *pool;
    if (create(NULL, &pool) != GPUPOOL_OK)
        return 1;
    printf("%s %d.%d.%d\n", version(), GPUPOOL_VERSION_MAJOR, GPUPOOL_VERSION_MINOR,
           GPUPOOL_VERSION_PATCH);
    return dlclose(library);
}
