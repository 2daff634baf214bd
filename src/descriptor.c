#include "descriptor.h"

#include "sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SECCOMP_FILTERED = 2, LEAST_RESERVE = 8 };

// The soft limit that the program had before we raised it.
static struct { rlim_t original, raised; } soft;

static long program_limit(struct rlimit *limit) {
    getrlimit(RLIMIT_NOFILE, limit);
    return (long)(limit->rlim_cur == soft.raised ? soft.original : limit->rlim_cur);
}

// The top quarter of the program's descriptors is never ours. Past that we move above its soft
// limit, where the hard limit allows, so that its own files keep numbers that select can take.
static int leave_room(int fd) {
    struct rlimit limit;
    long own = program_limit(&limit);
    if (fd < own - (own / 4 > LEAST_RESERVE ? own / 4 : LEAST_RESERVE))
        return fd;
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0) {
        soft.original = (rlim_t)own;
        soft.raised = limit.rlim_max;
    }
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)own);
    close(fd);
    return moved;
}

long ph_descriptor_limit_for(long count) {
    struct rlimit limit;
    return (count + program_limit(&limit)) * 4 / 3;
}

int ph_descriptor_open(struct ph_descriptor *descriptor, const struct ph_event *event, int cpu,
                       int leader) {
    bool user_only = event->kind == PH_CORE || event->kind == PH_SOFTWARE;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = event->encoding.type,
        .config = event->encoding.config[0],
        .config1 = event->encoding.config[1],
        .config2 = event->encoding.config[2],
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .pinned = leader < 0,
        .disabled = leader < 0,
        .exclude_kernel = user_only,
        .exclude_hv = user_only,
    };
    int pid = event->kind == PH_HOST ? -1 : 0;
    int fd = (int)syscall(SYS_perf_event_open, &attr, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno;
    *descriptor = (struct ph_descriptor){.fd = leave_room(fd)};
    if (descriptor->fd < 0)
        return EMFILE;
    ioctl(descriptor->fd, PERF_EVENT_IOC_ID, &descriptor->id);
    return 0;
}

bool ph_descriptor_is_ours(const struct ph_descriptor *descriptor) {
    uint64_t id = 0;
    return ioctl(descriptor->fd, PERF_EVENT_IOC_ID, &id) == 0 && id == descriptor->id;
}

void ph_descriptor_enable(const struct ph_descriptor *descriptor) {
    ioctl(descriptor->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ph_descriptor_close(const struct ph_descriptor *descriptor) {
    if (ph_descriptor_is_ours(descriptor))
        close(descriptor->fd);
}

static bool has_pmu(void) {
    static const struct ph_event cycles = {
        .kind = PH_CORE, .encoding = {PERF_TYPE_HARDWARE, {PERF_COUNT_HW_CPU_CYCLES}}};
    struct ph_descriptor trial = {.fd = -1};
    if (ph_descriptor_open(&trial, &cycles, -1, -1) != 0)
        return false;
    ph_descriptor_close(&trial);
    return true;
}

void ph_diagnose(struct ph_verdict *verdict, const struct ph_event *event, int error) {
    long allowed = event->kind == PH_HOST ? 0 : event->kind == PH_WITH_KERNEL ? 1 : 2;
    long paranoid = ph_read_number(allowed, "/proc/sys/kernel", "perf_event_paranoid");
    bool denied = error == EACCES || error == EPERM || error == ENOSYS;

    if (error == EMFILE || error == ENFILE)
        ph_refuse(verdict, PH_DESCRIPTORS,
                  "Too few file descriptors are left. Raise the limit with `ulimit -n %ld`.",
                  ph_descriptor_limit_for(PH_LIST_EVENTS));
    else if (error == EACCES && paranoid > allowed)
        ph_refuse(verdict, PH_PARANOID,
                  "perf_event_paranoid is %ld, and this needs %ld or lower. As root run "
                  "`sysctl kernel.perf_event_paranoid=%ld`.",
                  paranoid, allowed, allowed);
    else if (denied && prctl(PR_GET_SECCOMP) == SECCOMP_FILTERED)
        ph_refuse(verdict, PH_FILTERED,
                  "A seccomp filter, as in a container, blocks perf_event_open. Allow that call "
                  "in its profile; with Docker, add `--cap-add PERFMON`.");
    else if (error == ENOSYS)
        ph_refuse(verdict, PH_REFUSED,
                  "This kernel has no perf_event_open. Use Linux built with CONFIG_PERF_EVENTS.");
    else if (denied)
        ph_refuse(verdict, PH_REFUSED,
                  "The kernel denies access although perf_event_paranoid allows it. Ask the "
                  "administrator about SELinux or AppArmor.");
    else if (error == EBUSY)
        ph_refuse(verdict, PH_COUNTERS_BUSY,
                  "Another user of the PMU holds the counters. Stop other profilers and monitors "
                  "(on Fugaku: xospastop).");
    else if (event->kind == PH_CORE && !has_pmu())
        ph_refuse(verdict, PH_NO_PMU,
                  "This machine exposes no hardware counters (no PMU), as in many virtual "
                  "machines. Use a host or instance with a PMU, or software events such as "
                  "task-clock.");
    else
        ph_refuse(verdict, PH_REFUSED,
                  "The kernel does not support this event here (%s). Choose another.",
                  strerror(error));
}
