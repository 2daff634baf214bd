! PAPI's constants for Fortran, in fixed or free form, for perf_helper.
! This is not PAPI's own file.
      integer, parameter :: PAPI_OK = 0, PAPI_EINVAL = -1
