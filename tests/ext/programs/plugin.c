// Built twice, with NAME set to two words of one length, so that both have the same layout.
int NAME(void) {
    int sum = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
    {
#pragma omp barrier
        sum++;
    }
    return sum;
}
