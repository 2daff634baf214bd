! PAPI's constants for preprocessed Fortran, for perf_helper.
! This is not PAPI's own file.
#define PAPI_OK 0
#define PAPI_EINVAL (-1)
