// Intercepts calls to another library's functions.
//
// Each intercepted name is exported as a stub of a few instructions. The stub finds the binding for
// its caller, which holds the real function, and jumps to our wrapper with every argument in place.
// bindings.c chooses the real function.
#pragma once

#include "core.h"

#include <stddef.h>

struct ph_binding;

// What we do with the calls of a function. It has either a `replacement` or an `observer`.
struct ph_wrapper {
    // Runs in place of the function, with its arguments. It finds its binding in ph_called.
    void *replacement;
    // Runs before the function, and sees its first six arguments.
    void (*observer)(struct ph_binding *binding, const uintptr_t *arguments,
                     const void *return_address);
    void *if_missing;  // Runs if no library has the function. Optional.
    int body_argument; // Which argument is a parallel region's body, counted from 1. Optional.
};

struct ph_binding {
    void *_Atomic real; // NULL while it depends on the caller, or is not yet known
    const char *name;
    const struct ph_wrapper *wrapper;
    const void *details, *_Atomic cache; // for the wrapper
    struct ph_reference *reference;      // NULL in the binding of an exported stub
    struct ph_binding *next_in_table;    // of exported names
};

// A replacement must copy this before it calls anything else.
extern PER_THREAD struct ph_binding *ph_called;

// The binding of the exported stub with this name, or NULL.
struct ph_binding *ph_exported_binding(const char *name);

// A stub that is not exported, and leads to this binding. NULL if none is left.
void *ph_take_stub(const struct ph_binding *binding);
void ph_release_stub(const void *stub);

// clang-format off
#if defined(__aarch64__)
#define PH_STUB_CODE(binding) \
    "hint 34\n" /* bti c */ \
    "adrp x9, " binding "\n" \
    "add x9, x9, :lo12:" binding "\n" \
    "b ph_enter_stub\n"
#elif defined(__x86_64__)
#define PH_STUB_CODE(binding) \
    "endbr64\n" \
    "lea " binding "(%rip), %r11\n" \
    "jmp ph_enter_stub\n"
#else
#error "--auto supports only AArch64 and x86-64"
#endif

#define PH_STUB(label, binding) \
    ".pushsection .text\n" \
    ".globl " label "\n" \
    ".type " label ", %function\n" \
    ".p2align 4\n" \
    label ":\n" \
    PH_STUB_CODE(binding) \
    ".size " label ", . - " label "\n" \
    ".popsection\n"

// Exports `symbol`, whose calls then go to the wrapper.
#define PH_INTERCEPT(symbol, its_wrapper, its_details) \
    __attribute__((used, aligned(8), section("ph_exported"))) \
    struct ph_binding ph_binding_##symbol = { \
        .name = #symbol, .wrapper = (its_wrapper), .details = (its_details)}; \
    __asm__(PH_STUB(#symbol, "ph_binding_" #symbol));

// Exports it under a version too, for dlvsym. versions.map must list the version. This needs a stub
// of its own, since the linker drops a plain name that has the address of a versioned one.
#define PH_EXPORT_VERSION(symbol, version) \
    __asm__(PH_STUB("ph_versioned_" #symbol, "ph_binding_" #symbol) \
            ".symver ph_versioned_" #symbol ", " #symbol "@" version);
// clang-format on
