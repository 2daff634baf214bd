// No markers, for three ranks. Its calls have known sizes and partners, and rank 1 comes 0.5 s late
// to one reduction. With an argument, rank 2 then aborts the job.
#include "work.h"

#include <mpi.h>

int main(int count, char **arguments) {
    int rank, sum = 0;
    double numbers[30] = {0}, received[30];
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    MPI_Comm even_or_odd; // Its order is the reverse of the world's.
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &even_or_odd);
    MPI_Bcast(numbers, 5, MPI_DOUBLE, 0, even_or_odd);
    if (rank == 0)
        MPI_Send(numbers, 7, MPI_DOUBLE, 0, 0, even_or_odd);
    if (rank == 2)
        MPI_Recv(received, 30, MPI_DOUBLE, MPI_ANY_SOURCE, 0, even_or_odd, MPI_STATUS_IGNORE);

    // The root's own count and datatype mean nothing here.
    MPI_Gather(rank ? numbers : MPI_IN_PLACE, rank ? 2 : 99, rank ? MPI_DOUBLE : MPI_DATATYPE_NULL,
               received, 2, rank ? MPI_DATATYPE_NULL : MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Sendrecv(numbers, 3, MPI_DOUBLE, rank < 2 ? rank + 1 : MPI_PROC_NULL, 0, received, 3,
                 MPI_DOUBLE, rank ? rank - 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Alltoall(numbers, 4, MPI_DOUBLE, received, 4, MPI_DOUBLE, MPI_COMM_WORLD);

    sleep_ms(rank == 1 ? 500 : 0);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
#if MPI_VERSION >= 4
    MPI_Allreduce_c(numbers, received, 6, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
#else
    MPI_Allreduce(numbers, received, 6, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
#endif
    if (count > 1 && rank == 2)
        MPI_Abort(MPI_COMM_WORLD, 9);
    if (count > 1) // Open MPI 4.1's mpirun may crash or hang if the others reach MPI_Finalize.
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return sum != 3;
}
