#ifndef SELFTEST_PEAKS_H
#define SELFTEST_PEAKS_H

// The best FLOP/s and bandwidth reached on one CPU, then on all that the process may use.
void print_peaks(void);

#endif
