#include "launcher.h"

#include <stdlib.h>
#include <string.h>

static long first_number(const char *const *variables) {
    for (; *variables; variables++) {
        const char *text = getenv(*variables);
        if (text && *text && strlen(text) < 10 && !text[strspn(text, "0123456789")])
            return strtol(text, NULL, 10);
    }
    return -1;
}

// Slurm's come last: under mpirun inside a Slurm job they describe mpirun's daemon, not the rank.
long ph_rank(void) {
    return first_number((const char *const[]){"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                              "PMI_ID", "MV2_COMM_WORLD_RANK", "PALS_RANKID",
                                              "SLURM_PROCID", NULL});
}

long ph_rank_on_host(void) {
    return first_number((const char *const[]){"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                              "PLE_RANK_ON_NODE", "MV2_COMM_WORLD_LOCAL_RANK",
                                              "PALS_LOCAL_RANKID", "SLURM_LOCALID", NULL});
}
