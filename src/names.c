#include "names.h"

#include "sysfs.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TABLE_NAME = 36, CHAIN = 0x1E };

// Names are arrays, not pointers, so that loading the library relocates nothing here.
static const struct arm_event {
    char name[TABLE_NAME];
    uint16_t code, cores;
} arm_events[] = {
#define EVENT(name, code, cores, unverified) {name, code, (cores) | (unverified)},
#include "events.def"
};

static const struct alias {
    char spelling[TABLE_NAME], name[TABLE_NAME];
    uint16_t code, refused_on;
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

static bool same_letter(char a, char b) {
    return lower(a) == lower(b) || (a == '-' && b == '_') || (a == '_' && b == '-');
}

bool ph_same_name(const char *a, const char *b) {
    for (; same_letter(*a, *b); a++, b++)
        if (!*a)
            return true;
    return false;
}

void ph_lower_case(char *text) {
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
    ph_lower_case(file);
    return ph_read_line(line, sizeof line, "%s/" PH_PMUS "/%s/events/%s", ph_sysfs(), cpu->pmu,
                        file);
}

// The Arm driver accepts any code, and the core then counts nothing or something else.
void ph_code_resolve(struct ph_event *event, uint64_t code, const struct ph_cpu *cpu) {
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
        ph_refuse(&event->verdict, PH_BAD_CODE,
                  "Event codes have %d bits on this core; a wider one would count something else. "
                  "`perf-helper events` lists its events.",
                  cpu->code_bits);
    else if (code == CHAIN)
        ph_refuse(&event->verdict, PH_BAD_CODE, "CHAIN only joins two counters. Leave it out.");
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
        ph_refuse(&event->verdict, PH_BAD_CODE, "No event code has more than 64 bits.");
    else
        ph_code_resolve(event, strtoull(digits, NULL, 16), cpu);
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

struct suggestion {
    const char *name;
    int distance;
};

// Levenshtein distance, one row at a time.
static void consider(struct suggestion *best, const char *typed, const char *candidate) {
    int row[TABLE_NAME + 1], length = (int)strlen(candidate);
    for (int j = 0; j <= TABLE_NAME; j++)
        row[j] = j;
    for (; *typed; typed++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replaced = diagonal + !same_letter(*typed, candidate[j - 1]);
            int shifted = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    if (row[length] < best->distance)
        *best = (struct suggestion){candidate, row[length]};
}

static void refuse_unknown(struct ph_event *event, const struct ph_cpu *cpu) {
    struct suggestion best = {"", INT_MAX};
    for (size_t i = 0; i < PH_COUNT(arm_events); i++)
        if (arm_events[i].cores & cpu->core)
            consider(&best, event->name, arm_events[i].name);
    for (size_t i = 0; i < PH_COUNT(generics); i++)
        consider(&best, event->name, generics[i].name);
    ph_refuse(&event->verdict, PH_UNKNOWN_EVENT,
              "No event has this name. Did you mean %s? `perf-helper events` lists them all.",
              best.name);
}

void ph_name_resolve(struct ph_event *event, const struct ph_cpu *cpu) {
    const struct alias *alias = find_alias(event->name);
    const char *name = alias && !alias->code ? alias->name : event->name;
    const struct arm_event *own = find_name(name, cpu->core), *elsewhere = find_name(name, ~0U);
    if (own) {
        ph_code_resolve(event, own->code, cpu);
    } else if (cpu->core && alias && alias->code && !(alias->refused_on & cpu->core)) {
        ph_code_resolve(event, alias->code, cpu);
    } else if (resolve_raw(event, cpu) ||
               (!(cpu->core && elsewhere) && resolve_generic(event, cpu))) {
        return;
    } else if (alias || elsewhere) {
        snprintf(event->name, sizeof event->name, "%s",
                 elsewhere ? elsewhere->name : alias->spelling);
        ph_refuse(&event->verdict, PH_NOT_ON_CORE,
                  "This CPU (%s) has no such event. `perf-helper events` lists those it has.",
                  cpu->name);
    } else {
        refuse_unknown(event, cpu);
    }
}
