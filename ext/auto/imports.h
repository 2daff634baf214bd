// The functions that a module calls through the dynamic linker, read from its relocations.
#pragma once

#include "modules.h"

struct ph_import {
    const char *name;
    void **slot; // where the module keeps the function's address
    bool is_weak;
    bool is_unbound; // The dynamic linker will fill in the slot at the first call.
    size_t symbol;   // its number in the module's symbol table
};

// A position in a module's two tables of relocations.
struct ph_imports {
    const struct ph_module *module;
    const ElfW(Sym) * symbols;
    const char *strings;
    const ElfW(Rela) * calls, *pointers;
    size_t call_count, calls_read, pointer_count, pointers_read;
};

struct ph_imports ph_imports_of(const struct ph_module *module);

// Gives the next import, or returns false after the last.
bool ph_next_import(struct ph_imports *imports, struct ph_import *import);

// The version that the module asks for, or NULL.
const char *ph_import_version(const struct ph_module *module, const struct ph_import *import);

// Returns false if the slot cannot be written.
bool ph_set_slot(const struct ph_module *module, void **slot, void *function);
