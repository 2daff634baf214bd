! The calls of late_rank.c, through both of Fortran's modules.
subroutine exchange(rank, other)
  use mpi
  implicit none
  integer :: rank, other, total, error
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  error = -1
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 5, other, 1, MPI_INTEGER, 1 - rank, 5, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  if (error /= MPI_SUCCESS .or. total /= 1) error stop
end subroutine

program late_rank
  use mpi_f08
  implicit none
  integer :: rank, total, other, step
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Barrier(MPI_COMM_WORLD)
  do step = 1, 2
    call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  end do
  call exchange(rank, other)
  call MPI_Finalize()
  if (total /= 1 .or. other /= 1 - rank) error stop
end program
