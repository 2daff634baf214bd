// Event names and raw codes, which mean different things on different cores.
#ifndef PH_NAMES_H
#define PH_NAMES_H

#include "events.h"

// Ignores case and the difference between - and _, in any locale.
bool ph_same_name(const char *a, const char *b);
void ph_lower_case(char *text);

// Replace the typed name by the printed one and encode it, or give a verdict.
void ph_name_resolve(struct ph_event *event, const struct ph_cpu *cpu);
void ph_code_resolve(struct ph_event *event, uint64_t code, const struct ph_cpu *cpu);

#endif
