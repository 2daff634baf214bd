// What every part of the library needs: libc, limits, the lock, memory, text and messages.
// A signal handler may call the functions declared here, so none of them uses malloc or stdio.
#pragma once

#include "extension.h"
#include "perf_helper.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Before glibc 2.34 these are in libdl, which only a program that loads libraries has.
#pragma weak dlopen
#pragma weak dlsym

// The manual states these limits.
enum {
    PH_NUMBERED = 100,
    PH_NAMES = 50000,
    PH_PATHS = 100000,
    PH_DEPTH = 256,
    PH_SETS = 32,
    PH_SET_EVENTS = 128,
    PH_LIST_EVENTS = 255,
    PH_LIST_BYTES = 4096,
    PH_GROUP_EVENTS = 22, // Fills the largest Arm PMU.
    PH_NAME_SIZE = 128,   // Of an event or a section, with its terminator.
};

#define PH_COUNT(array) (sizeof(array) / sizeof *(array))
#define PH_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PH_COLD __attribute__((cold, noinline))
#define PH_WEAK __attribute__((weak, visibility("default")))
#define PH_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define PH_LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define PH_STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

// The one lock. Inside it the program's signal handlers and pthread_cancel are held off, and errno
// is preserved, so that slow paths cannot disturb the job.
void ph_lock(void);
void ph_unlock(void);
bool ph_lock_before_dying(void); // Gives up after a while: the holder may be waiting for us.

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
    bool encodes; // Whether %s percent-encodes spaces, % and control characters, as the log does.
};
void ph_append(struct ph_text *text, const char *format, ...) PH_PRINTF(2);
void ph_append_list(struct ph_text *text, const char *format, va_list arguments);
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
extern struct ph_sent_message {
    struct ph_sent_message *next;
    const char *code;
    bool logged;
    char text[];
} * ph_sent_messages;
void ph_say_as(const char *code, const char *format, ...);
#define ph_say(message, ...)                                                                       \
    ph_say_as(ph_wording[message].code, ph_wording[message].text, ##__VA_ARGS__)

// For start and stop, which may neither lock nor print: queues a message, and returns -1.
int ph_say_later(enum ph_message message, int id);
extern _Atomic uint64_t ph_unsent_messages[PH_MESSAGES]; // 0, or bit 32 and that id.
