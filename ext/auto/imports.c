#include "imports.h"

#include <sys/mman.h>
#include <unistd.h>

static size_t count_relocations(const struct ph_module *module, long size_tag) {
    return ph_module_value(module, size_tag) / sizeof(ElfW(Rela));
}

struct ph_imports ph_imports_of(const struct ph_module *module) {
    struct ph_imports imports = {
        .module = module,
        .symbols = ph_module_table(module, DT_SYMTAB),
        .strings = ph_module_table(module, DT_STRTAB),
        .calls = ph_module_table(module, DT_JMPREL),
        .pointers = ph_module_table(module, DT_RELA),
        .pointers_read = ph_module_value(module, DT_RELACOUNT), // These first ones have no symbol.
    };
    imports.call_count = imports.calls ? count_relocations(module, DT_PLTRELSZ) : 0;
    imports.pointer_count = imports.pointers ? count_relocations(module, DT_RELASZ) : 0;
    return imports;
}

bool ph_next_import(struct ph_imports *imports, struct ph_import *import) {
    const struct ph_module *module = imports->module;
    for (;;) {
        bool is_call = imports->calls_read < imports->call_count;
        if (!is_call && imports->pointers_read >= imports->pointer_count)
            return false;
        const ElfW(Rela) *relocation = is_call ? &imports->calls[imports->calls_read++]
                                               : &imports->pointers[imports->pointers_read++];
        size_t number = ELF64_R_SYM(relocation->r_info);
        const ElfW(Sym) *symbol = &imports->symbols[number];
        int type = ELF64_ST_TYPE(symbol->st_info);
        if (!number || (type != STT_FUNC && type != STT_NOTYPE) ||
            relocation->r_offset % sizeof(void *))
            continue;
        void **slot = (void **)(module->bias + relocation->r_offset);
        bool is_defined_here = symbol->st_shndx != SHN_UNDEF;
        bool bound_to_itself =
            is_defined_here && (uintptr_t)*slot == module->bias + symbol->st_value;
        *import = (struct ph_import){
            .name = imports->strings + symbol->st_name,
            .slot = slot,
            .is_weak = ELF64_ST_BIND(symbol->st_info) == STB_WEAK,
            .is_unbound = is_call && ph_module_holds(module, *slot) && !bound_to_itself,
            .symbol = number,
        };
        return true;
    }
}

// Each list of versions is linked by offsets in bytes, and ends with an offset of 0.
static const void *follow(const void *entry, size_t offset) {
    return offset ? (const char *)entry + offset : NULL;
}

const char *ph_import_version(const struct ph_module *module, const struct ph_import *import) {
    enum { NUMBER_MASK = 0x7fff };
    const ElfW(Half) *numbers = ph_module_table(module, DT_VERSYM);
    const char *strings = ph_module_table(module, DT_STRTAB);
    const ElfW(Verneed) *library = numbers ? ph_module_table(module, DT_VERNEED) : NULL;
    for (; library; library = follow(library, library->vn_next)) {
        const ElfW(Vernaux) *version = follow(library, library->vn_aux);
        for (; version; version = follow(version, version->vna_next))
            if ((version->vna_other & NUMBER_MASK) == (numbers[import->symbol] & NUMBER_MASK))
                return strings + version->vna_name;
    }
    return NULL;
}

// The dynamic linker makes the whole pages of the RELRO segment read-only once it has filled them.
bool ph_set_slot(const struct ph_module *module, void **slot, void *function) {
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t address = (uintptr_t)slot, page = address - address % page_size;
    bool in_data = false, is_protected = false;
    for (int i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        uintptr_t start = module->bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            in_data |= start <= address && address < end;
        if (segment->p_type == PT_GNU_RELRO)
            is_protected = start <= address && page + page_size <= end;
    }
    if (!in_data || (is_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE)))
        return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect((void *)page, page_size, PROT_READ);
    return true;
}
