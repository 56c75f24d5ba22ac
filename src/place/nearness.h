/* The allowed CPUs and nodes that are nearest to, or farthest from, a site. */
#ifndef GP_NEARNESS_H
#define GP_NEARNESS_H

#include "place/machine.h"

/* Never empty. */
gp_set gp_nearest_cpus(const gp_machine *machine, const gp_site *site);
gp_set gp_nearest_nodes(const gp_machine *machine, const gp_site *site);

/* Empty if everything allowed is near. Of nodes that are equally far, the first is taken. */
gp_set gp_farthest_cpus(const gp_machine *machine, const gp_site *site);
gp_set gp_farthest_node(const gp_machine *machine, const gp_site *site);

/* The allowed nodes that a policy may choose: the ordinary ones, if there are any. */
gp_set gp_eligible_nodes(const gp_machine *machine);

#endif
