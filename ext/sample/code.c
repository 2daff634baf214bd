// From an address to its file. The dynamic linker cannot be asked in a signal handler, so the first
// sample in each library reads /proc/self/maps. libc's open and read are cancellation points, and
// are avoided.
#include "sample.h"

#include <link.h>
#include <sys/auxv.h>

enum { MOST_SEGMENTS = 64, HASHED_BYTES = 4096, COMPARED_BYTES = 256 };

static struct ph_code ranges[PH_MOST_RANGES];
static atomic_int range_count;
static atomic_bool is_adding; // Guards `buffer` and the next range.
static char buffer[2 * HASHED_BYTES];

char *ph_put_number(char *text, uint64_t number, unsigned base) {
    if (number >= base)
        text = ph_put_number(text, number / base, base);
    *text++ = "0123456789abcdef"[number % base];
    *text = '\0';
    return text;
}

static int open_file(const char *path) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static size_t read_at(int file, void *data, size_t size, uint64_t offset) {
    long got = syscall(SYS_pread64, file, data, size, offset);
    ph_own_bytes_read += got > 0 ? got : 0;
    return got > 0 ? (size_t)got : 0;
}

// FNV-1a.
static uint32_t hash(uint32_t result, const char *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        result = (result ^ (uint8_t)data[i]) * 16777619U;
    return result;
}

// The line of /proc/self/maps whose range has the address, or NULL.
static char *find_line(int maps, uintptr_t address) {
    size_t kept = 0, got;
    for (uint64_t offset = 0; (got = read_at(maps, buffer + kept, sizeof buffer - kept, offset));
         offset += got) {
        char *line = buffer, *limit = buffer + kept + got, *end, *rest;
        for (; (end = memchr(line, '\n', limit - line)); line = end + 1) {
            *end = '\0';
            if (strtoul(line, &rest, 16) > address)
                return NULL;
            if (strtoul(rest + 1, NULL, 16) > address)
                return line;
        }
        kept = limit - line;
        memmove(buffer, line, kept);
    }
    return NULL;
}

// `offset` is where the range begins in the file.
static void read_elf(struct ph_code *code, int file, uint64_t offset) {
    static ElfW(Phdr) segments[MOST_SEGMENTS];
    ElfW(Ehdr) header;
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
        read_at(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MOST_SEGMENTS)
        return;
    size_t bytes = read_at(file, segments, header.e_phnum * sizeof *segments, header.e_phoff);
    code->size = status.st_size;
    code->modified_ns = status.st_mtim.tv_sec * PH_SECOND + status.st_mtim.tv_nsec;
    code->build = 2166136261U;
    for (const ElfW(Phdr) *each = segments; each < segments + bytes / sizeof *each; each++) {
        if (each->p_type != PT_LOAD)
            continue;
        size_t size = each->p_filesz < HASHED_BYTES ? each->p_filesz : HASHED_BYTES;
        if ((each->p_flags & (PF_R | PF_W)) == PF_R)
            code->build = hash(code->build, buffer, read_at(file, buffer, size, each->p_offset));
        if (each->p_flags & PF_X && each->p_offset < offset + (code->end - code->start))
            code->bias = code->start - offset + each->p_offset - each->p_vaddr;
    }
}

static bool is_runtime(const char *path) {
    static const char *const names[] = {
        "libc.so", "libc-2.",  "libm.so",     "libm-2.",   "libmvec", "libamath", "libpthread",
        "libgomp", "libomp.s", "libgfortran", "libstdc++", "ld-musl", "[vdso]",   "libperf_helper"};
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(slash ? slash + 1 : path, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static bool is_still_mapped(const struct ph_code *code) {
    char path[COMPARED_BYTES];
    ssize_t length = readlink(code->link, path, sizeof path);
    return length > 0 && strncmp(path, code->path, length) == 0;
}

static bool holds(const struct ph_code *code, uintptr_t address) {
    return code->start <= address && address < code->end;
}

// START-END PERMISSIONS OFFSET DEVICE INODE PATH
static bool describe(struct ph_code *code, char *line) {
    code->start = strtoul(line, &line, 16);
    code->end = strtoul(line + 1, &line, 16);
    if (line[3] != 'x')
        return false;
    uint64_t offset = strtoul(line + 5, &line, 16);
    const char *path = line + strcspn(line, "/[");
    strncat(code->path, *path ? path : "[generated]", sizeof code->path - 1);
    code->is_runtime = is_runtime(code->path);
    code->build = hash(0, code->path, strlen(code->path)); // Unless the file can be read.
    int file = *code->path == '/' ? open_file(code->path) : -1;
    if (file >= 0) {
        read_elf(code, file, offset);
        syscall(SYS_close, file);
    }
    char *end = ph_put_number(stpcpy(code->link, "/proc/self/map_files/"), code->start, 16);
    ph_put_number(stpcpy(end, "-"), code->end, 16);
    if (holds(code, getauxval(AT_ENTRY)) || !is_still_mapped(code))
        *code->link = '\0';
    return true;
}

static const struct ph_code *add_range(uintptr_t address) {
    if (atomic_exchange(&is_adding, true))
        return NULL;
    struct ph_code *code = NULL;
    int maps = range_count < PH_MOST_RANGES ? open_file("/proc/self/maps") : -1;
    if (maps >= 0) {
        char *line = find_line(maps, address);
        syscall(SYS_close, maps);
        ranges[range_count] = (struct ph_code){.index = range_count};
        if (line && describe(&ranges[range_count], line))
            code = &ranges[range_count++];
    }
    is_adding = false;
    return code;
}

// After a dlclose another library may have the same addresses, so the kernel is asked each time.
const struct ph_code *ph_code_at(uintptr_t address) {
    for (int i = range_count - 1; i >= 0; i--)
        if (holds(&ranges[i], address) && (!*ranges[i].link || is_still_mapped(&ranges[i])))
            return &ranges[i];
    return add_range(address);
}

const struct ph_code *ph_code_by_index(int index) {
    return index < range_count ? &ranges[index] : NULL;
}

void ph_code_after_fork(void) {
    is_adding = false;
}
