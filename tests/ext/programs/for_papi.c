// Written for PAPI's high-level API.
#include <papi.h>

int main(void) {
    int status = PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT;
#pragma omp parallel reduction(| : status)
    {
        status |= PAPI_hl_region_begin("whole");
        for (int step = 0; step < 3; step++) {
            status |= PAPI_hl_region_begin("step");
            status |= PAPI_hl_read("step");
            status |= PAPI_hl_region_end("step");
        }
        status |= PAPI_hl_region_end("whole");
    }
    char program[PAPI_MAX_STR_LEN] = "for_papi";
    if (PAPI_is_initialized() == PAPI_NOT_INITED)
        PAPI_perror(program);
    return status != PAPI_OK || PAPI_hl_stop() != PAPI_OK;
}
