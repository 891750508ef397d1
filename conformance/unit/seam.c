/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/unit/seam.h"

#include <stdlib.h>

#include "plugin/base/text.h"
#include "plugin/fabric/drill/drill.h"
#include "plugin/fabric/ofi/ofi.h"
#include "simfabric/sim.h"

#define PATIENCE (100 * IR_SECOND)

struct ir_fabric *fabric;
char seam_log[4096];
static bool simulated;
size_t seam_nic;
static uint64_t opened_at;

static void keep_line(const struct ir_log *log, enum ir_level level, const char *file, int line,
                      const char *text)
{
    (void)log, (void)level, (void)file, (void)line;
    ir_append(seam_log, sizeof(seam_log), "%s\n", text);
}

static const struct ir_log keeping = {keep_line};

static size_t find_loopback(void)
{
    const struct ir_nic *nics;
    size_t count = fabric->ops->list_nics(fabric, &nics);

    for (size_t i = 0; i < count; i++)
        if (simulated || fabric->caps.aws_nics ||
            (nics[i].kind == IR_NIC_LOOPBACK && nics[i].family <= IR_FAMILY_IPV4))
            return i;
    ck_abort_msg("%s has no loopback NIC", fabric->caps.provider);
    return 0;
}

void seam_open(enum backend backend)
{
    static const char *const providers[EFA_BACKENDS] = {"efa", "tcp", "shm", "tcp",     "shm",
                                                        "",    "tcp", "",    "efa-rdm", "efa"};
    struct ir_cause why;

    simulated = backend < ON_TCP;
    if (backend == ON_FI_PROVIDER_TCP)
        setenv("FI_PROVIDER", "tcp", 1);
    if (backend >= ON_EFA) {
        setenv("FI_PROVIDER_PATH", EFA_PROVIDER_PATH, 1);
        setenv("HWLOC_FSROOT", backend == ON_EFA_P4D ? MACHINES "/p4d" : MACHINES "/p5", 1);
    }
    if (simulated)
        ck_assert(sim_start(providers[backend], 1, 1, 1));
    ir_status status = simulated ? sim_open_fabric(&fabric, &why)
                                 : ir_ofi_open(providers[backend], &keeping, &fabric, &why);
    require(!status, "%s", why.text);
    require(backend < ON_EFA || fabric->caps.aws_nics, "%s is not efa", fabric->caps.provider);
    seam_nic = find_loopback();
    seam_renew_patience();
    if (backend == ON_TCP_IN_A_DRILL)
        seam_drill("delay 50us; loss 5%; reorder 10%; duplicate 10%; slow 2x");
}

void seam_drill(const char *script)
{
    struct ir_drill drill = {.rank = 0};
    struct ir_cause why;

    require(!ir_script_parse(script, strlen(script), &drill.script, &why) &&
                !ir_drill_wrap(&drill, &keeping, &fabric, &why),
            "%s", why.text);
}

void seam_close(void)
{
    fabric->ops->close(fabric);
    if (!simulated)
        return;
    sim_stop();
    ck_assert_pstr_eq(sim_violation(), NULL);
}

void end_open(struct end *end, enum ir_role role, size_t size)
{
    end_open_on(end, 0, role, size);
}

void end_open_on(struct end *end, unsigned rail, enum ir_role role, size_t size)
{
    struct ir_cause why;

    *end = (struct end){.buffer = calloc(1, size), .size = size};
    require(end->buffer, "out of memory");
    require(!fabric->ops->open_port(fabric, seam_nic, rail, role, &end->port, &why) &&
                !fabric->ops->register_memory(
                    end->port, &(struct ir_extent){.base = end->buffer, .length = size},
                    &end->region, &why),
            "%s", why.text);
}

void end_close(struct end *end)
{
    if (end->port)
        fabric->ops->close_port(end->port);
    end->port = NULL;
}

void end_free(struct end *end)
{
    end_close(end);
    free(end->buffer);
}

struct ir_peer *end_insert(struct end *end, const struct end *other)
{
    struct ir_peer *peer = NULL;
    struct ir_cause why;

    require(!fabric->ops->insert_address(end->port, &other->port->address, &peer, &why), "%s",
            why.text);
    return peer;
}

void end_poll(struct end *end)
{
    struct ir_event events[4];
    size_t count = end->port ? fabric->ops->poll(end->port, events, IR_COUNT(events)) : 0;

    for (size_t i = 0; i < count; i++) {
        end->last = events[i];
        end->events[events[i].kind]++;
        if (events[i].kind != IR_EVENT_PACKET)
            continue;
        require(events[i].length <= end->size && (uintptr_t)events[i].bytes % 8 == 0,
                "a packet is too long or misaligned");
        memcpy(end->buffer, events[i].bytes, events[i].length);
    }
}

bool seam_has_time(void)
{
    return fabric->ops->now(fabric) - opened_at < PATIENCE;
}

void seam_renew_patience(void)
{
    opened_at = fabric->ops->now(fabric);
}

void seam_turn(struct end *a, struct end *b)
{
    require(seam_has_time(), "the test hangs");
    end_poll(a);
    end_poll(b);
    fabric->ops->pause(fabric, 10 * IR_US);
}

void seam_idle(struct end *a, struct end *b, unsigned turns)
{
    while (turns--)
        seam_turn(a, b);
}

struct ir_rma rma_between(struct end *from, struct ir_peer *peer, const struct end *to,
                          size_t offset)
{
    return (struct ir_rma){.peer = peer,
                           .local = from->buffer,
                           .region = from->region,
                           .length = from->size,
                           .remote = to->region->base + offset,
                           .key = to->region->key,
                           .context = from};
}

static unsigned char pattern_at(size_t offset)
{
    return (unsigned char)(1 + (offset + offset / 4096) % 199);
}

void fill_pattern(unsigned char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern_at(i);
}

bool has_pattern(const unsigned char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != pattern_at(i))
            return false;
    return true;
}

bool is_all(const unsigned char *bytes, size_t length, unsigned char value)
{
    return !length || (bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1));
}
