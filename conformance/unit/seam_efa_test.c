/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The libfabric back end on the simulated EFA provider, in real time. All groups but "oldest" need
 * libfabric 2.5 or later at run time.
 */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/fabric/ofi/backend.h" /* before seam.h, whose `fabric` it would shadow */

#include "conformance/bench/bare.h"
#include "conformance/program.h"
#include "conformance/unit/seam.h"
#include "plugin/fabric/ofi/ofi.h"
#include "simfabric/gpu.h"
#include "simfabric/sim.h"

enum {
    TIMEOUT_SECONDS = 120,
    PAGE = 4096,
    MESSAGE = 100000,
};

struct pair {
    struct end out, in;
    struct ir_rma rma;
};

static void pair_open(struct pair *pair, size_t size)
{
    end_open(&pair->out, IR_OUT, size);
    end_open(&pair->in, IR_IN, size);
    fill_pattern(pair->out.buffer, size);
    end_insert(&pair->in, &pair->out);
    pair->rma = rma_between(&pair->out, end_insert(&pair->out, &pair->in), &pair->in, 0);
}

static void pair_post(struct pair *pair)
{
    struct ir_cause why;

    for (ir_status status; (status = fabric->ops->write(pair->out.port, &pair->rma, &why));) {
        require(status == IR_AGAIN, "%s", why.text);
        seam_turn(&pair->out, &pair->in);
    }
}

static void pair_write(struct pair *pair)
{
    pair_post(pair);
    while (!pair->in.events[IR_EVENT_LANDED] || !pair->out.events[IR_EVENT_RELEASED]) {
        require(!pair->out.events[IR_EVENT_FAILED], "%s", pair->out.last.error);
        seam_turn(&pair->out, &pair->in);
    }
}

static void pair_close(struct pair *pair)
{
    end_free(&pair->out);
    end_free(&pair->in);
    seam_close();
}

static void send_packet(struct end *from, struct ir_peer *peer, struct end *to)
{
    struct ir_cause why;

    fill_pattern(from->buffer, from->size);
    for (ir_status status;
         (status = fabric->ops->send(from->port, peer, from->buffer, from->size, &why));) {
        require(status == IR_AGAIN, "%s", why.text);
        seam_turn(from, to);
    }
}

static void deliver_packet(struct end *from, struct ir_peer *peer, struct end *to)
{
    for (unsigned before = to->events[IR_EVENT_PACKET]; to->events[IR_EVENT_PACKET] == before;) {
        send_packet(from, peer, to);
        seam_idle(from, to, 10);
    }
    ck_assert(has_pattern(to->buffer, from->size));
}

enum trait {
    GPU = 1 << 0,
    WHOLE = 1 << 1,
    EMULATED = 1 << 2,
};

static const struct installation {
    enum backend backend;
    unsigned traits;
    char *variable;
    const char *protocol;
    const char *said; /* in the log, or as the reason why GPU memory is off */
} installations[] = {
    {ON_EFA_P4D, EMULATED, "SIM_EFA_RELEASE=1.17", "efa-rdm", "which needs libfabric 1.21"},
    {ON_EFA, EMULATED, "SIM_EFA_RELEASE=1.17", "efa-rdm", "which needs libfabric 2.5"},
#define OLDEST 2
    {ON_EFA, GPU | WHOLE, NULL, "efa-direct", "is assumed to stop late writes"},
    {ON_EFA_RDM, GPU | WHOLE, NULL, "efa-rdm", ""},
    {ON_EFA_P4D, GPU | EMULATED, NULL, "efa-rdm", "builds writes from sends and reads"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=1.18", "efa-rdm", "which needs libfabric 1.21"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=1.22", "efa-rdm", "which needs libfabric 2.5"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=2.1", "efa-rdm", "which needs libfabric 2.5"},
    {ON_EFA_P4D, GPU | EMULATED, "SIM_EFA_RELEASE=2.1", "efa-rdm", "builds writes"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=2.4", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=efa-direct", "efa-rdm", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=unsolicited", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=nic", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=provider-keys,long-keys", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=virtual-addresses", "efa-direct", ""},
    {ON_EFA, WHOLE, "SIM_EFA_LACKS=cuda", "efa-direct", "built without CUDA"},
    {ON_EFA, WHOLE, "SIM_EFA_LACKS=p2p", "efa-direct", "cannot reach one"},
    {ON_EFA_RDM, WHOLE, "SIM_EFA_LACKS=p2p", "efa-rdm", "refuses FI_OPT_CUDA_API_PERMITTED"},
    {ON_EFA_RDM, EMULATED, "FI_EFA_USE_DEVICE_RDMA=0", "efa-rdm", "does no RDMA reads"},
    {ON_EFA, WHOLE, "SIM_EFA_REFUSES=cuda-api", "efa-direct", "1.18: GPUDirect is off"},
    {ON_EFA, GPU, "SIM_EFA_REFUSES=write-128", "efa-direct", "128_BYTES, which needs"},
    {ON_EFA_RDM, GPU | WHOLE, "SIM_EFA_REFUSES=unsolicited", "efa-rdm", "only its size guards"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_REFUSES=max-msg-size", "efa-direct", ""},
    {ON_EFA_RDM, GPU | WHOLE, "SIM_EFA_REFUSES=shared-memory", "efa-rdm", "needs libfabric 1.21"},
    {ON_EFA_RDM, GPU | EMULATED, "SIM_EFA_REFUSES=emulated-write", "efa-rdm", "builds writes"},
    {ON_EFA_RDM, WHOLE, "SIM_EFA_REFUSES=emulated-read", "efa-rdm", "does no RDMA reads"},
};

START_TEST(each_installation_works_and_says_what_it_lacks)
{
    const struct installation *row = &installations[_i];
    struct end a, b;
    struct pair pair;

    if (row->variable)
        putenv(row->variable);
    seam_open(row->backend);
    const struct ir_fabric_caps *caps = &fabric->caps;
    ck_assert_str_eq(caps->protocol, row->protocol);
    ck_assert_uint_eq(caps->gpu_memory * GPU | caps->whole_lines * WHOLE |
                          caps->emulated_writes * EMULATED,
                      row->traits);
    ck_assert(caps->aws_nics && caps->gpu_memory == !caps->no_gpu_memory);
    ck_assert_msg(strstr(seam_log, row->said) ||
                      (caps->no_gpu_memory && strstr(caps->no_gpu_memory, row->said)),
                  "the log has only: %.1000s", seam_log);

    end_open(&a, IR_CONTROL, caps->max_packet);
    end_open(&b, IR_CONTROL, caps->max_packet);
    deliver_packet(&a, end_insert(&a, &b), &b);
    end_free(&a);
    end_free(&b);
    pair_open(&pair, MESSAGE);
    pair_write(&pair);
    ck_assert(has_pattern(pair.in.buffer, MESSAGE));
    pair_close(&pair);
}
END_TEST

START_TEST(asking_for_efa_direct_on_p4d_names_what_there_is)
{
    struct ir_fabric *other;
    struct ir_cause why;

    seam_open(ON_EFA_P4D);
    ck_assert_int_eq(ir_ofi_open("efa-direct", &(struct ir_log){0}, &other, &why), IR_INVALID);
    ck_assert_msg(strstr(why.text, "efa-rdm"), "%s", why.text);
    seam_close();
}
END_TEST

static struct ir_extent gpu_extent(char *allocation, size_t offset, size_t length)
{
    return (struct ir_extent){.base = allocation + offset,
                              .length = length,
                              .on_gpu = true,
                              .has_dmabuf = true,
                              .dmabuf =
                                  sim_gpu_export(allocation, ir_round_up(offset + length, PAGE)),
                              .offset = offset};
}

static struct ir_region *register_on(struct end *end, const struct ir_extent *extent)
{
    struct ir_region *region = NULL;
    struct ir_cause why;

    require(!fabric->ops->register_memory(end->port, extent, &region, &why), "%s", why.text);
    return region;
}

static void flush_through_own_address(const struct ir_extent *extent)
{
    struct ir_cause why;
    struct end control;

    end_open(&control, IR_CONTROL, sizeof(uint64_t));
    const struct ir_region *word = register_on(&control, extent);
    struct ir_rma rma = rma_between(&control, end_insert(&control, &control), &control, 0);
    rma.remote = word->base;
    rma.key = word->key;
    while (fabric->ops->read(control.port, &rma, &why))
        seam_turn(&control, &control);
    while (!control.events[IR_EVENT_RELEASED]) {
        require(!control.events[IR_EVENT_FAILED], "%s", control.last.error);
        seam_turn(&control, &control);
    }
    ck_assert(has_pattern(control.buffer, control.size));
    end_free(&control);
}

static const struct {
    enum backend backend;
    bool by_dmabuf;
    size_t offset;
    char *variable;
} gpu_rows[] = {
    {ON_EFA, true, 0, NULL},
    {ON_EFA, true, PAGE, "SIM_EFA_LACKS=peermem"},
    {ON_EFA, true, (1 << 20) + 24, NULL},
    {ON_EFA_RDM, true, PAGE, NULL},
    {ON_EFA_P4D, true, PAGE, NULL},
    {ON_EFA, false, PAGE, "SIM_EFA_LACKS=dmabuf"},
    {ON_EFA_P4D, false, PAGE, "SIM_EFA_RELEASE=1.18"},
};

START_TEST(gpu_memory_takes_a_write_at_its_offset_and_is_flushed)
{
    size_t offset = gpu_rows[_i].offset, size = ir_round_up(offset + MESSAGE, PAGE);
    struct pair pair;

    if (gpu_rows[_i].variable)
        putenv(gpu_rows[_i].variable);
    seam_open(gpu_rows[_i].backend);
    pair_open(&pair, MESSAGE);
    char *allocation = sim_gpu_allocate(0, size);
    struct ir_extent extent = gpu_extent(allocation, offset, MESSAGE);
    const struct ir_region *region = register_on(&pair.in, &extent);
    ck_assert(region->by_dmabuf == gpu_rows[_i].by_dmabuf);
    int kept = dup(extent.dmabuf);
    char *other = sim_gpu_allocate(0, size);
    ck_assert_int_eq(dup2(sim_gpu_export(other, size), extent.dmabuf), extent.dmabuf);
    pair.rma.remote = region->base;
    pair.rma.key = region->key;
    pair_write(&pair);
    extent.dmabuf = kept;
    flush_through_own_address(&extent);

    sim_gpu_copy(pair.in.buffer, extent.base, MESSAGE);
    ck_assert(has_pattern(pair.in.buffer, MESSAGE));
    ck_assert(is_all(sim_gpu_landed(allocation), offset, 0));
    ck_assert(is_all(sim_gpu_landed(other), size, 0));
    pair_close(&pair);
}
END_TEST

START_TEST(gpu_memory_that_is_refused_says_why)
{
    struct ir_region *region;
    struct ir_cause why;
    struct end in;

    setenv("SIM_EFA_LACKS", _i ? "cuda" : "dmabuf,peermem", 1);
    seam_open(ON_EFA);
    end_open(&in, IR_IN, 1);
    struct ir_extent extent = gpu_extent(sim_gpu_allocate(0, PAGE), 0, PAGE);
    ck_assert(fabric->ops->register_memory(in.port, &extent, &region, &why));
    ck_assert_msg(_i ? strstr(why.text, "without CUDA") != NULL
                     : strstr(why.text, "as a dmabuf: ") && strstr(why.text, "as peer memory: "),
                  "%s", why.text);
    end_free(&in);
    seam_close();
}
END_TEST

START_TEST(send_to_a_peer_that_never_answers_names_the_security_group)
{
    struct end a, b;

    seam_open(_i);
    sim_profile()->longest_try = 10 * IR_MS;
    end_open(&a, IR_CONTROL, 100);
    seam_nic++;
    end_open(&b, IR_CONTROL, 100);
    sim_cut_nic(0, seam_nic, true);
    struct ir_peer *peer = end_insert(&a, &b);
    send_packet(&a, peer, &b);
    while (!peer->error)
        seam_turn(&a, &b);
    ck_assert_msg(strstr(peer->error, "security group"), "%s", peer->error);

    sim_cut_nic(0, seam_nic, false);
    for (; peer->error; seam_idle(&a, &b, 10))
        send_packet(&a, peer, &b);
    ck_assert(!a.port->health);
    end_free(&a);
    end_free(&b);
    seam_close();
}
END_TEST

START_TEST(write_to_a_closed_port_says_so)
{
    struct pair pair;

    seam_open(ON_EFA);
    pair_open(&pair, MESSAGE);
    end_close(&pair.in);
    pair_post(&pair);
    while (!pair.out.events[IR_EVENT_FAILED])
        seam_turn(&pair.out, &pair.in);
    ck_assert_msg(strstr(pair.out.last.error, "endpoint is closed"), "%s", pair.out.last.error);
    pair_close(&pair);
}
END_TEST

START_TEST(endpoint_that_dies_is_reported_broken)
{
    struct end end;

    seam_open(_i);
    end_open(&end, IR_CONTROL, 1);
    sim_wear_ports(0, IR_CONTROL, IR_PORT_BROKEN);
    while (end.port->health != IR_PORT_BROKEN)
        seam_turn(&end, &end);
    ck_assert_msg(strstr(seam_log, "will be replaced: EFA error 2"), "%.1000s", seam_log);
    end_free(&end);
    seam_close();
}
END_TEST

START_TEST(address_that_is_removed_and_inserted_again_is_still_heard)
{
    struct end a, b;

    seam_open(_i);
    end_open(&a, IR_CONTROL, 100);
    end_open(&b, IR_CONTROL, 100);
    for (int round = 0; round < 3; round++) {
        struct ir_peer *peer = end_insert(&a, &b);
        deliver_packet(&a, peer, &b);
        seam_idle(&a, &b, 100);
        fabric->ops->remove_address(a.port, peer);
    }
    ck_assert_msg(!strstr(seam_log, "EFA error"), "%.1000s", seam_log);
    end_free(&a);
    end_free(&b);
    seam_close();
}
END_TEST

START_TEST(target_that_is_removed_and_inserted_again_still_takes_writes)
{
    struct pair pair;

    seam_open(_i);
    pair_open(&pair, MESSAGE);
    pair_write(&pair);
    fabric->ops->remove_address(pair.out.port, pair.rma.peer);
    pair.rma.peer = end_insert(&pair.out, &pair.in);
    pair.in.events[IR_EVENT_LANDED] = 0;
    pair_write(&pair);
    pair_close(&pair);
}
END_TEST

/* As after a fence, when the old address waits for its last writes to fail. */
START_TEST(address_may_be_removed_after_its_queue_pair_has_a_successor)
{
    struct pair pair;

    setenv("SIM_EFA_RELEASE", "2.5", 1);
    seam_open(_i);
    pair_open(&pair, MESSAGE);
    struct ir_peer *old = pair.rma.peer;
    end_free(&pair.in);
    end_open(&pair.in, IR_IN, MESSAGE);
    end_insert(&pair.in, &pair.out);
    pair.rma = rma_between(&pair.out, end_insert(&pair.out, &pair.in), &pair.in, 0);
    fabric->ops->remove_address(pair.out.port, old);
    pair_write(&pair);
    fabric->ops->remove_address(pair.out.port, pair.rma.peer);
    pair_close(&pair);
}
END_TEST

START_TEST(address_that_the_nic_refuses_names_the_availability_zone)
{
    struct ir_peer *peer;
    struct ir_cause why;
    struct end end;

    seam_open(ON_EFA);
    end_open(&end, IR_CONTROL, 1);
    const struct ir_address nowhere = {.length = end.port->address.length};
    ck_assert(fabric->ops->insert_address(end.port, &nowhere, &peer, &why));
    ck_assert_msg(strstr(why.text, "availability zone"), "%s", why.text);
    end_free(&end);
    seam_close();
}
END_TEST

/* Returns a write from the pair's out port to a port that has closed. */
static struct ir_rma doomed_write(struct pair *pair)
{
    struct end gone;

    end_open(&gone, IR_IN, pair->out.size);
    struct ir_rma rma = rma_between(&pair->out, end_insert(&pair->out, &gone), &gone, 0);
    end_free(&gone);
    return rma;
}

static void post_without_polling(struct end *out, const struct ir_rma *rma)
{
    struct ir_cause why;

    for (ir_status status; (status = fabric->ops->write(out->port, rma, &why));)
        require(status == IR_AGAIN && seam_has_time(), "a write was not taken");
}

static void let_the_nic_finish(void)
{
    fabric->ops->pause(fabric, 50 * IR_MS);
}

START_TEST(port_may_close_with_an_error_behind_its_last_completion)
{
    struct pair pair;

    setenv("SIM_EFA_RELEASE", "2.4", 1);
    seam_open(ON_EFA);
    pair_open(&pair, 8);
    const struct ir_rma doomed = doomed_write(&pair);
    post_without_polling(&pair.out, &pair.rma);
    let_the_nic_finish();
    post_without_polling(&pair.out, &doomed);
    let_the_nic_finish();
    end_poll(&pair.out);
    ck_assert(pair.out.events[IR_EVENT_RELEASED] && !pair.out.events[IR_EVENT_FAILED]);
    pair_close(&pair);
}
END_TEST

START_TEST(failed_write_that_ends_again_does_not_end_the_next)
{
    struct pair pair;

    setenv("SIM_EFA_RELEASE", _i ? "2.6" : "1.22", 1);
    seam_open(ON_EFA_P4D);
    pair_open(&pair, MESSAGE);
    const struct ir_rma doomed = doomed_write(&pair);
    post_without_polling(&pair.out, &doomed);
    while (!pair.out.events[IR_EVENT_FAILED])
        seam_turn(&pair.out, &pair.out);

    post_without_polling(&pair.out, &pair.rma);
    seam_idle(&pair.out, &pair.out, 100); /* it cannot end, as its target does not poll */
    ck_assert(pair.out.events[IR_EVENT_FAILED] == 1 && !pair.out.events[IR_EVENT_RELEASED]);
    while (!pair.in.events[IR_EVENT_LANDED] || !pair.out.events[IR_EVENT_RELEASED])
        seam_turn(&pair.out, &pair.in);
    ck_assert(has_pattern(pair.in.buffer, MESSAGE));
    pair_close(&pair);
}
END_TEST

/* The provider gives each error a text, and answers a quarter of the calls with "try again". */
START_TEST(each_of_many_queued_errors_is_reported_once)
{
    enum {
        ERRORS = 64
    };
    unsigned char reports[ERRORS] = {0};
    struct ir_event events[ERRORS];
    struct pair pair;

    seam_open(_i);
    pair_open(&pair, 8);
    struct ir_rma doomed = doomed_write(&pair);
    for (size_t i = 0; i < ERRORS; i++) {
        doomed.context = &reports[i];
        post_without_polling(&pair.out, &doomed);
    }
    let_the_nic_finish();
    for (size_t total = 0, quiet = 0; total < ERRORS || quiet++ < 100;) {
        size_t count = fabric->ops->poll(pair.out.port, events, ERRORS);
        for (size_t i = 0; i < count; i++, total++) {
            ck_assert(events[i].kind == IR_EVENT_FAILED && strstr(events[i].error, "EFA error 9"));
            ++*(unsigned char *)events[i].context;
        }
        require(seam_has_time(), "only %zu errors came", total);
    }
    ck_assert(is_all(reports, ERRORS, 1));
    pair_close(&pair);
}
END_TEST

/* In a world of the test's own, a violation is kept and does not abort. */
static struct ofi_port *open_for_misuse(struct end *end)
{
    ck_assert(sim_start("efa", 1, 1, 1));
    sim_suit_efa();
    sim_profile()->again = 0;
    seam_open(ON_EFA);
    end_open(end, IR_CONTROL, 1);
    return ofi_port(end->port);
}

static void expect_violation(struct end *end, const char *words)
{
    const char *violation = sim_violation();

    require(violation && strstr(violation, words), "the provider did not say '%s'", words);
    end_free(end);
    seam_close();
    sim_stop();
}

START_TEST(provider_rejects_an_error_entry_that_is_used_again_uncleared)
{
    struct ofi_cq_error entry = {0};
    struct fi_cq_data_entry completion;
    struct end end;
    struct ofi_port *port = open_for_misuse(&end);

    sim_wear_ports(0, IR_CONTROL, IR_PORT_BROKEN);
    do
        ck_assert_int_eq(fi_cq_read(port->cq, &completion, 1), -FI_EAVAIL);
    while (fi_cq_readerr(port->cq, &entry.known, 0) == -FI_EAGAIN);
    ck_assert(entry.known.err_data_size && !sim_violation());
    fi_cq_readerr(port->cq, &entry.known, 0);
    expect_violation(&end, "had not cleared");
}
END_TEST

START_TEST(provider_owns_a_context_until_its_completion_is_read)
{
    static const char *const misuses[] = {"still in use", "no context", "changed a context"};
    struct end end;
    struct ofi_port *port = open_for_misuse(&end);
    struct ofi_op *posted = TAILQ_FIRST(&port->receives.waiting);

    ck_assert(port->info->mode & FI_CONTEXT2);
    ck_assert(is_all((unsigned char *)&posted->scratch, sizeof(posted->scratch), 0xef));
    if (_i < 2) {
        fi_recv(port->ep, posted->packet, 1, posted->descriptor, FI_ADDR_UNSPEC,
                _i ? NULL : posted);
    } else {
        posted->scratch.internal[IR_COUNT(posted->scratch.internal) - 1] = NULL;
        sim_wear_ports(0, IR_CONTROL, IR_PORT_BROKEN);
        seam_idle(&end, &end, 100);
    }
    expect_violation(&end, misuses[_i]);
}
END_TEST

/* Devices that have a NIC in common share its domain, and no lock. The rival stops halfway. */
START_TEST(first_two_ports_of_a_domain_may_open_at_once)
{
    struct ir_cause why;
    struct end end;

    seam_open(_i);
    struct ofi_fabric *owner = ofi_fabric(fabric);
    struct ofi_port rival = {
        .owner = owner, .role = IR_OUT, .info = owner->library.dupinfo(owner->infos)};
    ir_efa_narrow(&rival);
    require(!ir_ofi_join_domain(&rival, &why), "%s", why.text);
    ck_assert(!fi_cq_open(rival.domain->fid, &(struct fi_cq_attr){0}, &rival.cq, NULL));

    end_open(&end, IR_OUT, 1);
    ck_assert_ptr_eq(ofi_port(end.port)->domain, rival.domain);
    end_free(&end);
    fi_close(&rival.cq->fid);
    ir_ofi_leave_domain(owner, rival.domain);
    owner->library.freeinfo(rival.info);
    seam_close();
}
END_TEST

static struct {
    struct fi_ops ops;
    int (*close)(struct fid *fid);
    atomic_bool done;
} slow_endpoint;

static int close_slowly(struct fid *fid)
{
    usleep(200 * 1000);
    int result = slow_endpoint.close(fid);
    slow_endpoint.done = true;
    return result;
}

static uint32_t version_2_2(void)
{
    return FI_VERSION(2, 2);
}

/* There efa_rdm_ep_wait_send goes on placing the packets of emulated writes until it returns. */
START_TEST(fence_waits_for_a_slow_close_on_an_older_libfabric)
{
    struct end in;

    seam_open(ON_EFA_P4D);
    ofi_fabric(fabric)->library.version = version_2_2;
    end_open(&in, IR_IN, 1);
    struct fid *endpoint = &ofi_port(in.port)->ep->fid;
    slow_endpoint.ops = *endpoint->ops;
    slow_endpoint.close = endpoint->ops->close;
    slow_endpoint.ops.close = close_slowly;
    endpoint->ops = &slow_endpoint.ops;
    end_free(&in);
    ck_assert(slow_endpoint.done);
    seam_close();
}
END_TEST

/* The provider takes an overrun queue for a violation. */
START_TEST(writes_wait_for_a_target_that_does_not_poll)
{
    enum {
        WRITES = 12000,
        PATIENT_TURNS = 200,
    };
    static char contexts[WRITES];
    struct ir_cause why;
    struct pair pair;
    unsigned posted = 1;

    setenv("SIM_EFA_MAX_CQ", "12288", 1);
    seam_open(_i);
    pair_open(&pair, 8);
    pair_write(&pair);
    for (unsigned refusals = 0; pair.in.events[IR_EVENT_LANDED] < WRITES;) {
        pair.rma.context = &contexts[posted % WRITES];
        if (posted < WRITES && !fabric->ops->write(pair.out.port, &pair.rma, &why)) {
            posted++;
            continue;
        }
        end_poll(&pair.out);
        if (refusals++ > PATIENT_TURNS + posted)
            end_poll(&pair.in);
        require(!pair.out.events[IR_EVENT_FAILED] && seam_has_time(), "a write was lost");
    }
    pair_close(&pair);
}
END_TEST

START_TEST(process_may_fork_on_an_old_kernel)
{
    struct pair pair;
    int status = -1;

    setenv("SIM_EFA_LACKS", "fork", 1);
    seam_open(ON_EFA);
    pair_open(&pair, MESSAGE);
    pid_t child = fork();
    if (!child)
        _exit(0);
    ck_assert(waitpid(child, &status, 0) == child && !status);
    ck_assert_pstr_eq(getenv("FI_EFA_FORK_SAFE"), NULL);
    pair_write(&pair);
    pair_close(&pair);
}
END_TEST

static void carry_bare(struct path *const paths[DIRECTIONS], const struct buffers *buffers)
{
    void *requests[DIRECTIONS] = {NULL};
    bool done[DIRECTIONS] = {false};
    struct ir_cause why;
    size_t size;

    for (enum direction way = SENDING; !done[SENDING] || !done[RECEIVING]; way = !way) {
        struct path *path = paths[way];
        ir_status status = requests[way] ? path->test(path, requests[way], &done[way], &size, &why)
                                         : path->post(path, way, buffers->base[way], buffers->bytes,
                                                      &requests[way], &why);
        require(!status, "%s", why.text);
        require(seam_has_time(), "the message never came");
    }
}

START_TEST(benchmarks_baseline_carries_a_message)
{
    static unsigned char bytes[DIRECTIONS][SLOT_BYTES];
    const struct buffers buffers = {{(char *)bytes[SENDING], (char *)bytes[RECEIVING]}, SLOT_BYTES};
    struct bare_path *ends[DIRECTIONS];
    struct bare_card cards[DIRECTIONS];
    const struct ir_nic *nics;
    struct ir_cause why;

    setenv("IRONRAIL_PROVIDER", _i == ON_EFA ? "" : "EFA-direct", 1);
    seam_open(_i);
    fabric->ops->list_nics(fabric, &nics);
    for (int way = 0; way < DIRECTIONS; way++)
        require(!bare_open(nics[way].name, &buffers, &ends[way], &cards[way], &why), "%s",
                why.text);
    for (int way = 0; way < DIRECTIONS; way++)
        require(!bare_connect(ends[way], &cards[!way], &why), "%s", why.text);
    fill_pattern(bytes[SENDING], SLOT_BYTES);
    carry_bare((struct path *[]){bare_as_path(ends[SENDING]), bare_as_path(ends[RECEIVING])},
               &buffers);
    ck_assert(has_pattern(bytes[RECEIVING], SLOT_BYTES));
    bare_close(ends[SENDING]);
    bare_close(ends[RECEIVING]);
    seam_close();
}
END_TEST

static void add_oldest_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_installation_works_and_says_what_it_lacks, 0, OLDEST);
}

static void add_efa_seam_tests(TCase *tests)
{
    add_seam_tests_on(tests, ON_EFA, EFA_BACKENDS);
}

static void add_efa_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_installation_works_and_says_what_it_lacks, OLDEST,
                        IR_COUNT(installations));
    tcase_add_test(tests, asking_for_efa_direct_on_p4d_names_what_there_is);
    tcase_add_loop_test(tests, gpu_memory_takes_a_write_at_its_offset_and_is_flushed, 0,
                        IR_COUNT(gpu_rows));
    tcase_add_loop_test(tests, gpu_memory_that_is_refused_says_why, 0, 2);
    tcase_add_loop_test(tests, send_to_a_peer_that_never_answers_names_the_security_group, ON_EFA,
                        EFA_BACKENDS);
    tcase_add_test(tests, write_to_a_closed_port_says_so);
    tcase_add_loop_test(tests, endpoint_that_dies_is_reported_broken, ON_EFA, EFA_BACKENDS);
    tcase_add_loop_test(tests, address_that_is_removed_and_inserted_again_is_still_heard, ON_EFA,
                        EFA_BACKENDS);
    tcase_add_loop_test(tests, target_that_is_removed_and_inserted_again_still_takes_writes, ON_EFA,
                        EFA_BACKENDS);
    tcase_add_loop_test(tests, address_may_be_removed_after_its_queue_pair_has_a_successor, ON_EFA,
                        EFA_BACKENDS);
    tcase_add_test(tests, address_that_the_nic_refuses_names_the_availability_zone);
    tcase_add_test(tests, port_may_close_with_an_error_behind_its_last_completion);
    tcase_add_loop_test(tests, failed_write_that_ends_again_does_not_end_the_next, 0, 2);
    tcase_add_loop_test(tests, each_of_many_queued_errors_is_reported_once, ON_EFA, EFA_BACKENDS);
    tcase_add_test(tests, provider_rejects_an_error_entry_that_is_used_again_uncleared);
    tcase_add_loop_test(tests, provider_owns_a_context_until_its_completion_is_read, 0, 3);
    tcase_add_loop_test(tests, first_two_ports_of_a_domain_may_open_at_once, ON_EFA, EFA_BACKENDS);
    tcase_add_test(tests, fence_waits_for_a_slow_close_on_an_older_libfabric);
    tcase_add_loop_test(tests, writes_wait_for_a_target_that_does_not_poll, ON_EFA, ON_EFA_RDM + 1);
    tcase_add_test(tests, process_may_fork_on_an_old_kernel);
    tcase_add_loop_test(tests, benchmarks_baseline_carries_a_message, ON_EFA, EFA_BACKENDS);
}

int main(void)
{
    static const struct test_group groups[] = {
        {"oldest", add_oldest_tests},
        {"seam", add_efa_seam_tests},
        {"efa", add_efa_tests},
    };

    unsetenv("FI_PROVIDER");
    return run_test_groups("efa", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
