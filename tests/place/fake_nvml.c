/* The driver's management library for three GPUs: the first two share a board, and the last two
 * NVLink. */
#include <stdbool.h>
#include <string.h>

enum {
    SUCCESS = 0,
    NOT_FOUND = 6,
    NVLINK_CAPABILITY = 2,
    PEER_OK = 0,
    PEER_NOT_SUPPORTED = 5
};

typedef struct card {
    const char *bus_id;
    int board;
    int fabric;
} card;

static const card cards[] = {
    {"0000:e0:00.0", 0, 0}, {"0000:e1:00.0", 0, 1}, {"0000:e2:00.0", 1, 1}};

int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, const card **device);
int nvmlDeviceOnSameBoard(const card *first, const card *second, int *same);
int nvmlDeviceGetP2PStatus(const card *first, const card *second, int capability, int *status);

int nvmlInit_v2(void) {
    return SUCCESS;
}

int nvmlShutdown(void) {
    return SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, const card **device) {
    for (size_t i = 0; i < sizeof cards / sizeof *cards; i++) {
        *device = &cards[i];
        if (strcmp(bus_id, cards[i].bus_id) == 0)
            return SUCCESS;
    }
    return NOT_FOUND;
}

int nvmlDeviceOnSameBoard(const card *first, const card *second, int *same) {
    *same = first->board == second->board;
    return SUCCESS;
}

int nvmlDeviceGetP2PStatus(const card *first, const card *second, int capability, int *status) {
    const bool linked = capability == NVLINK_CAPABILITY && first->fabric == second->fabric;
    *status = linked ? PEER_OK : PEER_NOT_SUPPORTED;
    return SUCCESS;
}
