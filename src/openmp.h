// The program's own OpenMP runtime, if it has one. The library links none.
#ifndef PH_OPENMP_H
#define PH_OPENMP_H

#include <stdbool.h>

// The caller's number in the outermost team. -1 for the workers of nested teams;
// `serial` outside parallel regions.
int ph_openmp_number(int serial);

// The most threads that a team has by default.
int ph_openmp_team_size(void);

// "active", "passive" or "default"; NULL without a runtime.
const char *ph_openmp_wait_policy(void);

// From serial code, runs `work` on every thread of the next team.
bool ph_openmp_on_team(void (*work)(void *), void *data);
void ph_openmp_barrier(void);

#endif
