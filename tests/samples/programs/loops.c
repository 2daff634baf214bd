// One loop for each trait. It is compiled for arm64, and never run.
#include <math.h>

#define EACH for (int i = 0; i < n; i++)

void add(int n, double *restrict a, const double *b) {
    EACH a[i] += b[i];
}

void divide(int n, double *restrict a, const double *b) {
    EACH a[i] /= b[i];
}

void gather(int n, double *restrict a, const double *b, const long *index) {
    EACH a[i] += b[index[i]];
}

double sum(int n, const double *a) {
    double total = 0;
    EACH total += a[i];
    return total;
}

void exponential(int n, double *a) {
    EACH a[i] = exp(a[i]);
}

void histogram(int n, _Atomic long *bins, const int *index) {
    EACH bins[index[i]]++;
}
