#include "sections.h"

#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 256 }; // A64FX's, the largest.

bool ph_sections_allocate(struct ph_sections *sections, int events) {
    events += events % 2;
    size_t stride = sizeof(struct ph_section) + (3 * events + PH_READ_VALUES) * sizeof(uint64_t);
    size_t lines = (stride * PH_SECTIONS + CACHE_LINE - 1) / CACHE_LINE;
    *sections = (struct ph_sections){.memory = aligned_alloc(CACHE_LINE, lines * CACHE_LINE),
                                     .stride = (uint32_t)stride,
                                     .count = PH_SECTIONS,
                                     .events = events};
    if (sections->memory)
        ph_sections_clear(sections);
    return sections->memory;
}

// This touches every page, so that none of our page faults lands in a section.
void ph_sections_clear(struct ph_sections *sections) {
    memset(sections->memory, 0, (size_t)sections->stride * PH_SECTIONS);
    for (int id = 0; id < PH_SECTIONS; id++) {
        ph_section_at(sections, id)->id = (uint8_t)id;
        ph_section_at(sections, id)->parent_id = -1;
    }
}

bool ph_section_is_open(const struct ph_sections *sections, const struct ph_section *section) {
    const struct ph_section *open = sections->innermost;
    while (open && open != section)
        open = open->parent;
    return open;
}

static void credit_parent(struct ph_sections *sections, struct ph_section *child, int sign) {
    if (!child->parent)
        return;
    child->parent->has_children = true;
    child->parent->inner_ticks += (uint64_t)sign * child->ticks;
    for (int i = 0; i < sections->events; i++)
        ph_inner(sections, child->parent)[i] += (uint64_t)sign * child->totals[i];
}

// A parent is owed whatever its child's totals gain while it is the parent. Settling that only
// when the parent changes keeps exclusive counts out of the usual start and stop.
void ph_section_reparent(struct ph_sections *sections, struct ph_section *section,
                         struct ph_section *parent) {
    section->many_parents |= section->calls > 0;
    credit_parent(sections, section, +1);
    section->parent = parent;
    credit_parent(sections, section, -1);
}

void ph_section_untangle(struct ph_sections *sections, struct ph_section *section) {
    struct ph_section *child = sections->innermost;
    for (; child->parent != section; child = child->parent)
        child->overlaps = true;
    child->overlaps = section->overlaps = true;
    if (section->parent)
        section->parent->overlaps = true;
    ph_section_reparent(sections, child, section->parent);
}

void ph_sections_withhold(struct ph_section *from, enum ph_problem problem) {
    for (; from; from = from->parent)
        from->gap = (uint8_t)problem;
}

void ph_sections_settle(struct ph_sections *sections) {
    for (; sections->innermost; sections->innermost = sections->innermost->parent)
        sections->innermost->left_open = true;
    for (int place = 0; place < sections->count; place++) {
        struct ph_section *section = ph_section_at(sections, place);
        if (section->parent)
            section->parent_id = (int8_t)section->parent->id;
        credit_parent(sections, section, +1);
        section->parent = NULL;
    }
}

void ph_sections_shrink(struct ph_sections *sections) {
    ph_sections_settle(sections);
    sections->count = 0;
    for (int id = 0; id < PH_SECTIONS; id++) {
        struct ph_section *section = ph_section_at(sections, id);
        if (section->calls || section->left_open)
            memmove(ph_section_at(sections, sections->count++), section, sections->stride);
    }
    char *smaller = realloc(sections->memory, (size_t)sections->stride * sections->count + 1);
    if (smaller)
        sections->memory = smaller;
}
