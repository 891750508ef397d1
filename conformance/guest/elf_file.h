/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the tables of a library or program that is known to be sound. */
#ifndef CONFORMANCE_GUEST_ELF_FILE_H
#define CONFORMANCE_GUEST_ELF_FILE_H

#include <link.h>
#include <stddef.h>

typedef ElfW(Sym) elf_symbol;
typedef ElfW(Dyn) elf_dynamic;

struct elf_table {
    union {
        const void *entries;
        const elf_symbol *symbols;  /* SHT_SYMTAB, SHT_DYNSYM */
        const elf_dynamic *dynamic; /* SHT_DYNAMIC */
    };
    size_t count; /* 0 if the file has no such section */
    const char *strings;
};

/* The table lasts as long as the test. */
struct elf_table elf_read_table(const char *path, unsigned section_type);

/* The first defined symbol whose name matches the shell pattern, or NULL. */
const elf_symbol *elf_find_symbol(const struct elf_table *table, const char *pattern);

#endif
