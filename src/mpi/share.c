#include "share.h"

#include <stddef.h>
#include <string.h>

/* An even load counts before nearness, since an idle GPU costs more than a far one. Ranks that see
 * few GPUs, or have few near, go first, lest another take the only one that suits them. */
static bool is_better(const gp_offer *offer, const gp_offer *best) {
    const int load = offer->rank_load + offer->gpu_load;
    const int best_load = best->rank_load + best->gpu_load;
    if (load != best_load)
        return load < best_load;
    if (offer->visible != best->visible)
        return offer->visible < best->visible;
    if (offer->far != best->far)
        return best->far;
    if (offer->choices != best->choices)
        return offer->choices < best->choices;
    return strcmp(offer->pci_bus_id, best->pci_bus_id) < 0;
}

/* Only an offer that serves a rank without a GPU, or a GPU without a rank, is worth taking. */
static gp_offer *best_offer(gp_offer *offers, int count) {
    gp_offer *best = NULL;
    for (gp_offer *offer = offers; offer < offers + count; offer++)
        if ((offer->rank_load == 0 || offer->gpu_load == 0) && (!best || is_better(offer, best)))
            best = offer;
    return best;
}

void gp_share_gpus(gp_offer *offers, int count) {
    for (gp_offer *offer = offers; offer < offers + count; offer++) {
        for (const gp_offer *other = offers; other < offers + count; other++) {
            offer->visible += other->rank == offer->rank;
            offer->choices += other->rank == offer->rank && other->far == offer->far;
        }
    }

    for (gp_offer *best; (best = best_offer(offers, count));) {
        best->taken = true;
        for (gp_offer *offer = offers; offer < offers + count; offer++) {
            offer->rank_load += offer->rank == best->rank;
            offer->gpu_load += strcmp(offer->pci_bus_id, best->pci_bus_id) == 0;
        }
    }
}
