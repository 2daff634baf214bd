#include "events.h"

bool ph_refuse(struct ph_refusal *refusal, enum ph_message cause, ...) {
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(refusal->reason, sizeof refusal->reason, ph_wording[cause].text, arguments);
    va_end(arguments);
    refusal->cause = cause;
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
void ph_resolve_code(struct ph_event *event, uint64_t code, const struct ph_cpu *cpu) {
    const struct arm_event *known = find_code(code, cpu->core);
    if (known)
        memcpy(event->name, known->name, sizeof known->name);
    else
        snprintf(event->name, sizeof event->name, "0x%03lX", (unsigned long)code);
    event->kind = PH_CORE;
    event->encoding = (struct ph_encoding){cpu->pmu_type, {code}};
    if (!cpu->core)
        return;
    event->undocumented = !known;
    event->unconfirmed =
        known ? cpu->core == ARCH && !advertised(known->name, cpu) : find_code(code, ARCH) != NULL;
    if (code >> cpu->code_bits)
        ph_refuse(&event->refusal, PH_WIDE_CODE, cpu->code_bits);
    else if (code == CHAIN)
        ph_refuse(&event->refusal, PH_CHAIN);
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
        ph_refuse(&event->refusal, PH_OVER_64_BITS);
    else
        ph_resolve_code(event, strtoull(digits, NULL, 16), cpu);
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
            event->encoding.config[0] |= cpu->heterogeneous ? (uint64_t)cpu->pmu_type << 32 : 0;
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
        ph_resolve_code(event, own->code, cpu);
    } else if (cpu->core && alias && alias->code && !(alias->refused_on & cpu->core)) {
        ph_resolve_code(event, alias->code, cpu);
    } else if (resolve_raw(event, cpu) ||
               (!(cpu->core && elsewhere) && resolve_generic(event, cpu))) {
        return;
    } else if (alias || elsewhere) {
        snprintf(event->name, sizeof event->name, "%s",
                 elsewhere ? elsewhere->name : alias->spelling);
        ph_refuse(&event->refusal, PH_NOT_ON_CORE, cpu->name);
    } else {
        ph_refuse(&event->refusal, PH_UNKNOWN_EVENT);
    }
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
    return !a->refusal.cause && !b->refusal.cause && a->kind != PH_HOST && a->kind == b->kind &&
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
        if (strchr(item, '/'))
            lower_case(item);
        if (snprintf(event.name, PH_NAME_SIZE, "%s", item) >= PH_NAME_SIZE)
            ph_refuse(&event.refusal, PH_LONG_EVENT, PH_NAME_SIZE - 1);
        else if (strchr(item, '/'))
            ph_resolve_sysfs_event(&event, cpu);
        else
            resolve_name(&event, cpu);
        int index = 0;
        while (index < events->count && !same_event(&events->at[index], &event))
            index++;
        if (index == PH_LIST_EVENTS || index == before + PH_SET_EVENTS)
            return false;
        if (index == events->count)
            events->at[events->count++] = event;
        events->at[index].sets |= 1U << events->sets;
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
        ph_refuse(&events->at[0].refusal, PH_LONG_LIST, PH_LIST_BYTES, PH_SETS, PH_SET_EVENTS,
                  PH_LIST_EVENTS);
    }
    if (!fits || events->sets == 0)
        events->sets = 1;
}

bool ph_events_explain_refusals(const struct ph_events *events) {
    bool named[PH_LIST_EVENTS] = {0}, all_counted = true;
    for (int i = 0; i < events->count; i++) {
        const struct ph_refusal *refusal = &events->at[i].refusal;
        if (!refusal->cause || refusal->cause == PH_OTHER_RANK || named[i])
            continue;
        struct ph_text names = {0};
        for (int j = i; j < events->count; j++) {
            if (strcmp(events->at[j].refusal.reason, refusal->reason) == 0) {
                ph_append(&names, "%s%s", j > i ? ", " : "", events->at[j].name);
                named[j] = true;
            }
        }
        ph_say_as(ph_wording[refusal->cause].code, "Not counted: %s. %s",
                  names.data ? names.data : "", refusal->reason);
        ph_text_free(&names);
        all_counted = false;
    }
    return all_counted;
}
