// Events that count a whole socket, such as a memory controller's. They are outside the threads'
// groups: the first thread into a section reads them, and so does the last one out.
#ifndef PH_UNCORE_H
#define PH_UNCORE_H

#include "events.h"

// Opens every instance of the listed PH_HOST events. Returns whether any is counted.
bool ph_uncore_open(struct ph_events *events);
void ph_uncore_close(void);

void ph_uncore_enter(int section);
void ph_uncore_leave(int section);
void ph_uncore_clear(int section);

// How long any thread was in the section.
uint64_t ph_uncore_ticks(int section);

// Gives the count of the event at `place` in the list, or the reason that there is none.
enum ph_problem ph_uncore_count(int section, int place, uint64_t *count);

#endif
