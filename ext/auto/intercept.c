#include "intercept.h"

#include "bindings.h"

#include <pthread.h>

PER_THREAD struct ph_binding *ph_called;

// Routes a call from a stub to our wrapper or to the real function.

// Returned in two registers. On AArch64 the dynamic linker's lazy binding expects the slot in x16.
struct jump {
    void *target;
    void **slot;
};

// A program that looks a function up by name may find ours where no library has it.
static int fail(void) {
    return -1;
}

static __attribute__((noinline)) struct jump
observe(struct ph_binding *binding, const uintptr_t *arguments, const void *return_address) {
    binding->wrapper->observer(binding, arguments, return_address);
    return (struct jump){binding->real, NULL};
}

static struct jump to_wrapper(struct ph_binding *binding, const uintptr_t *arguments,
                              const void *return_address) {
    if (binding->wrapper->observer)
        return observe(binding, arguments, return_address);
    ph_called = binding;
    return (struct jump){binding->wrapper->replacement, NULL};
}

static __attribute__((noinline)) struct jump
route_slowly(struct ph_binding *binding, const uintptr_t *arguments, const void *return_address) {
    const struct ph_wrapper *wrapper = binding->wrapper;
    // A region's body identifies the caller even after a tail call, unlike the return address.
    int body = wrapper->body_argument;
    binding = ph_resolve(binding, body ? (const void *)arguments[body - 1] : return_address);
    struct jump to_linker;
    if (ph_return_to_linker(binding, &to_linker.target, &to_linker.slot))
        return to_linker;
    if (!binding->real)
        return (struct jump){wrapper->if_missing ? wrapper->if_missing : (void *)fail, NULL};
    return to_wrapper(binding, arguments, return_address);
}

__attribute__((used)) struct jump ph_route(struct ph_binding *binding, const uintptr_t *arguments,
                                           const void *return_address) {
    return binding->real ? to_wrapper(binding, arguments, return_address)
                         : route_slowly(binding, arguments, return_address);
}

// Saves the argument registers around ph_route, and jumps on with the stack as it was. No
// intercepted function has a floating-point argument.
__asm__(".pushsection .text\n"
        ".globl ph_enter_stub\n"
        ".hidden ph_enter_stub\n"
        ".type ph_enter_stub, %function\n"
        ".p2align 4\n"
        "ph_enter_stub:\n"
        ".cfi_startproc\n"
#ifdef __aarch64__
        "stp x29, x30, [sp, -80]!\n"
        ".cfi_def_cfa_offset 80\n"
        ".cfi_offset 30, -72\n"
        "stp x0, x1, [sp, 16]\n"
        "stp x2, x3, [sp, 32]\n"
        "stp x4, x5, [sp, 48]\n"
        "stp x6, x7, [sp, 64]\n"
        "mov x0, x9\n"
        "add x1, sp, 16\n"
        "mov x2, x30\n"
        "bl ph_route\n"
        "mov x17, x0\n"
        "mov x16, x1\n"
        "ldp x6, x7, [sp, 64]\n"
        "ldp x4, x5, [sp, 48]\n"
        "ldp x2, x3, [sp, 32]\n"
        "ldp x0, x1, [sp, 16]\n"
        "ldp x29, x30, [sp], 80\n"
        ".cfi_def_cfa_offset 0\n"
        ".cfi_restore 30\n"
        "br x17\n"
#else
        "sub $56, %rsp\n"
        ".cfi_def_cfa_offset 64\n"
        "mov %rdi, 0(%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp); mov %rcx, 24(%rsp)\n"
        "mov %r8, 32(%rsp); mov %r9, 40(%rsp); mov %rax, 48(%rsp)\n"
        "mov %r11, %rdi\n"
        "mov %rsp, %rsi\n"
        "mov 56(%rsp), %rdx\n"
        "call ph_route\n"
        "mov %rax, %r11\n"
        "mov 0(%rsp), %rdi; mov 8(%rsp), %rsi; mov 16(%rsp), %rdx; mov 24(%rsp), %rcx\n"
        "mov 32(%rsp), %r8; mov 40(%rsp), %r9; mov 48(%rsp), %rax\n"
        "add $56, %rsp\n"
        ".cfi_def_cfa_offset 8\n"
        "jmp *%r11\n"
#endif
        ".cfi_endproc\n"
        ".size ph_enter_stub, . - ph_enter_stub\n"
        ".popsection");

// Spare stubs. Stub number N takes its binding from ph_spare_bindings[N].

#define SPARE_STUBS 4096
#define TEXT(number) #number
#define NUMBER_AS_TEXT(number) TEXT(number)
enum { STUB_BYTES = 16 };

__attribute__((used)) const struct ph_binding *_Atomic ph_spare_bindings[SPARE_STUBS];
__attribute__((visibility("hidden"))) extern char ph_spare_stubs[SPARE_STUBS][STUB_BYTES];

// clang-format off
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        "ph_spare_stubs:\n"
        ".set .Loffset, 0\n"
        ".rept " NUMBER_AS_TEXT(SPARE_STUBS) "\n"
#ifdef __aarch64__
        "hint 34\n" // bti c
        "adrp x9, ph_spare_bindings + .Loffset\n"
        "ldr x9, [x9, :lo12:ph_spare_bindings + .Loffset]\n"
        "b ph_enter_stub\n"
#else
        "endbr64\n"
        "mov ph_spare_bindings + .Loffset(%rip), %r11\n"
        "jmp ph_enter_stub\n"
#endif
        ".p2align 4\n"
        ".set .Loffset, .Loffset + 8\n"
        ".endr\n"
        ".popsection");
// clang-format on

void *ph_take_stub(const struct ph_binding *binding) {
    static atomic_uint next;
    for (int tried = 0; tried < SPARE_STUBS; tried++) {
        unsigned number = next++ % SPARE_STUBS;
        const struct ph_binding *unused = NULL;
        if (atomic_compare_exchange_strong(&ph_spare_bindings[number], &unused, binding))
            return ph_spare_stubs[number];
    }
    return NULL;
}

void ph_release_stub(const void *stub) {
    if (stub)
        ph_spare_bindings[((const char *)stub - *ph_spare_stubs) / STUB_BYTES] = NULL;
}

// The exported names.

enum { BUCKETS = 4096 };
static struct ph_binding *table[BUCKETS];

static struct ph_binding **bucket_of(const char *name) {
    return &table[ph_hash(PH_HASH_SEED, name, strlen(name)) % BUCKETS];
}

static void fill_table(void) {
    // NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's names for the ends of a section.
    extern struct ph_binding __start_ph_exported[], __stop_ph_exported[];
    for (struct ph_binding *each = __start_ph_exported; each < __stop_ph_exported; each++) {
        struct ph_binding **bucket = bucket_of(each->name);
        each->next_in_table = *bucket;
        *bucket = each;
    }
}

struct ph_binding *ph_exported_binding(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    struct ph_binding *binding = *bucket_of(name);
    while (binding && strcmp(binding->name, name) != 0)
        binding = binding->next_in_table;
    return binding;
}
