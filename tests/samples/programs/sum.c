// For SVE. The sum must be added in the source's order, unless -fopenmp-simd enables the pragma.
double values[4096];

__attribute__((noinline)) double sum(int n) {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < n; i++)
        total += values[i];
    return total;
}

int main(void) {
    volatile int size = 4096; // so that no call can be left out
    for (int i = 0; i < 2000; i++)
        values[0] = sum(size);
}
