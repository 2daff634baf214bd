// One thread's totals for its sections, and how they nest.
#ifndef PH_SECTIONS_H
#define PH_SECTIONS_H

#include "descriptor.h"

#include <stddef.h>

struct ph_section {
    uint64_t calls, ticks;
    uint64_t began, inner_ticks;
    struct ph_section *parent; // Of the latest call. While open, the link of the nesting stack.
    uint32_t reentries;        // Recursive starts that still await their stops.
    uint8_t id;
    int8_t parent_id; // -1 at top level. This and `left_open` are set by ph_sections_settle.
    uint8_t gap;      // The problem that withholds its counts.
    bool has_children : 1, many_parents : 1, overlaps : 1, team : 1, left_open : 1;
    uint64_t totals[]; // Then the inner totals, then the snapshot at its start.
};

struct ph_sections {
    char *memory;
    struct ph_section *innermost;
    uint32_t stride;
    int count;
    long events; // Rounded up to an even number, since stop adds two at a time.
};

static inline struct ph_section *ph_section_at(const struct ph_sections *sections, unsigned place) {
    return (struct ph_section *)(sections->memory + (size_t)sections->stride * place);
}

// What the sections directly inside this one counted.
static inline uint64_t *ph_inner(const struct ph_sections *sections, struct ph_section *section) {
    return section->totals + sections->events;
}

static inline uint64_t *ph_snapshot(const struct ph_sections *sections,
                                    struct ph_section *section) {
    return section->totals + 2 * (size_t)sections->events;
}

bool ph_sections_allocate(struct ph_sections *sections, int events);
void ph_sections_clear(struct ph_sections *sections);

bool ph_section_is_open(const struct ph_sections *sections, const struct ph_section *section);

void ph_section_reparent(struct ph_sections *sections, struct ph_section *section,
                         struct ph_section *parent);

// For a section that stops before one that started inside it: takes it out of the stack.
void ph_section_untangle(struct ph_sections *sections, struct ph_section *section);

// Withholds the counts of `from` and of every section around it.
void ph_sections_withhold(struct ph_section *from, enum ph_problem problem);

// Completes the inner totals. No section can be started afterwards.
void ph_sections_settle(struct ph_sections *sections);

// Settles, and frees the unused sections. Ids then no longer give places.
void ph_sections_shrink(struct ph_sections *sections);

#endif
