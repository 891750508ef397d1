/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A lane: one local rail paired with one remote rail. A link has one for every such pair, though as
 * a rule it uses only one for each rail. Lanes are numbered by local rail, then by remote rail.
 */
#ifndef IR_ENGINE_LANE_H
#define IR_ENGINE_LANE_H

#include "plugin/engine/device.h"
#include "plugin/engine/watch.h"

/* Spaces out posts to a peer that keeps refusing them. On sockets each try may be a connect. */
struct ir_backoff {
    uint64_t since; /* the first refusal in a row, or 0 */
    uint64_t until;
    uint64_t release_seen; /* for writes: the rail's released_at, at the last refusal */
    bool has_early_try;
};

/* The first are named after the local port that they leave from. */
enum ir_route_kind {
    IR_ROUTE_CONTROL = IR_CONTROL,
    IR_ROUTE_IN = IR_IN,
    IR_ROUTE_OUT = IR_OUT,
    IR_ROUTE_SPARE = IR_SPARE, /* to the peer's control port, as IR_ROUTE_CONTROL is */
    IR_ROUTE_BACK,             /* from the control port to the peer's spare port */
    IR_ROUTES,
};

static inline enum ir_route_kind ir_route_out(enum ir_via via)
{
    return via == IR_VIA_SPARE ? IR_ROUTE_SPARE : IR_ROUTE_CONTROL;
}

static inline enum ir_route_kind ir_route_back(enum ir_via via)
{
    return via == IR_VIA_SPARE ? IR_ROUTE_BACK : IR_ROUTE_CONTROL;
}

struct ir_route {
    struct ir_peer *peer; /* inserted on demand; gone when the port closes */
    struct ir_backoff backoff;
    struct ir_address address;
};

/* The peer's latest ping by one way. */
struct ir_question {
    uint64_t ping, slot;
    uint64_t heard_at;
};

/* A lane's way back into use. See trial.c. */
struct ir_trial {
    uint64_t due;            /* of the next */
    uint64_t since;          /* of the one under way, or 0 */
    uint64_t hold;           /* between a failure and the next trial */
    struct ir_window window; /* to write to; its epoch is 0 until the peer has offered it */
    bool written;
    bool failed; /* once, since the lane last began to answer */
    bool needed; /* the lane is down for its writes, so answers alone prove nothing */
};

/* What users have been told of a lane. See report.c. */
struct ir_report {
    const char *reason; /* why it is down, or NULL if it is not */
    uint64_t changed_at, stall;
    uint64_t due; /* before then it may yet prove a wrong guess, which is no news */
    bool flapping, told, doubted;
    bool counted;    /* as a failover, since it went down */
    bool connecting; /* it went down before its first answer by the port that it was using */
    unsigned untold; /* failures that drew no warning */
    uint64_t quota;
};

struct ir_lane {
    unsigned number, local, remote;
    struct ir_route routes[IR_ROUTES];
    enum ir_via via;    /* of our own records */
    uint64_t new_since; /* when the control port at either end was new to it */

    uint64_t asked_at;  /* the first ping since its last answer, or 0 */
    uint64_t last_ping; /* from the control port */
    uint64_t last_pong;
    uint64_t complained_at; /* when the provider last gave an error for it */
    struct ir_question questions[IR_VIAS];
    struct ir_watch silence, failure;
    unsigned attempts;      /* fences that it has caused since it last landed a stripe */
    unsigned peer_verdicts; /* in a row, that it is mute */
    uint64_t peer_verdict_at;
    struct ir_trial trial;
    struct ir_report report;

    /* As the writer. */
    uint64_t out_announced; /* epochs: ours, as told to the peer ... */
    uint64_t out_confirmed; /* ... and as it has confirmed */
    uint64_t peer_in;       /* its in port, at the end of IR_ROUTE_OUT */
    uint64_t write_failed_at;

    /* As the target. */
    uint64_t peer_out; /* its out port, at the end of IR_ROUTE_IN */
    uint64_t told_in, told_out;
};

/* Sets of a link's lanes. */
struct ir_lane_sets {
    uint64_t straight;  /* rail i with rail i; the side with fewer rails starts over */
    uint64_t reserve;   /* with a standby rail at either end */
    uint64_t playing;   /* those, and crosswise ones between rails that would otherwise be idle */
    uint64_t answering; /* as far as is known */
    uint64_t trusted;   /* answering, and fit for writes: "up" */
    uint64_t mute;      /* found not to answer; a crosswise lane may merely be untried */

    uint64_t asked;   /* with asked_at set */
    uint64_t doubled; /* pinged from the spare port as well */
    uint64_t pings_owed[IR_VIAS], pongs_owed[IR_VIAS];
    uint64_t erring;       /* a write has failed since the last round of probes */
    uint64_t blemished;    /* with attempts or failures to forget, once they land a stripe */
    uint64_t fed;          /* that the peer has announced an out port for */
    uint64_t trials_asked; /* by the peer */
    uint64_t peer_mute;    /* by its own numbers */
};

/* Whether it has yet to answer between the control ports that it has now. */
static inline bool ir_lane_is_cold(const struct ir_lane *lane)
{
    return lane->last_pong < lane->new_since;
}

/* Whether an error has come with its silence, which is then no mere delay. */
static inline bool ir_lane_is_failing(const struct ir_lane *lane)
{
    return lane->complained_at && lane->complained_at >= lane->asked_at;
}

/* Each failed write costs a fence, so the next one waits for a sign that the lane is alive. */
static inline bool ir_lane_may_write(const struct ir_lane *lane)
{
    return lane->last_pong >= lane->write_failed_at;
}

struct ir_link;

/* lane.c */
/* The lane that the peer means by a number of its own, or NULL. */
struct ir_lane *ir_lane_named(struct ir_link *link, uint64_t peer_number);
/* Keeps what the provider said, to explain a failure that may follow. */
IR_RARE void ir_lane_complain(struct ir_link *link, struct ir_lane *lane, const char *complaint);
ir_status ir_lane_peer(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                       struct ir_peer **peer);
/* Does nothing if that is its address already. */
void ir_lane_set_address(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                         const struct ir_address *address);
void ir_lane_drop_route(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind);
/* For a port that has closed, which frees its peers. */
void ir_lanes_forget_port(struct ir_device *device, unsigned rail, unsigned port);
ir_status ir_lane_send(struct ir_link *link, struct ir_lane *lane, enum ir_route_kind kind,
                       const void *packet, size_t length);
void ir_backoff_note(struct ir_backoff *backoff, const struct ir_device *device, ir_status status,
                     uint64_t longest);

/* epoch.c */
/* Tells the peer of data ports in this role that it does not know yet. */
IR_RARE void ir_lanes_announce(struct ir_link *link, enum ir_role role);
void ir_lane_on_port(struct ir_link *link, struct ir_lane *lane,
                     const struct ir_port_record *record);
/* Whether both ends have agreed on its ports, with the peer's in port at this epoch. */
bool ir_lane_is_agreed(const struct ir_link *link, const struct ir_lane *lane, uint64_t epoch);
void ir_lane_ask_fence(struct ir_link *link, const struct ir_lane *lane, uint64_t epoch);
void ir_lane_on_fence(struct ir_link *link, const struct ir_value_record *record);

/* pairing.c */
void ir_lanes_init(struct ir_link *link);
void ir_lanes_set_standbys(struct ir_link *link, unsigned peer_standbys);
/* Must follow any of the next three. */
void ir_lanes_pair(struct ir_link *link);
/* For a lane whose writes do not land. `reason` is a constant; see report.c for `grace`. */
void ir_lane_distrust(struct ir_link *link, struct ir_lane *lane, const char *reason,
                      uint64_t grace);
/* For one that does not answer. */
void ir_lane_condemn(struct ir_link *link, struct ir_lane *lane);
void ir_lane_trust(struct ir_link *link, struct ir_lane *lane, const char *reason);
IR_RARE void ir_lanes_clear_blemishes(struct ir_link *link, uint64_t lanes);

/* spare.c */
/* Has the lane's pings go over a new connection too, if its last is older than `age`. */
void ir_lane_reconnect(struct ir_link *link, struct ir_lane *lane, uint64_t age);
/* For an answer: chooses the way of the lane's records. */
void ir_lane_follow_answer(struct ir_link *link, struct ir_lane *lane,
                           const struct ir_hello *answer);
void ir_lanes_leave_spare(struct ir_link *link, uint64_t lanes);
void ir_close_spare(struct ir_device *device, unsigned rail);

/* trial.c. The first returns whether the peer is still waiting for something. */
bool ir_trials_tick(struct ir_link *link);
void ir_trial_postpone(struct ir_link *link, struct ir_lane *lane);
void ir_trial_on_record(struct ir_link *link, struct ir_lane *lane, const struct ir_record *record);
IR_RARE void ir_trial_on_landed(struct ir_device *device, unsigned rail, struct ir_stripe_id id);

/* report.c */
void ir_report_down(struct ir_link *link, struct ir_lane *lane, const char *reason, uint64_t grace);
void ir_report_up(struct ir_link *link, struct ir_lane *lane, const char *reason);
/* For a mute lane's answer. Returns whether it shows that the lane was merely slow. */
bool ir_report_answer(struct ir_link *link, struct ir_lane *lane, uint64_t pong);
/* Warns of lanes that are down, if that has been put off. */
void ir_report_arrears(struct ir_link *link);
/* The same with no more grace, for a link that is being given up. */
void ir_report_last(struct ir_link *link);
void ir_report_silence(struct ir_link *link, uint64_t silent);

#endif
