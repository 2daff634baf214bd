! As for_fapp.c.
program for_fapp
  implicit none
  integer :: step
  call fipp_start
  call start_collection("old")
  call fapp_start("solve", 1, 0)
  !$omp parallel private(step)
  do step = 1, 3
    call fapp_start("solve", -2, 9)
    call fapp_stop("solve", -2, 9)
  end do
  !$omp end parallel
  call fapp_stop("solve", 1, 0)
  call stop_collection("old")
  call fipp_stop
end program
