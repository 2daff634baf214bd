// Wrote fixtures/format2.log on x86, under --auto with PERF_EVENTS=page-faults and PERF_COMPACT=1.
// Only the program's path, and that line's checksum, were changed since. Never regenerate the log.
// Each page that `touch` writes is one page fault.
#include <omp.h>
#include <perf_helper.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

// Keeps the machine's name out of the log.
int gethostname(char *name, size_t size) {
    return snprintf(name, size, "node") < 0;
}

static void touch(long pages) {
    long size = sysconf(_SC_PAGESIZE);
    char *memory =
        mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page * size] = 1;
}

static void mark(int section, long pages) {
    perf_start_section(section);
    touch(pages);
    perf_stop_section(section);
}

int main(void) {
    int step = perf_section_id("time step");
    for (int i = 0; i < 2; i++) {
        perf_start_section(step);
        mark(1, 1000);
#pragma omp parallel num_threads(2)
        touch(2000L * (omp_get_thread_num() + 1));
        perf_stop_section(step);
    }
    mark(1, 500);
}
