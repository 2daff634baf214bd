// From the text of PERF_EVENTS to what perf_event_open needs.
#pragma once

#include "machine.h"

struct ph_encoding {
    uint32_t type;
    uint64_t config[3];
};

enum ph_event_kind {
    PH_CORE,        // Takes one of the core's counters.
    PH_SOFTWARE,    // Counted by the kernel, in user mode.
    PH_WITH_KERNEL, // Per thread, but reads 0 or is refused if kernel mode is excluded.
    PH_HOST,        // A PMU with a cpumask, which counts whole sockets.
};

// Why an event is not counted, with the remedy.
struct ph_refusal {
    enum ph_message cause;
    char reason[320];
};

struct ph_event {
    char name[PH_NAME_SIZE]; // As the log prints it.
    enum ph_event_kind kind;
    struct ph_encoding encoding;
    struct ph_refusal refusal;
    uint32_t sets;     // A bit for each set that has it.
    bool undocumented; // A raw code that is not in the core's list.
    bool unconfirmed;  // The core may lack it, so a count of 0 proves nothing.
    int instances;
    char scale[40], unit[24];
};

struct ph_events {
    int count, sets;
    struct ph_event at[PH_LIST_EVENTS];
};

// Events that cannot be counted stay in the list, with their refusal. A list past the limits
// becomes one refused entry.
void ph_events_parse(struct ph_events *events, const char *text, const struct ph_cpu *cpu);

// One message for each reason. Returns whether every event that should be counted here is.
bool ph_events_explain_refusals(const struct ph_events *events);

// Fills in the refusal and returns false.
bool ph_refuse(struct ph_refusal *refusal, enum ph_message cause, ...);

// Ignores case and the difference between - and _, in any locale.
bool ph_same_name(const char *a, const char *b);

// Makes the event the core's event of this code, or refuses it.
void ph_resolve_code(struct ph_event *event, uint64_t code, const struct ph_cpu *cpu);

// The rest is in sysfs_events.c.
void ph_resolve_sysfs_event(struct ph_event *event, const struct ph_cpu *cpu);

// The event's PMU directory, or all of NAME_0, NAME_1, ... The caller then calls globfree.
bool ph_pmu_instances(struct ph_event *event, glob_t *directories);

// Fills in the event's encoding, scale and unit for one instance, or its refusal.
bool ph_pmu_encode(struct ph_event *event, const char *directory);
