/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/bare.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "conformance/bench/common.h"
#include "plugin/base/text.h"
#include "plugin/fabric/ofi/library.h"
#include "plugin/fabric/ofi/providers.h"

#define SHM_SCHEME "fi_shm://"

struct operation {
    struct fi_context2 context; /* first, so that a completion names the operation */
    bool done;
    size_t size;
};

struct bare_path {
    struct path path;
    struct ir_ofi_library library;
    struct fi_info *infos;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *cq;
    struct fid_eq *eq;
    struct fid_av *av;
    struct fid_ep *endpoint;
    struct fid_mr *region; /* NULL unless the provider wants one */
    void *descriptor;
    fi_addr_t peer;
    bool efa;
    struct operation operations[DIRECTIONS][IN_FLIGHT];
    uint64_t posted[DIRECTIONS];
};

static ir_status called(const struct bare_path *bare, const char *call, ssize_t result,
                        struct ir_cause *why)
{
    if (result >= 0)
        return IR_OK;
    return ir_fail(why, IR_FABRIC, "%s: %s", call, bare->library.strerror((int)-result));
}

#define CALL(function, ...) called(bare, #function, function(__VA_ARGS__), why)

static ir_status take_completions(struct bare_path *bare, struct ir_cause *why)
{
    struct fi_cq_msg_entry entries[DIRECTIONS * IN_FLIGHT];
    struct fi_cq_err_entry failure = {0};

    ssize_t count = fi_cq_read(bare->cq, entries, sizeof(entries) / sizeof(entries[0]));
    if (count == -FI_EAVAIL && fi_cq_readerr(bare->cq, &failure, 0) == 1)
        return called(bare, "a transfer failed", -failure.err, why);
    for (ssize_t i = 0; i < count; i++) {
        struct operation *operation = entries[i].op_context;

        operation->done = true;
        operation->size = entries[i].len;
    }
    return count == -FI_EAGAIN ? IR_OK : called(bare, "fi_cq_read", count, why);
}

static ssize_t start(const struct bare_path *bare, enum direction direction, void *data,
                     size_t size, struct operation *operation)
{
    struct fid_ep *endpoint = bare->endpoint;

    if (bare->efa && direction == SENDING)
        return fi_send(endpoint, data, size, bare->descriptor, bare->peer, operation);
    if (bare->efa)
        return fi_recv(endpoint, data, size, bare->descriptor, FI_ADDR_UNSPEC, operation);
    if (direction == SENDING)
        return fi_tsend(endpoint, data, size, bare->descriptor, bare->peer, 0, operation);
    return fi_trecv(endpoint, data, size, bare->descriptor, FI_ADDR_UNSPEC, 0, 0, operation);
}

static ir_status post(struct path *path, enum direction direction, void *data, size_t size,
                      void **request, struct ir_cause *why)
{
    struct bare_path *bare = (struct bare_path *)path;
    struct operation *operation = &bare->operations[direction][bare->posted[direction] % IN_FLIGHT];

    operation->done = false;
    ssize_t result = start(bare, direction, data, size, operation);
    if (result == -FI_EAGAIN)
        return take_completions(bare, why);
    bare->posted[direction]++;
    *request = operation;
    return called(bare, direction == SENDING ? "a send" : "a receive", result, why);
}

static ir_status test(struct path *path, void *request, bool *done, size_t *size,
                      struct ir_cause *why)
{
    const struct operation *operation = request;

    if (!operation->done)
        TRY(take_completions((struct bare_path *)path, why));
    *done = operation->done;
    *size = operation->size;
    return IR_OK;
}

static ir_status find(struct bare_path *bare, uint32_t api, const char *provider, uint64_t caps,
                      struct ir_cause *why)
{
    struct fi_info *hints = bare->library.dupinfo(NULL);

    if (!hints)
        return ir_fail(why, IR_EXHAUSTED, "out of memory");
    hints->caps = caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

    ir_status status = ir_ofi_find(&bare->library, api, provider, hints, &bare->infos, why);
    bare->library.freeinfo(hints);
    return status;
}

/* Of EFA's two fabrics only one has messages in order and of any size, and they need no tag. */
static ir_status find_provider(struct bare_path *bare, struct ir_cause *why)
{
    const char *setting = getenv("IRONRAIL_PROVIDER");
    char text[64];

    snprintf(text, sizeof(text), "%s", setting ? setting : "");
    const char *provider = ir_trim(text);
    if (!*provider || !strncasecmp(provider, "efa", strlen("efa")))
        bare->efa = !find(bare, ir_ofi_efa_api(&bare->library), "efa-rdm", FI_MSG, why);
    return bare->efa ? IR_OK : find(bare, IR_OFI_API, provider, FI_TAGGED, why);
}

/* Lower is better, in the plugin's order: IPv4, IPv6, link-local. */
static int address_rank(const struct fi_info *info)
{
    const struct sockaddr_in6 *address = info->src_addr;

    if (info->addr_format != FI_SOCKADDR_IN6 || !address)
        return 0;
    return IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr) ? 2 : 1;
}

static struct fi_info *pick_nic(struct fi_info *infos, const char *nic)
{
    struct fi_info *best = NULL;

    for (struct fi_info *info = infos; info; info = info->next)
        if (!strcmp(info->domain_attr->name, nic) &&
            (!best || address_rank(info) < address_rank(best)))
            best = info;
    return best;
}

/* Without an event queue EFA aborts on an error, and within a host it would bypass the NIC. */
static ir_status prepare_for_efa(struct bare_path *bare, struct ir_cause *why)
{
    struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_NONE};
    const bool permitted = false;

    TRY(CALL(fi_eq_open, bare->fabric, &eq_attr, &bare->eq, NULL));
    TRY(CALL(fi_ep_bind, bare->endpoint, &bare->eq->fid, 0));
    int result = fi_setopt(&bare->endpoint->fid, FI_OPT_ENDPOINT, OFI_OPT_SHARED_MEMORY_PERMITTED,
                           &permitted, sizeof(permitted));
    return result == -FI_ENOPROTOOPT ? IR_OK : called(bare, "fi_setopt", result, why);
}

static ir_status open_endpoint(struct bare_path *bare, struct fi_info *info, struct ir_cause *why)
{
    struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_MSG};
    struct fi_av_attr av_attr = {.type = FI_AV_TABLE};

    TRY(called(bare, "fi_fabric", bare->library.fabric(info->fabric_attr, &bare->fabric, NULL),
               why));
    TRY(CALL(fi_domain, bare->fabric, info, &bare->domain, NULL));
    TRY(CALL(fi_cq_open, bare->domain, &cq_attr, &bare->cq, NULL));
    TRY(CALL(fi_av_open, bare->domain, &av_attr, &bare->av, NULL));
    TRY(CALL(fi_endpoint, bare->domain, info, &bare->endpoint, NULL));
    TRY(CALL(fi_ep_bind, bare->endpoint, &bare->cq->fid, FI_TRANSMIT | FI_RECV));
    TRY(CALL(fi_ep_bind, bare->endpoint, &bare->av->fid, 0));
    if (bare->efa)
        TRY(prepare_for_efa(bare, why));
    return CALL(fi_enable, bare->endpoint);
}

static ir_status register_buffers(struct bare_path *bare, int mr_mode,
                                  const struct buffers *buffers, struct ir_cause *why)
{
    if (!(mr_mode & FI_MR_LOCAL))
        return IR_OK;
    TRY(CALL(fi_mr_reg, bare->domain, buffers->base[0], DIRECTIONS * buffers->bytes,
             FI_SEND | FI_RECV, 0, 0, 0, &bare->region, NULL));
    if (mr_mode & FI_MR_ENDPOINT) {
        TRY(CALL(fi_mr_bind, bare->region, &bare->endpoint->fid, 0));
        TRY(CALL(fi_mr_enable, bare->region));
    }
    bare->descriptor = fi_mr_desc(bare->region);
    return IR_OK;
}

static ir_status set_up(struct bare_path *bare, const struct buffers *buffers,
                        struct bare_card *card, struct ir_cause *why)
{
    size_t address_bytes = sizeof(card->address);

    TRY(ir_ofi_load(&bare->library, why));
    TRY(find_provider(bare, why));

    const char *provider = ir_ofi_name(bare->infos);
    struct fi_info *info = pick_nic(bare->infos, card->nic);
    if (!info)
        return ir_fail(why, IR_INVALID, "provider %s has no NIC named '%s'", provider, card->nic);
    uint32_t version = bare->library.version();
    snprintf(card->provider, sizeof(card->provider), "%s (libfabric %u.%u)", provider,
             FI_MAJOR(version), FI_MINOR(version));

    TRY(open_endpoint(bare, info, why));
    TRY(register_buffers(bare, info->domain_attr->mr_mode, buffers, why));
    return CALL(fi_getname, &bare->endpoint->fid, card->address, &address_bytes);
}

ir_status bare_open(const char *device_name, const struct buffers *buffers, struct bare_path **bare,
                    struct bare_card *card, struct ir_cause *why)
{
    struct ir_ofi_signals signals;

    struct bare_path *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return ir_fail(why, IR_EXHAUSTED, "out of memory");
    opened->path = (struct path){"the bare provider", post, test};
    snprintf(card->nic, sizeof(card->nic), "%.*s", (int)strcspn(device_name, "+"), device_name);

    ir_ofi_save_signals(&signals);
    ir_status status = set_up(opened, buffers, card, why);
    ir_ofi_restore_signals(&signals);
    if (status)
        bare_close(opened);
    else
        *bare = opened;
    return status;
}

ir_status bare_connect(struct bare_path *bare, const struct bare_card *peer, struct ir_cause *why)
{
    if (fi_av_insert(bare->av, peer->address, 1, &bare->peer, 0, NULL) != 1)
        return ir_fail(why, IR_FABRIC, "the bare provider refused the address of a peer on %s",
                       peer->provider);
    return IR_OK;
}

struct path *bare_as_path(struct bare_path *bare)
{
    return &bare->path;
}

void bare_unlink(const struct bare_card *card)
{
    if (!strncmp(card->address, SHM_SCHEME, strlen(SHM_SCHEME)))
        shm_unlink(card->address + strlen(SHM_SCHEME));
}

/* Every libfabric object starts with its struct fid. */
static void close_object(void *object)
{
    if (object)
        fi_close(object);
}

void bare_close(struct bare_path *bare)
{
    if (!bare)
        return;
    close_object(bare->endpoint);
    close_object(bare->region);
    close_object(bare->av);
    close_object(bare->cq);
    close_object(bare->eq);
    close_object(bare->domain);
    close_object(bare->fabric);
    if (bare->infos)
        bare->library.freeinfo(bare->infos);
    free(bare);
}
