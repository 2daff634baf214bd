// A STREAM triad and a five-point stencil. usage: kernels [GRID_SIDE [STEPS]]
#include <perf_helper.h>

#include <stdio.h>
#include <stdlib.h>

enum { STEP, TRIAD, STENCIL };

static void triad(long n, double *a, const double *b, const double *c) {
#pragma omp for schedule(static) nowait
    for (long i = 0; i < n * n; i++)
        a[i] = b[i] + 3.0 * c[i];
}

static void stencil(long n, double *out, const double *in) {
#pragma omp for schedule(static) nowait
    for (long row = 1; row < n - 1; row++)
        for (long i = row * n + 1; i < row * n + n - 1; i++)
            out[i] = 0.25 * (in[i - n] + in[i - 1] + in[i + 1] + in[i + n]);
}

int main(int argc, char **argv) {
    long n = argc > 1 ? strtol(argv[1], NULL, 10) : 2000;
    long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 20;
    double *a = n > 2 ? calloc(3 * n * n, sizeof *a) : NULL;
    if (!a)
        return 1;
    double *b = a + n * n, *c = b + n * n;
#pragma omp parallel for schedule(static)
    for (long i = 0; i < n * n; i++)
        a[i] = b[i] = c[i] = 1.0;

    perf_initialize();
    perf_name_section(STEP, "step");
    perf_name_section(TRIAD, "triad");
    perf_name_section(STENCIL, "stencil");
#pragma omp parallel
    for (long step = 0; step < steps; step++) {
        perf_start_section(STEP);
        // Stopping before each barrier keeps the wait out of the section, so imbalance shows.
        perf_start_section(TRIAD);
        triad(n, a, b, c);
        perf_stop_section(TRIAD);
#pragma omp barrier
        perf_start_section(STENCIL);
        stencil(n, b, a);
        perf_stop_section(STENCIL);
#pragma omp barrier
        perf_stop_section(STEP);
    }
    perf_finalize();

    printf("centre = %g\n", b[n / 2 * n + n / 2]);
    free(a);
    return 0;
}
