// A process may hold several OpenMP runtimes or MPI libraries, as Python's often do. Which one a
// module calls depends on what was loaded globally when the dynamic linker bound the call, and
// after a tail call nothing on the stack tells which module is calling.
//
// So we look at each module as it is loaded. If its call would have gone to a library that came
// with the program, the exported stub serves it. Otherwise we point the module's slot for that call
// at a spare stub, whose binding holds this module's own real function.
#include "bindings.h"

#include "imports.h"
#include "regions.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

// One module's use of one intercepted function.
struct ph_reference {
    struct ph_reference *next;
    struct ph_binding binding;
    const struct ph_binding *exported;
    struct ph_module *module;
    void **slot; // NULL if the module got the function from dlsym
    void *stub;  // what we have put there
    const char *version;
    void *_Atomic global, *local; // The dynamic linker prefers the first.
    void *_Atomic lazy_binder;    // what the slot held, until the first call of a lazy import
};

// The lazy call that this thread has just left to the dynamic linker.
static PER_THREAD struct ph_reference *being_bound;

static bool is_ours(const void *address) {
    return ph_module_holds(ph_module_of(is_ours), address);
}

// The dynamic linker would keep a library loaded for as long as a module is bound to it.
static void *keep_loaded(void *function) {
    const struct ph_module *library = ph_module_of(function);
    if (library->root)
        dlopen(library->name, RTLD_LAZY | RTLD_NOLOAD);
    return function;
}

static struct ph_reference *add_reference(struct ph_module *module,
                                          const struct ph_binding *exported) {
    struct ph_reference *reference = calloc(1, sizeof *reference);
    if (!reference)
        return NULL;
    reference->binding.name = exported->name;
    reference->binding.wrapper = exported->wrapper;
    reference->binding.details = exported->details;
    reference->binding.reference = reference;
    reference->exported = exported;
    reference->module = module;
    return reference;
}

static void publish(struct ph_reference *reference) {
    struct ph_reference *_Atomic *list = &reference->module->references;
    while (!atomic_compare_exchange_weak(list, &reference->next, reference))
        continue;
}

// Binding a module's imports.

// The calls that we do not intercept show what the dynamic linker saw: if one of them went to the
// local library although a global one has it now, that one was loaded later.
static bool was_bound_locally(const struct ph_module *module, const void *local) {
    const struct ph_module *library = ph_module_of(local);
    struct ph_imports imports = ph_imports_of(module);
    for (struct ph_import import; ph_next_import(&imports, &import);) {
        if (import.is_unbound || !ph_module_holds(library, *import.slot))
            continue;
        void *global = ph_global_function(import.name, ph_import_version(module, &import));
        if (global && !ph_module_holds(library, global))
            return true;
    }
    return false;
}

static void leave_unmeasured(const struct ph_reference *reference) {
    void *real = reference->global ? reference->global : reference->local;
    if (!real || !ph_set_slot(reference->module, reference->slot, real))
        return;
    char text[512];
    snprintf(text, sizeof text,
             "Some OpenMP or MPI calls of %.300s are not measured, because too many libraries with "
             "such calls are loaded. Link the program with the runtime that they share.",
             ph_file_name(reference->module->name));
    ph_auto_message("auto-unmeasured", text);
}

static void bind_import(struct ph_module *module, const struct ph_import *import,
                        struct ph_binding *exported) {
    const char *version = ph_import_version(module, import);
    void *global = ph_global_function(import->name, version);
    bool is_same_name = strcmp(import->name, exported->name) == 0;
    // The libraries that came with the program stay first in every search.
    bool is_final = global && !ph_module_of(global)->root;
    if (is_final && is_same_name) {
        void *unset = NULL;
        atomic_compare_exchange_strong(&exported->real, &unset, global);
        if (exported->real == global)
            return;
    }

    void *local = ph_local_function(module->root, import->name, version);
    if (!global && !local && import->is_weak && !import->is_unbound) {
        ph_set_slot(module, import->slot, NULL); // The module tests whether the function exists.
        return;
    }
    struct ph_reference *reference = add_reference(module, exported);
    if (!reference)
        return;
    reference->slot = import->slot;
    reference->version = version;
    reference->global = global;
    reference->local = local;
    if (import->is_unbound && !is_final)
        reference->lazy_binder = *import->slot;
    else if (!global || (local && local != global && was_bound_locally(module, local)))
        reference->binding.real = local;
    else
        reference->binding.real = keep_loaded(global);

    reference->stub = ph_take_stub(&reference->binding);
    if (reference->stub)
        ph_set_slot(module, import->slot, reference->stub);
    else
        leave_unmeasured(reference);
    publish(reference);
}

// Another MPI tool that comes before us takes the program's MPI_Send and calls PMPI_Send. We then
// intercept that call.
static struct ph_binding *behind_other_tool(const struct ph_module *module, const char *name) {
    struct ph_binding *exported =
        *name == 'P' || *name == 'p' ? ph_exported_binding(name + 1) : NULL;
    bool is_tool = exported && !module->root &&
                   ph_module_holds(module, dlsym(RTLD_DEFAULT, exported->name)) &&
                   ph_global_function(name, NULL);
    return is_tool ? exported : NULL;
}

static void bind_imports(struct ph_module *module) {
    if (atomic_exchange(&module->imports_bound, true) || is_ours((void *)module->start))
        return;
    struct ph_imports imports = ph_imports_of(module);
    for (struct ph_import import; ph_next_import(&imports, &import);) {
        struct ph_binding *exported = ph_exported_binding(import.name);
        if (exported) {
            void *reached = import.is_unbound ? dlsym(RTLD_DEFAULT, import.name) : *import.slot;
            if (is_ours(reached))
                bind_import(module, &import, exported);
        } else if ((exported = behind_other_tool(module, import.name))) {
            bind_import(module, &import, exported);
        }
    }
}

static void bind_new_modules(void) {
    int saved = errno;
    for (struct ph_module *module = ph_modules(); module; module = module->next)
        if (!module->unloaded)
            bind_imports(module);
    errno = saved;
}

// With glibc, every module calls this hook of gprof's, if there is one, just before its
// constructors. Where none does, as with musl, a module is bound at its first call.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
EXPORTED void __gmon_start__(void) {
    bind_new_modules();
}

__attribute__((constructor)) static void bind_program(void) {
    bind_new_modules();
}

// The next library to be loaded may take the same addresses, and may need the stubs.
EXPORTED int dlclose(void *handle) {
    int result = ph_real_dlclose(handle);
    for (struct ph_module *module = ph_modules(); module; module = module->next) {
        struct ph_reference *gone =
            module->unloaded ? atomic_exchange(&module->references, NULL) : NULL;
        for (; gone; gone = gone->next)
            ph_release_stub(gone->stub);
    }
    return result;
}

// First calls.

// The last resort: a module that two dlopens share may use the dependencies of either.
static void *function_anywhere(const char *name, const char *version) {
    void *function = NULL;
    for (struct ph_module *module = ph_modules(); module && !function; module = module->next)
        if (module->root == module && !module->unloaded)
            function = ph_local_function(module, name, version);
    return function;
}

static void resolve_reference(struct ph_reference *reference) {
    // A lazy call goes to whatever is global by now. But in a library's constructor the thread that
    // opens a region holds the dynamic linker's lock, so the team must use what that thread found.
    if (ph_region_depth == 0)
        for (struct ph_reference *each = reference->module->references; each; each = each->next)
            if (!each->binding.real && !each->global)
                each->global = keep_loaded(ph_global_function(each->binding.name, each->version));
    void *real = reference->global ? reference->global : reference->local;
    if (!real)
        real = keep_loaded(function_anywhere(reference->binding.name, reference->version));
    reference->binding.real = real;
}

static struct ph_reference *reference_in(struct ph_module *module,
                                         const struct ph_binding *exported) {
    bind_imports(module);
    struct ph_reference *reference = module->references;
    while (reference && reference->exported != exported)
        reference = reference->next;
    return reference;
}

// A module that did not announce itself may make a tail call before we have seen it.
static struct ph_reference *reference_in_new_module(const struct ph_binding *exported) {
    struct ph_reference *found = NULL;
    for (struct ph_module *module = ph_modules(); module; module = module->next) {
        bool is_new = !module->unloaded && !module->imports_bound;
        struct ph_reference *reference = is_new ? reference_in(module, exported) : NULL;
        if (reference && !found)
            found = reference;
        else if (reference && reference->local != found->local)
            ph_auto_message("auto-ambiguous",
                            "Two new libraries use different OpenMP runtimes or MPI libraries, and "
                            "it is unknown which of them made one call. It may have gone astray: "
                            "check the program's results against a run without --auto.");
    }
    return found;
}

// For a call that came to an exported stub.
static struct ph_reference *find_reference(const struct ph_binding *exported, const void *caller) {
    struct ph_reference *reference = being_bound;
    being_bound = NULL;
    if (reference && reference->exported == exported && !reference->module->unloaded &&
        is_ours(*reference->slot)) {
        ph_set_slot(reference->module, reference->slot, reference->stub);
        return reference;
    }

    struct ph_module *module = ph_module_of(caller);
    if ((reference = reference_in(module, exported)) ||
        (reference = reference_in_new_module(exported)))
        return reference;
    reference = add_reference(module, exported);
    if (reference) {
        reference->global = keep_loaded(ph_global_function(exported->name, NULL));
        reference->local = ph_local_function(module->root, exported->name, NULL);
        publish(reference);
    }
    return reference;
}

struct ph_binding *ph_resolve(struct ph_binding *binding, const void *caller) {
    int saved = errno;
    struct ph_reference *reference =
        binding->reference ? binding->reference : find_reference(binding, caller);
    if (reference && !reference->binding.real)
        resolve_reference(reference);
    errno = saved;
    return reference ? &reference->binding : binding;
}

// Only the dynamic linker knows whether a module was loaded with RTLD_DEEPBIND, and so prefers its
// own library to a global one. If it does not, the call comes back to the exported stub.
bool ph_return_to_linker(struct ph_binding *binding, void **target, void ***slot) {
    struct ph_reference *reference = binding->reference;
    if (!reference || !reference->global || !reference->local ||
        reference->global == reference->local || !reference->slot ||
        *reference->slot != reference->stub)
        return false;
    *target = atomic_exchange(&reference->lazy_binder, NULL);
    *slot = reference->slot;
    being_bound = *target ? reference : NULL;
    return *target;
}
