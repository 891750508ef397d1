/* SPDX-License-Identifier: Apache-2.0 */
/* Endpoint options, after [efa_ep.c] for efa-direct and [rdm/efa_rdm_ep_fiops.c] for efa. */
#include "simfabric/efa/efa.h"

/* The numbers are those of [include/rdma/fi_ext.h] and [include/rdma/fi_endpoint.h]. */
#define EFA_OPTION(number) (-(0xefa << 16) + (number))

enum {
    ENDLESS_RETRIES = 7,
    RDM_RETRIES = 3,
};

static bool api_is_1_18(const struct efa_endpoint *endpoint)
{
    return efa_api_has(endpoint->domain, 1, 18) &&
           endpoint->domain->fabric->quirks.release >= FI_VERSION(1, 18);
}

/* [rdm/efa_rdm_util.c] */
static bool uses_device_rdma(const struct efa_endpoint *endpoint)
{
    if (endpoint->direct || efa_variable_is("FI_EFA_USE_DEVICE_RDMA", true))
        return true;
    return !efa_variable_is("FI_EFA_USE_DEVICE_RDMA", false) &&
           (api_is_1_18(endpoint) || endpoint->domain->device.id > 0xefa1);
}

/* On efa-direct, taking FI_RX_CQ_DATA is what makes writes use up receives. [efa_base_ep.c] */
void efa_default_options(struct efa_endpoint *endpoint)
{
    const struct efa_domain *domain = endpoint->domain;
    bool direct = endpoint->direct;

    endpoint->options = (struct efa_options){
        .rnr_retry = direct ? ENDLESS_RETRIES : RDM_RETRIES,
        .max_msg_size = direct ? EFA_MTU : SIZE_MAX,
        .max_rma_size = direct ? EFA_MAX_RDMA : SIZE_MAX,
        .device_rdma = uses_device_rdma(endpoint),
        .cuda_api = !direct && api_is_1_18(endpoint),
        .shared_memory = !direct && !efa_variable_is("FI_EFA_ENABLE_SHM_TRANSFER", false),
        .unsolicited = efa_takes_unsolicited(&domain->device, &domain->fabric->quirks) &&
                       !(direct && endpoint->mode & FI_RX_CQ_DATA),
    };
}

/* Device writes came with 1.18. [NEWS.md] */
bool efa_emulates(const struct efa_endpoint *endpoint, bool write)
{
    const struct efa_domain *domain = endpoint->domain;
    bool writes = domain->device.writes && domain->fabric->quirks.release >= FI_VERSION(1, 18);

    return !endpoint->options.device_rdma || (write && !writes);
}

bool efa_allows_shm(const struct efa_endpoint *endpoint)
{
    return endpoint->options.shared_memory &&
           (endpoint->options.cuda_api || !(endpoint->caps & FI_HMEM));
}

static int set_rnr_retry(struct efa_endpoint *endpoint, size_t value)
{
    endpoint->options.rnr_retry = value;
    return 0;
}

static int lower(size_t *limit, size_t value)
{
    if (value > *limit)
        return -FI_EINVAL;
    *limit = value;
    return 0;
}

static int set_max_msg_size(struct efa_endpoint *endpoint, size_t value)
{
    return lower(&endpoint->options.max_msg_size, value);
}

static int set_max_rma_size(struct efa_endpoint *endpoint, size_t value)
{
    return lower(&endpoint->options.max_rma_size, value);
}

static int set_device_rdma(struct efa_endpoint *endpoint, size_t value)
{
    if (endpoint->direct)
        return !value && endpoint->caps & FI_RMA ? -FI_EOPNOTSUPP : 0;
    if (!api_is_1_18(endpoint))
        return -FI_ENOPROTOOPT;
    if (efa_variable_is("FI_EFA_USE_DEVICE_RDMA", !value))
        return -FI_EINVAL;
    endpoint->options.device_rdma = value;
    return 0;
}

static int set_whole_sends(struct efa_endpoint *endpoint, size_t value)
{
    return endpoint->direct && (!value || endpoint->domain->device.whole_lines) ? 0
                                                                                : -FI_EOPNOTSUPP;
}

static int set_whole_writes(struct efa_endpoint *endpoint, size_t value)
{
    return !value || endpoint->domain->device.whole_lines ? 0 : -FI_EOPNOTSUPP;
}

static int set_homogeneous(struct efa_endpoint *endpoint, size_t value)
{
    endpoint->options.homogeneous = value;
    return 0;
}

static int set_unsolicited(struct efa_endpoint *endpoint, size_t value)
{
    if (endpoint->direct && !value && !(endpoint->mode & FI_RX_CQ_DATA))
        return -FI_EOPNOTSUPP;
    endpoint->options.unsolicited &= value;
    return 0;
}

static int set_cuda_api(struct efa_endpoint *endpoint, size_t value)
{
    if (endpoint->direct)
        return 0;
    if (efa_lacks(endpoint->domain, EFA_NO_CUDA))
        return -FI_EINVAL;
    if (!value && efa_lacks(endpoint->domain, EFA_NO_P2P))
        return -FI_EOPNOTSUPP;
    endpoint->options.cuda_api = value;
    return 0;
}

static int set_shared_memory(struct efa_endpoint *endpoint, size_t value)
{
    if (endpoint->direct)
        return 0;
    if (value && efa_variable_is("FI_EFA_ENABLE_SHM_TRANSFER", false))
        return -FI_EINVAL;
    endpoint->options.shared_memory = value;
    return 0;
}

static size_t get_rnr_retry(const struct efa_endpoint *endpoint)
{
    return endpoint->options.rnr_retry;
}

static size_t get_max_msg_size(const struct efa_endpoint *endpoint)
{
    return endpoint->options.max_msg_size;
}

static size_t get_max_rma_size(const struct efa_endpoint *endpoint)
{
    return endpoint->options.max_rma_size;
}

static size_t get_emulated_read(const struct efa_endpoint *endpoint)
{
    return !endpoint->direct && efa_emulates(endpoint, false);
}

static size_t get_emulated_write(const struct efa_endpoint *endpoint)
{
    return !endpoint->direct && efa_emulates(endpoint, true);
}

static const struct option {
    const char *name;
    int number;
    uint32_t since;
    size_t bytes;
    int (*set)(struct efa_endpoint *endpoint, size_t value);
    size_t (*get)(const struct efa_endpoint *endpoint);
} options[] = {
    {"rnr-retry", EFA_OPTION(0), 0, sizeof(size_t), set_rnr_retry, get_rnr_retry},
    {"emulated-read", EFA_OPTION(1), FI_VERSION(1, 18), sizeof(bool), NULL, get_emulated_read},
    {"emulated-write", EFA_OPTION(2), FI_VERSION(1, 18), sizeof(bool), NULL, get_emulated_write},
    {"device-rdma", EFA_OPTION(4), FI_VERSION(1, 18), sizeof(bool), set_device_rdma, NULL},
    {"sendrecv-128", EFA_OPTION(5), FI_VERSION(1, 18), sizeof(bool), set_whole_sends, NULL},
    {"write-128", EFA_OPTION(6), FI_VERSION(1, 18), sizeof(bool), set_whole_writes, NULL},
    {"homogeneous", EFA_OPTION(7), FI_VERSION(2, 2), sizeof(bool), set_homogeneous, NULL},
    {"unsolicited", EFA_OPTION(8), FI_VERSION(2, 5), sizeof(bool), set_unsolicited, NULL},
    {"cuda-api", 10, FI_VERSION(1, 18), sizeof(bool), set_cuda_api, NULL},
    {"shared-memory", 11, FI_VERSION(1, 21), sizeof(bool), set_shared_memory, NULL},
    {"max-msg-size", 12, FI_VERSION(1, 22), sizeof(size_t), set_max_msg_size, get_max_msg_size},
    {"max-rma-size", 14, FI_VERSION(1, 22), sizeof(size_t), set_max_rma_size, get_max_rma_size},
};

int efa_option_named(const char *name)
{
    for (size_t i = 0; i < IR_COUNT(options); i++)
        if (!strcmp(name, options[i].name))
            return (int)i;
    return -1;
}

static const struct option *find_option(const struct efa_endpoint *endpoint, int level, int number)
{
    const struct efa_quirks *quirks = &endpoint->domain->fabric->quirks;

    for (size_t i = 0; level == FI_OPT_ENDPOINT && i < IR_COUNT(options); i++)
        if (options[i].number == number && quirks->release >= options[i].since &&
            !(quirks->refused & IR_BIT(i)))
            return &options[i];
    return NULL;
}

static int set_option(struct fid *fid, int level, int number, const void *value, size_t bytes)
{
    EFA_CALL;
    struct efa_endpoint *endpoint = IR_CONTAINER(fid, struct efa_endpoint, fid);
    const struct option *option = find_option(endpoint, level, number);

    if (!option || !option->set)
        return -FI_ENOPROTOOPT;
    if (endpoint->port) /* [man/fi_efa.7.md]: the queue pair has been made by now */
        return efa_violate("set the option %s after enabling the endpoint", option->name);
    if (bytes != option->bytes)
        return efa_violate("gave %zu bytes for the option %s", bytes, option->name);
    return option->set(endpoint,
                       bytes == sizeof(bool) ? *(const bool *)value : *(const size_t *)value);
}

static int get_option(struct fid *fid, int level, int number, void *value, size_t *bytes)
{
    EFA_CALL;
    const struct efa_endpoint *endpoint = IR_CONTAINER(fid, struct efa_endpoint, fid);
    const struct option *option = find_option(endpoint, level, number);

    if (!option || !option->get)
        return -FI_ENOPROTOOPT;
    if (*bytes < option->bytes)
        return -FI_ETOOSMALL;
    *bytes = option->bytes;
    if (option->bytes == sizeof(bool))
        *(bool *)value = option->get(endpoint);
    else
        *(size_t *)value = option->get(endpoint);
    return 0;
}

struct fi_ops_ep efa_option_ops = {.size = sizeof(efa_option_ops),
                                   .getopt = get_option,
                                   .setopt = set_option,
                                   EFA_UNMODELLED(fi_ops_ep, cancel)};
