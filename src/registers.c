// Reads counters from user space, without a system call: Linux 5.17 or later on arm64.
#include "group.h"

enum { REGISTERS = 32 };

#ifdef __aarch64__
// A register's number is part of the instruction, so each has a routine, which jumps to that of
// the next event. They are in the order of the page's index: 0 returns, then come the 31 event
// counters and the cycle counter. Counters have 32 bits and start negative, hence the sxtw.
#ifdef __ARM_FEATURE_BTI_DEFAULT
#define ROUTINE ".balign 64\n hint 34\n"
#else
#define ROUTINE ".balign 64\n"
#endif
#define READ(name)                                                                                 \
    ROUTINE "ldp x10, x16, [x12], #16\n" /* The page, and the next routine. */                     \
            "mrs x9, " name "_el0\n"                                                               \
            "ldp x10, x11, [x10, #8]\n" /* The page's lock, and its offset. */                     \
            "add x9, x11, w9, sxtw\n"                                                              \
            "str x9, [x13], #8\n"                                                                  \
            "sub w14, w14, w10\n"                                                                  \
            "br x16\n"
// clang-format off
__asm__(".pushsection .text\n .balign 64\n .globl ph_routines\n .hidden ph_routines\n"
        "ph_routines:\n" ROUTINE "ret\n"
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
        READ("pmevcntr\\n\\()") ".endr\n" READ("pmccntr") ".popsection");
// clang-format on
extern const char ph_routines[][64] __attribute__((visibility("hidden")));
#else
static const char ph_routines[REGISTERS + 1][1];
#endif

// If an event cannot be read now, the old sum stays, so reading the registers keeps failing.
bool ph_registers_refresh(struct ph_group *group) {
    uint32_t sequences = 0;
    const void **routine = &group->first_routine;
    for (struct ph_register *each = group->registers; each < group->registers + group->count;
         each++) {
        uint32_t sequence, index;
        do {
            sequence = each->page->lock;
            index =
                each->page->cap_user_rdpmc && each->page->pmc_width == 32 ? each->page->index : 0;
        } while (each->page->lock != sequence);
        if (index == 0 || index > REGISTERS)
            return false;
        *routine = ph_routines[index];
        routine = &each->next_routine;
        sequences += sequence;
    }
    *routine = ph_routines[0];
    group->sequences = sequences;
    return true;
}

// This must precede enabling, or offsets can be wrong by 2^32.
bool ph_registers_map(struct ph_group *group) {
    for (int i = 0; i < group->count; i++) {
        void *page =
            mmap(NULL, (size_t)sysconf(_SC_PAGESIZE), PROT_READ, MAP_SHARED, group->fds[i], 0);
        if (page == MAP_FAILED)
            return false;
        group->registers[i].page = page;
    }
    return true;
}

void ph_registers_unmap(struct ph_group *group) {
    for (struct ph_register *each = group->registers; each < group->registers + group->count;
         each++) {
        if (each->page)
            munmap((void *)each->page, (size_t)sysconf(_SC_PAGESIZE));
        each->page = NULL;
    }
    group->first_routine = NULL;
}
