// The slow program of docs/tutorial.md. -DBALANCE and -DREUSE switch on its two fixes, and
// -DMARKERS the markers of the last step.
#include <stdio.h>
#include <stdlib.h>

#ifdef MARKERS
#include <perf_helper.h>
#define MARK(call, name) call(perf_section_id(name))
#else
#define MARK(call, name)
#endif

#ifdef BALANCE
#define SCHEDULE dynamic, 16
#else
#define SCHEDULE static
#endif

enum { STEPS = 10, BODIES = 10000, CELLS = 6000000 };

// Each body meets only those before it, so later bodies cost more.
static double forces(const double *position) {
    double energy = 0;
#pragma omp parallel for schedule(SCHEDULE) reduction(+ : energy)
    for (int i = 0; i < BODIES; i++)
        for (int j = 0; j < i; j++)
            energy += (position[i] - position[j]) * (position[i] - position[j]);
    return energy;
}

static void smooth(double *field, double *scratch) {
#pragma omp parallel
    {
#pragma omp for
        for (int i = 1; i < CELLS - 1; i++)
            scratch[i] = (field[i - 1] + field[i] + field[i + 1]) / 3;
#pragma omp for
        for (int i = 1; i < CELLS - 1; i++)
            field[i] = scratch[i];
    }
}

static double total(const double *field) {
    double sum = 0;
    for (int i = 0; i < CELLS; i++)
        sum += field[i];
    return sum;
}

static double *new_field(void) {
    double *field = malloc(CELLS * sizeof *field);
    if (!field)
        exit(1);
    return field;
}

static double *ramp(double *field) {
#pragma omp parallel for
    for (int i = 0; i < CELLS; i++)
        field[i] = i;
    return field;
}

int main(void) {
    double *field = ramp(new_field()), *scratch = ramp(new_field()), energy = 0, mass = 0;
    for (int step = 0; step < STEPS; step++) {
        MARK(perf_start_team_section, "step");
        energy += forces(field);
#ifndef REUSE
        free(scratch);
        scratch = new_field();
#endif
        smooth(field, scratch);
        MARK(perf_start_section, "total");
        mass += total(field);
        MARK(perf_stop_section, "total");
        MARK(perf_stop_team_section, "step");
    }
    printf("energy = %.6g, mass = %.6g\n", energy, mass);
    free(scratch);
    free(field);
    return 0;
}
