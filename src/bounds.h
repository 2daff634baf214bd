// The limits that docs/library.md states.
#ifndef PH_BOUNDS_H
#define PH_BOUNDS_H

enum {
    PH_SECTIONS = 100,
    PH_GROUP_EVENTS = 22, // Fills the largest Arm PMU, and keeps a thread under 64 KiB.
    PH_LIST_EVENTS = 128,
    PH_LIST_BYTES = 4096,
    PH_NAME_SIZE = 128, // Of an event or a section, with its terminator.
};

#define PH_COUNT(array) (sizeof(array) / sizeof *(array))
#define PH_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PH_COLD __attribute__((cold, noinline))
#define PH_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#endif
