// Every third call of save throws, through two guards.
#include "perf_helper.h"

static void save(int step) {
    perf_helper::scope outer("save");
    perf_helper::scope inner(7);
    if (step % 3 == 0)
        throw step;
}

int main() {
    int thrown = 0;
    for (int step = 0; step < 9; step++) {
        try {
            save(step);
        } catch (int) {
            thrown++;
        }
        perf_helper::scope guard(0);
    }
    perf_finalize();
    return thrown != 3;
}
