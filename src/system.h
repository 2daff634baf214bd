// What every part of the library needs: limits, the clock, the lock, memory, text and messages.
// A signal handler may use all of it, so none of it calls malloc or stdio.
#ifndef PH_SYSTEM_H
#define PH_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

// docs/library.md states these.
enum {
    PH_NUMBERED = 100,
    PH_NAMES = 50000,
    PH_PATHS = 100000,
    PH_DEPTH = 256,
    PH_GROUP_EVENTS = 22, // Fills the largest Arm PMU.
    PH_SETS = 32,
    PH_SET_EVENTS = 128,
    PH_LIST_EVENTS = 255,
    PH_LIST_BYTES = 4096,
    PH_NAME_SIZE = 128, // Of an event or a section, with its terminator.
    PH_SECOND = 1000000000,
};

#define PH_COUNT(array) (sizeof(array) / sizeof *(array))
#define PH_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PH_COLD __attribute__((cold, noinline))
#define PH_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

uint64_t ph_clock(clockid_t clock); // In nanoseconds.
uint64_t ph_ticks_per_second(void);

// Wall time, as cheaply as the machine gives it.
static inline uint64_t ph_ticks(void) {
#ifdef __aarch64__
    uint64_t ticks;
    // Without the isb, this read and the counter reads after it could run ahead of the section.
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return ph_clock(CLOCK_MONOTONIC);
#endif
}

// The one lock. Inside it the program's signal handlers and pthread_cancel are held off, and errno
// is preserved, so that slow paths cannot disturb the job.
void ph_lock(void);
void ph_unlock(void);
bool ph_lock_for_good(void); // For a process that is about to die. Gives up after a while.

// Zeroed memory that never moves, and is freed all at once.
struct ph_arena {
    struct ph_chunk *chunks;
    char *free;
    size_t room;
};
void *ph_allocate(struct ph_arena *arena, size_t bytes);
void ph_arena_free(struct ph_arena arena);

// A string that grows. The format knows %s, %d, %ld, %lu and %x, with a zero-padded width.
struct ph_text {
    char *data;
    size_t length, room;
    bool failed;
};
void ph_append(struct ph_text *text, const char *format, ...) PH_PRINTF(2);
void ph_append_byte(struct ph_text *text, char byte);
void ph_text_free(struct ph_text *text);

uint32_t ph_crc32(const void *data, size_t length);

enum ph_message {
#define MESSAGE(symbol, code, text) symbol,
#include "messages.def"
#undef MESSAGE
    PH_MESSAGES
};
extern const struct ph_wording { const char *code, *text; } ph_wording[PH_MESSAGES];

// A message goes to stderr once in a process, and into the log. Callers hold the lock.
struct ph_note {
    struct ph_note *next;
    const char *code;
    bool logged;
    char text[];
};
extern struct ph_note *ph_notes;
void ph_note_as(enum ph_message code, enum ph_message wording, ...);
#define PH_FIRST(first, ...) first
#define ph_note(...) ph_note_as(PH_FIRST(__VA_ARGS__, 0), __VA_ARGS__)

// For start and stop, which may neither lock nor print: keeps the first id and returns -1.
int ph_misuse(enum ph_message message, int id);
bool ph_take_misuse(enum ph_message message, int *id);

// Keeps the messages so far out of the next log block.
void ph_notes_forget(void);

#endif
