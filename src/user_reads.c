#include "user_reads.h"

#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

enum { REGISTERS = 32 };

#ifdef __aarch64__
// A register's number is part of the instruction, so each has a routine that returns it in x9.
// They are in the order of the page's index: the 31 event counters, then the cycle counter.
#ifdef __ARM_FEATURE_BTI_DEFAULT
#define LANDING_PAD "hint 34\n"
enum { READER_BYTES = 12 };
#else
#define LANDING_PAD
enum { READER_BYTES = 8 };
#endif
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl ph_readers\n"
        ".hidden ph_readers\n"
        "ph_readers:\n"
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
        "30\n" LANDING_PAD "mrs x9, pmevcntr\\n\\()_el0\n"
        "ret\n"
        ".endr\n" LANDING_PAD "mrs x9, pmccntr_el0\n"
        "ret\n"
        ".popsection");
extern const char ph_readers[] __attribute__((visibility("hidden")));
#define READER(index) (ph_readers + (size_t)READER_BYTES * ((index)-1))
#else
#define READER(index) NULL
#endif

bool ph_user_map(struct ph_user_reads *user, const struct ph_descriptor *descriptors, int count) {
    for (user->count = 0; user->count < count; user->count++) {
        void *page = mmap(NULL, (size_t)sysconf(_SC_PAGESIZE), PROT_READ, MAP_SHARED,
                          descriptors[user->count].fd, 0);
        if (page == MAP_FAILED) {
            ph_user_unmap(user);
            return false;
        }
        user->at[user->count].page = page;
    }
    return true;
}

void ph_user_unmap(struct ph_user_reads *user) {
    while (user->count > 0)
        munmap((void *)user->at[--user->count].page, (size_t)sysconf(_SC_PAGESIZE));
}

bool ph_user_refresh(struct ph_user_reads *user) {
    uint32_t sequences = 0;
    for (struct ph_register *counter = user->at; counter < user->at + user->count; counter++) {
        const volatile struct perf_event_mmap_page *page = counter->page;
        uint32_t sequence, index;
        uint64_t offset;
        bool readable;
        do {
            sequence = page->lock;
            index = page->index;
            offset = (uint64_t)page->offset;
            readable = page->cap_user_rdpmc && page->pmc_width == 32;
        } while (page->lock != sequence);
        // The old sum stays, so ph_user_read keeps failing.
        if (!readable || index == 0 || index > REGISTERS)
            return false;
        *counter = (struct ph_register){page, READER(index), offset};
        sequences += sequence;
    }
    user->sequences = sequences;
    return true;
}
