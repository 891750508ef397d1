/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The two matchers, joined by two queues that deliver at random speeds. Whatever crosses on the
 * wire, the k-th send with a tag must end up in the k-th buffer with it, and nothing may get stuck.
 */
#include "conformance/unit/unit.h"
#include "plugin/engine/match.h"

enum {
    MESSAGES = 3000
};

struct item {
    struct ir_match match;
    unsigned turn; /* among those with its tag */
    bool filled;
};

struct note {
    enum {
        SMALL,
        WANT,
        GRANT,
        CREDIT
    } kind;
    uint64_t value; /* `from`, 1 or 0, blind_seen, or blind_taken */
    bool blind;
    int item;
};

struct queue {
    struct note notes[3 * MESSAGES];
    int first, end;
};

static struct {
    struct ir_send_matcher sender;
    struct ir_receive_matcher receiver;
    struct item sends[MESSAGES], buffers[MESSAGES], grants[MESSAGES], early[MESSAGES];
    struct queue forth, back;
    struct {
        int send, buffer;
    } writes[MESSAGES];
    int sent, posted, writing, filled, oldest;
    bool asked, granting;
} run;

static void put(struct queue *queue, struct note note)
{
    queue->notes[queue->end++] = note;
}

static int number_of(const struct ir_match *match, const struct item *items)
{
    return (int)(IR_CONTAINER(match, struct item, match) - items);
}

static void fill(int buffer, int send)
{
    require(!run.buffers[buffer].filled, "buffer %d was filled twice", buffer);
    require(run.buffers[buffer].match.tag == run.sends[send].match.tag &&
                run.buffers[buffer].turn == run.sends[send].turn,
            "send %d went into buffer %d", send, buffer);
    run.buffers[buffer].filled = true;
    run.filled++;
}

static void ask(bool wanted)
{
    if (run.asked != wanted)
        put(&run.forth, (struct note){.kind = WANT, .value = wanted});
    run.asked = wanted;
}

static void send_blind(int send)
{
    put(&run.forth, (struct note){SMALL, run.sender.next_index, true, send});
    if (TAILQ_EMPTY(&run.sender.waiting) && !draw_below(4))
        ask(false);
}

static void use_grant(int send, int grant)
{
    if (run.sends[send].match.small) {
        put(&run.forth, (struct note){SMALL, run.grants[grant].match.index, false, send});
        return;
    }
    run.writes[run.writing].send = send;
    run.writes[run.writing++].buffer = grant;
}

static void start_send(void)
{
    int send = run.sent++;
    struct ir_match *grant;

    if (!run.sends[send].match.small)
        ask(true);
    enum ir_verdict verdict = ir_match_send(&run.sender, &run.sends[send].match, &grant);
    if (verdict == IR_MATCH_PAIRED)
        use_grant(send, number_of(grant, run.grants));
    else if (verdict == IR_MATCH_BLIND)
        send_blind(send);
}

static void sender_hears(struct note note)
{
    struct ir_match *send;

    if (note.kind == CREDIT) {
        require(ir_match_credit(&run.sender, note.value), "a true credit was refused");
    } else {
        enum ir_verdict verdict =
            ir_match_grant(&run.sender, &run.grants[note.item].match, note.value, &send);
        require(verdict != IR_MATCH_INVALID, "a true grant was refused");
        if (verdict == IR_MATCH_PAIRED)
            use_grant(number_of(send, run.sends), note.item);
    }
    while ((send = ir_match_unblocked(&run.sender)))
        send_blind(number_of(send, run.sends));
}

static void tell_sender(void)
{
    struct ir_match *buffer;

    if (ir_match_credit_due(&run.receiver))
        put(&run.back, (struct note){.kind = CREDIT, .value = run.receiver.blind_taken});
    while ((buffer = ir_match_next_grant(&run.receiver, run.granting))) {
        int number = number_of(buffer, run.buffers);
        run.grants[number].match = (struct ir_match){.index = buffer->index, .tag = buffer->tag};
        put(&run.back, (struct note){GRANT, run.receiver.blind_seen, false, number});
    }
}

static void post_buffer(void)
{
    int buffer = run.posted++;
    struct ir_match *message = ir_match_buffer(&run.receiver, &run.buffers[buffer].match);

    if (message)
        fill(buffer, number_of(message, run.early));
    tell_sender();
}

static void receiver_hears(struct note note)
{
    struct ir_match *buffer;

    if (note.kind == WANT) {
        run.granting = note.value;
    } else {
        struct ir_match *early = &run.early[note.item].match;
        early->tag = run.sends[note.item].match.tag;
        enum ir_verdict verdict =
            ir_match_message(&run.receiver, early->tag, note.value, note.blind, &buffer);
        require(verdict != IR_MATCH_INVALID, "a true message was refused");
        if (verdict == IR_MATCH_PAIRED)
            fill(number_of(buffer, run.buffers), note.item);
        else
            TAILQ_INSERT_TAIL(&run.receiver.early, early, in_queue);
    }
    tell_sender();
}

/* Writes pass everything else, and each other. */
static void land_any_write(void)
{
    size_t chosen = draw_below((uint64_t)run.writing);

    fill(run.writes[chosen].buffer, run.writes[chosen].send);
    ir_match_remove(&run.receiver, &run.buffers[run.writes[chosen].buffer].match);
    run.writes[chosen] = run.writes[--run.writing];
}

static void number_turns(struct item *items)
{
    for (int i = 0; i < MESSAGES; i++)
        for (int j = 0; j < i; j++)
            items[i].turn += items[j].match.tag == items[i].match.tag;
}

/* The sends have the buffers' tags, moved about within `reach`. */
static void make_workload(uint64_t tags, uint64_t reach, uint64_t percent_small)
{
    for (int i = 0; i < MESSAGES; i++)
        run.sends[i].match.tag = run.buffers[i].match.tag = UINT32_MAX - (uint32_t)draw_below(tags);
    for (int i = 0; i < MESSAGES; i++) {
        struct ir_match *other = &run.sends[i - i % reach + draw_below(i % reach + 1)].match;
        uint32_t tag = other->tag;
        other->tag = run.sends[i].match.tag;
        run.sends[i].match.tag = tag;
        run.sends[i].match.small = draw_below(100) < percent_small;
    }
    number_turns(run.sends);
    number_turns(run.buffers);
}

/* Returns false if that party has nothing to do. The receiver keeps only `depth` buffers open. */
static bool step(uint64_t party, int depth)
{
    while (run.oldest < run.posted && run.buffers[run.oldest].filled)
        run.oldest++;
    if (party == 0 && run.sent < MESSAGES)
        start_send();
    else if (party == 1 && run.posted < MESSAGES && run.posted - run.oldest < depth)
        post_buffer();
    else if (party == 2 && run.forth.first < run.forth.end)
        receiver_hears(run.forth.notes[run.forth.first++]);
    else if (party == 3 && run.back.first < run.back.end)
        sender_hears(run.back.notes[run.back.first++]);
    else if (party == 4 && run.writing)
        land_any_write();
    else
        return false;
    return true;
}

START_TEST(kth_send_with_a_tag_fills_the_kth_buffer_with_it)
{
    enum {
        PARTIES = 5
    };
    const uint64_t tags[] = {1, 2, 8, 1000}, smalls[] = {100, 95, 50, 5};

    seed_draws(_i);
    make_workload(tags[_i % 4], 1 + draw_below(300), smalls[_i / 4 % 4]);
    ir_send_matcher_init(&run.sender, UINT64_MAX - 100, UINT64_MAX - 1000);
    ir_receive_matcher_init(&run.receiver, UINT64_MAX - 100, UINT64_MAX - 1000);
    run.asked = run.granting = true;

    int depth = 1 + (int)draw_below(_i % 3 ? 16 : 256);
    for (bool moved = true; moved;) {
        uint64_t first = draw_below(PARTIES);
        moved = false;
        for (uint64_t party = first; party < first + PARTIES && !moved; party++)
            for (uint64_t burst = 1 + draw_below(draw_below(20) ? 3 : 200);
                 burst && step(party % PARTIES, depth); burst--)
                moved = true;
    }
    ck_assert_int_eq(run.filled, MESSAGES);
    ck_assert(TAILQ_EMPTY(&run.sender.grants) && TAILQ_EMPTY(&run.sender.waiting));
    ck_assert(TAILQ_EMPTY(&run.receiver.unfilled) && TAILQ_EMPTY(&run.receiver.early));
}
END_TEST

START_TEST(impossible_counts_are_refused)
{
    struct ir_match old = {.index = 9}, fresh = {.index = 10}, *partner;

    ir_send_matcher_init(&run.sender, 5, 10);
    ck_assert_int_eq(ir_match_grant(&run.sender, &old, 5, &partner), IR_MATCH_INVALID);
    ck_assert_int_eq(ir_match_grant(&run.sender, &fresh, 6, &partner), IR_MATCH_INVALID);
    ck_assert(!ir_match_credit(&run.sender, 6) && !ir_match_credit(&run.sender, 4));

    ir_receive_matcher_init(&run.receiver, 5, 10);
    ck_assert_int_eq(ir_match_message(&run.receiver, 0, 10, false, &partner), IR_MATCH_INVALID);
    ck_assert_int_eq(ir_match_message(&run.receiver, 0, 11, true, &partner), IR_MATCH_INVALID);
    for (int i = 0; i < IR_BLIND_CREDITS; i++)
        ck_assert_int_eq(ir_match_message(&run.receiver, 0, 10, true, &partner), IR_MATCH_QUEUED);
    ck_assert_int_eq(ir_match_message(&run.receiver, 0, 10, true, &partner), IR_MATCH_INVALID);
}
END_TEST

void add_match_tests(TCase *tests)
{
    tcase_add_loop_test(tests, kth_send_with_a_tag_fills_the_kth_buffer_with_it, 0, 4 * SEEDS);
    tcase_add_test(tests, impossible_counts_are_refused);
}
