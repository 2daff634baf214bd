// libFuzzer target for the PERF_EVENTS parser: `make fuzz`. The first byte chooses the core.
#include "events.h"

#include <stdlib.h>
#include <string.h>

static void check(bool holds) {
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct ph_events events, again;
    static const unsigned cores[] = {0, ARCH, A64FX, A72, N3, V1};
    if (size == 0)
        return 0;
    struct ph_cpu cpu = {.name = "fuzz", .core = cores[data[0] % PH_COUNT(cores)], .pmu_type = 8};
    cpu.code_bits = cpu.core == A72 ? 10 : cpu.core ? 16 : 64;
    char *text = strndup((const char *)data + 1, size - 1);
    ph_events_parse(&events, text, &cpu);
    free(text);

    check(events.count <= PH_LIST_EVENTS);
    for (const struct ph_event *event = events.at; event < events.at + events.count; event++) {
        check(*event->name && !strpbrk(event->name, " \n"));
        check(!event->refusal.cause == !*event->refusal.reason);
        if (event->refusal.cause)
            continue;
        // The printed name must mean the same event, and be safe in self_counts.
        ph_events_parse(&again, event->name, &cpu);
        check(again.count == 1 && !again.at[0].refusal.cause && !strchr(event->name, ';'));
        check(again.at[0].encoding.type == event->encoding.type);
        check(memcmp(again.at[0].encoding.config, event->encoding.config,
                     sizeof event->encoding.config) == 0);
    }
    return 0;
}
