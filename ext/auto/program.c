#include "program.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds(const struct ph_program *program, size_t offset, size_t size) {
    return offset <= program->size && size <= program->size - offset;
}

// The kernel runs a program whose section table is absent or cut off, so check it.
static bool find_sections(struct ph_program *program) {
    const ElfW(Ehdr) *header = (const void *)program->bytes;
    if (header->e_shstrndx >= header->e_shnum ||
        !holds(program, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return false;
    program->sections = (const void *)(program->bytes + header->e_shoff);
    program->section_count = header->e_shnum;
    for (size_t i = 0; i < program->section_count; i++) {
        const ElfW(Shdr) *section = &program->sections[i];
        if (section->sh_type != SHT_NOBITS && !holds(program, section->sh_offset, section->sh_size))
            return false;
    }
    program->section_names = program->bytes + program->sections[header->e_shstrndx].sh_offset;
    return true;
}

bool ph_program_open(struct ph_program *program) {
    int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    struct stat status;
    program->size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    program->bytes = mmap(NULL, program->size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (program->bytes == MAP_FAILED)
        return false;
    if (find_sections(program))
        return true;
    ph_program_close(program);
    return false;
}

void ph_program_close(struct ph_program *program) {
    munmap(program->bytes, program->size);
}

static const ElfW(Shdr) * find_section(const struct ph_program *program, const char *name) {
    for (size_t i = 0; i < program->section_count; i++)
        if (strcmp(program->section_names + program->sections[i].sh_name, name) == 0)
            return &program->sections[i];
    return NULL;
}

bool ph_program_has_text(const struct ph_program *program, const char *text) {
    const ElfW(Shdr) *constants = find_section(program, ".rodata");
    return constants &&
           memmem(program->bytes + constants->sh_offset, constants->sh_size, text, strlen(text));
}

// The program is the first module that the dynamic linker lists.
static int take_first_bias(struct dl_phdr_info *module, size_t size, void *bias) {
    (void)size;
    *(uintptr_t *)bias = module->dlpi_addr;
    return 1;
}

void *ph_program_symbol(const struct ph_program *program, const char *name) {
    const ElfW(Shdr) *table = find_section(program, ".symtab");
    if (!table)
        return NULL;
    const ElfW(Sym) *symbols = (const void *)(program->bytes + table->sh_offset);
    const char *names = program->bytes + program->sections[table->sh_link].sh_offset;
    uintptr_t bias = 0;
    dl_iterate_phdr(take_first_bias, &bias);
    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return (void *)(bias + symbols[i].st_value);
    return NULL;
}
