// Opening one event, and saying why the kernel would not.
#ifndef PH_DESCRIPTOR_H
#define PH_DESCRIPTOR_H

#include "events.h"

struct ph_descriptor {
    int fd;
    uint64_t id; // The kernel's, to notice a program that closed the number and reused it.
};

// What read gives for every event here: a group, with both times.
enum { PH_READ_MEMBERS, PH_READ_ENABLED, PH_READ_RUNNING, PH_READ_VALUES };

// Opens for the calling thread, or host-wide on `cpu`. With `leader` -1 the event leads a pinned
// group and starts disabled. Returns 0 or an errno.
int ph_descriptor_open(struct ph_descriptor *descriptor, const struct ph_event *event, int cpu,
                       int leader);
bool ph_descriptor_is_ours(const struct ph_descriptor *descriptor);
void ph_descriptor_enable(const struct ph_descriptor *descriptor);
void ph_descriptor_close(const struct ph_descriptor *descriptor);

void ph_diagnose(struct ph_verdict *verdict, const struct ph_event *event, int error);

// The `ulimit -n` that leaves room for `count` descriptors beside the program's own.
long ph_descriptor_limit_for(long count);

#endif
