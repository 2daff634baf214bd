// Written for Fujitsu's profilers.
#include <fj_tool/fapp.h>
#include <fj_tool/fipp.h>
#include <fjcoll.h>

int main(void) {
    fipp_start();
    start_collection("old");
    fapp_start("solve", 1, 0);
#pragma omp parallel
    for (int step = 0; step < 3; step++) {
        fapp_start("solve", -2, 9);
        fapp_stop("solve", -2, 9);
    }
    fapp_stop("solve", 1, 0);
    stop_collection("old");
    fipp_stop();
    return 0;
}
