// Conjugate gradients on a five-point stencil, with sections by name. `make demo` profiles it.
// usage: solver [GRID_SIDE [STEPS]]
#include <perf_helper.h>

#include <stdio.h>
#include <stdlib.h>

static long side;

// Each kernel marks its threads' own work. `nowait` keeps the barrier out, so imbalance shows.
static void stencil(double *out, const double *in) {
    int section = perf_section_id("stencil");
#pragma omp parallel
    {
        perf_start_section(section);
#pragma omp for nowait
        for (long row = 1; row < side - 1; row++)
            for (long i = row * side + 1; i < (row + 1) * side - 1; i++)
                out[i] = 4 * in[i] - in[i - side] - in[i - 1] - in[i + 1] - in[i + side];
        perf_stop_section(section);
    }
}

static double dot(const double *a, const double *b) {
    int section = perf_section_id("dot");
    double sum = 0;
#pragma omp parallel reduction(+ : sum)
    {
        perf_start_section(section);
#pragma omp for nowait
        for (long i = 0; i < side * side; i++)
            sum += a[i] * b[i];
        perf_stop_section(section);
    }
    return sum;
}

// out = a + factor * b
static void update(double *out, const double *a, double factor, const double *b) {
    int section = perf_section_id("update");
#pragma omp parallel
    {
        perf_start_section(section);
#pragma omp for nowait
        for (long i = 0; i < side * side; i++)
            out[i] = a[i] + factor * b[i];
        perf_stop_section(section);
    }
}

int main(int argc, char **argv) {
    side = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 60, cells = side * side;
    double *solution = side > 2 ? calloc(5 * cells, sizeof *solution) : NULL;
    if (!solution)
        return 1;
    double *source = solution + cells, *residual = source + cells;
    double *direction = residual + cells, *product = direction + cells;

    perf_initialize();
    int solve = perf_section_id("solve"), check = perf_section_id("check");
    long centre = side / 2 * side + side / 2;
    source[centre] = residual[centre] = direction[centre] = 1;

    // From serial code, the team calls count every thread.
    perf_start_team_section(solve);
    double norm = 1;
    for (long step = 0; step < steps && norm > 0; step++) {
        stencil(product, direction);
        double length = norm / dot(direction, product), earlier_norm = norm;
        update(solution, solution, length, direction);
        update(residual, residual, -length, product);
        norm = dot(residual, residual);
        update(direction, residual, norm / earlier_norm, direction);
    }
    perf_stop_team_section(solve);

    // The kernels have a second caller here, and the report shows them under both.
    perf_start_team_section(check);
    stencil(product, solution);
    update(residual, source, -1, product);
    norm = dot(residual, residual);
    perf_stop_team_section(check);
    perf_finalize();

    printf("squared residual = %g\n", norm);
    free(solution);
    return 0;
}
