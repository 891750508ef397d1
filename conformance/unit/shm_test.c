/* SPDX-License-Identifier: Apache-2.0 */
/* The ways in which libfabric's shm provider hangs or crashes a process, unless it is guarded. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/unit/seam.h"
#include "plugin/fabric/ofi/shm.h"

/* What a child process offers its parent. */
struct offer {
    struct ir_address address;
    struct ir_region region;
    _Atomic bool ready;
};

static struct offer *share_offer(void)
{
    void *page =
        mmap(NULL, sizeof(struct offer), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    require(page != MAP_FAILED, "cannot share memory");
    return page;
}

static void die_at_once(int signal)
{
    (void)signal;
    raise(SIGKILL);
}

/* Its buffer faults, so it dies in the middle of placing a write, holding the provider's lock. */
static void be_a_doomed_target(struct offer *offer)
{
    struct end in;
    struct ir_cause why;
    void *trap = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    seam_open(ON_SHM);
    end_open(&in, IR_IN, 1);
    require(!fabric->ops->register_memory(
                in.port, &(struct ir_extent){.base = trap, .length = 4096}, &in.region, &why),
            "%s", why.text);
    signal(SIGSEGV, die_at_once);
    offer->address = in.port->address;
    offer->region = *in.region;
    offer->ready = true;
    for (;;)
        seam_turn(&in, &in);
}

START_TEST(target_killed_while_placing_a_write_hangs_no_sender)
{
    struct offer *offer = share_offer();
    struct ir_cause why;
    struct end out;
    int status = 0;
    pid_t child = fork();

    if (!child)
        be_a_doomed_target(offer);
    seam_open(ON_SHM);
    end_open(&out, IR_OUT, 1000);
    while (!offer->ready)
        seam_turn(&out, &out);
    struct ir_rma rma = rma_between(&out, NULL, &(struct end){.region = &offer->region}, 0);
    ck_assert(!fabric->ops->insert_address(out.port, &offer->address, &rma.peer, &why));
    while (!waitpid(child, &status, WNOHANG)) {
        fabric->ops->write(out.port, &rma, &why);
        seam_turn(&out, &out);
    }
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    ck_assert_int_eq(fabric->ops->write(out.port, &rma, &why), IR_AGAIN);
    end_free(&out);
    seam_close();
}
END_TEST

/* Tries one packet, which on shm starts with an introduction, and leaves before any answer. */
static void knock_and_leave(const struct ir_address *address)
{
    struct end caller;
    struct ir_peer *peer;
    struct ir_cause why;

    end_open(&caller, IR_CONTROL, 8);
    require(!fabric->ops->insert_address(caller.port, address, &peer, &why), "%s", why.text);
    fabric->ops->send(caller.port, peer, caller.buffer, caller.size, &why);
    end_free(&caller);
}

START_TEST(caller_that_is_gone_before_the_first_poll_crashes_nobody)
{
    struct end listener;
    int status = 1;

    seam_open(ON_SHM);
    end_open(&listener, IR_CONTROL, 8);
    pid_t child = fork();
    if (!child) {
        seam_open(ON_SHM);
        knock_and_leave(&listener.port->address);
        seam_close();
        _exit(0);
    }
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    knock_and_leave(&listener.port->address);
    seam_idle(&listener, &listener, 20);
    ck_assert_int_eq(listener.port->health, IR_PORT_SOUND);
    end_free(&listener);
    seam_close();
}
END_TEST

START_TEST(port_that_outlives_its_peers_asks_to_be_replaced_before_it_overflows)
{
    struct end listener, caller;
    struct ir_cause why;
    int served = 0;

    seam_open(ON_SHM);
    end_open(&listener, IR_CONTROL, 8);
    for (; listener.port->health != IR_PORT_BROKEN; served++) {
        require(served < 256, "the provider's table has overflowed");
        require(served < 4 || listener.port->health == IR_PORT_SPENT, "still sound at %d", served);
        end_open(&caller, IR_CONTROL, 8);
        struct ir_peer *peer = end_insert(&caller, &listener);
        while (fabric->ops->send(caller.port, peer, caller.buffer, caller.size, &why))
            seam_turn(&caller, &listener);
        seam_turn(&caller, &listener);
        end_free(&caller);
    }
    ck_assert_int_ge(served, 250);
    ck_assert_uint_eq(listener.events[IR_EVENT_PACKET], served);
    end_free(&listener);
    seam_close();
}
END_TEST

/* On libfabric 2.5 each takes one of the sender's 128 places, until the peer has read it. */
START_TEST(peer_that_never_polls_gets_only_a_share_of_long_packets)
{
    struct end listener, caller;
    struct ir_cause why;
    int taken = 0;

    seam_open(ON_SHM);
    end_open(&listener, IR_CONTROL, 1000);
    end_open(&caller, IR_CONTROL, 1000);
    struct ir_peer *peer = end_insert(&caller, &listener);
    while (fabric->ops->send(caller.port, peer, caller.buffer, caller.size, &why))
        seam_turn(&caller, &listener);
    while (!fabric->ops->send(caller.port, peer, caller.buffer, caller.size, &why))
        taken++;
    ck_assert_int_le(taken, 16);
    end_free(&caller);
    end_free(&listener);
    seam_close();
}
END_TEST

/* A sender stopped in the middle of a post holds its target's guard just as this does. */
START_TEST(port_that_a_stopped_sender_keeps_locked_asks_to_be_replaced)
{
    struct shm_guard *guard = NULL;
    struct shm_name name;
    struct end listener;

    seam_open(ON_SHM);
    end_open(&listener, IR_CONTROL, 8);
    memcpy(&name, listener.port->address.bytes, sizeof(name));
    ck_assert(!ir_shm_map_guard(&name, &guard) && ir_shm_try_guard(guard));
    while (listener.port->health != IR_PORT_BROKEN)
        seam_turn(&listener, &listener);
    end_free(&listener);
    pthread_mutex_unlock(&guard->lock);
    ir_shm_unmap_guard(guard);
    seam_close();
}
END_TEST

void add_shm_tests(TCase *tests)
{
    tcase_add_test(tests, target_killed_while_placing_a_write_hangs_no_sender);
    tcase_add_test(tests, port_that_a_stopped_sender_keeps_locked_asks_to_be_replaced);
    tcase_add_test(tests, peer_that_never_polls_gets_only_a_share_of_long_packets);
    tcase_add_test(tests, caller_that_is_gone_before_the_first_poll_crashes_nobody);
    tcase_add_test(tests, port_that_outlives_its_peers_asks_to_be_replaced_before_it_overflows);
}
