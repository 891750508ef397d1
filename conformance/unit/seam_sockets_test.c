/* SPDX-License-Identifier: Apache-2.0 */
/* Connections that are cut in the middle of a packet, by a relay on loopback. */
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "conformance/unit/seam.h"

enum {
    PACKET = 8192,
    RELAYED = 3000, /* the handshake, and the start of the packet */
    CUTS = 40,
    TURNS = 20000,
};

static int listen_on_loopback(struct ir_address *address)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(name);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    require(listener >= 0 && !bind(listener, (struct sockaddr *)&name, length) &&
                !listen(listener, 1) && !getsockname(listener, (struct sockaddr *)&name, &length),
            "cannot listen");
    *address = (struct ir_address){.length = sizeof(name)};
    memcpy(address->bytes, &name, sizeof(name));
    return listener;
}

static size_t forward(int from, int to, size_t most)
{
    char bytes[RELAYED];
    ssize_t count = recv(from, bytes, most, MSG_DONTWAIT);

    return count > 0 && send(to, bytes, (size_t)count, 0) == count ? (size_t)count : 0;
}

/*
 * Returns the connection to the target, which stays open and silent. So must the sender: the target
 * would refuse a later one that the kernel gave the same port number.
 */
static int cut_a_packet(struct end *sender, struct end *target)
{
    struct sockaddr_in name;
    struct ir_address relay;
    struct ir_peer *peer;
    struct ir_cause why;
    int listener = listen_on_loopback(&relay), near = -1, far = socket(AF_INET, SOCK_STREAM, 0);
    bool sent = false;

    memcpy(&name, target->port->address.bytes, sizeof(name));
    require(far >= 0 && !connect(far, (struct sockaddr *)&name, sizeof(name)), "cannot connect");
    end_open(sender, IR_CONTROL, PACKET);
    require(!fabric->ops->insert_address(sender->port, &relay, &peer, &why), "%s", why.text);
    for (size_t relayed = 0; relayed < RELAYED; seam_turn(sender, target)) {
        sent = sent || !fabric->ops->send(sender->port, peer, sender->buffer, PACKET, &why);
        if (near < 0 && (near = accept(listener, NULL, NULL)) < 0)
            continue;
        relayed += forward(near, far, RELAYED - relayed);
        forward(far, near, RELAYED);
    }
    seam_idle(sender, target, 3);
    close(near);
    close(listener);
    return far;
}

static void expect_to_hear(struct end *sender, struct ir_peer *peer, struct end *target)
{
    unsigned before = target->events[IR_EVENT_PACKET];
    struct ir_cause why;

    while (fabric->ops->send(sender->port, peer, sender->buffer, 1, &why))
        seam_turn(sender, target);
    for (int turn = 0; target->events[IR_EVENT_PACKET] == before; turn++) {
        require(turn < TURNS, "the port has gone deaf");
        seam_turn(sender, target);
    }
}

/* Either the cuts come all at once, from peers, or one by one from strangers, amid other traffic.
 */
START_TEST(packets_cut_short_do_not_deafen_a_port)
{
    struct end target, healthy, cut[CUTS];
    struct ir_cause why;
    int held[CUTS];

    seam_open(ON_TCP);
    end_open(&target, IR_CONTROL, PACKET);
    end_open(&healthy, IR_CONTROL, PACKET);
    struct ir_peer *peer = end_insert(&healthy, &target), *known;
    for (int i = 0; i < CUTS; i++) {
        struct ir_address address = target.port->address;
        address.bytes[offsetof(struct sockaddr_in, sin_port)] ^= 1 + i;
        if (_i)
            require(!fabric->ops->insert_address(target.port, &address, &known, &why), "%s",
                    why.text);
        else
            expect_to_hear(&healthy, peer, &target);
        held[i] = cut_a_packet(&cut[i], &target);
    }
    expect_to_hear(&healthy, peer, &target);
    for (int i = 0; i < CUTS; i++) {
        close(held[i]);
        end_free(&cut[i]);
    }
    end_free(&healthy);
    end_free(&target);
    seam_close();
}
END_TEST

void add_socket_tests(TCase *tests)
{
    tcase_add_loop_test(tests, packets_cut_short_do_not_deafen_a_port, 0, 2);
}
