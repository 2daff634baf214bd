// Loops whose counts are known. Each returns how many units of work it did, or 0 where this CPU
// cannot run it.
#ifndef SELFTEST_KERNELS_H
#define SELFTEST_KERNELS_H

#include <stddef.h>
#include <stdint.h>

struct buffer {
    uint64_t *words;
    size_t bytes; // A power of two.
};

// The size of each thread's buffer, so that together they miss every cache: eight times the largest
// cache, at least 256 MiB, and at most a third of the memory. No thread gets under 16 MiB.
size_t stream_bytes(int threads);

// Touches every page, and links the lines into one cycle for the pointer chase.
struct buffer allocate_buffer(size_t bytes);

typedef double kernel(const struct buffer *buffer);

kernel instruction_loop; // Instructions.
kernel add_chain;        // Dependent additions, a cycle each; 18 instructions for every 16.
kernel copy_in_l1;       // Loads, and as many stores.
kernel scalar_fma;       // FMA instructions.
kernel vector_fma;       // FMA instructions on two doubles (NEON).
kernel sve_fma;          // FMA instructions.
kernel fma_chain;        // Dependent FMA instructions.
kernel random_branches;  // Branches that go either way.
kernel pointer_chase;    // Loads that miss every cache.
kernel read_stream;      // Bytes read.
kernel update_stream;    // Bytes read, and as many written.
kernel fastest_fma;      // FLOPs, with the widest vectors.

#endif
