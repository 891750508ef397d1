/* SPDX-License-Identifier: Apache-2.0 */
/* The life of a port on EFA: opening, addresses, errors, full queues and closing. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/fabric/ofi/backend.h" /* before seam.h, whose `fabric` it would shadow */

#include "conformance/unit/efa.h"
#include "simfabric/sim.h"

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

void add_efa_port_tests(TCase *tests)
{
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
    tcase_add_loop_test(tests, first_two_ports_of_a_domain_may_open_at_once, ON_EFA, EFA_BACKENDS);
    tcase_add_test(tests, fence_waits_for_a_slow_close_on_an_older_libfabric);
    tcase_add_loop_test(tests, writes_wait_for_a_target_that_does_not_poll, ON_EFA, ON_EFA_RDM + 1);
    tcase_add_test(tests, process_may_fork_on_an_old_kernel);
}
