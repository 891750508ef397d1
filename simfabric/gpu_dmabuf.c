/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stand-in dmabufs, and what a NIC checks as it registers memory. A dmabuf is a real descriptor, of
 * a file in memory that says which pages it stands for, so it is duplicated and closed as usual.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simfabric/world.h"

#define NAME "dmabuf-of-rank-%u."

struct label {
    uint64_t serial; /* of the allocation, whose addresses may have been used before */
    uintptr_t base;
    size_t length;
};

static bool holds(const struct ir_extent *outer, const void *base, size_t length)
{
    return length <= outer->length - (size_t)((const char *)base - (const char *)outer->base);
}

int sim_gpu_export(const void *base, size_t length)
{
    size_t page = (size_t)getpagesize();
    struct sim_gpu_allocation found;
    char name[32];

    if (!sim_gpu_has(SIM_GPU_EXPORT) || !length || (uintptr_t)base % page || length % page ||
        !sim_gpu_identify(base, &found) || !holds(&found.extent, base, length))
        return -1;
    const struct label label = {found.serial, (uintptr_t)base, length};
    snprintf(name, sizeof(name), NAME, found.rank->number);
    int dmabuf = memfd_create(name, MFD_CLOEXEC);
    if (dmabuf >= 0 && write(dmabuf, &label, sizeof(label)) != sizeof(label))
        abort();
    found.rank->has_exported = true;
    return dmabuf;
}

size_t sim_gpu_open_dmabufs(unsigned rank)
{
    DIR *descriptors = opendir("/proc/self/fd");
    size_t count = 0;
    char name[32];

    if (!descriptors)
        abort();
    snprintf(name, sizeof(name), NAME, rank);
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char file[64] = "";
        count += readlinkat(dirfd(descriptors), entry->d_name, file, sizeof(file) - 1) > 0 &&
                 strstr(file, name);
    }
    closedir(descriptors);
    return count;
}

static const char *dmabuf_fault(const struct ir_extent *extent, uint64_t serial)
{
    struct label label;

    if (pread(extent->dmabuf, &label, sizeof(label), 0) != sizeof(label))
        return "with a descriptor that is closed, or is no dmabuf";
    if (label.serial != serial)
        return "with the dmabuf of other memory";
    if (label.base + extent->offset != (uintptr_t)extent->base)
        return "at a wrong offset in its dmabuf";
    if (extent->offset > label.length || extent->length > label.length - extent->offset)
        return "past the end of its dmabuf";
    return NULL;
}

static const char *extent_fault(const struct sim_rank *rank, const struct ir_extent *extent)
{
    struct sim_gpu_allocation found;

    if (!sim_gpu_identify(extent->base, &found))
        return extent->on_gpu || extent->has_dmabuf ? "of the host as a GPU's" : NULL;
    if (!extent->on_gpu)
        return "of a GPU as the host's";
    if (found.rank != rank || found.extent.gpu != extent->gpu)
        return "of one GPU as another's";
    if (!holds(&found.extent, extent->base, extent->length))
        return "past the end of a GPU's allocation";
    if (!sim.profile.caps.gpu_memory)
        return "of a GPU with a provider that takes none";
    return extent->has_dmabuf ? dmabuf_fault(extent, found.serial) : NULL;
}

ir_status sim_vet_extent(const struct sim_rank *rank, const struct ir_extent *extent,
                         struct ir_cause *why)
{
    const char *fault = extent_fault(rank, extent);

    if (fault) {
        sim_violate("rank %u registered memory %s", rank->number, fault);
        return ir_fail(why, IR_FABRIC, "the simulator refuses to register memory %s", fault);
    }
    if (extent->has_dmabuf && !sim_gpu_has(SIM_GPU_IMPORT))
        return ir_fail(why, IR_FABRIC, "the NIC's driver takes no dmabuf");
    if (extent->on_gpu && !extent->has_dmabuf && !sim_gpu_has(SIM_GPU_PEER_MEMORY))
        return ir_fail(why, IR_FABRIC, "the NIC's driver has no access to peer memory");
    return IR_OK;
}
