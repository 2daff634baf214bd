! As for_papi.c.
program for_papi
  implicit none
  include "f90papi.h"
  integer :: step, status
  !$omp parallel private(step, status)
  call PAPIf_hl_region_begin("whole", status)
  do step = 1, 3
    call PAPIf_hl_region_begin("step", status)
    call PAPIf_hl_read("step", status)
    call PAPIf_hl_region_end("step", status)
  end do
  call PAPIf_hl_region_end("whole", status)
  if (status /= PAPI_OK) error stop
  !$omp end parallel
  status = 1
  call PAPIf_hl_stop(status)
  if (status /= PAPI_OK) error stop
end program
