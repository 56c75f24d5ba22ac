#include "place/nearness.h"

enum {
    TREE_LEVELS = 64 /* more than any topology has */
};

/* The firmware's latency from the site's own nodes to the node with that index, or 0. */
static uint64_t latency_to(const gp_machine *machine, const gp_site *site, int to) {
    if (!machine->latencies || to < 0)
        return 0;
    const bool by_cpus = !gp_set_is_empty(&site->cpus);
    uint64_t least = UINT64_MAX;
    for (int from = 0; from < machine->node_count; from++) {
        const gp_node *const node = &machine->nodes[from];
        const bool is_own = by_cpus ? gp_set_intersects(&node->cpus, &site->cpus)
                                    : gp_set_has(&site->nodes, node->number);
        const uint64_t latency = machine->latencies[from * machine->node_count + to];
        if (is_own && latency < least)
            least = latency;
    }
    return least == UINT64_MAX ? 0 : least;
}

/* Latency decides. Where it ties or is unknown, the number of steps up the tree does. */
static uint64_t distance_to_domain(const gp_machine *machine, const gp_site *site,
                                   const gp_domain *domain) {
    uint64_t steps = 0;
    for (hwloc_obj_t above = site->anchor; above; above = above->parent, steps++) {
        const gp_set cpus = gp_set_from_bitmap(above->cpuset);
        if (gp_set_intersects(&cpus, &domain->cpus))
            break;
    }
    return latency_to(machine, site, domain->node) * TREE_LEVELS + steps;
}

static uint64_t distance_to_node(const gp_machine *machine, const gp_site *site, int index) {
    const unsigned number = (unsigned)machine->nodes[index].number;
    uint64_t steps = 0;
    for (hwloc_obj_t above = site->anchor; above && !hwloc_bitmap_isset(above->nodeset, number);
         above = above->parent)
        steps++;
    return latency_to(machine, site, index) * TREE_LEVELS + steps;
}

/* Gathers the candidates that tie for the least, or the greatest, distance. */
typedef struct contest {
    bool farthest;
    uint64_t distance;
    gp_set winners;
} contest;

static void enter(contest *race, uint64_t distance, const gp_set *candidates) {
    if (gp_set_is_empty(candidates))
        return;
    if (gp_set_is_empty(&race->winners) ||
        (race->farthest ? distance > race->distance : distance < race->distance)) {
        race->distance = distance;
        race->winners = *candidates;
    } else if (distance == race->distance) {
        gp_set_unite(&race->winners, candidates);
    }
}

static gp_set choose_cpus(const gp_machine *machine, const gp_site *site, bool farthest) {
    contest race = {.farthest = farthest};
    for (int i = 0; i < machine->domain_count; i++) {
        const gp_domain *const domain = &machine->domains[i];
        const gp_set allowed = gp_set_intersection(&domain->cpus, &machine->allowed_cpus);
        if (!farthest || !gp_set_intersects(&domain->cpus, &site->cpus))
            enter(&race, distance_to_domain(machine, site, domain), &allowed);
    }
    return race.winners;
}

static gp_set choose_nodes(const gp_machine *machine, const gp_site *site, bool farthest) {
    const gp_set eligible = gp_eligible_nodes(machine);
    contest race = {.farthest = farthest};
    for (int i = 0; i < machine->node_count; i++) {
        const int number = machine->nodes[i].number;
        if (!gp_set_has(&eligible, number) || gp_set_has(&site->nodes, number))
            continue;
        gp_set node = {0};
        gp_set_add(&node, number);
        enter(&race, distance_to_node(machine, site, i), &node);
    }
    return race.winners;
}

gp_set gp_eligible_nodes(const gp_machine *machine) {
    gp_set ordinary = {0};
    for (int i = 0; i < machine->node_count; i++)
        if (machine->nodes[i].kind == GPUPOOL_NODE_ORDINARY)
            gp_set_add(&ordinary, machine->nodes[i].number);
    const gp_set allowed = gp_set_intersection(&ordinary, &machine->allowed_nodes);
    return gp_set_is_empty(&allowed) ? machine->allowed_nodes : allowed;
}

gp_set gp_nearest_cpus(const gp_machine *machine, const gp_site *site) {
    const gp_set near = gp_set_intersection(&site->cpus, &machine->allowed_cpus);
    return gp_set_is_empty(&near) ? choose_cpus(machine, site, false) : near;
}

gp_set gp_nearest_nodes(const gp_machine *machine, const gp_site *site) {
    const gp_set eligible = gp_eligible_nodes(machine);
    const gp_set near = gp_set_intersection(&site->nodes, &eligible);
    return gp_set_is_empty(&near) ? choose_nodes(machine, site, false) : near;
}

gp_set gp_farthest_cpus(const gp_machine *machine, const gp_site *site) {
    return choose_cpus(machine, site, true);
}

gp_set gp_farthest_node(const gp_machine *machine, const gp_site *site) {
    const gp_set farthest = choose_nodes(machine, site, true);
    gp_set first = {0};
    gp_set_add(&first, gp_set_next(&farthest, -1));
    return first;
}
