/* SPDX-License-Identifier: Apache-2.0 */
/* Ports, with their peers, regions and queues. Traffic keeps a closed port's husk alive. */
#include <stdlib.h>

#include "simfabric/world.h"

struct sim_port *sim_port_at(const struct ir_address *address)
{
    struct sim_port *port;

    HASH_FIND(hh, sim.ports, address->bytes, address->length, port);
    return port;
}

struct sim_port *sim_keep_port(struct sim_port *port)
{
    if (port)
        port->references++;
    return port;
}

void sim_drop_port(struct sim_port *port)
{
    if (port && !--port->references)
        free(port);
}

bool sim_port_works(const struct sim_port *port)
{
    return port && port->open && !port->rank->killed && port->base.health != IR_PORT_BROKEN;
}

/* As long as the longest that the seam allows. Like a socket, it takes the lowest free number. */
static void give_address(struct sim_port *port)
{
    struct ir_address *address = &port->base.address;
    uint32_t words[IR_ADDRESS_MAX / sizeof(uint32_t)] = {
        port->rank->number, (uint32_t)port->nic, sim.profile.reuses_addresses ? 0 : port->serial,
        sim_nic_of(port)->addresses};

    address->length = IR_ADDRESS_MAX;
    do {
        words[IR_COUNT(words) - 1]++;
        memcpy(address->bytes, words, sizeof(words));
    } while (sim_port_at(address));
    HASH_ADD(hh, sim.ports, base.address.bytes, address->length, port);
}

struct sim_port *sim_new_port(struct sim_rank *rank, size_t nic, enum ir_role role)
{
    struct sim_port *port = sim_alloc(sizeof(*port));

    *port = (struct sim_port){
        .references = 1, .rank = rank, .nic = nic, .role = role, .serial = ++sim.last_port};
    TAILQ_INIT(&port->transfers);
    TAILQ_INIT(&port->arrived);
    TAILQ_INIT(&port->notes);
    TAILQ_INIT(&port->polled);
    TAILQ_INSERT_TAIL(&rank->ports, port, in_rank);
    return port;
}

ir_status sim_open_port(struct sim_rank *rank, size_t nic, enum ir_role role, struct ir_port **out,
                        struct ir_cause *why)
{
    ir_status status = sim_call_status(rank, SIM_OPEN_PORT, why);

    if (status)
        return status;
    if (nic >= rank->nic_count || rank->nics[nic].down || rank->nic_states[nic].away)
        return ir_fail(why, IR_FABRIC, "the NIC is down or has no address");

    struct sim_port *port = sim_new_port(rank, nic, role);
    port->open = true;
    give_address(port);
    rank->census.ports++;
    sim_record(SIM_OPENED, port, NULL, 0, NULL);
    *out = &port->base;
    return IR_OK;
}

static void free_notes(struct sim_notes *notes)
{
    struct sim_note *note, *next;

    TAILQ_FOREACH_SAFE(note, notes, in_port, next)
        free(note);
    TAILQ_INIT(notes);
}

static void place_arrivals(struct sim_port *port)
{
    struct sim_piece *piece, *next;

    TAILQ_FOREACH_SAFE(piece, &port->arrived, in_queue, next)
        sim_place(piece);
    TAILQ_INIT(&port->arrived);
}

static void free_peer(struct sim_port *port, struct sim_peer *peer)
{
    port->rank->census.peers -= peer->users;
    HASH_DEL(port->peers, peer); // NOLINT(clang-analyzer-*): it cannot follow uthash
    free(peer);
}

void sim_close_port(struct ir_port *base)
{
    struct sim_port *port = sim_port(base);
    struct sim_transfer *transfer, *next_transfer;
    struct sim_region *region, *next_region;
    struct sim_peer *peer, *next_peer;

    port->open = false;
    place_arrivals(port); /* which now only turns them away */
    TAILQ_FOREACH_SAFE(transfer, &port->transfers, in_port, next_transfer)
        sim_release_source(transfer, NULL);
    HASH_ITER(hh, port->regions, region, next_region)
        sim_deregister(base, &region->base);
    HASH_ITER(hh, port->peers, peer, next_peer)
        free_peer(port, peer);
    free_notes(&port->notes);
    free_notes(&port->polled);

    HASH_DEL(sim.ports, port);
    TAILQ_REMOVE(&port->rank->ports, port, in_rank);
    port->rank->census.ports--;
    port->rank->census.closed[port->role]++;
    sim_record(SIM_CLOSED, port, NULL, 0, NULL);
    sim_drop_port(port);
}

struct sim_peer *sim_find_peer(struct sim_port *port, const struct ir_address *address)
{
    struct sim_peer *peer;

    HASH_FIND(hh, port->peers, address->bytes, address->length, peer);
    return peer;
}

static void forget_closed_peers(struct sim_port *port)
{
    struct sim_peer *peer, *next;

    HASH_ITER(hh, port->peers, peer, next)
        if (!peer->users && !sim_port_at(&peer->base.address))
            free_peer(port, peer);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash's removal
    port->forget_at = 2 * HASH_COUNT(port->peers) + 8;
}

ir_status sim_insert(struct ir_port *base, const struct ir_address *address, struct ir_peer **out,
                     struct ir_cause *why)
{
    struct sim_port *port = sim_port(base);
    ir_status status = sim_call_status(port->rank, SIM_INSERT, why);

    if (status)
        return status;
    if (address->length != base->address.length)
        return ir_fail(why, IR_REMOTE, "the peer's address is of another family");
    if (HASH_COUNT(port->peers) >= port->forget_at)
        forget_closed_peers(port);

    struct sim_peer *peer = sim_find_peer(port, address);
    if (!peer) {
        peer = sim_alloc(sizeof(*peer));
        peer->base.address = *address;
        peer->refusals = sim.profile.first_contact;
        HASH_ADD(hh, port->peers, base.address.bytes, address->length, peer);
    }
    peer->users++;
    port->rank->census.peers++;
    *out = &peer->base;
    return IR_OK;
}

void sim_remove(struct ir_port *base, struct ir_peer *removed)
{
    struct sim_port *port = sim_port(base);
    struct sim_peer *peer = sim_inserted_peer(port, removed);

    if (peer) {
        peer->users--;
        port->rank->census.peers--;
    }
}

struct sim_peer *sim_inserted_peer(struct sim_port *port, struct ir_peer *given)
{
    struct sim_peer *peer = sim_find_peer(port, &given->address);

    if (peer && &peer->base == given && peer->users)
        return peer;
    sim_violate("rank %u used a peer that this port does not have", port->rank->number);
    return NULL;
}

struct sim_region *sim_find_region(struct sim_port *port, uint64_t key)
{
    struct sim_region *region;

    if (port->keyring)
        port = port->keyring;
    HASH_FIND(hh, port->regions, &key, sizeof(key), region);
    return region;
}

/* A fresh key starts with its port's serial. */
static uint64_t make_key(struct sim_port *port)
{
    uint64_t key = HASH_COUNT(port->regions) + 1;

    if (!sim.profile.reuses_keys)
        return (uint64_t)port->serial << 32 | ++port->keys_made;
    while (sim_find_region(port, key))
        key--;
    return key;
}

ir_status sim_register(struct ir_port *base, const struct ir_extent *extent, struct ir_region **out,
                       struct ir_cause *why)
{
    struct sim_port *port = sim_port(base);
    struct sim_census *census = &port->rank->census;
    char *start = extent->base;
    size_t length = extent->length, page = sim.profile.page_bytes;
    size_t pinned = ir_round_up((uintptr_t)start % page + length, page);
    ir_status status = sim_call_status(port->rank, SIM_REGISTER, why);

    if (!status)
        status = sim_vet_extent(port->rank, extent, why);
    if (status)
        return status;
    if (sim_nic_of(port)->refuses_memory)
        return ir_fail(why, IR_FABRIC, "the NIC refuses it");
    if (sim.profile.pin_limit && census->pinned_bytes + pinned > sim.profile.pin_limit)
        return ir_fail(why, IR_EXHAUSTED, "the limit is %zu bytes of locked memory",
                       sim.profile.pin_limit);

    struct sim_region *region = sim_alloc(sizeof(*region));
    *region = (struct sim_region){.start = start, .length = length, .pinned = pinned};
    region->base.key = make_key(port);
    region->base.by_dmabuf = extent->has_dmabuf;
    /* Not the true address, which would differ from run to run. */
    region->base.base = sim.profile.virtual_addresses ? sim_random() >> 16 : 0;
    HASH_ADD(hh, port->regions, base.key, sizeof(region->base.key), region);
    census->regions++;
    census->pinned_bytes += pinned;
    *out = &region->base;
    return IR_OK;
}

void sim_deregister(struct ir_port *base, struct ir_region *given)
{
    struct sim_port *port = sim_port(base);
    struct sim_region *region = sim_region(given);
    struct sim_transfer *transfer, *next;

    TAILQ_FOREACH_SAFE(transfer, &port->transfers, in_port, next)
        if (transfer->rma.region == given) {
            sim_violate("rank %u deregistered a buffer in flight", port->rank->number);
            sim_release_source(transfer, "the buffer was deregistered");
        }
    HASH_DEL(port->regions, region); // NOLINT(clang-analyzer-*): it cannot follow uthash
    port->rank->census.regions--;
    port->rank->census.pinned_bytes -= region->pinned;
    free(region);
}

void sim_notify(struct sim_port *port, struct ir_event event)
{
    size_t room = event.kind == IR_EVENT_PACKET ? event.length : 0;
    struct sim_note *note = sim_resize(NULL, 1, sizeof(*note) + room);

    if (event.kind == IR_EVENT_PACKET)
        event.bytes = room ? memcpy(note->packet, event.bytes, room) : note->packet;
    if (event.kind == IR_EVENT_LANDED && port->landings++ == sim.profile.event_queue &&
        sim.profile.event_queue)
        sim_violate("a completion queue of rank %u was overrun", port->rank->number);
    note->event = event;
    TAILQ_INSERT_TAIL(&port->notes, note, in_port);
}

size_t sim_poll(struct ir_port *base, struct ir_event *events, size_t capacity)
{
    struct sim_port *port = sim_port(base);
    struct sim_note *note;
    size_t count = 0;

    free_notes(&port->polled);
    if (!sim_port_works(port))
        return 0;
    place_arrivals(port);
    while (count < capacity && (note = TAILQ_FIRST(&port->notes))) {
        TAILQ_REMOVE(&port->notes, note, in_port);
        TAILQ_INSERT_TAIL(&port->polled, note, in_port);
        port->landings -= note->event.kind == IR_EVENT_LANDED;
        sim_digest_add((uint64_t)note->event.kind << 32 | note->event.data);
        sim_record(SIM_POLLED, port, NULL, note->event.length, NULL);
        events[count++] = note->event;
    }
    return count;
}
