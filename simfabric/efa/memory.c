/* SPDX-License-Identifier: Apache-2.0 */
/* Registration, after [efa_mr.c]. */
#include <fcntl.h>
#include <stdlib.h>

#include "simfabric/efa/efa.h"

/* What [include/rdma/fi_domain.h] has gained since 1.17. */
#define MR_DMABUF (1ULL << 40)

struct dmabuf {
    int fd;
    uint64_t offset;
    size_t length;
    char *base; /* the address of the file's first byte, and not of the range's */
};

struct newer_attr {
    const void *range;
    size_t count;
    uint64_t access, offset, requested_key;
    void *context;
    size_t auth_key_size;
    uint8_t *auth_key;
    enum fi_hmem_iface iface;
    uint64_t device;
    void *hmem_data;  /* 1.19 */
    size_t page_size; /* 1.22 */
    void *base_mr;    /* 2.0 */
    size_t sub_mr_count;
};

struct efa_mr *efa_find_mr(struct efa_domain *domain, void *descriptor)
{
    struct efa_mr *mr;

    HASH_FIND_PTR(domain->by_descriptor, &descriptor, mr);
    return mr;
}

void efa_deregister(struct efa_mr *mr)
{
    struct efa_domain *domain = mr->domain;

    efa_close_object(&mr->object, "a registration");
    HASH_DEL(domain->by_descriptor, mr); // NOLINT(clang-analyzer-*): it cannot follow uthash
    sim_deregister(&domain->keyring->base, mr->region);
    free(mr);
}

static int close_mr(struct fid *fid)
{
    EFA_CALL;
    struct efa_mr *mr = IR_CONTAINER(fid, struct efa_mr, fid);

    /* The device would go on to use a key that is gone, or by then another's. */
    if (mr->posted)
        return efa_violate("closed a registration that a posted operation uses");
    efa_deregister(mr);
    return 0;
}

static struct fi_ops mr_fid_ops = EFA_FID_OPS(close_mr);

static uint64_t largest_key(const struct efa_domain *domain)
{
    return efa_lacks(domain, EFA_NO_LONG_KEYS) ? UINT16_MAX : UINT32_MAX;
}

/* Keys come back soon, and two domains seldom have the same. */
static uint64_t choose_key(struct efa_domain *domain)
{
    uint64_t key = (uint64_t)domain->keyring->serial * 4099 + HASH_COUNT(domain->by_descriptor);

    while (sim_find_region(domain->keyring, key & largest_key(domain)))
        key--;
    return key & largest_key(domain);
}

static void name_region(struct efa_mr *mr, uint64_t key)
{
    struct sim_port *keyring = mr->domain->keyring;
    struct sim_region *region = sim_region(mr->region);

    HASH_DEL(keyring->regions, region);
    region->owner = mr;
    region->base.key = key;
    region->base.base = mr->domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)mr->extent.base : 0;
    HASH_ADD(hh, keyring->regions, base.key, sizeof(region->base.key), region);
}

int efa_register(struct efa_domain *domain, const struct ir_extent *extent, uint64_t access,
                 uint64_t wanted_key, struct efa_mr **out)
{
    struct ir_region *region;
    struct ir_cause why;

    if (HASH_COUNT(domain->by_descriptor) > largest_key(domain))
        return -FI_ENOMEM;
    uint64_t key = wanted_key == FI_KEY_NOTAVAIL ? choose_key(domain) : wanted_key;
    ir_status status = sim_register(&domain->keyring->base, extent, &region, &why);
    if (status)
        return status == IR_EXHAUSTED ? -FI_ENOMEM : -FI_EINVAL;

    struct efa_mr *mr = sim_alloc(sizeof(*mr));
    *mr = (struct efa_mr){
        .fid = {.fid = {FI_CLASS_MR, NULL, &mr_fid_ops}, .mem_desc = mr, .key = key},
        .domain = domain,
        .region = region,
        .extent = *extent,
        .access = access};
    efa_open_object(&mr->object, &domain->object);
    name_region(mr, key);
    HASH_ADD_PTR(domain->by_descriptor, fid.mem_desc, mr);
    *out = mr;
    return 0;
}

/* [prov/util/src/util_mr_map.c] reads as much of the structure as the API that was asked for has.
 */
static bool has_stray_fields(const struct efa_domain *domain, const struct newer_attr *attr)
{
    return (efa_api_has(domain, 1, 19) && domain->caps & FI_HMEM && attr->hmem_data) ||
           (efa_api_has(domain, 1, 22) && attr->page_size) ||
           (efa_api_has(domain, 2, 0) && (attr->base_mr || attr->sub_mr_count));
}

static int check_request(struct efa_domain *domain, const struct newer_attr *attr, uint64_t flags)
{
    bool knows_dmabuf =
        efa_api_has(domain, 1, 20) && domain->fabric->quirks.release >= FI_VERSION(1, 20);

    if (flags & ~(FI_HMEM_DEVICE_ONLY | (knows_dmabuf ? MR_DMABUF : 0)))
        return -FI_EBADFLAGS;
    if (!attr->range || attr->count != 1 || attr->offset)
        return efa_violate("registered other than one range, at offset 0");
    if (has_stray_fields(domain, attr))
        return efa_violate(
            "gave a struct fi_mr_attr that is shorter than that of the API it asked for");
    if (attr->iface != FI_HMEM_SYSTEM &&
        (attr->iface != FI_HMEM_CUDA || efa_lacks(domain, EFA_NO_CUDA)))
        return -FI_ENOSYS;
    if (attr->iface == FI_HMEM_CUDA && !(domain->caps & FI_HMEM))
        return efa_violate("registered GPU memory on a domain without FI_HMEM");
    if (domain->fabric->direct && !domain->device.writes &&
        attr->access & (FI_WRITE | FI_REMOTE_WRITE))
        return -FI_EOPNOTSUPP;
    if (domain->mr_mode & FI_MR_PROV_KEY)
        return 0;
    if (attr->requested_key > largest_key(domain)) /* [man/fi_mr.3.md] */
        return -FI_EKEYREJECTED;
    return sim_find_region(domain->keyring, attr->requested_key) ? -FI_ENOKEY : 0;
}

/* The device calls the range by `base + offset`, and finds its bytes at `offset` in the file. */
static int dmabuf_extent(const struct efa_domain *domain, const struct dmabuf *dmabuf,
                         struct ir_extent *extent)
{
    extent->base = dmabuf->base + dmabuf->offset;
    extent->length = dmabuf->length;
    extent->has_dmabuf = true;
    extent->dmabuf = dmabuf->fd;
    extent->offset = dmabuf->offset;
    if (fcntl(dmabuf->fd, F_GETFD) < 0)
        return -EBADF;
    return efa_lacks(domain, EFA_NO_DMABUF | EFA_NO_P2P) ? -FI_EOPNOTSUPP : 0;
}

/* With no peer-to-peer at all, the efa fabric makes up a key and copies. [rdm/efa_rdm_mr.c] */
static int plain_extent(const struct efa_domain *domain, const struct iovec *range,
                        struct ir_extent *extent)
{
    extent->base = range->iov_base;
    extent->length = range->iov_len;
    if (!extent->on_gpu || efa_lacks(domain, EFA_NO_P2P))
        return 0;
    return efa_lacks(domain, EFA_NO_PEERMEM) ? -EFAULT : 0;
}

static int register_range(struct fid *fid, const struct newer_attr *attr, uint64_t flags,
                          struct fid_mr **out)
{
    EFA_CALL;
    struct efa_domain *domain = IR_CONTAINER(fid, struct efa_domain, fid);
    struct ir_extent extent = {.on_gpu = attr->iface == FI_HMEM_CUDA, .gpu = (int)attr->device};
    uint64_t key = domain->mr_mode & FI_MR_PROV_KEY ? FI_KEY_NOTAVAIL : attr->requested_key;
    struct efa_mr *mr;
    int error = check_request(domain, attr, flags);

    if (!error)
        error = flags & MR_DMABUF ? dmabuf_extent(domain, attr->range, &extent)
                                  : plain_extent(domain, attr->range, &extent);
    if (!error && !extent.length)
        error = -FI_EINVAL;
    if (!error)
        error = efa_register(domain, &extent, attr->access, key, &mr);
    if (error)
        return error;
    mr->fid.fid.context = attr->context;
    *out = &mr->fid;
    return 0;
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                         struct fid_mr **out)
{
    return register_range(fid, (const struct newer_attr *)attr, flags, out);
}

static int register_vector(struct fid *fid, const struct iovec *ranges, size_t count,
                           uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                           struct fid_mr **out, void *context)
{
    struct newer_attr attr = {.range = ranges,
                              .count = count,
                              .access = access,
                              .offset = offset,
                              .requested_key = key,
                              .context = context};

    return flags & MR_DMABUF ? -FI_EBADFLAGS : register_range(fid, &attr, flags, out);
}

static int register_buffer(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
                           void *context)
{
    struct iovec range = {(void *)buffer, length};

    return register_vector(fid, &range, 1, access, offset, key, flags, out, context);
}

struct fi_ops_mr efa_mr_ops = {.size = sizeof(efa_mr_ops),
                               .reg = register_buffer,
                               .regv = register_vector,
                               .regattr = register_attr};
