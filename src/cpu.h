// Which CPU this is, and which PMU counts on it.
#ifndef PH_CPU_H
#define PH_CPU_H

#include <stdbool.h>
#include <stdint.h>

// One bit for each core, under the symbols that the data files use.
#define PART(symbol, implementer, part)
#define CORE(symbol, name, counters, code_bits) PH_INDEX_##symbol,
enum {
#include "cores.def"
};
#undef CORE
#define CORE(symbol, name, counters, code_bits) symbol = 1 << PH_INDEX_##symbol,
enum {
#include "cores.def"
};
#undef CORE
#undef PART

struct ph_cpu {
    const char *name; // The platform if known, else the core.
    const char *core_name;
    unsigned core; // 0 if not Arm.
    uint32_t midr;
    int counters; // Programmable, by design. A guest may get fewer.
    int code_bits, sve_bits;
    char pmu[64]; // Empty if sysfs shows none.
    uint32_t pmu_type;
    bool mixed;                // Some cores belong to another PMU, as on big.LITTLE.
    const char *no_user_reads; // Why counters cannot be read from user space, or NULL.
};

// Describes the core that the caller runs on.
void ph_cpu_identify(struct ph_cpu *cpu);

#endif
