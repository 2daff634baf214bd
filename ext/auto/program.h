// The running program's own ELF file, for what the dynamic linker does not know about it.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

struct ph_program {
    char *bytes;
    size_t size;
    const ElfW(Shdr) * sections;
    size_t section_count;
    const char *section_names;
};

bool ph_program_open(struct ph_program *program);
void ph_program_close(struct ph_program *program);

// Whether the text is among the program's string constants.
bool ph_program_has_text(const struct ph_program *program, const char *text);

// A function or variable that the program defines, exported or not; NULL if its symbol is absent.
void *ph_program_symbol(const struct ph_program *program, const char *name);
