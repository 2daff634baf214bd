// Who called memset, exp or printf? An unwinder takes locks, so this only reads words of the
// thread's own stack.
#include "sample.h"

#include <sys/auxv.h>

#if defined(__aarch64__)

uintptr_t ph_interrupted_address(const ucontext_t *context) {
    return context->uc_mcontext.pc;
}

// Follows the link register, and then the chain of frame records.
uintptr_t ph_find_caller(const ucontext_t *context, struct ph_stack stack) {
    enum { MOST_FRAMES = 16, ADDRESS_BITS = 48 }; // The other bits may hold a signature.
    uintptr_t lowest = context->uc_mcontext.sp, frame = context->uc_mcontext.regs[29];
    uintptr_t link = context->uc_mcontext.regs[30];
    const struct ph_code *code = NULL;
    for (int depth = 0; depth < MOST_FRAMES; depth++) {
        uintptr_t call = (link & ((1UL << ADDRESS_BITS) - 1)) - 4;
        if (!code || call < code->start || call >= code->end)
            code = link ? ph_code_at(call) : NULL;
        if (!code || !code->is_runtime)
            return code ? call : 0;
        if (lowest < stack.low || frame < lowest || frame > stack.high - 16 || frame % 8)
            break;
        link = ((const uintptr_t *)frame)[1];
        lowest = frame + 16;
        frame = *(const uintptr_t *)frame;
    }
    return 0;
}

#elif defined(__x86_64__)

uintptr_t ph_interrupted_address(const ucontext_t *context) {
    return context->uc_mcontext.gregs[REG_RIP];
}

static const uint8_t *after_jump(const uint8_t *distance_at) {
    int32_t distance;
    memcpy(&distance, distance_at, sizeof distance);
    return distance_at + sizeof distance + distance;
}

static bool is_inside(const struct ph_code *code, const uint8_t *address) {
    enum { MARGIN = 12 }; // The most that is read on either side.
    return (uintptr_t)address >= code->start + MARGIN && (uintptr_t)address < code->end - MARGIN;
}

// Whether the instruction before this address calls a stub of the procedure linkage table.
static bool follows_library_call(const struct ph_code *program, const uint8_t *address) {
    if (!is_inside(program, address) || address[-5] != 0xe8)
        return false;
    const uint8_t *stub = after_jump(address - 4);
    if (!is_inside(program, stub))
        return false;
    stub += memcmp(stub, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; // endbr64
    stub += *stub == 0xf2;                                    // bnd
    return stub[0] == 0xff && stub[1] == 0x25;                // jmp *address
}

// There are no frame records here. The nearest return address in the program is taken, although
// an earlier call may have left it.
__attribute__((no_sanitize("address", "thread"))) uintptr_t
ph_find_caller(const ucontext_t *context, struct ph_stack stack) {
    enum { MOST_WORDS = 512 };
    const uint8_t *const *word = (const void *)context->uc_mcontext.gregs[REG_RSP];
    const struct ph_code *program = ph_code_at(getauxval(AT_ENTRY));
    if (!program || (uintptr_t)word < stack.low)
        return 0;
    for (int i = 0; i < MOST_WORDS && (uintptr_t)(word + i + 1) <= stack.high; i++)
        if (follows_library_call(program, word[i]))
            return (uintptr_t)word[i] - 1;
    return 0;
}

#else

uintptr_t ph_interrupted_address(const ucontext_t *context) {
    (void)context;
    return 0;
}

uintptr_t ph_find_caller(const ucontext_t *context, struct ph_stack stack) {
    (void)context, (void)stack;
    return 0;
}

#endif
