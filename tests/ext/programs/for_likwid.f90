! As for_likwid.c.
program for_likwid
  use likwid
  implicit none
  character(20) :: padded = "step"
  integer :: step, event_count = 4, calls
  double precision :: events(4), seconds
  call likwid_markerInit()
  !$omp parallel private(step)
  call likwid_markerThreadInit()
  call likwid_markerRegisterRegion("whole")
  call likwid_markerStartRegion("whole")
  do step = 1, 3
    call likwid_markerStartRegion(padded)
    call likwid_markerStopRegion("step")
  end do
  call likwid_markerStopRegion("whole")
  !$omp end parallel
  call likwid_markerGetRegion("whole", event_count, events, seconds, calls)
  call likwid_markerClose()
  if (event_count /= 0) error stop
end program
