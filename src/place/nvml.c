/* NVML comes with the driver, and is the only one to know of NVLink on a running machine. It is
 * loaded on need, so that the library neither links it nor wants its header. */
#include "place/links.h"

#include <dlfcn.h>
#include <string.h>

enum {
    NVML_SUCCESS = 0,
    NVML_P2P_CAPS_INDEX_NVLINK = 2,
    NVML_P2P_STATUS_OK = 0
};

typedef struct nvml_functions {
    int (*init)(void);
    int (*shutdown)(void);
    int (*find)(const char *bus_id, void **device);
    int (*on_same_board)(void *first, void *second, int *same);
    int (*peer_status)(void *first, void *second, int capability, int *status);
} nvml_functions;

static bool look_up(void *library, const char *name, void *function) {
    void *const address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static bool start(void *library, nvml_functions *nvml) {
    return look_up(library, "nvmlInit_v2", &nvml->init) &&
           look_up(library, "nvmlShutdown", &nvml->shutdown) &&
           look_up(library, "nvmlDeviceGetHandleByPciBusId_v2", &nvml->find) &&
           look_up(library, "nvmlDeviceOnSameBoard", &nvml->on_same_board) &&
           look_up(library, "nvmlDeviceGetP2PStatus", &nvml->peer_status) &&
           nvml->init() == NVML_SUCCESS;
}

/* False unless NVML knows both and they are two devices. */
static bool ask_pair(const nvml_functions *nvml, const gp_device *first, const gp_device *second,
                     bool *board, bool *nvlink) {
    void *one = NULL;
    void *other = NULL;
    if (first == second || nvml->find(first->bus_id, &one) != NVML_SUCCESS ||
        nvml->find(second->bus_id, &other) != NVML_SUCCESS)
        return false;
    int same = 0;
    int status = 0;
    *board = nvml->on_same_board(one, other, &same) == NVML_SUCCESS && same;
    *nvlink = nvml->peer_status(one, other, NVML_P2P_CAPS_INDEX_NVLINK, &status) == NVML_SUCCESS &&
              status == NVML_P2P_STATUS_OK;
    return true;
}

void gp_ask_nvml(const gp_device *const *devices, int count,
                 void (*related)(int first, int second, bool board, bool nvlink, void *user),
                 void *user) {
    void *const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return;
    nvml_functions nvml;
    if (start(library, &nvml)) {
        for (int second = 1; second < count; second++) {
            for (int first = 0; first < second; first++) {
                bool board = false;
                bool nvlink = false;
                if (ask_pair(&nvml, devices[first], devices[second], &board, &nvlink))
                    related(first, second, board, nvlink, user);
            }
        }
        nvml.shutdown();
    }
    dlclose(library);
}
