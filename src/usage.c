// What the kernel knows of the process and its threads. A signal handler may ask.
#include "session.h"

static char text[8192]; // Of the file last read. The lock guards it.

static void read_task_file(long tid, const char *name) {
    struct ph_text path = {0};
    ph_append(&path, "/proc/self/task/%ld/%s", tid, name);
    ph_read_file(text, sizeof text, path.data ? path.data : "");
    ph_text_free(&path);
}

static long number_after(const char *label) {
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : 0;
}

// Updates the CPUs that the thread may use, and how it was preempted since the last call.
void ph_observe_thread(struct ph_thread *thread, bool is_new) {
    read_task_file(thread->tid, "status");
    const char *cpus = strstr(text, "Cpus_allowed_list:\t");
    cpus = cpus ? strchr(cpus, '\t') + 1 : "";
    size_t length = strcspn(cpus, "\n") < sizeof thread->cpus ? strcspn(cpus, "\n") : 0;
    memcpy(thread->cpus, cpus, length);
    thread->cpus[length] = '\0';
    long switches = number_after("nonvoluntary_ctxt_switches:");
    read_task_file(thread->tid, "schedstat"); // Its time on a CPU, and then waiting for one.
    long waited_ns = number_after(" ");
    thread->preempted.switches += is_new ? 0 : MAX(switches - thread->last_seen.switches, 0);
    thread->preempted.ns += is_new ? 0 : MAX(waited_ns - thread->last_seen.ns, 0);
    thread->last_seen = (struct ph_preemption){switches, waited_ns};
}

// Bytes are those of read and write calls, without the library's own.
struct ph_usage ph_usage(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    long own = ph_own_bytes_read;
    for (const struct ph_thread *thread = ph_phase.threads; thread; thread = thread->next)
        own += thread->group.reads * thread->group.bytes;
    struct ph_usage usage = {.cpu_ns = (long)ph_clock(CLOCK_PROCESS_CPUTIME_ID),
                             .system_ns =
                                 used.ru_stime.tv_sec * PH_SECOND + used.ru_stime.tv_usec * 1000,
                             .page_faults = used.ru_minflt + used.ru_majflt,
                             .has_bytes = ph_read_file(text, sizeof text, "/proc/self/io")};
    usage.read_bytes = number_after("rchar:") - own;
    usage.written_bytes = number_after("wchar:") - ph_own_bytes_written;
    read_task_file(syscall(SYS_gettid), "status"); // ru_maxrss includes the program before exec.
    usage.peak_rss_bytes = number_after("VmHWM:") * 1024;
    return usage;
}
