/* SPDX-License-Identifier: Apache-2.0 */
/* The trials that `ironrail check` makes of a provider must fail on one that breaks its word. */
#include "conformance/suite/harness/assumptions.h"
#include "conformance/unit/seam.h"

enum breach {
    NONE,
    WRITES_OUTLIVE_THE_CLOSE,
    SUCCESSOR_INHERITS,
    BYTE_AFTER_COMPLETION,
    COMPLETION_BEFORE_BYTE,
    BREACHES,
};

static enum breach breach;
static const struct ir_fabric_ops *honest;
static struct ir_port *target, *unclosed;
static unsigned char *target_bytes, *straggler;

static ir_status open_port(struct ir_fabric *self, size_t nic, unsigned rail, enum ir_role role,
                           struct ir_port **port, struct ir_cause *why)
{
    ir_status status = honest->open_port(self, nic, rail, role, port, why);

    if (role == IR_IN)
        target = *port;
    return status;
}

static ir_status register_memory(struct ir_port *port, const struct ir_extent *extent,
                                 struct ir_region **region, struct ir_cause *why)
{
    if (port == target)
        target_bytes = extent->base;
    return honest->register_memory(port, extent, region, why);
}

static void close_port(struct ir_port *port)
{
    bool fenceless = breach == WRITES_OUTLIVE_THE_CLOSE || breach == SUCCESSOR_INHERITS;

    if (port == target && fenceless && !unclosed) {
        unclosed = port;
        return;
    }
    if (unclosed)
        honest->close_port(unclosed);
    unclosed = NULL;
    straggler = NULL;
    honest->close_port(port);
}

static size_t poll_port(struct ir_port *port, struct ir_event *events, size_t capacity)
{
    /* On tcp bytes land only in a poll. */
    if (unclosed && (breach == WRITES_OUTLIVE_THE_CLOSE || target != unclosed))
        honest->poll(unclosed, events, capacity);
    if (straggler)
        *straggler = 1;

    size_t count = honest->poll(port, events, capacity);
    if (count && events->kind == IR_EVENT_LANDED) {
        unsigned char *last = target_bytes + (events->data + 1) * events->length - 1;
        if (breach == BYTE_AFTER_COMPLETION)
            straggler = last;
        if (breach == COMPLETION_BEFORE_BYTE)
            *last = 0;
    }
    return count;
}

static bool holds(assumption *trial, struct ir_cause *seen)
{
    return trial(&(struct subject){fabric, &seam_nic, 1}, seen);
}

START_TEST(trial_names_the_promise_that_a_provider_breaks)
{
    static const char *const findings[BREACHES] = {
        [WRITES_OUTLIVE_THE_CLOSE] = "went on landing after their port had closed",
        [SUCCESSOR_INHERITS] = "closed port's address and key has landed",
        [BYTE_AFTER_COMPLETION] = "landed after its completion",
        [COMPLETION_BEFORE_BYTE] = "came before all of its bytes",
    };
    struct ir_cause seen;

    seam_open(ON_TCP);
    struct ir_fabric_ops dishonest = *(honest = fabric->ops);
    dishonest.open_port = open_port;
    dishonest.register_memory = register_memory;
    dishonest.close_port = close_port;
    dishonest.poll = poll_port;
    fabric->ops = &dishonest;
    breach = _i;
    ck_assert(!holds(breach <= SUCCESSOR_INHERITS ? closed_port_receives_nothing
                                                  : no_bytes_follow_a_completion,
                     &seen));
    ck_assert_msg(strstr(seen.text, findings[breach]), "%s", seen.text);
    seam_close();
}
END_TEST

START_TEST(both_assumptions_hold)
{
    struct ir_cause seen;

    seam_open(_i);
    ck_assert_msg(holds(closed_port_receives_nothing, &seen), "%s", seen.text);
    ck_assert_msg(holds(no_bytes_follow_a_completion, &seen), "%s", seen.text);
    seam_close();
}
END_TEST

void add_assumption_tests(TCase *tests)
{
    tcase_add_loop_test(tests, trial_names_the_promise_that_a_provider_breaks, NONE + 1, BREACHES);
    tcase_add_loop_test(tests, both_assumptions_hold, ON_SIM_EFA, ON_SIM_EFA + 1);
}
