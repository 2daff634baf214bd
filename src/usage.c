// What the kernel knows of the process and its threads. A signal handler may ask.
#include "session.h"

// The text after `label` in a file of /proc/self, or NULL. The next call overwrites it.
static const char *read_field(long tid, const char *label) {
    static char contents[8192];
    struct ph_text path = {0};
    ph_append(&path, tid ? "/proc/self/task/%ld/status" : "/proc/self/io", tid);
    int fd = path.data ? open(path.data, O_RDONLY | O_CLOEXEC) : -1;
    ph_text_free(&path);
    ssize_t length = fd < 0 ? 0 : read(fd, contents, sizeof contents - 1);
    if (fd >= 0)
        close(fd);
    ph_own_bytes_read += MAX(length, 0);
    contents[MAX(length, 0)] = '\0';
    return strstr(contents, label);
}

static long number_after(const char *text, const char *label) {
    const char *found = text ? strstr(text, label) : NULL;
    return found ? strtol(found + strlen(label), NULL, 10) : -1;
}

// Updates the CPUs that the thread may use, and returns its involuntary context switches so far.
long ph_observe_thread(struct ph_thread *thread) {
    const char *status = read_field(thread->tid, "Cpus_allowed_list:\t");
    const char *cpus = status ? strchr(status, '\t') + 1 : "";
    size_t length = strcspn(cpus, "\n") < sizeof thread->cpus ? strcspn(cpus, "\n") : 0;
    memcpy(thread->cpus, cpus, length);
    thread->cpus[length] = '\0';
    return MAX(number_after(status, "nonvoluntary_ctxt_switches:"), 0);
}

// Bytes are those of read and write calls, without the library's own.
struct ph_usage ph_usage(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    long own = ph_own_bytes_read;
    for (const struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next)
        own += thread->group.reads * thread->group.bytes;
    const char *io = read_field(0, "rchar:");
    return (struct ph_usage){
        .cpu_ns = (long)ph_clock(CLOCK_PROCESS_CPUTIME_ID),
        .system_ns = used.ru_stime.tv_sec * PH_SECOND + used.ru_stime.tv_usec * 1000,
        .peak_rss_bytes = used.ru_maxrss * 1024,
        .has_bytes = io,
        .read_bytes = number_after(io, "rchar:") - own,
        .written_bytes = number_after(io, "wchar:") - ph_own_bytes_written,
    };
}
