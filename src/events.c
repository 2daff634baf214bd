#include "events.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool ph_refuse(struct ph_verdict *verdict, enum ph_message problem, ...) {
    va_list arguments;
    va_start(arguments, problem);
    vsnprintf(verdict->reason, sizeof verdict->reason, ph_wording[problem].text, arguments);
    va_end(arguments);
    verdict->problem = problem;
    return false;
}

// Names and raw codes, which mean different things on different cores.

enum { TABLE_NAME = 36, CHAIN = 0x1E };

// Names are arrays, not pointers, so that loading the library relocates nothing here.
static const struct arm_event {
    char name[TABLE_NAME];
    uint32_t code, cores;
} arm_events[] = {
#define EVENT(name, code, cores, unverified) {name, code, (cores) | (unverified)},
#include "events.def"
};

static const struct alias {
    char spelling[TABLE_NAME], name[TABLE_NAME];
    uint32_t code, refused_on;
} aliases[] = {
#define ALIAS(spelling, name) {spelling, name, 0, 0},
#define CODE_ALIAS(spelling, code, refused_on) {spelling, "", code, refused_on},
#include "aliases.def"
};

enum { HARDWARE = PH_CORE, SOFTWARE = PH_SOFTWARE, SCHEDULER = PH_WITH_KERNEL };
static const struct generic {
    char name[TABLE_NAME], spelling[TABLE_NAME];
    uint8_t kind, config;
} generics[] = {
#define GENERIC(name, spelling, kind, config) {name, spelling, kind, config},
#include "generic.def"
};

static char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool ph_same_name(const char *a, const char *b) {
    for (; lower(*a) == lower(*b) || (*a == '-' && *b == '_') || (*a == '_' && *b == '-'); a++, b++)
        if (!*a)
            return true;
    return false;
}

static void lower_case(char *text) {
    for (; *text; text++)
        *text = lower(*text);
}

static const struct arm_event *find_name(const char *name, unsigned cores) {
    for (size_t i = 0; i < PH_COUNT(arm_events); i++)
        if (arm_events[i].cores & cores && ph_same_name(arm_events[i].name, name))
            return &arm_events[i];
    return NULL;
}

static const struct arm_event *find_code(uint64_t code, unsigned cores) {
    for (size_t i = 0; i < PH_COUNT(arm_events); i++)
        if (arm_events[i].cores & cores && arm_events[i].code == code)
            return &arm_events[i];
    return NULL;
}

static const struct alias *find_alias(const char *spelling) {
    for (size_t i = 0; i < PH_COUNT(aliases); i++)
        if (ph_same_name(aliases[i].spelling, spelling))
            return &aliases[i];
    return NULL;
}

static bool advertised(const char *name, const struct ph_cpu *cpu) {
    char file[TABLE_NAME], line[8];
    memcpy(file, name, sizeof file);
    lower_case(file);
    return ph_read_line(line, sizeof line, "%s/" PH_PMUS "/%s/events/%s", ph_sysfs(), cpu->pmu,
                        file);
}

// The Arm driver accepts any code, and the core then counts nothing or something else.
static void resolve_code(struct ph_event *event, uint64_t code, const struct ph_cpu *cpu) {
    const struct arm_event *known = find_code(code, cpu->core);
    if (known)
        memcpy(event->name, known->name, sizeof known->name);
    else
        snprintf(event->name, sizeof event->name, "0x%03" PRIX64, code);
    event->kind = PH_CORE;
    event->encoding = (struct ph_encoding){cpu->pmu_type, {code}};
    if (!cpu->core)
        return;
    event->undocumented = !known;
    event->unconfirmed =
        known ? cpu->core == ARCH && !advertised(known->name, cpu) : find_code(code, ARCH) != NULL;
    if (code >> cpu->code_bits)
        ph_refuse(&event->verdict, PH_WIDE_CODE, cpu->code_bits);
    else if (code == CHAIN)
        ph_refuse(&event->verdict, PH_CHAIN);
}

static bool resolve_raw(struct ph_event *event, const struct ph_cpu *cpu) {
    const char *digits = event->name;
    if (digits[0] == '0' && lower(digits[1]) == 'x')
        digits += 2;
    else if (lower(*digits++) != 'r')
        return false;
    if (!*digits || digits[strspn(digits, "0123456789abcdefABCDEF")])
        return false;
    if (strlen(digits + strspn(digits, "0")) > 16)
        ph_refuse(&event->verdict, PH_OVER_64_BITS);
    else
        resolve_code(event, strtoull(digits, NULL, 16), cpu);
    return true;
}

static bool resolve_generic(struct ph_event *event, const struct ph_cpu *cpu) {
    for (const struct generic *g = generics; g < generics + PH_COUNT(generics); g++) {
        if (!ph_same_name(g->name, event->name) && !ph_same_name(g->spelling, event->name))
            continue;
        memcpy(event->name, g->name, sizeof g->name);
        event->kind = g->kind;
        event->encoding = (struct ph_encoding){PERF_TYPE_SOFTWARE, {g->config}};
        if (event->kind == PH_CORE) {
            event->encoding.type = PERF_TYPE_HARDWARE;
            event->encoding.config[0] |= cpu->mixed ? (uint64_t)cpu->pmu_type << 32 : 0;
        }
        return true;
    }
    return false;
}

static void resolve_name(struct ph_event *event, const struct ph_cpu *cpu) {
    const struct alias *alias = find_alias(event->name);
    const char *name = alias && !alias->code ? alias->name : event->name;
    const struct arm_event *own = find_name(name, cpu->core), *elsewhere = find_name(name, ~0U);
    if (own) {
        resolve_code(event, own->code, cpu);
    } else if (cpu->core && alias && alias->code && !(alias->refused_on & cpu->core)) {
        resolve_code(event, alias->code, cpu);
    } else if (resolve_raw(event, cpu) ||
               (!(cpu->core && elsewhere) && resolve_generic(event, cpu))) {
        return;
    } else if (alias || elsewhere) {
        snprintf(event->name, sizeof event->name, "%s",
                 elsewhere ? elsewhere->name : alias->spelling);
        ph_refuse(&event->verdict, PH_NOT_ON_CORE, cpu->name);
    } else {
        ph_refuse(&event->verdict, PH_UNKNOWN_EVENT);
    }
}

// Events written as pmu/name/ or pmu/term=value,.../ are encoded from that PMU's sysfs files.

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
    return ph_refuse(&event->verdict, PH_MISSING_PMU, length, event->name, remedy);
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
        return strstr(event->name, format) || ph_refuse(&event->verdict, PH_MISSING_TERM, term);
    }
    if (!ph_read_line(format, sizeof format, "%s/format/%s", directory, term)) {
        if (strcmp(term, "config") != 0 && strcmp(term, "config1") != 0 &&
            strcmp(term, "config2") != 0)
            return ph_refuse(&event->verdict, PH_UNKNOWN_TERM, term, directory);
        snprintf(format, sizeof format, "%.7s:0-63", term);
    }
    errno = 0;
    uint64_t value = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno || end == text || *end || *text == '-' || !scatter(&event->encoding, format, value))
        return ph_refuse(&event->verdict, PH_BAD_TERM, term, format);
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
        return ph_refuse(&event->verdict, PH_NOT_A_PMU, directory);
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

static enum ph_kind kind_of(const struct ph_encoding *encoding, const char *directory,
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

static void resolve_pmu(struct ph_event *event, const struct ph_cpu *cpu) {
    lower_case(event->name);
    if (!well_formed(event->name)) {
        ph_refuse(&event->verdict, PH_MALFORMED);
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
            resolve_code(event, event->encoding.config[0], cpu);
    }
    globfree(&instances);
}

// The list.

// Commas between a pair of slashes belong to the event.
static size_t item_length(const char *item) {
    size_t length = strcspn(item, ",/");
    const char *closing = item[length] == '/' ? strchr(item + length + 1, '/') : NULL;
    const char *from = closing ? closing : item;
    return (size_t)(from - item) + strcspn(from, ",");
}

static bool same_event(const struct ph_event *a, const struct ph_event *b) {
    if (ph_same_name(a->name, b->name))
        return true;
    return !a->verdict.problem && !b->verdict.problem && a->kind != PH_HOST && a->kind == b->kind &&
           a->encoding.type == b->encoding.type &&
           memcmp(a->encoding.config, b->encoding.config, sizeof a->encoding.config) == 0;
}

// Returns whether the set is within the limits.
static bool add_set(struct ph_events *events, char *item, const struct ph_cpu *cpu) {
    int before = events->count;
    for (char *end = item + strlen(item); item < end; item += strlen(item) + 1) {
        item[item_length(item)] = '\0';
        if (!*item || ph_same_name(item, "none"))
            continue;
        struct ph_event event = {0};
        if (snprintf(event.name, PH_NAME_SIZE, "%s", item) >= PH_NAME_SIZE)
            ph_refuse(&event.verdict, PH_LONG_EVENT, PH_NAME_SIZE - 1);
        else if (strchr(item, '/'))
            resolve_pmu(&event, cpu);
        else
            resolve_name(&event, cpu);
        int place = 0;
        while (place < events->count && !same_event(&events->at[place], &event))
            place++;
        if (place == PH_LIST_EVENTS || place == before + PH_SET_EVENTS)
            return false;
        if (place == events->count)
            events->at[events->count++] = event;
        events->at[place].sets |= 1U << events->sets;
    }
    events->sets++;
    return true;
}

void ph_events_parse(struct ph_events *events, const char *text, const struct ph_cpu *cpu) {
    char list[PH_LIST_BYTES + 1] = "", *end = list, *rest;
    bool fits = strnlen(text, sizeof list) < sizeof list;
    for (; fits && *text; text++)
        if (!strchr(" \t\r\n", *text))
            *end++ = *text;
    events->count = events->sets = 0;
    for (char *set = strtok_r(list, ";", &rest); set && fits; set = strtok_r(NULL, ";", &rest))
        fits = events->sets < PH_SETS && add_set(events, set, cpu);
    if (!fits) {
        events->count = 1;
        events->at[0] = (struct ph_event){.name = "PERF_EVENTS"};
        ph_refuse(&events->at[0].verdict, PH_LONG_LIST, PH_LIST_BYTES, PH_SETS, PH_SET_EVENTS,
                  PH_LIST_EVENTS);
    }
    if (!fits || events->sets == 0)
        events->sets = 1;
}

bool ph_events_note_refused(const struct ph_events *events) {
    bool named[PH_LIST_EVENTS] = {0}, all_counted = true;
    for (int i = 0; i < events->count; i++) {
        const struct ph_verdict *verdict = &events->at[i].verdict;
        if (!verdict->problem || verdict->problem == PH_OTHER_RANK || named[i])
            continue;
        struct ph_text names = {0};
        for (int j = i; j < events->count; j++) {
            if (strcmp(events->at[j].verdict.reason, verdict->reason) == 0) {
                ph_append(&names, "%s%s", j > i ? ", " : "", events->at[j].name);
                named[j] = true;
            }
        }
        ph_note_as(verdict->problem, PH_NOT_COUNTED, names.data ? names.data : "", verdict->reason);
        ph_text_free(&names);
        all_counted = false;
    }
    return all_counted;
}
