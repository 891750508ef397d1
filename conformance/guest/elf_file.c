/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/guest/elf_file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>

#include "conformance/guest/guest.h"

static const char *map_file(const char *path)
{
    int fd = open(path, O_RDONLY);
    ck_assert_msg(fd >= 0, "cannot open %s", path);

    const char *image = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
    ck_assert_ptr_ne(image, MAP_FAILED);
    close(fd);
    return image;
}

struct elf_table elf_read_table(const char *path, unsigned section_type)
{
    const char *image = map_file(path);
    const ElfW(Ehdr) *header = (const void *)image;
    const ElfW(Shdr) *sections = (const void *)(image + header->e_shoff);

    ck_assert_mem_eq(header->e_ident, ELFMAG, SELFMAG);
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == section_type)
            return (struct elf_table){
                .entries = image + sections[i].sh_offset,
                .count = sections[i].sh_size / sections[i].sh_entsize,
                .strings = image + sections[sections[i].sh_link].sh_offset,
            };
    return (struct elf_table){0};
}

const elf_symbol *elf_find_symbol(const struct elf_table *table, const char *pattern)
{
    for (size_t i = 0; i < table->count; i++) {
        const elf_symbol *symbol = &table->symbols[i];

        if (symbol->st_shndx != SHN_UNDEF && !fnmatch(pattern, table->strings + symbol->st_name, 0))
            return symbol;
    }
    return NULL;
}
