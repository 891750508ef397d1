/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/unit/tiny_job.h"

static struct tiny_job *watched;
static const struct ir_fabric_ops *plain;

static ir_status open_port(struct ir_fabric *self, size_t nic, unsigned rail, enum ir_role role,
                           struct ir_port **port, struct ir_cause *why)
{
    ir_status status = plain->open_port(self, nic, rail, role, port, why);

    require(!status && watched->port_count < JOB_PORTS, "cannot open a port");
    watched->ports[watched->port_count++] = (struct job_port){*port, role};
    if (role == IR_IN)
        watched->in_port = *port;
    return status;
}

static void close_port(struct ir_port *port)
{
    for (size_t i = 0; i < watched->port_count; i++)
        if (watched->ports[i].port == port)
            watched->ports[i].port = NULL;
    plain->close_port(port);
}

static ir_status register_memory(struct ir_port *port, const struct ir_extent *extent,
                                 struct ir_region **region, struct ir_cause *why)
{
    ir_status status = plain->register_memory(port, extent, region, why);

    if (!status && port == watched->in_port && extent->base == watched->receiver.buffer)
        watched->window = **region;
    return status;
}

static ir_status send_packet(struct ir_port *port, struct ir_peer *peer, const void *packet,
                             size_t length, struct ir_cause *why)
{
    ir_status status = plain->send(port, peer, packet, length, why);

    if (!status && watched->sent_count < JOB_PACKETS) {
        struct job_packet *copy = &watched->sent[watched->sent_count++];

        require(length <= sizeof(copy->bytes), "a packet is too long to keep");
        memcpy(copy->bytes, packet, copy->length = length);
    }
    return status;
}

static ir_status post_write(struct ir_port *port, const struct ir_rma *rma, struct ir_cause *why)
{
    watched->written = *rma;
    return plain->write(port, rma, why);
}

static void note_packet(const struct ir_event *event)
{
    const struct tiny_job *earlier = watched->earlier;

    for (size_t i = 0; earlier && i < earlier->sent_count; i++)
        if (event->length == earlier->sent[i].length &&
            !memcmp(event->bytes, earlier->sent[i].bytes, event->length))
            watched->heard |= IR_BIT(i);
}

static size_t poll_port(struct ir_port *port, struct ir_event *events, size_t capacity)
{
    size_t count = plain->poll(port, events, capacity);

    for (size_t i = 0; i < count; i++) {
        watched->landings += events[i].kind == IR_EVENT_LANDED;
        if (events[i].kind == IR_EVENT_PACKET)
            note_packet(&events[i]);
    }
    return count;
}

static uint64_t draw_token(struct ir_fabric *self)
{
    return watched->token ? watched->token + watched->port_count : plain->random(self);
}

static ir_status start_no_keeper(struct ir_fabric *self, ir_keeper_turn *turn, void *argument,
                                 struct ir_cause *why)
{
    (void)self, (void)turn, (void)argument, (void)why;
    return IR_OK;
}

/* A device keeps the calls that it was opened with, so the test's own ports go unwatched. */
static void open_engine(struct tiny_job *job)
{
    static const struct ir_log no_log;
    static struct ir_fabric_ops watching;
    struct ir_policy policy = ir_default_policy();
    struct ir_rails rails = {.nics = &seam_nic, .count = 1};
    struct ir_cause why;

    watched = job;
    plain = fabric->ops;
    watching = *plain;
    watching.open_port = open_port;
    watching.close_port = close_port;
    watching.register_memory = register_memory;
    watching.send = send_packet;
    watching.write = post_write;
    watching.poll = poll_port;
    watching.random = draw_token;
    watching.start_keeper = start_no_keeper;
    /* On a busy machine, a stall would bring a fence, and with it other ports and keys. */
    policy.stall_after = policy.patience = policy.longest_watch = 100 * IR_SECOND;

    fabric->ops = &watching;
    require(!ir_engine_open(fabric, NULL, &policy, &(struct ir_identity){"job", 1}, &no_log,
                            &job->engine, &why) &&
                !ir_device_open(job->engine, 0, rails, &job->sender.device, &why) &&
                !ir_device_open(job->engine, 1, rails, &job->receiver.device, &why),
            "%s", why.text);
    fabric->ops = plain;
}

static void prepare(struct job_end *end)
{
    struct ir_extent extent = {.base = end->buffer, .length = sizeof(end->buffer)};
    uint8_t handle[IR_HANDLE_BYTES];
    struct ir_cause why;

    require(!ir_listen(end->device, end, handle, &end->idle, &why) &&
                !ir_register(end->comm, &extent, &end->memory, &why),
            "%s", why.text);
}

void job_start(struct tiny_job *job)
{
    uint8_t handle[IR_HANDLE_BYTES];
    struct ir_listener *listener = NULL;
    struct ir_cause why;

    open_engine(job);
    require(!ir_listen(job->receiver.device, job, handle, &listener, &why), "%s", why.text);
    while (!job->sender.comm) {
        require(ir_connect(job->sender.device, job, handle, &job->sender.comm, &why) <= IR_AGAIN,
                "%s", why.text);
        if (!job->receiver.comm) {
            require(ir_accept(listener, &job->receiver.comm, &why) <= IR_AGAIN, "%s", why.text);
            if (job->receiver.comm)
                prepare(&job->receiver);
        }
        job_turn(job);
    }
    prepare(&job->sender);
}

void job_stop(struct tiny_job *job)
{
    ir_engine_close(job->engine);
}

static void drive(struct job_end *end)
{
    struct ir_comm *comm;
    struct ir_cause why;

    require(!end->idle || ir_accept(end->idle, &comm, &why) == IR_AGAIN, "a stranger was heeded");
}

void job_turn(struct tiny_job *job)
{
    require(seam_has_time(), "the test hangs");
    drive(&job->sender);
    drive(&job->receiver);
    fabric->ops->pause(fabric, 50 * IR_US);
}

static struct ir_span span_of(struct job_end *end, size_t size)
{
    return (struct ir_span){.data = end->buffer, .size = size, .memory = end->memory};
}

void job_post_receive(struct tiny_job *job)
{
    struct ir_span span = span_of(&job->receiver, JOB_MESSAGE_MAX);
    struct ir_cause why;

    require(!ir_receive(job->receiver.comm, &span, 1, &job->receiver.request, &why), "%s",
            why.text);
}

ir_status job_test(struct job_end *end)
{
    struct ir_cause why;
    ir_status status = end->request ? ir_test(end->request, NULL, &why) : IR_OK;

    require(status <= IR_AGAIN, "%s", why.text);
    if (!status)
        end->request = NULL;
    return status;
}

void job_send(struct tiny_job *job, size_t size, unsigned char value)
{
    struct ir_span span = span_of(&job->sender, size);
    struct ir_cause why;

    memset(span.data, value, size);
    require(!ir_send(job->sender.comm, &span, &job->sender.request, &why), "%s", why.text);
    while (job->sender.request || job->receiver.request) {
        job_test(&job->sender);
        job_test(&job->receiver);
        job_turn(job);
    }
    require(is_all(job->receiver.buffer, size, value), "a message is not intact");
}
