! PAPI's constants for preprocessed Fortran, for perf_helper.
! This is not PAPI's own file.
#define PAPI_OK 0
#define PAPI_EINVAL (-1)
#define PAPI_MIN_STR_LEN 64
#define PAPI_MAX_STR_LEN 128
#define PAPI_HUGE_STR_LEN 1024
