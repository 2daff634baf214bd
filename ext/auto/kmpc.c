// OMPT gives a region's return address, which after a tail call is in another function or in the
// runtime itself. So look at the arguments of the call that LLVM's compilers emit, on its way past.
#include "openmp.h"

#include <stddef.h>

PER_THREAD struct ph_origin ph_kmpc_origin;

#if defined(__aarch64__) || defined(__x86_64__)

// LLVM's ident_t. With -g, the text is ";file;function;line;column;;".
struct location {
    int32_t reserved[4];
    const char *text;
};

// Returns the runtime's own __kmpc_fork_call.
__attribute__((used)) void *ph_kmpc_note(const struct location *location, int shared_variables,
                                         const void *body, const void *caller) {
    struct ph_module *module = ph_module_of(body);
    if (!module->fork_call)
        module->fork_call = ph_next_function(module->name, "__kmpc_fork_call");
    // Shared variables are on the caller's stack, which rules out a tail call.
    ph_kmpc_origin = (struct ph_origin){body, shared_variables ? caller : NULL,
                                        location ? location->text : NULL};
    return module->fork_call;
}

// C cannot pass on any number of arguments. These save the argument registers around the note, and
// jump to the runtime with the stack as it was. No argument is in a floating-point register.
__asm__(".pushsection .text\n"
        ".globl __kmpc_fork_call\n"
        ".type __kmpc_fork_call, %function\n"
        ".p2align 4\n"
        "__kmpc_fork_call:\n"
#ifdef __aarch64__
        "hint 34\n" // bti c
        "stp x29, x30, [sp, -80]!\n"
        "stp x0, x1, [sp, 16]\n"
        "stp x2, x3, [sp, 32]\n"
        "stp x4, x5, [sp, 48]\n"
        "stp x6, x7, [sp, 64]\n"
        "mov x3, x30\n"
        "bl ph_kmpc_note\n"
        "mov x16, x0\n"
        "ldp x6, x7, [sp, 64]\n"
        "ldp x4, x5, [sp, 48]\n"
        "ldp x2, x3, [sp, 32]\n"
        "ldp x0, x1, [sp, 16]\n"
        "ldp x29, x30, [sp], 80\n"
        "br x16\n"
#else
        "endbr64\n"
        "push %rax; push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9\n"
        "mov 56(%rsp), %rcx\n"
        "call ph_kmpc_note\n"
        "mov %rax, %r11\n"
        "pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi; pop %rax\n"
        "jmp *%r11\n"
#endif
        ".size __kmpc_fork_call, . - __kmpc_fork_call\n"
        ".popsection");

#endif
