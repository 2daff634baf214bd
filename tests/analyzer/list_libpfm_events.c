// Prints the name and code of each event of the PMU that LIBPFM_FORCE_PMU names.
#include <perfmon/pfmlib.h>
#include <stdio.h>

int main(void) {
    if (pfm_initialize() != PFM_SUCCESS)
        return 1;
    pfm_pmu_t pmu;
    pfm_for_all_pmus(pmu) {
        pfm_pmu_info_t table = {.size = sizeof table};
        if (pfm_get_pmu_info(pmu, &table) != PFM_SUCCESS || !table.is_present)
            continue;
        for (int i = table.first_event; i != -1; i = pfm_get_event_next(i)) {
            pfm_event_info_t event = {.size = sizeof event};
            if (pfm_get_event_info(i, PFM_OS_NONE, &event) != PFM_SUCCESS)
                return 1;
            printf("%s %llu\n", event.name, (unsigned long long)event.code);
        }
    }
    return 0;
}
