/* SPDX-License-Identifier: Apache-2.0 */
/* A control port that sends to another, on loopback or on simulated EFA. */
#include "conformance/memcheck/mistakes.h"
#include "plugin/base/checker.h"
#include "plugin/fabric/ofi/ofi.h"

#define PATIENCE (60 * IR_SECOND)
enum {
    BYTES = 40
};

static struct ir_fabric *fabric;
static struct ir_cause why;

static void ignore(const struct ir_log *log, enum ir_level level, const char *file, int line,
                   const char *text)
{
    (void)log, (void)level, (void)file, (void)line, (void)text;
}

static struct ir_port *open_port(void)
{
    const struct ir_nic *nics;
    size_t count = fabric->ops->list_nics(fabric, &nics), nic = 0;
    struct ir_port *port = NULL;

    while (nic < count && fabric->caps.ip_interfaces &&
           (nics[nic].kind != IR_NIC_LOOPBACK || nics[nic].family != IR_FAMILY_IPV4))
        nic++;
    insist(nic < count, "there is no loopback NIC");
    insist(!fabric->ops->open_port(fabric, nic, 0, IR_CONTROL, &port, &why), why.text);
    return port;
}

static const char *carry(struct ir_port *from, struct ir_port *to, const char *packet)
{
    const struct ir_fabric_ops *ops = fabric->ops;
    uint64_t deadline = ops->now(fabric) + PATIENCE;
    ir_status status = IR_AGAIN;
    struct ir_event event;
    struct ir_peer *peer;

    insist(!ops->insert_address(to, &from->address, &peer, &why) &&
               !ops->insert_address(from, &to->address, &peer, &why),
           why.text);
    do {
        insist(ops->now(fabric) < deadline, "no packet came");
        if (status == IR_AGAIN)
            status = ops->send(from, peer, packet, BYTES, &why);
        insist(status <= IR_AGAIN, why.text);
        ops->poll(from, &event, 1);
    } while (!ops->poll(to, &event, 1));
    insist(event.kind == IR_EVENT_PACKET && event.length == BYTES, "something else came");
    return event.bytes;
}

void pass_packets(const char *provider)
{
    static const struct ir_log log = {ignore};
    char sent[BYTES] = {0};

    insist(!ir_ofi_open(provider, &log, &fabric, &why), why.text);
    struct ir_port *from = open_port(), *to = open_port();
    if (is_planted("undefined-send"))
        ir_mark_undefined(sent + BYTES - 1, 1);

    const char *packet = carry(from, to, sent);
    look_at(packet, BYTES + is_planted("unreceived"));
    if (is_planted("overrun"))
        look_at(packet + fabric->caps.max_packet, 1);
    carry(from, to, (char[BYTES]){0});
    if (is_planted("stale-packet"))
        look_at(packet, 1);

    fabric->ops->close_port(from);
    fabric->ops->close_port(to);
    fabric->ops->close(fabric);
}
