// Events written as pmu/name/ or pmu/term=value,.../ are encoded from that PMU's sysfs files.
#include "events.h"

#define WORD "abcdefghijklmnopqrstuvwxyz0123456789_-."

static const struct {
    const char *pmu, *remedy;
} drivers[] = {
#define MEMORY(platforms, source, batch, symbol, event)
#define DRIVER(pmu, remedy) {pmu, remedy},
#include "memory.def"
};

bool ph_pmu_instances(struct ph_event *event, glob_t *directories) {
    int length = (int)strcspn(event->name, "/");
    if (ph_sysfs_glob(directories, PH_PMUS "/%.*s", length, event->name) ||
        ph_sysfs_glob(directories, PH_PMUS "/%.*s_[0-9]*", length, event->name))
        return true;
    const char *remedy = "check its name in /sys/" PH_PMUS ", and that its driver is loaded";
    for (size_t i = 0; i < PH_COUNT(drivers); i++)
        if (strncmp(event->name, drivers[i].pmu, strlen(drivers[i].pmu)) == 0)
            remedy = drivers[i].remedy;
    return ph_refuse(&event->refusal, PH_MISSING_PMU, length, event->name, remedy);
}

// A format such as "config:0-7,32-35" takes the value's bits from the lowest up.
static bool scatter(struct ph_encoding *encoding, const char *format, uint64_t value) {
    const char *list = strchr(format, ':');
    if (!list || strncmp(format, "config", 6) != 0)
        return false;
    unsigned word = format[6] == ':' ? 0 : (unsigned)(format[6] - '0');
    if (word >= PH_COUNT(encoding->config))
        return false;
    long first, last;
    for (list++; ph_next_range(&list, &first, &last);) {
        for (long bit = first; bit >= 0 && bit <= last && bit < 64; bit++, value >>= 1) {
            encoding->config[word] &= ~(UINT64_C(1) << bit);
            encoding->config[word] |= (value & 1) << bit;
        }
    }
    return value == 0;
}

static bool set_term(struct ph_event *event, const char *directory, const char *term,
                     const char *text) {
    char format[128], *end;
    if (strcmp(text, "?") == 0) { // A named event that leaves this term to the user.
        snprintf(format, sizeof format, ",%.100s=", term);
        return strstr(event->name, format) || ph_refuse(&event->refusal, PH_MISSING_TERM, term);
    }
    if (!ph_read_line(format, sizeof format, "%s/format/%s", directory, term)) {
        if (strcmp(term, "config") != 0 && strcmp(term, "config1") != 0 &&
            strcmp(term, "config2") != 0)
            return ph_refuse(&event->refusal, PH_UNKNOWN_TERM, term, directory);
        snprintf(format, sizeof format, "%.7s:0-63", term);
    }
    errno = 0;
    uint64_t value = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno || end == text || *end || *text == '-' || !scatter(&event->encoding, format, value))
        return ph_refuse(&event->refusal, PH_BAD_TERM, term, format);
    return true;
}

// A term without a value is a flag.
static bool set_terms(struct ph_event *event, const char *directory, char *terms) {
    for (char *rest, *term = strtok_r(terms, ",", &rest); term; term = strtok_r(NULL, ",", &rest)) {
        char *value = term;
        strsep(&value, "=");
        if (!set_term(event, directory, term, value ? value : "1"))
            return false;
    }
    return true;
}

bool ph_pmu_encode(struct ph_event *event, const char *directory) {
    char typed[PH_NAME_SIZE], defined[256], *terms = typed;
    snprintf(typed, sizeof typed, "%s", strchr(event->name, '/') + 1);
    typed[strlen(typed) - 1] = '\0';
    long type = ph_read_number(-1, directory, "type");
    if (type < 0)
        return ph_refuse(&event->refusal, PH_NOT_A_PMU, directory);
    event->encoding = (struct ph_encoding){.type = (uint32_t)type};

    int length = (int)strcspn(typed, ",");
    if (ph_read_line(defined, sizeof defined, "%s/events/%.*s", directory, length, typed)) {
        ph_read_line(event->scale, sizeof event->scale, "%s/events/%.*s.scale", directory, length,
                     typed);
        ph_read_line(event->unit, sizeof event->unit, "%s/events/%.*s.unit", directory, length,
                     typed);
        terms += length;
        if (!set_terms(event, directory, defined))
            return false;
    }
    return set_terms(event, directory, terms);
}

static bool well_formed(const char *name) {
    size_t pmu = strspn(name, WORD);
    if (pmu == 0 || name[pmu] != '/')
        return false;
    const char *terms = name + pmu + 1;
    return strspn(terms, WORD) > 0 && strcmp(terms + strspn(terms, WORD "=,"), "/") == 0;
}

static enum ph_event_kind kind_of(const struct ph_encoding *encoding, const char *directory,
                                  const struct ph_cpu *cpu) {
    char line[8];
    if (ph_read_line(line, sizeof line, "%s/cpumask", directory))
        return PH_HOST;
    if (encoding->type == cpu->pmu_type || ph_read_line(line, sizeof line, "%s/cpus", directory))
        return PH_CORE;
    bool scheduler = encoding->config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                     encoding->config[0] == PERF_COUNT_SW_CPU_MIGRATIONS;
    return encoding->type == PERF_TYPE_SOFTWARE && !scheduler ? PH_SOFTWARE : PH_WITH_KERNEL;
}

void ph_resolve_sysfs_event(struct ph_event *event, const struct ph_cpu *cpu) {
    if (!well_formed(event->name)) {
        ph_refuse(&event->refusal, PH_MALFORMED);
        return;
    }
    glob_t instances;
    if (!ph_pmu_instances(event, &instances))
        return;
    const char *directory = instances.gl_pathv[0];
    for (size_t i = 0; i < instances.gl_pathc; i++)
        if (strcmp(strrchr(instances.gl_pathv[i], '/') + 1, cpu->pmu) == 0)
            directory = instances.gl_pathv[i];
    if (ph_pmu_encode(event, directory)) {
        event->kind = kind_of(&event->encoding, directory, cpu);
        // An Arm core's own events get the same checks and names however they are typed.
        if (cpu->core && event->kind == PH_CORE && event->encoding.type == cpu->pmu_type &&
            !event->encoding.config[1])
            ph_resolve_code(event, event->encoding.config[0], cpu);
    }
    globfree(&instances);
}
