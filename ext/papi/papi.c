// PAPI's high-level API. As there, a region measures the thread that begins it.
#include "papi.h"
#include "markers.h"

#include <stdio.h>

int PAPI_hl_region_begin(const char *region) {
    return ph_by_name(perf_start_section, region) == 0 ? PAPI_OK : PAPI_EINVAL;
}

int PAPI_hl_region_end(const char *region) {
    return ph_by_name(perf_stop_section, region) == 0 ? PAPI_OK : PAPI_EINVAL;
}

char *PAPI_strerror(int code) {
    return code == PAPI_OK ? "No error" : "Refused by perf_helper, which says why on stderr";
}

void PAPI_perror(const char *prefix) {
    fprintf(stderr, "%s: %s\n", prefix ? prefix : "PAPI", PAPI_strerror(PAPI_EINVAL));
}

int PAPI_is_initialized(void) {
    return PAPI_HIGH_LEVEL_INITED;
}

int PAPI_hl_read(const char *region) {
    (void)region;
    return PAPI_OK;
}

int PAPI_hl_stop(void) {
    return PAPI_OK;
}

int PAPI_library_init(int version) {
    return version;
}

int PAPI_thread_init(unsigned long (*thread_id)(void)) {
    (void)thread_id;
    return PAPI_OK;
}

void PAPI_shutdown(void) {
}

// The Fortran subroutines.
#pragma GCC visibility push(default)

#define WITH_REGION(verb)                                                                          \
    void papif_hl_##verb##_(const char *region, int *status, int length) {                         \
        *status = PAPI_hl_##verb(ph_from_fortran(region, length).text);                            \
    }
WITH_REGION(region_begin)
WITH_REGION(region_end)
WITH_REGION(read)

void papif_hl_stop_(int *status) {
    *status = PAPI_hl_stop();
}

#pragma GCC visibility pop
