#include "cpu.h"

#include "sysfs.h"

#include <fnmatch.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

static const struct {
    const char *name;
    int counters, code_bits;
} cores[] = {
#define PART(symbol, implementer, part)
#define CORE(symbol, name, counters, code_bits) {name, counters, code_bits},
#include "cores.def"
#undef CORE
#undef PART
};

static const struct {
    unsigned index, implementer, part;
} parts[] = {
#define CORE(symbol, name, counters, code_bits)
#define PART(symbol, implementer, part) {PH_INDEX_##symbol, implementer, part},
#include "cores.def"
};

static const struct {
    const char *name;
    unsigned core;
    const char *file, *contents;
} platforms[] = {
#define PLATFORM(name, core, file, contents) {name, core, file, contents},
#define X86_PLATFORM(name, modalias) {name, 0, "devices/system/cpu/modalias", modalias},
#include "platforms.def"
};

static void identify_core(struct ph_cpu *cpu, int number) {
    char line[32];
    ph_read_line(line, sizeof line, "%s/devices/system/cpu/cpu%d/regs/identification/midr_el1",
                 ph_sysfs(), number);
    uint64_t midr = strtoull(line, NULL, 16);
#ifdef __aarch64__
    // Containers may hide sysfs. The kernel emulates this read where it sets HWCAP_CPUID.
    if (!midr && getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(midr));
    int vector = prctl(PR_SVE_GET_VL);
    cpu->sve_bits = vector > 0 ? 8 * (vector & PR_SVE_VL_LEN_MASK) : 0;
#endif
    if (!midr)
        return;
    unsigned index = PH_INDEX_ARCH;
    for (size_t i = 0; i < PH_COUNT(parts); i++)
        if (parts[i].implementer == (midr >> 24 & 0xff) && parts[i].part == (midr >> 4 & 0xfff))
            index = parts[i].index;
    cpu->midr = (uint32_t)midr;
    cpu->core = 1U << index;
    cpu->name = cpu->core_name = cores[index].name;
    cpu->counters = cores[index].counters;
    cpu->code_bits = cores[index].code_bits;
#ifdef __aarch64__
    // RDM came with Armv8.1, as did 16-bit event codes.
    if (cpu->core == ARCH && !(getauxval(AT_HWCAP) & HWCAP_ASIMDRDM))
        cpu->code_bits = 10;
#endif
}

static void identify_platform(struct ph_cpu *cpu) {
    for (size_t i = 0; i < PH_COUNT(platforms); i++) {
        glob_t files;
        if (platforms[i].core != cpu->core || !ph_sysfs_glob(&files, "%s", platforms[i].file))
            continue;
        bool found = false;
        char line[128];
        for (size_t f = 0; f < files.gl_pathc && !found; f++)
            found = ph_read_line(line, sizeof line, "%s", files.gl_pathv[f]) &&
                    fnmatch(platforms[i].contents, line, 0) == 0;
        globfree(&files);
        if (found) {
            cpu->name = platforms[i].name;
            return;
        }
    }
}

static bool lists_cpu(const char *path, int number) {
    char line[4096];
    ph_read_line(line, sizeof line, "%s", path);
    long first, last;
    for (const char *list = line; ph_next_range(&list, &first, &last);)
        if (first <= number && number <= last)
            return true;
    return false;
}

// Core PMUs are those with a `cpus` file. Without one, the kernel routes PERF_TYPE_RAW.
static void find_pmu(struct ph_cpu *cpu, int number) {
    glob_t files;
    if (!ph_sysfs_glob(&files, PH_PMUS "/*/cpus"))
        return;
    cpu->mixed = files.gl_pathc > 1;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = files.gl_pathv[i];
        if (!lists_cpu(path, number))
            continue;
        *strrchr(path, '/') = '\0';
        cpu->pmu_type = (uint32_t)ph_read_number(PERF_TYPE_RAW, path, "type");
        snprintf(cpu->pmu, sizeof cpu->pmu, "%s", strrchr(path, '/') + 1);
    }
    globfree(&files);
}

static const char *why_no_user_reads(const struct ph_cpu *cpu) {
#ifdef __aarch64__
    const char *choice = getenv("PERF_READ");
    char line[32];
    if (choice && strcasecmp(choice, "syscall") == 0)
        return "PERF_READ=syscall is set.";
    if (!ph_read_line(line, sizeof line, "%s/" PH_PMUS "/%s/format/rdpmc", ph_sysfs(), cpu->pmu))
        return "This kernel does not offer them; Linux 5.17 and later do.";
    // Affinity can change under us, and a register that the new core lacks raises SIGILL.
    if (cpu->mixed)
        return "They are unsafe on a machine with several core types.";
    if (ph_read_number(0, "/proc/sys/kernel", "perf_user_access") != 1)
        return "For cheaper calls, as root run `sysctl kernel.perf_user_access=1`.";
    return NULL;
#else
    (void)cpu;
    return "They are implemented for arm64 only.";
#endif
}

void ph_cpu_identify(struct ph_cpu *cpu) {
    *cpu = (struct ph_cpu){
        .name = "generic", .core_name = "generic", .code_bits = 64, .pmu_type = PERF_TYPE_RAW};
    int number = sched_getcpu();
    identify_core(cpu, number);
    identify_platform(cpu);
    find_pmu(cpu, number);
    cpu->no_user_reads = why_no_user_reads(cpu);
}
