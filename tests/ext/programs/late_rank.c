// No markers. Rank 1 comes 0.2 s late to each of three reductions.
#include "work.h"

#include <mpi.h>
#include <stdio.h>

int main(int count, char **arguments) {
    int rank, sum = 0, other = -1;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 0; step < 3; step++) {
        sleep_ms(rank == 1 ? 200 : 0);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    // The call with most arguments.
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 5, &other, 1, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Finalize();
    return sum != 1 || other != 1 - rank;
}
