#ifndef MISHAPS_H
#define MISHAPS_H

// What the machine or the program can do to the library, and what the library can do to them.
// Returns 0 if the step worked.
int stage_mishap(const char *step, long n);

#endif
