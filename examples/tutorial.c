// The slow program of docs/tutorial.md. -DBALANCE and -DREUSE switch on its two fixes.
#include <perf_helper.h>

#include <stdio.h>
#include <stdlib.h>

enum { FORCES, SMOOTH };
enum { STEPS = 10, BODIES = 10000, CELLS = 6000000 };

// Each body meets only those before it, so later bodies cost more.
static double forces(const double *position) {
    double energy = 0;
#pragma omp parallel reduction(+ : energy)
    {
        perf_start_section(FORCES);
#ifdef BALANCE
#pragma omp for schedule(dynamic, 16) nowait
#else
#pragma omp for schedule(static) nowait
#endif
        for (int i = 0; i < BODIES; i++)
            for (int j = 0; j < i; j++)
                energy += (position[i] - position[j]) * (position[i] - position[j]);
        perf_stop_section(FORCES);
    }
    return energy;
}

static void smooth(double *field, double *scratch) {
#pragma omp parallel
    {
        perf_start_section(SMOOTH);
#pragma omp for schedule(static)
        for (int i = 1; i < CELLS - 1; i++)
            scratch[i] = (field[i - 1] + field[i] + field[i + 1]) / 3;
#pragma omp for schedule(static) nowait
        for (int i = 1; i < CELLS - 1; i++)
            field[i] = scratch[i];
        perf_stop_section(SMOOTH);
    }
}

static double *new_field(void) {
    double *field = malloc(CELLS * sizeof *field);
    if (!field)
        exit(1);
    return field;
}

static double *ramp(double *field) {
#pragma omp parallel for schedule(static)
    for (int i = 0; i < CELLS; i++)
        field[i] = i;
    return field;
}

int main(void) {
    double *field = ramp(new_field()), *scratch = ramp(new_field()), energy = 0;
    perf_initialize();
    perf_name_section(FORCES, "forces");
    perf_name_section(SMOOTH, "smooth");
    for (int step = 0; step < STEPS; step++) {
        energy += forces(field);
#ifndef REUSE
        free(scratch);
        scratch = new_field();
#endif
        smooth(field, scratch);
    }
    perf_finalize();
    printf("energy = %.6g\n", energy);
    free(scratch);
    free(field);
    return 0;
}
