// The MPI rank, from the launcher's environment: the library never links MPI.
#ifndef PH_LAUNCHER_H
#define PH_LAUNCHER_H

// Both are -1 without a launcher.
long ph_rank(void);
long ph_rank_on_host(void);

#endif
