/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The input is a list of moves against two ranks that are sending to each other. Each lets some
 * packets pass, and then forges, loses or repeats one, or causes a fault, which brings the rarer
 * records onto the wire. It holds no packets, so a corpus outlives a change of the wire format.
 */
#include "conformance/fuzz/flow.h"
#include "conformance/fuzz/forge.h"

enum {
    MOST_PASSED = 16, /* packets between two moves */
    KEPT = 16,        /* of each rank's latest packets */
    MOST_ROUNDS = 600,
    LAST_ROUNDS = 40, /* after the last move */
};

static struct game {
    struct choices choices;
    unsigned to_pass;
    unsigned messages; /* of each comm */
    bool gpu_receives;
    struct flow flows[RANKS];
    struct flow_end *to_abort; /* not in the tap, which runs inside a call */
    struct packet kept[RANKS][KEPT];
    unsigned sent[RANKS];
} game;

static struct packet *choose_earlier(unsigned from)
{
    return &game.kept[from][choose_below(&game.choices, ir_min(game.sent[from], KEPT))];
}

static void tell_lie(struct packet *packet, unsigned from)
{
    forge(&game.choices, packet, choose_earlier(from));
    pair_deceived = true;
}

static void repeat_earlier(unsigned from, bool forged)
{
    struct packet packet = *choose_earlier(from);

    if (forged)
        tell_lie(&packet, from);
    sim_inject(choose_below(&game.choices, RANKS), packet.bytes, packet.length);
}

static void cause_fault(struct choices *choices)
{
    unsigned rank = choose_below(choices, RANKS), nic = choose_below(choices, MOST_RAILS);

    switch (choose_below(choices, 8)) {
    case 0:
        sim_cut_nic(rank, nic, true);
        break;
    case 1:
        sim_block_writes(rank, nic, true);
        break;
    case 2:
        sim_fail(rank, SIM_WRITE_EVENT, 0, 1 + nic, IR_FABRIC);
        break;
    case 3:
        sim_wear_ports(rank, choose_below(choices, IR_ROLES), IR_PORT_BROKEN);
        break;
    case 4:
        game.to_abort = nic ? &game.flows[rank].receiver : &game.flows[rank].sender;
        break;
    case 5:
        sim_fail(rank, choose_below(choices, SIM_CALLS), nic, 1, IR_EXHAUSTED);
        break;
    default:
        for (nic = 0; nic < MOST_RAILS; nic++) {
            sim_cut_nic(rank, nic, false);
            sim_block_writes(rank, nic, false);
        }
    }
}

static void make_move(struct packet *packet, unsigned from)
{
    switch (choose_below(&game.choices, 12)) {
    case 0:
    case 1:
    case 2:
        cause_fault(&game.choices);
        break;
    case 3:
        packet->length = 0;
        break;
    case 4:
        repeat_earlier(from, choose_below(&game.choices, 2));
        break;
    default:
        tell_lie(packet, from);
    }
}

static size_t tap(void *argument, unsigned from, uint8_t *bytes, size_t length)
{
    (void)argument;
    if (!game.choices.left)
        return length;

    struct packet *kept = &game.kept[from][game.sent[from]++ % KEPT];
    memcpy(kept->bytes, bytes, kept->length = length);
    if (game.to_pass--)
        return length;
    memset(kept->bytes + length, 0, PACKET_ROOM - length);

    struct packet packet = *kept;
    packet_reseal(&packet);
    require(!memcmp(packet.bytes, bytes, length), "packet.c does not seal as the engine does");
    make_move(&packet, from);
    game.to_pass = choose_below(&game.choices, MOST_PASSED);
    memcpy(bytes, packet.bytes, packet.length);
    return packet.length;
}

static void open_flow(unsigned from)
{
    flow_open(&game.flows[from], from, 1 - from, game.messages);
    game.flows[from].receiver.on_gpu = from && game.gpu_receives;
}

/* Comms come and go, so a lie may meet any stage of their lives. */
static bool play_round(void)
{
    bool advanced = false;

    if (game.to_abort && game.to_abort->comm)
        flow_close_end(game.to_abort);
    game.to_abort = NULL;
    for (unsigned rank = 0; rank < RANKS; rank++) {
        struct flow *flow = &game.flows[rank];

        advanced |= flow_advance(flow);
        if (flow_is_over(flow) && game.choices.left) {
            flow_close(flow);
            open_flow(rank);
        }
    }
    return advanced;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    game = (struct game){.choices = {data, size}};
    pair_start(&game.choices);
    sim_set_tap(tap, NULL);

    game.messages = 8 << choose_below(&game.choices, 5);
    game.gpu_receives = choose_below(&game.choices, 2) && sim_profile()->caps.gpu_memory;
    game.to_pass = choose_below(&game.choices, MOST_PASSED);
    for (unsigned rank = 0; rank < RANKS; rank++)
        open_flow(rank);
    for (int round = 0, last = 0; round < MOST_ROUNDS && last < LAST_ROUNDS; round++) {
        pair_wait(play_round());
        last += !game.choices.left;
    }
    for (unsigned rank = 0; rank < RANKS; rank++)
        flow_close(&game.flows[rank]);
    pair_stop();
    return 0;
}
