/* A build without CUDA, in which only the host backend runs. */
#include "backend.h"

#include <stdlib.h>

const char *backend_why_no_gpu(void) {
    return "built without CUDA";
}

void backend_begin_case(int devices) {
    (void)devices;
}

const char *backend_end_case(void) {
    return NULL;
}

int backend_device_count(void) {
    return 0;
}

void backend_prepare(void) {
    abort();
}

backend_latch *backend_create_latch(void) {
    abort();
}

void backend_destroy_latch(backend_latch *latch) {
    (void)latch;
    abort();
}

void backend_open_latch(backend_latch *latch) {
    (void)latch;
    abort();
}

int backend_enqueue(void *stream, const backend_kernel *kernel) {
    (void)stream;
    (void)kernel;
    abort();
}

int backend_copy(void *to, const void *from, size_t bytes) {
    (void)to;
    (void)from;
    (void)bytes;
    abort();
}
