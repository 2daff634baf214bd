// perf-helper-selftest: counts loops with known answers through the public library, and prints
// a verdict for each event. See docs/install.md.
#include "perf_helper.h"
#include "selftest_kernels.h"
#include "selftest_peaks.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Patterns for the CPUs that a check applies to. On Arm, the CPU's name gets the prefix "arm:".
#define ARM "arm:*"
#define NOT_ARM "!(arm:*)"
#define A64FX "arm:a64fx"
#define FUJITSU "arm:@(a64fx|monaka)"
#define NOT_A64FX "arm:!(a64fx)"

enum basis { PER_UNIT, PER_CYCLE, NEARLY_NONE, NO_ANSWER };

static const struct check {
    const char *cpus, *event, *kernel_name;
    kernel *run;
    enum basis basis;
    double per_unit, low, high;
} checks[] = {
#define CHECK(cpus, event, run, per_unit, low, high)                                               \
    {cpus, event, #run, run, PER_UNIT, per_unit, low, high},
#define SHARE(cpus, event, run, low, high) {cpus, event, #run, run, PER_CYCLE, 0, low, high},
#define QUIET(cpus, event) {cpus, event, "copy_in_l1", copy_in_l1, NEARLY_NONE, 0, 0, 0.02},
#define UNKNOWN(cpus, event) {cpus, event, "", NULL, NO_ANSWER, 0, 0, 0},
#include "selftest_checks.def"
};

static struct buffer buffer;
static char last_log[1 << 14];
static int log_file;

// Runs a kernel, keeps its log in last_log, and returns its units of work. stderr is silenced
// meanwhile, since the library's messages are in the log too.
static double measure(const char *events, kernel *run) {
    int saved_stderr = dup(STDERR_FILENO), null = open("/dev/null", O_WRONLY);
    dup2(null, STDERR_FILENO);
    setenv("PERF_EVENTS", events, 1);
    perf_initialize();
    perf_start_section(0);
    double units = run(&buffer);
    perf_stop_section(0);
    perf_finalize();
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    close(null);

    ssize_t length = pread(log_file, last_log, sizeof last_log - 1, 0);
    if (length < 0 || ftruncate(log_file, 0) != 0)
        length = 0;
    last_log[length] = '\0';
    return units;
}

// The word that follows `key` in the last log, percent-decoded, or "".
static const char *value_of(const char *key) {
    static char value[512];
    const char *text = strstr(last_log, key);
    size_t length = 0;
    for (text = text ? text + strlen(key) : ""; (unsigned char)*text > ' '; length++) {
        bool encoded = *text == '%';
        value[length] = (char)(encoded ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
        text += encoded ? 3 : 1;
        if (length == sizeof value - 1)
            break;
    }
    value[length] = '\0';
    return value;
}

// -1 if the last log has no such count.
static double count_of(const char *event) {
    char key[128];
    snprintf(key, sizeof key, "Measured counts for %s ", event);
    return *value_of(key) ? strtod(value_of(key), NULL) : -1;
}

struct outcome {
    enum { SKIP, PASS, FAIL } verdict; // An event gets the highest of its checks' verdicts.
    char text[600];
};

static struct outcome skip(const char *reason) {
    struct outcome outcome = {SKIP, ""};
    snprintf(outcome.text, sizeof outcome.text, "%s", reason);
    return outcome;
}

static struct outcome run_check(const struct check *check) {
    if (check->basis == NO_ANSWER)
        return skip("No kernel has a known count for this event.");
    char events[128];
    snprintf(events, sizeof events, "%s%s", check->event,
             check->basis == PER_CYCLE ? ",CPU_CYCLES" : "");
    double units = measure(events, check->run), measured = count_of(check->event);
    double base = units; // What the check's range is relative to.
    if (check->basis == PER_CYCLE)
        base = count_of("CPU_CYCLES");
    else if (check->basis == PER_UNIT)
        base = units * check->per_unit;
    if (measured < 0 || base < 0)
        return skip(value_of(*value_of(" reason=") ? " reason=" : " text="));
    if (base == 0)
        return skip(units > 0 ? "Cycles stay at 0." : "This CPU cannot run the kernel.");

    double low = check->low * base, high = check->high * base;
    struct outcome outcome = {low <= measured && measured <= high ? PASS : FAIL, ""};
    if (check->basis == PER_UNIT)
        snprintf(outcome.text, sizeof outcome.text, "expected=%.0f measured=%.0f (%s, %g to %gx)",
                 base, measured, check->kernel_name, check->low, check->high);
    else
        snprintf(outcome.text, sizeof outcome.text, "expected=%.0f..%.0f measured=%.0f (%s)", low,
                 high, measured, check->kernel_name);
    return outcome;
}

// Prints one line for each event, and returns whether any failed.
static bool run_checks(const char *cpu_name) {
    const struct check *end = checks + sizeof checks / sizeof *checks;
    bool failed = false;
    for (const struct check *first = checks, *check; first < end; first = check) {
        struct outcome worst = {SKIP, ""};
        for (check = first; check < end && strcmp(check->event, first->event) == 0; check++) {
            if (fnmatch(check->cpus, cpu_name, FNM_EXTMATCH) != 0)
                continue;
            struct outcome outcome = run_check(check);
            if (outcome.verdict > worst.verdict || !*worst.text)
                worst = outcome;
        }
        if (*worst.text)
            printf("%s %-24s %s\n", (const char *[]){"SKIP", "PASS", "FAIL"}[worst.verdict],
                   first->event, worst.text);
        failed |= worst.verdict == FAIL;
    }
    return failed;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        puts("usage: perf-helper-selftest >selftest.txt\nChecks the counters against known work.");
        return strcmp(argv[1], "--help") == 0 ? 0 : 2;
    }
    char path[32], cpu_name[64];
    log_file = memfd_create("log", 0);
    buffer = allocate_buffer(stream_bytes(1));
    if (log_file < 0 || !buffer.words) {
        perror("perf-helper-selftest");
        return 2;
    }
    snprintf(path, sizeof path, "/proc/self/fd/%d", log_file);
    setenv("PERF_OUTPUT", path, 1);
    unsetenv("PERF_STRICT");

    measure("none", instruction_loop);
    printf("# perf_helper selftest format=1 version=" PERF_HELPER_VERSION);
    static const char *const keys[] = {" cpu=", " midr=", " sve_bits=", " host="};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (*value_of(keys[i]))
            printf("%s%s", keys[i], value_of(keys[i]));
    putchar('\n');
    const char *prefix = *value_of(" midr=") ? "arm:" : "";
    snprintf(cpu_name, sizeof cpu_name, "%s%.40s", prefix, value_of(" cpu="));

    bool failed = run_checks(cpu_name);
    free(buffer.words);
    print_peaks();
    return failed;
}
