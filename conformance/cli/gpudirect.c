/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/cli/gpudirect.h"

#include <stdio.h>

#include "conformance/cli/cli.h"
#include "plugin/base/containers.h"
#include "plugin/platform/cuda.h"

#define PATIENCE (2 * IR_SECOND)

enum {
    MESSAGE_WORDS = 8192,
    MESSAGE_BYTES = MESSAGE_WORDS * sizeof(uint64_t),
    FLUSH_BYTES = 64,
};

enum way {
    BY_DMABUF,
    BY_PEER_MEMORY,
    WAYS,
};

static const char *const way_keys[WAYS] = {"dmabuf", "peer_memory"};
static const char *const way_names[WAYS] = {"dmabuf", "peer memory"};

/* One NIC and one way. The first half of the memory is written to the second. */
struct trial {
    struct ir_fabric *fabric;
    struct ir_gpus *gpus;
    struct ir_extent memory;
    struct ir_port *ports[IR_ROLES];
    struct ir_region *regions[IR_ROLES];
    struct ir_cause *why;
};

static ir_status open_ports(struct trial *trial, size_t nic)
{
    const struct ir_fabric_ops *ops = trial->fabric->ops;

    for (int role = 0; role < IR_ROLES; role++) {
        ir_status status =
            ops->open_port(trial->fabric, nic, 0, role, &trial->ports[role], trial->why);
        if (!status)
            status = ops->register_memory(trial->ports[role], &trial->memory, &trial->regions[role],
                                          trial->why);
        if (status)
            return status;
        if (trial->memory.has_dmabuf && !trial->regions[role]->by_dmabuf)
            return IR_FABRIC;
    }
    return IR_OK;
}

/* Posts a write or a read, and polls both its ends until the event that ends it. */
static ir_status complete(struct trial *trial, enum ir_role from, enum ir_role to,
                          struct ir_rma *rma)
{
    const struct ir_fabric_ops *ops = trial->fabric->ops;
    struct ir_port *ends[] = {trial->ports[from], trial->ports[to]};
    enum ir_event_kind awaited = from == IR_OUT ? IR_EVENT_LANDED : IR_EVENT_RELEASED;
    uint64_t deadline = ops->now(trial->fabric) + PATIENCE;
    struct ir_peer *initiator;
    struct ir_event event;
    ir_status status = IR_AGAIN;

    if (ops->insert_address(ends[0], &ends[1]->address, &rma->peer, trial->why) ||
        ops->insert_address(ends[1], &ends[0]->address, &initiator, trial->why))
        return IR_FABRIC;
    rma->remote = trial->regions[to]->base + MESSAGE_BYTES;
    rma->key = trial->regions[to]->key;
    for (unsigned turn = 0; ops->now(trial->fabric) < deadline; turn++) {
        if (status == IR_AGAIN)
            status = (from == IR_OUT ? ops->write : ops->read)(ends[0], rma, trial->why);
        if (status > IR_AGAIN)
            return status;
        if (!ops->poll(ends[turn % 2], &event, 1))
            continue;
        if (event.kind == IR_EVENT_FAILED)
            return ir_fail(trial->why, IR_FABRIC, "%s", event.error);
        if (event.kind == awaited)
            return IR_OK;
    }
    return ir_fail(trial->why, IR_FABRIC, "no completion came in %d s",
                   (int)(PATIENCE / IR_SECOND));
}

static ir_status write_and_flush(struct trial *trial)
{
    static _Alignas(FLUSH_BYTES) char sink[FLUSH_BYTES];
    struct ir_rma write = {
        .local = trial->memory.base, .region = trial->regions[IR_OUT], .length = MESSAGE_BYTES};
    struct ir_rma read = {.local = sink, .length = sizeof(sink)};
    ir_status status = complete(trial, IR_OUT, IR_IN, &write);

    if (status) {
        ir_cause_prefix(trial->why, "it registers, but a write fails");
        return status;
    }
    status = trial->fabric->ops->register_memory(
        trial->ports[IR_CONTROL], &(struct ir_extent){.base = sink, .length = sizeof(sink)},
        &read.region, trial->why);
    if (!status)
        status = complete(trial, IR_CONTROL, IR_CONTROL, &read);
    if (status)
        ir_cause_prefix(trial->why, "it takes writes, but the read that flushes them fails");
    return status;
}

static ir_status move_checked_bytes(struct trial *trial)
{
    static uint64_t sent[2 * MESSAGE_WORDS], found[MESSAGE_WORDS];
    const struct ir_extent *memory = &trial->memory;
    struct ir_gpus *gpus = trial->gpus;
    uint64_t salt = trial->fabric->ops->random(trial->fabric);

    for (size_t i = 0; i < MESSAGE_WORDS; i++)
        sent[i] = (salt + i) * 0x9e3779b97f4a7c15 | 1;
    ir_status status =
        gpus->ops->copy(gpus, memory->gpu, memory->base, sent, sizeof(sent), trial->why);
    if (!status)
        status = write_and_flush(trial);
    if (!status)
        status = gpus->ops->copy(gpus, memory->gpu, found, (char *)memory->base + MESSAGE_BYTES,
                                 sizeof(found), trial->why);
    if (!status && memcmp(sent, found, sizeof(found)) != 0)
        return ir_fail(trial->why, IR_FABRIC,
                       "a write completes, but its bytes are wrong or missing: look at the IOMMU "
                       "and at PCIe ACS, and set NCCL_NET_GDR_LEVEL=LOC meanwhile");
    return status;
}

static ir_status try_way(struct trial *trial, size_t nic, enum way way)
{
    struct ir_gpus *gpus = trial->gpus;
    ir_status status = gpus->ops->adopt(gpus, &trial->memory, trial->why);

    if (status)
        return status;
    if (way == BY_PEER_MEMORY)
        gpus->ops->disown(gpus, &trial->memory);
    else if (!trial->memory.has_dmabuf)
        return IR_FABRIC;
    status = open_ports(trial, nic);
    if (!status)
        status = move_checked_bytes(trial);
    for (int role = IR_ROLES; role--;)
        if (trial->ports[role])
            trial->fabric->ops->close_port(trial->ports[role]);
    gpus->ops->disown(gpus, &trial->memory);
    return status;
}

static json_t *verdict(const char *why_not)
{
    return json_pack("{s:b, s:o}", "works", !why_not, "why",
                     why_not ? cli_json_text(why_not) : json_null());
}

static bool is_planned(const struct ir_plan *plan, size_t nic)
{
    for (int number = 0; number < plan->physical; number++)
        for (unsigned rail = 0; rail < plan->devices[number].rails; rail++)
            if (plan->devices[number].nics[rail] == nic)
                return true;
    return false;
}

/* Returns how many NICs work in neither way. */
static size_t try_nics(const struct trial *blank, const struct ir_plan *plan, json_t *results)
{
    const struct ir_nic *nics;
    size_t count = blank->fabric->ops->list_nics(blank->fabric, &nics), failures = 0;

    for (size_t nic = 0; nic < count; nic++) {
        if (!is_planned(plan, nic))
            continue;
        json_t *result = json_pack("{s:o}", "nic", cli_json_text(nics[nic].name));
        bool works = false;
        for (int way = 0; way < WAYS; way++) {
            struct trial trial = *blank;
            ir_status status = try_way(&trial, nic, way);
            json_object_set_new(result, way_keys[way], verdict(status ? trial.why->text : NULL));
            works |= !status;
        }
        failures += !works;
        json_array_append_new(results, result);
    }
    return failures;
}

static ir_status try_all(struct ir_fabric *fabric, const struct ir_plan *plan, json_t *results,
                         struct ir_cause *why)
{
    struct trial trial = {.fabric = fabric, .why = why};
    ir_status status = ir_fabric_takes_gpu_memory(fabric, why);

    if (!status)
        status = ir_cuda_open(&trial.gpus, why);
    if (status)
        return status;
    status =
        trial.gpus->ops->allocate(trial.gpus, -1, 2 * (size_t)MESSAGE_BYTES, &trial.memory, why);
    if (!status) {
        size_t failures = try_nics(&trial, plan, results);
        if (failures)
            status = ir_fail(why, IR_FABRIC, "%zu of %zu NICs cannot reach GPU %d", failures,
                             json_array_size(results), trial.memory.gpu);
        trial.gpus->ops->free(trial.gpus, &trial.memory);
    }
    trial.gpus->ops->close(trial.gpus);
    return status;
}

json_t *cli_try_gpudirect(struct ir_fabric *fabric, const struct ir_plan *plan)
{
    json_t *results = json_array();
    struct ir_cause why;
    json_t *report = verdict(try_all(fabric, plan, results, &why) ? why.text : NULL);

    json_object_set_new(report, "nics", results);
    return report;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* NICs that fare alike share a line. */
static void print_way(const json_t *nics, enum way way)
{
    size_t count = json_array_size(nics);

    for (size_t first = 0, end; first < count; first = end) {
        json_t *result = json_object_get(json_array_get(nics, first), way_keys[way]);
        for (end = first + 1; end < count; end++)
            if (!json_equal(result, json_object_get(json_array_get(nics, end), way_keys[way])))
                break;
        printf("  by %s, on %s", way_names[way], text_at(json_array_get(nics, first), "nic"));
        if (end - first > 1)
            printf(" to %s (%zu NICs)", text_at(json_array_get(nics, end - 1), "nic"), end - first);
        if (text_at(result, "why"))
            printf(": no: %s\n", text_at(result, "why"));
        else
            printf(": %d KiB written, flushed and checked\n", MESSAGE_BYTES >> 10);
    }
}

void cli_print_gpudirect(const json_t *report)
{
    const char *why = text_at(report, "why");

    printf("\nGPUDirect: %s%s\n", why ? "no: " : "works", why ? why : "");
    for (int way = 0; way < WAYS; way++)
        print_way(json_object_get(report, "nics"), way);
}
