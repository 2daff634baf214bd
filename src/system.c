#include "system.h"

enum { CHUNK_BYTES = 16384, LOCK_TIMEOUT_SECONDS = 10 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct holder {
    sigset_t blocked, pending;
    int cancel_state, error;
} holder;

void ph_lock(void) {
    struct holder caller = {.error = errno};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &caller.blocked);
    sigpending(&caller.pending);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    pthread_mutex_lock(&mutex);
    holder = caller;
}

bool ph_lock_before_dying(void) {
    struct timespec deadline = {.tv_sec = time(NULL) + LOCK_TIMEOUT_SECONDS};
    return pthread_mutex_timedlock(&mutex, &deadline) == 0;
}

// Our own writes to a closed pipe or past `ulimit -f` raise signals that would kill the job.
static void discard_own(int signal, const sigset_t *pending_before) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    if (!sigismember(pending_before, signal))
        sigtimedwait(&only, NULL, &(struct timespec){0});
}

void ph_unlock(void) {
    struct holder caller = holder;
    pthread_mutex_unlock(&mutex);
    discard_own(SIGPIPE, &caller.pending);
    discard_own(SIGXFSZ, &caller.pending);
    pthread_setcancelstate(caller.cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &caller.blocked, NULL);
    errno = caller.error;
}

// Populated, so that none of our page faults lands in a section.
static void *map(size_t bytes) {
    int saved = errno, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    errno = saved;
    return memory == MAP_FAILED ? NULL : memory;
}

struct ph_chunk {
    struct ph_chunk *next;
    size_t bytes;
};

void *ph_allocate(struct ph_arena *arena, size_t bytes) {
    bytes = (bytes + 15) / 16 * 16;
    if (bytes > arena->room) {
        size_t size = (bytes + sizeof(struct ph_chunk)) / CHUNK_BYTES * CHUNK_BYTES + CHUNK_BYTES;
        struct ph_chunk *chunk = map(size);
        if (!chunk)
            return NULL;
        *chunk = (struct ph_chunk){arena->chunks, size};
        *arena = (struct ph_arena){chunk, (char *)(chunk + 1), size - sizeof *chunk};
    }
    arena->room -= bytes;
    arena->free += bytes;
    return arena->free - bytes;
}

void ph_arena_free(struct ph_arena arena) {
    for (struct ph_chunk *chunk = arena.chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        munmap(chunk, chunk->bytes);
    }
}

static PH_COLD bool grow(struct ph_text *text) {
    size_t room = text->room ? 2 * text->room : CHUNK_BYTES;
    char *data = text->failed ? NULL : map(room);
    text->failed = !data;
    if (data && text->data) {
        memcpy(data, text->data, text->length);
        munmap(text->data, text->room);
    }
    if (data)
        *text = (struct ph_text){data, text->length, room, false, text->encodes};
    return data;
}

// Fresh memory is zeroed, so the text always has its terminator.
void ph_append_byte(struct ph_text *text, char byte) {
    if (text->length + 1 < text->room || grow(text))
        text->data[text->length++] = byte;
}

static void append_digits(struct ph_text *text, unsigned long value, unsigned base, int width) {
    if (value >= base || width > 1)
        append_digits(text, value / base, base, width - 1);
    ph_append_byte(text, "0123456789abcdef"[value % base]);
}

static void append_string(struct ph_text *text, const unsigned char *string) {
    for (; *string; string++) {
        bool encoded = text->encodes && (*string <= ' ' || *string == '%' || *string == 0x7f);
        ph_append_byte(text, (char)(encoded ? '%' : *string));
        for (int shift = 4; encoded && shift >= 0; shift -= 4)
            ph_append_byte(text, "0123456789ABCDEF"[*string >> shift & 15]);
    }
}

void ph_append_list(struct ph_text *text, const char *format, va_list arguments) {
    for (; *format; format++) {
        if (*format != '%') {
            ph_append_byte(text, *format);
            continue;
        }
        int width = 0;
        for (format++; *format >= '0' && *format <= '9'; format++)
            width = 10 * width + *format - '0';
        if (*format == 's') {
            append_string(text, va_arg(arguments, const unsigned char *));
            continue;
        }
        bool is_long = *format == 'l';
        format += is_long;
        long value = is_long ? va_arg(arguments, long) : (long)va_arg(arguments, int);
        if (*format == 'd' && value < 0) {
            ph_append_byte(text, '-');
            value = -value;
        }
        append_digits(text, is_long ? (unsigned long)value : (unsigned)value,
                      *format == 'x' ? 16 : 10, width);
    }
}

void ph_append(struct ph_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ph_append_list(text, format, arguments);
    va_end(arguments);
}

void ph_text_free(struct ph_text *text) {
    if (text->data)
        munmap(text->data, text->room);
}

// zlib's CRC. The first call, which fills the table, is made while the library loads.
uint32_t ph_crc32(const void *data, size_t length) {
    static uint32_t remainders[256];
    for (uint32_t byte = 1; !remainders[255]; byte++) {
        remainders[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            remainders[byte] = remainders[byte] >> 1 ^ (remainders[byte] & 1) * 0xedb88320;
    }
    uint32_t crc = UINT32_MAX;
    for (const unsigned char *byte = data; length > 0; length--)
        crc = crc >> 8 ^ remainders[(crc ^ *byte++) & 255];
    return ~crc;
}

const struct ph_wording ph_wording[PH_MESSAGES] = {
#define MESSAGE(symbol, code, text) {code, text},
#include "messages.def"
};
struct ph_sent_message *ph_sent_messages;
_Atomic uint64_t ph_unsent_messages[PH_MESSAGES];

static void send_once(const char *code, struct ph_text *text) {
    static struct ph_arena memory;
    // A section's name must not be able to control the user's terminal.
    for (char *byte = text->data; *byte; byte++)
        if ((unsigned char)*byte < ' ' || *byte == 0x7f)
            *byte = '?';
    struct ph_sent_message **link = &ph_sent_messages;
    while (*link && strcmp((*link)->text, text->data) != 0)
        link = &(*link)->next;
    if (!*link && (*link = ph_allocate(&memory, sizeof **link + text->length + 1))) {
        (*link)->code = code;
        memcpy((*link)->text, text->data, text->length);
        text->length = 0;
        ph_append(text, "perf_helper: [%s] %s\n", code, (*link)->text);
        (void)!write(STDERR_FILENO, text->data, text->length);
    }
    if (*link)
        (*link)->logged = false;
}

void ph_say_as(const char *code, const char *format, ...) {
    struct ph_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    ph_append_list(&text, format, arguments);
    va_end(arguments);
    if (text.data)
        send_once(code, &text);
    ph_text_free(&text);
}

int ph_say_later(enum ph_message message, int id) {
    if (!ph_unsent_messages[message])
        ph_unsent_messages[message] = UINT64_C(1) << 32 | (uint32_t)id;
    return -1;
}
