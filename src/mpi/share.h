/* Which of one machine's ranks gets which of its GPUs. */
#ifndef GP_MPI_SHARE_H
#define GP_MPI_SHARE_H

#include <stdbool.h>

/* One GPU as one rank sees it. */
typedef struct gp_offer {
    char pci_bus_id[32]; /* tells GPUs apart, since ranks may number them differently */
    int rank;
    int device;
    bool far;
    bool taken;
    /* Working state of gp_share_gpus. */
    int rank_load;
    int gpu_load;
    int visible; /* the GPUs that this rank sees */
    int choices; /* those of them that are as near as this one */
} gp_offer;

/* Sets `taken` on the offers that are accepted. Only the first four fields need be filled, with the
 * rest zero. Every rank comes to the same answer from the same list. */
void gp_share_gpus(gp_offer *offers, int count);

#endif
