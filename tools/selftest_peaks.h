#ifndef SELFTEST_PEAKS_H
#define SELFTEST_PEAKS_H

#include <stddef.h>

// The best FLOP/s and bandwidth reached on one CPU, then on all that the process may use.
void print_peaks(size_t stream_bytes);

#endif
