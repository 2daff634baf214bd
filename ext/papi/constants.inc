! PAPI's constants for Fortran, in fixed or free form, for perf_helper.
! This is not PAPI's own file.
      integer, parameter :: PAPI_OK = 0, PAPI_EINVAL = -1
      integer, parameter :: PAPI_MIN_STR_LEN = 64
      integer, parameter :: PAPI_MAX_STR_LEN = 128
      integer, parameter :: PAPI_HUGE_STR_LEN = 1024
