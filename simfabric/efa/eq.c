/* SPDX-License-Identifier: Apache-2.0 */
/* Event queues, which get an endpoint's internal errors. [efa_base_ep.c] */
#include <stdlib.h>

#include "simfabric/efa/efa.h"

/*
 * A port that the world has broken stands for a queue pair in its error state. On efa-direct its
 * receives tell of that. One with none gets an event, which is kinder than the real provider: there
 * only the next post would fail.
 */
static struct efa_endpoint *newly_broken(struct fid_eq *fid)
{
    struct efa_endpoint *endpoint;

    TAILQ_FOREACH(endpoint, &IR_CONTAINER(fid, struct efa_eq, fid)->endpoints, in_eq)
        if (endpoint->port && endpoint->port->base.health == IR_PORT_BROKEN &&
            !endpoint->error_reported && !(endpoint->direct && endpoint->has_received))
            break;
    return endpoint;
}

static ssize_t read_event(struct fid_eq *fid, uint32_t *event, void *buffer, size_t length,
                          uint64_t flags)
{
    EFA_CALL;

    (void)event, (void)buffer, (void)length, (void)flags;
    return newly_broken(fid) ? -FI_EAVAIL : -FI_EAGAIN;
}

/* The real one does not say which endpoint it was. */
static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
    EFA_CALL;
    struct efa_endpoint *endpoint = newly_broken(fid);

    if (entry->err || (entry->err_data_size && !entry->err_data))
        return efa_violate("gave fi_eq_readerr an entry that it had not cleared");
    if (!endpoint)
        return -FI_EAGAIN;
    endpoint->error_reported = !(flags & FI_PEEK);
    *entry = (struct fi_eq_err_entry){.err = efa_fi_errno(EFA_INTERNAL_ERROR),
                                      .prov_errno = EFA_INTERNAL_ERROR};
    return sizeof(*entry);
}

static const char *error_text(struct fid_eq *fid, int error, const void *data, char *buffer,
                              size_t length)
{
    (void)fid, (void)data, (void)buffer, (void)length;
    return efa_error_text(error);
}

static int close_eq(struct fid *fid)
{
    EFA_CALL;
    struct efa_eq *eq = IR_CONTAINER(fid, struct efa_eq, fid);
    int error = efa_close_object(&eq->object, "an event queue");

    if (!error)
        free(eq);
    return error;
}

static struct fi_ops eq_fid_ops = EFA_FID_OPS(close_eq);

static struct fi_ops_eq eq_ops = {
    .size = sizeof(eq_ops),
    .read = read_event,
    .readerr = read_error,
    .strerror = error_text,
    EFA_UNMODELLED(fi_ops_eq, write),
    EFA_UNMODELLED(fi_ops_eq, sread),
};

int efa_open_eq(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **out, void *context)
{
    EFA_CALL;
    struct efa_eq *eq = sim_alloc(sizeof(*eq));

    (void)attr;
    eq->fid = (struct fid_eq){.fid = {FI_CLASS_EQ, context, &eq_fid_ops}, .ops = &eq_ops};
    efa_open_object(&eq->object, &IR_CONTAINER(fid, struct efa_fabric, fid)->object);
    TAILQ_INIT(&eq->endpoints);
    *out = &eq->fid;
    return 0;
}
