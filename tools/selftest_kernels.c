#include "selftest_kernels.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { WORDS_PER_LINE = 8, WORDS_PER_HOP = 32, L1_WORDS = 512, TURNS = 1000000 };

// volatile makes each access one load or store, which compilers neither merge nor vectorise.
typedef volatile uint64_t word;

static size_t largest_cache_bytes(void) {
    size_t largest = 0;
    glob_t sizes = {0};
    glob("/sys/devices/system/cpu/cpu0/cache/index*/size", 0, NULL, &sizes);
    for (size_t i = 0; i < sizes.gl_pathc; i++) {
        FILE *file = fopen(sizes.gl_pathv[i], "r");
        if (!file)
            continue;
        char kib[32];
        size_t bytes = fgets(kib, sizeof kib, file) ? strtoul(kib, NULL, 10) * 1024 : 0;
        if (bytes > largest)
            largest = bytes;
        fclose(file);
    }
    globfree(&sizes);
    return largest;
}

size_t stream_bytes(int threads) {
    size_t cache = largest_cache_bytes();
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t total = 256 << 20;
    while (total < 8 * cache)
        total *= 2;
    while (total > memory / 3)
        total /= 2;
    size_t each = total;
    while (each > 16 << 20 && each / 2 * threads >= total)
        each /= 2;
    return each;
}

struct buffer allocate_buffer(size_t bytes) {
    struct buffer buffer = {aligned_alloc(4096, bytes), bytes};
    size_t hops = bytes / sizeof(word) / WORDS_PER_HOP;
    // A full-period congruential generator visits every hop, in an order no prefetcher follows.
    for (size_t hop = 0; buffer.words && hop < hops; hop++)
        buffer.words[hop * WORDS_PER_HOP] = (hop * 1664525 + 1013904223) % hops * WORDS_PER_HOP;
    return buffer;
}

double pointer_chase(const struct buffer *buffer) {
    const word *words = buffer->words;
    static uint64_t position; // Each run continues the last, so that its lines are not cached.
    uint64_t next = position;
    for (long left = TURNS / 4; left > 0; left--)
        next = words[next];
    position = next;
    return TURNS / 4.0;
}

double read_stream(const struct buffer *buffer) {
    const word *end = buffer->words + buffer->bytes / sizeof(word);
    for (const word *line = buffer->words; line < end; line += WORDS_PER_LINE)
        (void)*line;
    return (double)buffer->bytes;
}

double update_stream(const struct buffer *buffer) {
    const word *end = buffer->words + buffer->bytes / sizeof(word);
    for (word *line = buffer->words; line < end; line += WORDS_PER_LINE)
        *line = *line;
    return (double)buffer->bytes;
}

#if defined(__aarch64__)
#define LOOP(body) "1:\n" body "\nsubs %0, %0, 1\nb.ne 1b"
#define ADD "add %1, %1, %0"
#define BRANCH_ON_BIT_0 "tbz %0, 0, 1f\nnop\n1:"
#define COPY_WORD "ldr %1, [%2, %0, lsl 3]\nstr %1, [%3, %0, lsl 3]"
#elif defined(__x86_64__)
#define LOOP(body) "1:\n" body "\ndec %0\njnz 1b"
#define ADD "add %0, %1"
#define BRANCH_ON_BIT_0 "test $1, %0\njz 1f\nnop\n1:"
#define COPY_WORD "mov (%2,%0,8), %1\nmov %1, (%3,%0,8)"
#endif

#define KERNEL(name) double name(const struct buffer *buffer __attribute__((unused)))
// A kernel that this architecture lacks does no work.
#define ABSENT(name)                                                                               \
    KERNEL(name) {                                                                                 \
        return 0;                                                                                  \
    }

#ifdef LOOP
KERNEL(instruction_loop) {
    long left = 10L * TURNS;
    __asm__ volatile(LOOP("") : "+r"(left) : : "cc");
    return 20.0 * TURNS;
}

KERNEL(add_chain) {
    long left = TURNS, sum = 0;
    __asm__ volatile(LOOP(".rept 16\n" ADD "\n.endr") : "+r"(left), "+r"(sum) : : "cc");
    return 16.0 * TURNS;
}

KERNEL(copy_in_l1) {
    static uint64_t from[L1_WORDS + 1], to[L1_WORDS + 1];
    for (int repeat = 0; repeat < TURNS / 100; repeat++) {
        long left = L1_WORDS, value;
        __asm__ volatile(LOOP(COPY_WORD)
                         : "+r"(left), "=&r"(value)
                         : "r"(from), "r"(to)
                         : "cc", "memory");
    }
    return L1_WORDS * (TURNS / 100.0);
}

KERNEL(random_branches) {
    uint64_t state = 1;
    for (long left = TURNS; left > 0; left--) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        __asm__ volatile(BRANCH_ON_BIT_0 : : "r"(state >> 63) : "cc");
    }
    return TURNS;
}
#else
ABSENT(instruction_loop)
ABSENT(add_chain)
ABSENT(copy_in_l1)
ABSENT(random_branches)
#endif

#if defined(__aarch64__)
// 24 independent accumulators cover A64FX's two pipes of nine cycles. v0 is 0, so none overflows.
enum { ACCUMULATORS = 24, FMA_TURNS = TURNS / 20 };
#define EACH(instruction)                                                                          \
    ".irp n,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24\n" instruction          \
    "\n.endr\n"
#define FMA_LOOP(setup, instruction)                                                               \
    long left = FMA_TURNS;                                                                         \
    __asm__ volatile(setup "movi v0.2d, 0\n" EACH("movi v\\n\\().2d, 0") LOOP(EACH(instruction))   \
                     : "+r"(left)                                                                  \
                     :                                                                             \
                     : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10",    \
                       "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20",       \
                       "v21", "v22", "v23", "v24");                                                \
    return (double)ACCUMULATORS * FMA_TURNS

KERNEL(scalar_fma) {
    FMA_LOOP("", "fmadd d\\n, d0, d0, d\\n");
}

KERNEL(vector_fma) {
    FMA_LOOP("", "fmla v\\n\\().2d, v0.2d, v0.2d");
}

KERNEL(fma_chain) {
    FMA_LOOP("", "fmadd d1, d1, d0, d1");
}

// SVE is encoded by hand, and p0 not named as a clobber, because LLVM 7 and 8 know neither.
// The function is never inlined, and its callers expect it to change every predicate.
#define PTRUE_P0 ".inst 0x25d8e3e0\n"
#define FMLA_ZN_P0_Z0_Z0 ".inst 0x65e00000 + \\n"

__attribute__((noinline)) KERNEL(sve_fma) {
    if (!(getauxval(AT_HWCAP) & HWCAP_SVE))
        return 0;
    FMA_LOOP(PTRUE_P0, FMLA_ZN_P0_Z0_Z0);
}

KERNEL(fastest_fma) {
    int bytes = prctl(PR_SVE_GET_VL);
    return bytes > 0 ? sve_fma(buffer) * (bytes & PR_SVE_VL_LEN_MASK) / 4 : vector_fma(buffer) * 4;
}
#else
ABSENT(scalar_fma)
ABSENT(vector_fma)
ABSENT(fma_chain)
ABSENT(sve_fma)

#ifdef __x86_64__
#define FMA_LOOP(r, doubles)                                                                       \
    __asm__ volatile("vzeroall\n" LOOP(".irp n,1,2,3,4,5,6,7,8,9,10,11,12\n"                       \
                                       "vfmadd231pd %%" r "0, %%" r "0, %%" r "\\n\n"              \
                                       ".endr") "\nvzeroupper"                                     \
                     : "+r"(left)                                                                  \
                     :                                                                             \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",       \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");      \
    return 2.0 * 12 * (doubles)*TURNS

KERNEL(fastest_fma) {
    long left = TURNS;
    if (__builtin_cpu_supports("avx512f")) {
        FMA_LOOP("zmm", 8);
    }
    if (!__builtin_cpu_supports("fma"))
        return 0;
    FMA_LOOP("ymm", 4);
}
#else
ABSENT(fastest_fma)
#endif
#endif
