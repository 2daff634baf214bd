// Finds the CPU and its PMU in sysfs, and the MPI rank in the launcher's variables.
#include "machine.h"

#include <fnmatch.h>
#include <sys/auxv.h>

_Atomic long ph_own_bytes_read;

bool ph_read_file(char *text, size_t size, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    text[MAX(length, 0)] = '\0';
    ph_own_bytes_read += MAX(length, 0);
    return length >= 0;
}

bool ph_read_line(char *line, size_t size, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    bool found = ph_read_file(line, size, path);
    line[strcspn(line, "\n")] = '\0';
    return found;
}

long ph_read_number(long fallback, const char *directory, const char *file) {
    char line[32];
    bool found = ph_read_line(line, sizeof line, "%s/%s", directory, file);
    return found ? strtol(line, NULL, 0) : fallback;
}

const char *ph_sysfs(void) {
    const char *root = secure_getenv("PERF_SYSFS");
    return root ? root : "/sys";
}

bool ph_sysfs_glob(glob_t *matches, const char *pattern_format, ...) {
    char relative[512], pattern[PATH_MAX];
    va_list arguments;
    va_start(arguments, pattern_format);
    vsnprintf(relative, sizeof relative, pattern_format, arguments);
    va_end(arguments);
    snprintf(pattern, sizeof pattern, "%s/%s", ph_sysfs(), relative);
    return glob(pattern, 0, NULL, matches) == 0;
}

bool ph_next_range(const char **list, long *first, long *last) {
    char *end;
    *first = *last = strtol(*list, &end, 10);
    if (end == *list)
        return false;
    if (*end == '-')
        *last = strtol(end + 1, &end, 10);
    *list = end + (*end == ',');
    return true;
}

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
#define CORE(symbol, name, counters, code_bits)
#define PART(symbol, implementer, part)                                                            \
    if ((midr >> 24 & 0xff) == (implementer) && (midr >> 4 & 0xfff) == (part))                     \
        index = PH_INDEX_##symbol;
#include "cores.def"
    cpu->midr = (uint32_t)midr;
    cpu->core = 1U << index;
    cpu->core_name = cores[index].name;
    cpu->counters = cores[index].counters;
    cpu->code_bits = cores[index].code_bits;
#ifdef __aarch64__
    // Event codes have 10 bits before Armv8.1, which we detect by its RDM instructions.
    if (cpu->core == ARCH && !(getauxval(AT_HWCAP) & HWCAP_ASIMDRDM))
        cpu->code_bits = 10;
#endif
}

static void identify_platform(struct ph_cpu *cpu) {
    cpu->name = cpu->core_name;
    for (size_t i = 0; i < PH_COUNT(platforms); i++) {
        glob_t files;
        if (platforms[i].core != cpu->core || !ph_sysfs_glob(&files, "%s", platforms[i].file))
            continue;
        char line[128];
        for (size_t f = 0; f < files.gl_pathc && cpu->name == cpu->core_name; f++)
            if (ph_read_line(line, sizeof line, "%s", files.gl_pathv[f]) &&
                fnmatch(platforms[i].contents, line, 0) == 0)
                cpu->name = platforms[i].name;
        globfree(&files);
    }
}

static bool file_lists_cpu(const char *path, int number) {
    char line[4096];
    ph_read_line(line, sizeof line, "%s", path);
    long first, last;
    for (const char *list = line; ph_next_range(&list, &first, &last);)
        if (first <= number && number <= last)
            return true;
    return false;
}

// Finds the PMU whose `cpus` file lists this CPU. If none does, PERF_TYPE_RAW lets the kernel pick.
static void find_pmu(struct ph_cpu *cpu, int number) {
    glob_t files;
    if (!ph_sysfs_glob(&files, PH_PMUS "/*/cpus"))
        return;
    cpu->heterogeneous = files.gl_pathc > 1;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = files.gl_pathv[i];
        if (!file_lists_cpu(path, number))
            continue;
        *strrchr(path, '/') = '\0';
        cpu->pmu_type = (uint32_t)ph_read_number(PERF_TYPE_RAW, path, "type");
        snprintf(cpu->pmu, sizeof cpu->pmu, "%s", strrchr(path, '/') + 1);
    }
    globfree(&files);
}

static enum ph_user_access check_user_access(const struct ph_cpu *cpu) {
#ifndef __aarch64__
    return PH_NOT_ARM;
#endif
    const char *choice = getenv("PERF_READ");
    char line[32];
    if (choice && strcasecmp(choice, "syscall") == 0)
        return PH_SYSCALL_CHOSEN;
    if (!ph_read_line(line, sizeof line, "%s/" PH_PMUS "/%s/format/rdpmc", ph_sysfs(), cpu->pmu))
        return PH_OLD_KERNEL;
    // A thread may move to a core with fewer counters, where reading ours would raise SIGILL.
    if (cpu->heterogeneous)
        return PH_HETEROGENEOUS;
    return ph_read_number(0, "/proc/sys/kernel", "perf_user_access") ? PH_ALLOWED : PH_SYSCTL_OFF;
}

void ph_cpu_identify(struct ph_cpu *cpu) {
    *cpu = (struct ph_cpu){.core_name = "generic", .code_bits = 64, .pmu_type = PERF_TYPE_RAW};
    int number = sched_getcpu();
    identify_core(cpu, number);
    identify_platform(cpu);
    find_pmu(cpu, number);
    cpu->user_access = check_user_access(cpu);
}

static long number_from_env(const char *variable) {
    const char *text = variable ? getenv(variable) : NULL;
    bool is_number = text && *text && strlen(text) < 10 && !text[strspn(text, "0123456789")];
    return is_number ? strtol(text, NULL, 10) : -1;
}

// Each row has one launcher's rank, job size and rank on the host. MPI's own come first: under
// mpirun in a Slurm job, the PMIx and Slurm variables may describe mpirun's daemon.
struct ph_launch ph_launch(void) {
    static const char *const variables[][3] = {
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
        {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
        {"PMI_ID", NULL, NULL},
        {"PMIX_RANK", NULL, "PLE_RANK_ON_NODE"},
        {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"},
        {"PALS_RANKID", NULL, "PALS_LOCAL_RANKID"},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"}};
    struct ph_launch launch = {-1, -1, -1, NULL};
    for (size_t i = 0; i < PH_COUNT(variables); i++) {
        if (launch.rank < 0) {
            launch.rank_variable = variables[i][0];
            launch.rank = number_from_env(launch.rank_variable);
            launch.ranks = launch.rank < 0 ? -1 : number_from_env(variables[i][1]);
        }
        if (launch.rank_on_host < 0)
            launch.rank_on_host = number_from_env(variables[i][2]);
    }
    // Under srun --mpi=pmix or cray_shasta, only Slurm gives the job's size.
    if (launch.ranks < 0 && launch.rank >= 0 && launch.rank == number_from_env("SLURM_PROCID"))
        launch.ranks = number_from_env("SLURM_STEP_NUM_TASKS");
    return launch;
}
