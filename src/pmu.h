// Events written as pmu/name/ or pmu/term=value,.../, encoded from that PMU's sysfs files.
#ifndef PH_PMU_H
#define PH_PMU_H

#include "events.h"

#include <glob.h>

void ph_pmu_resolve(struct ph_event *event, const struct ph_cpu *cpu);

// The event's PMU directory, or all of NAME_0, NAME_1, ... On success the caller owes a globfree.
bool ph_pmu_instances(struct ph_event *event, glob_t *directories);

// Fills in the event's encoding, scale and unit for one instance, or its verdict.
bool ph_pmu_encode(struct ph_event *event, const char *directory);

#endif
