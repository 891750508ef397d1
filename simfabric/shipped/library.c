/* SPDX-License-Identifier: Apache-2.0 */
/* Loads one file many times over, and binds a copy's imports anew. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simfabric/shipped/copy.h"

static struct {
    char path[PATH_MAX];
    const char *bytes;
    size_t length;
} image;

/* The loader reads only the segments, which come before the debugging information. */
static size_t loaded_length(const ElfW(Ehdr) * header)
{
    const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
    size_t length = 0;

    for (size_t i = 0; i < header->e_phnum; i++)
        length = ir_max(length, segments[i].p_offset + segments[i].p_filesz);
    return length;
}

ir_status sim_read_library(const char *path, struct ir_cause *why)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (file < 0 || fstat(file, &status) || !realpath(path, image.path))
        return ir_fail(why, IR_INVALID, "%s: %s", path, strerror(errno));
    image.bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image.bytes == MAP_FAILED || memcmp(image.bytes, ELFMAG, SELFMAG) != 0)
        return ir_fail(why, IR_INVALID, "%s is not a library", path);
    image.length = loaded_length((const void *)image.bytes);
    return IR_OK;
}

/* The loader knows a library by its name and its inode, so the file stays open with its copy. */
ir_status sim_load_library(struct sim_library *library, bool original, struct ir_cause *why)
{
    char copy[32];

    library->file = original ? -1 : memfd_create("libnccl-net-ironrail.so", MFD_CLOEXEC);
    if (!original && (library->file < 0 ||
                      write(library->file, image.bytes, image.length) != (ssize_t)image.length))
        return ir_fail(why, IR_EXHAUSTED, "cannot copy the library: %s", strerror(errno));
    snprintf(copy, sizeof(copy), "/proc/self/fd/%d", library->file);
    library->handle = dlopen(original ? image.path : copy, RTLD_NOW | RTLD_LOCAL);
    return library->handle ? IR_OK : ir_fail(why, IR_INVALID, "%s", dlerror());
}

void sim_unload_library(struct sim_library *library)
{
    dlclose(library->handle);
    if (library->file >= 0)
        close(library->file);
    *library = (struct sim_library){0};
}

/* glibc has added the load address to those entries that are pointers. */
static uintptr_t dynamic_entry(const struct link_map *map, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers
static void overwrite(uintptr_t slot, void *address)
{
    uintptr_t page = (uintptr_t)getpagesize();

    mprotect((void *)(slot / page * page), page, PROT_READ | PROT_WRITE);
    *(void **)slot = address;
}

static void rebind_table(const struct link_map *map, ElfW(Sxword) table, ElfW(Sxword) size,
                         const struct sim_import *imports)
{
    const ElfW(Rela) *relocations = (const void *)dynamic_entry(map, table);
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(map, DT_SYMTAB);
    const char *names = (const void *)dynamic_entry(map, DT_STRTAB);

    if (!relocations || !symbols || !names)
        return;
    for (size_t i = 0; i < dynamic_entry(map, size) / sizeof(*relocations); i++) {
        const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        for (const struct sim_import *import = imports; *name && import->name; import++)
            if (!strcmp(name, import->name))
                overwrite(map->l_addr + relocations[i].r_offset, import->address);
    }
}
// NOLINTEND(performance-no-int-to-ptr)

void sim_rebind(const struct sim_library *library, const struct sim_import *imports)
{
    struct link_map *map;

    dlinfo(library->handle, RTLD_DI_LINKMAP, &map);
    rebind_table(map, DT_RELA, DT_RELASZ, imports);
    rebind_table(map, DT_JMPREL, DT_PLTRELSZ, imports);
}
