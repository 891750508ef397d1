/* SPDX-License-Identifier: Apache-2.0 */
/* Address vectors, after [efa_av.c]. */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

struct efa_peer *efa_peer_at(const struct efa_av *av, fi_addr_t index)
{
    return index < av->room ? av->table[index] : NULL;
}

struct efa_peer *efa_find_peer(const struct efa_av *av, const struct ir_address *address)
{
    struct efa_peer *peer;

    HASH_FIND(hh, av->by_address, address->bytes, sizeof(struct efa_address), peer);
    return peer;
}

static void enter_in_table(struct efa_av *av, struct efa_peer *peer)
{
    size_t index = 0;

    while (efa_peer_at(av, index))
        index++;
    if (index == av->room)
        av->table = sim_resize(av->table, ++av->room, sizeof(*av->table));
    av->table[index] = peer;
    peer->index = index;
    peer->turn = av->insertions++;
    av->object.rank->census.peers++;
}

/* An address that is there already gives the same entry, which one removal ends. */
static fi_addr_t insert_one(struct efa_av *av, const struct efa_address *given)
{
    static const struct efa_address nobody;
    struct ir_address address = {.length = sizeof(*given)};
    struct ir_cause why;

    memcpy(address.bytes, given, sizeof(*given));
    if (sim_call_status(av->object.rank, SIM_INSERT, &why) ||
        !memcmp(address.bytes, nobody.gid, sizeof(nobody.gid)))
        return FI_ADDR_NOTAVAIL;

    struct efa_peer *peer = efa_find_peer(av, &address);
    if (!peer) {
        peer = sim_alloc(sizeof(*peer));
        *peer = (struct efa_peer){.base.address = address, .index = FI_ADDR_NOTAVAIL};
        HASH_ADD(hh, av->by_address, base.address.bytes, address.length, peer);
    }
    if (peer->index != FI_ADDR_NOTAVAIL)
        return peer->index;
    /* [rdm/efa_rdm_ep_utils.c] efa_rdm_ep_post_handshake_or_queue answers each peer only once. */
    if (peer->has_shaken_hands)
        efa_violate("removed and inserted an address, whose handshake will not come again");
    enter_in_table(av, peer);
    return peer->index;
}

static int insert_addresses(struct fid_av *fid, const void *addresses, size_t count,
                            fi_addr_t *indices, uint64_t flags, void *context)
{
    EFA_CALL;
    struct efa_av *av = IR_CONTAINER(fid, struct efa_av, fid);
    size_t inserted = 0;

    (void)context;
    if (flags & ~FI_MORE)
        return -FI_ENOSYS;
    for (size_t i = 0; i < count; i++) {
        const struct efa_address *address = (const struct efa_address *)addresses + i;
        fi_addr_t index = inserted == i ? insert_one(av, address) : FI_ADDR_NOTAVAIL;
        inserted += index != FI_ADDR_NOTAVAIL;
        if (indices)
            indices[i] = index;
    }
    return (int)inserted;
}

/*
 * Before 2.6, efa_av_reverse_av_remove drops the newest entry for that NIC and queue pair number,
 * whichever was meant. The next removal, or closing the vector, then follows a dead pointer.
 */
static bool would_drop_another(const struct efa_av *av, const struct efa_peer *peer)
{
    for (size_t i = 0; efa_is_before(av->domain, 2, 6) && i < av->room; i++) {
        const struct efa_peer *other = av->table[i];
        if (other && other->turn > peer->turn &&
            !memcmp(other->base.address.bytes, peer->base.address.bytes,
                    offsetof(struct efa_address, pad)))
            return true;
    }
    return false;
}

static int remove_addresses(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
    EFA_CALL;
    struct efa_av *av = IR_CONTAINER(fid, struct efa_av, fid);

    (void)flags;
    for (size_t i = 0; i < count; i++) {
        struct efa_peer *peer = efa_peer_at(av, indices[i]);
        if (!peer)
            return efa_violate("removed an address that it had not inserted");
        if (peer->posted) /* [man/fi_av.3.md] leaves what becomes of them undefined */
            return efa_violate("removed an address with operations in flight to it");
        if (would_drop_another(av, peer))
            return efa_violate("removed an address before a newer one of the same queue pair");
        av->table[peer->index] = NULL;
        peer->index = FI_ADDR_NOTAVAIL;
        av->object.rank->census.peers--;
    }
    return 0;
}

static int close_av(struct fid *fid)
{
    EFA_CALL;
    struct efa_av *av = IR_CONTAINER(fid, struct efa_av, fid);
    struct efa_peer *peer = av->by_address;
    int error = efa_close_object(&av->object, "an address vector");

    if (error)
        return error;
    HASH_CLEAR(hh, av->by_address);
    for (struct efa_peer *next; peer; peer = next) {
        next = peer->hh.next;
        av->object.rank->census.peers -= peer->index != FI_ADDR_NOTAVAIL;
        free(peer);
    }
    free(av->table);
    free(av);
    return 0;
}

static struct fi_ops av_fid_ops = EFA_FID_OPS(close_av);

static struct fi_ops_av av_ops = {
    .size = sizeof(av_ops),
    .insert = insert_addresses,
    .remove = remove_addresses,
    EFA_UNMODELLED(fi_ops_av, insertsvc),
    EFA_UNMODELLED(fi_ops_av, insertsym),
    EFA_UNMODELLED(fi_ops_av, lookup),
};

int efa_open_av(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **out, void *context)
{
    EFA_CALL;

    if (!attr)
        return -FI_EINVAL;
    if (attr->name || attr->flags)
        return -FI_ENOSYS;

    struct efa_av *av = sim_alloc(sizeof(*av));
    av->fid = (struct fid_av){.fid = {FI_CLASS_AV, context, &av_fid_ops}, .ops = &av_ops};
    av->domain = IR_CONTAINER(fid, struct efa_domain, fid);
    efa_open_object(&av->object, &av->domain->object);
    *out = &av->fid;
    return 0;
}
