#include "events.h"

#include "names.h"
#include "pmu.h"

#include <stdio.h>
#include <string.h>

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

static void resolve(struct ph_event *event, const char *item, const struct ph_cpu *cpu) {
    size_t length = strlen(item);
    *event = (struct ph_event){0};
    memcpy(event->name, item, length < PH_NAME_SIZE ? length : PH_NAME_SIZE - 1);
    if (length >= PH_NAME_SIZE)
        ph_refuse(&event->verdict, PH_OVER_LIMIT, "An event's name may have %d bytes at most.",
                  PH_NAME_SIZE - 1);
    else if (strchr(event->name, '/'))
        ph_pmu_resolve(event, cpu);
    else
        ph_name_resolve(event, cpu);
}

static void refuse_list(struct ph_events *events) {
    events->count = 1;
    events->at[0] = (struct ph_event){.name = "PERF_EVENTS"};
    ph_refuse(&events->at[0].verdict, PH_OVER_LIMIT,
              "The list may have %d bytes and %d events at most. Split it over several runs.",
              PH_LIST_BYTES, PH_LIST_EVENTS);
}

void ph_events_parse(struct ph_events *events, const char *text, const struct ph_cpu *cpu) {
    char list[PH_LIST_BYTES + 1] = "", *end = list;
    if (strnlen(text, sizeof list) == sizeof list) {
        refuse_list(events);
        return;
    }
    // Names end up in messages, so control characters must not.
    for (; *text; text++)
        if (!strchr(" \t\r\n", *text))
            *end++ = (char)((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text);

    events->count = 0;
    size_t length;
    for (char *item = list; item < end; item += length + 1) {
        length = item_length(item);
        item[length] = '\0';
        if (length == 0 || ph_same_name(item, "none"))
            continue;
        struct ph_event event;
        resolve(&event, item, cpu);
        bool repeated = false;
        for (int i = 0; i < events->count && !repeated; i++)
            repeated = same_event(&events->at[i], &event);
        if (repeated)
            continue;
        if (events->count == PH_LIST_EVENTS) {
            refuse_list(events);
            return;
        }
        events->at[events->count++] = event;
    }
}

bool ph_events_note_refused(const struct ph_events *events) {
    bool named[PH_LIST_EVENTS] = {0}, all_counted = true;
    for (int i = 0; i < events->count; i++) {
        const struct ph_verdict *verdict = &events->at[i].verdict;
        if (!verdict->problem || verdict->problem == PH_OTHER_RANK || named[i])
            continue;
        char names[2 * PH_LIST_BYTES] = "";
        for (int j = i; j < events->count; j++) {
            if (strcmp(events->at[j].verdict.reason, verdict->reason) != 0)
                continue;
            size_t used = strlen(names);
            snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "",
                     events->at[j].name);
            named[j] = true;
        }
        ph_note(verdict->problem, "Not counted: %s. %s", names, verdict->reason);
        all_counted = false;
    }
    return all_counted;
}
