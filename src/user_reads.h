// Reading counters straight from their registers, on arm64.
#ifndef PH_USER_READS_H
#define PH_USER_READS_H

#include "descriptor.h"

#include <linux/perf_event.h>

enum { PH_RDPMC = 1 << 1 }; // The bit of config1 that asks for this.

// What an event's page said at the last refresh.
struct ph_register {
    const volatile struct perf_event_mmap_page *page;
    const void *reader;
    uint64_t offset;
};

struct ph_user_reads {
    int count; // 0 if the group is read by system call.
    // The sum of the pages' sequence locks at the last refresh. Each only grows, so an equal sum
    // means that none has moved.
    uint32_t sequences;
    struct ph_register at[PH_GROUP_EVENTS];
};

// Maps every event or none. This must precede enabling, or offsets can be wrong by 2^32.
bool ph_user_map(struct ph_user_reads *user, const struct ph_descriptor *descriptors, int count);
void ph_user_unmap(struct ph_user_reads *user);

// Catches up with the pages. Returns whether every event can be read now.
bool ph_user_refresh(struct ph_user_reads *user);

// Fails if the kernel has touched any event since the last refresh: after a context switch, an
// overflow or the loss of a counter. Needs a successful refresh first.
static inline bool ph_user_read(const struct ph_user_reads *user, uint64_t *values) {
#ifdef __aarch64__
    // Turning perf_user_access off revokes access without touching the pages.
    uint64_t access;
    __asm__ volatile("mrs %0, pmuserenr_el0" : "=r"(access));
    if (PH_UNLIKELY(!(access & 1 << 3)))
        return false;
    const struct ph_register *counter = user->at, *end = counter + user->count;
    uint32_t sequences = user->sequences;
    do {
        const struct ph_register next = *counter;
        register uint64_t raw __asm__("x9");
        __asm__ volatile("blr %1" : "=r"(raw) : "r"(next.reader) : "x30", "memory");
        // The counter has 32 bits and starts negative, so it is sign-extended, not masked.
        *values++ = next.offset + (uint64_t)(int32_t)raw;
        sequences -= next.page->lock;
    } while (++counter != end);
    return sequences == 0;
#else
    (void)user, (void)values;
    return false;
#endif
}

#endif
