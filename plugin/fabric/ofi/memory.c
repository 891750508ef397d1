/* SPDX-License-Identifier: Apache-2.0 */
/* The memory that is registered on a port: the engine's, and the port's own packet buffers. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugin/fabric/ofi/backend.h"

enum {
    SLAB_PACKETS = 32
};

static uint64_t fresh_key(struct ofi_port *port)
{
    size_t bytes = ir_min(ir_max(port->info->domain_attr->mr_key_size, 1), sizeof(uint64_t));

    /* All ones means "no key". */
    return atomic_fetch_add(&port->owner->next_key, 1) % ir_first_bits(8 * (unsigned)bytes);
}

/* `range` is a struct iovec, or with OFI_MR_DMABUF a struct ofi_dmabuf. */
static int register_range(struct ofi_port *port, const struct ir_extent *extent, const void *range,
                          uint64_t access, uint64_t flags, struct fid_mr **mr)
{
    struct ofi_mr_attr attr = {.known = {.mr_iov = range, .iov_count = 1, .access = access}};
    int result;

    if (extent->on_gpu) {
        attr.known.iface = FI_HMEM_CUDA;
        attr.known.device.cuda = extent->gpu;
    }
    ofi_lock_keys(port);
    /* Where keys are short, they come round to one that is still in use. */
    for (size_t tries = 0;; tries++) {
        attr.known.requested_key = fresh_key(port);
        result = fi_mr_regattr(port->domain->fid, &attr.known, flags, mr);
        if (result != -FI_ENOKEY || tries >= port->region_count)
            break;
    }
    ofi_unlock_keys(port);
    return result;
}

static int by_address(struct ofi_port *port, const struct ir_extent *extent, uint64_t access,
                      struct fid_mr **mr)
{
    struct iovec range = {.iov_base = extent->base, .iov_len = extent->length};

    return register_range(port, extent, &range, access, 0, mr);
}

static int by_dmabuf(struct ofi_port *port, const struct ir_extent *extent, uint64_t access,
                     struct fid_mr **mr)
{
    struct ofi_dmabuf range = {.fd = extent->dmabuf,
                               .offset = extent->offset,
                               .length = extent->length,
                               .start = (char *)extent->base - extent->offset};

    return register_range(port, extent, &range, access, OFI_MR_DMABUF, mr);
}

static uint64_t access_of(const struct ofi_port *port)
{
    static const uint64_t access[IR_ROLES] = {
        [IR_CONTROL] = FI_READ | FI_REMOTE_READ,
        [IR_IN] = FI_REMOTE_WRITE,
        [IR_OUT] = FI_WRITE,
    };
    /*
     * An emulated write sends its source, or has the target read it. On a NIC with no writes, older
     * releases let a read store only into memory that allows FI_RECV.
     */
    uint64_t emulation = port->role == IR_OUT ? FI_SEND : FI_RECV;

    return access[port->role] | (port->owner->provider->may_emulate ? emulation : 0);
}

static ir_status register_extent(struct ofi_port *port, const struct ir_extent *extent,
                                 struct ofi_region *region, struct ir_cause *why)
{
    const struct ofi_fabric *fabric = port->owner;
    int refusal = 0;

    if (extent->on_gpu && !fabric->base.caps.gpu_memory)
        return ir_fail(why, IR_INVALID, "provider %s cannot register GPU memory: %s",
                       fabric->base.caps.provider, fabric->base.caps.no_gpu_memory);
    if (extent->has_dmabuf && port->info->caps & FI_HMEM &&
        port->info->fabric_attr->api_version >= OFI_DMABUF_API) {
        refusal = by_dmabuf(port, extent, access_of(port), &region->mr);
        region->base.by_dmabuf = !refusal;
        if (!refusal)
            return IR_OK;
    }
    ir_status status = ir_ofi_check(fabric, extent->on_gpu ? "as peer memory" : "fi_mr_regattr",
                                    by_address(port, extent, access_of(port), &region->mr), why);
    if (status && refusal)
        ir_cause_prefix(why, "as a dmabuf: %s; then", fabric->library.strerror(-refusal));
    else if (refusal)
        ir_cause_set(why, "as a dmabuf: %s", fabric->library.strerror(-refusal));
    else if (!status && extent->has_dmabuf)
        ir_cause_set(why, "libfabric takes no dmabuf before 1.20");
    return status;
}

ir_status ir_ofi_register(struct ir_port *base_port, const struct ir_extent *extent,
                          struct ir_region **out, struct ir_cause *why)
{
    struct ofi_port *port = ofi_port(base_port);
    struct ofi_region *region = calloc(1, sizeof(*region));

    if (!region)
        return ir_no_memory(why);
    ir_status status = register_extent(port, extent, region, why);
    if (status) {
        free(region);
        return status;
    }
    region->descriptor = fi_mr_desc(region->mr);
    region->base.key = fi_mr_key(region->mr);
    if (port->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
        region->base.base = (uintptr_t)extent->base;
    TAILQ_INSERT_TAIL(&port->regions, region, in_port);
    port->region_count++;
    *out = &region->base;
    return IR_OK;
}

void ir_ofi_deregister(struct ir_port *base_port, struct ir_region *base)
{
    struct ofi_port *port = ofi_port(base_port);
    struct ofi_region *region = ofi_region(base);

    TAILQ_REMOVE(&port->regions, region, in_port);
    port->region_count--;
    ofi_lock_keys(port);
    int result = fi_close(&region->mr->fid);
    ofi_unlock_keys(port);
    if (result)
        ir_warn(port->owner->log, "cannot deregister memory on %s, which may still write to it: %s",
                port->owner->nics[port->nic].name, port->owner->library.strerror(-result));
    free(region);
}

void ir_ofi_deregister_all(struct ofi_port *port)
{
    struct ofi_region *region, *next;

    TAILQ_FOREACH_SAFE(region, &port->regions, in_port, next)
        ir_ofi_deregister(&port->base, &region->base);
}

/* Registered packet buffers. Older kernels keep such pages from a child, so nothing shares them. */
struct ofi_slab {
    struct ofi_slab *next;
    struct ir_extent pages;
    struct fid_mr *mr;
};

static void free_slab(struct ofi_slab *slab)
{
    OFI_CLOSE(slab->mr);
    if (slab->pages.base != MAP_FAILED) {
        /* AddressSanitizer's marks would outlive the mapping. */
        ir_mark_undefined(slab->pages.base, slab->pages.length);
        munmap(slab->pages.base, slab->pages.length);
    }
    free(slab);
}

static IR_RARE ir_status add_slab(struct ofi_port *port, struct ir_cause *why)
{
    size_t each = port->packet_ops.place_bytes;
    struct ofi_slab *slab = calloc(1, sizeof(*slab));
    struct fid_mr *mr = NULL;

    if (!slab)
        return ir_no_memory(why);
    slab->pages.length = ir_round_up(SLAB_PACKETS * each, (size_t)getpagesize());
    slab->pages.base =
        mmap(NULL, slab->pages.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ir_status status =
        slab->pages.base == MAP_FAILED
            ? ir_no_memory(why)
            : ir_ofi_check(port->owner, "cannot register packet buffers",
                           by_address(port, &slab->pages, FI_SEND | FI_RECV, &mr), why);
    if (status) {
        free_slab(slab);
        return status;
    }
    slab->mr = mr;
    slab->next = port->slabs;
    port->slabs = slab;
    for (size_t at = 0; at + each <= slab->pages.length; at += each) {
        struct ofi_op *op = ir_pool_adopt(&port->packet_ops, (char *)slab->pages.base + at);
        op->descriptor = fi_mr_desc(slab->mr);
    }
    return IR_OK;
}

ir_status ir_ofi_take_packet(struct ofi_port *port, struct ofi_op **op, struct ir_cause *why)
{
    if (ir_pool_is_empty(&port->packet_ops) && port->info->domain_attr->mr_mode & FI_MR_LOCAL) {
        ir_status status = add_slab(port, why);
        if (status)
            return status;
    }
    *op = ir_pool_take(&port->packet_ops);
    return *op ? IR_OK : ir_no_memory(why);
}

void ir_ofi_free_slabs(struct ofi_port *port)
{
    for (struct ofi_slab *slab; (slab = port->slabs);) {
        port->slabs = slab->next;
        free_slab(slab);
    }
}
