/* SPDX-License-Identifier: Apache-2.0 */
/* The simulated EFA provider must object when its rules are broken. */
#include "plugin/fabric/ofi/backend.h" /* before seam.h, whose `fabric` it would shadow */

#include "conformance/unit/efa.h"
#include "simfabric/sim.h"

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
    struct ofi_op *posted;
    struct ir_cause why;

    ck_assert_int_eq(ir_ofi_take_packet(port, &posted, &why), IR_OK);
    TAILQ_INSERT_TAIL(&port->receives.unposted, posted, in_queue);
    ck_assert(ir_ofi_repost_receives(port));
    ck_assert(port->info->mode & FI_CONTEXT2);
    ck_assert(is_all((unsigned char *)&posted->scratch, sizeof(posted->scratch), 0xef));
    if (_i < 2) {
        fi_recv(port->ep, posted->packet, 1, posted->descriptor, FI_ADDR_UNSPEC,
                _i ? NULL : posted);
    } else {
        posted->scratch.internal[IR_COUNT(posted->scratch.internal) - 1] = NULL;
        sim_wear_ports(0, IR_CONTROL, IR_PORT_BROKEN);
        seam_idle(&end, &end, 1000);
    }
    expect_violation(&end, misuses[_i]);
}
END_TEST

void add_efa_misuse_tests(TCase *tests)
{
    tcase_add_test(tests, provider_rejects_an_error_entry_that_is_used_again_uncleared);
    tcase_add_loop_test(tests, provider_owns_a_context_until_its_completion_is_read, 0, 3);
}
