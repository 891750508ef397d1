/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/team.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "conformance/bench/common.h"

enum {
    NOBODY = -1
};

ir_status team_create(struct team *team, int rank, int size, struct ir_cause *why)
{
    *team = (struct team){.rank = rank, .size = size, .peers = calloc(size, sizeof(*team->peers))};
    if (!team->peers)
        return ir_fail(why, IR_EXHAUSTED, "no memory for %d ranks", size);
    for (int i = 0; i < size; i++)
        team->peers[i].fd = -1;
    return IR_OK;
}

void team_destroy(struct team *team)
{
    for (int i = 0; team->peers && i < team->size; i++)
        if (team->peers[i].fd >= 0)
            close(team->peers[i].fd);
    free(team->peers);
    team->peers = NULL;
}

static ir_status lost(struct team *team, int rank, struct ir_cause *why)
{
    team->bystander = true;
    return ir_fail(why, IR_REMOTE, "rank %d has gone", rank);
}

/* Watches the other ranks too: the awaited one may itself be waiting for one that has gone. */
static ir_status await(struct team *team, int awaited, struct ir_cause *why)
{
    int sockets = team->rank == 0 ? team->size : 1;

    for (int i = 0; i < sockets; i++)
        team->peers[i].events = i == awaited ? POLLIN : POLLRDHUP;
    while (poll(team->peers, sockets, awaited == NOBODY ? 0 : -1) < 0)
        if (errno != EINTR)
            return ir_fail(why, IR_EXHAUSTED, "cannot wait for the other ranks: %m");
    for (int i = 0; i < sockets; i++)
        if (i != awaited && team->peers[i].revents)
            return lost(team, i, why);
    return IR_OK;
}

ir_status team_check(struct team *team, struct ir_cause *why)
{
    return await(team, NOBODY, why);
}

ir_status team_send(struct team *team, int to, const void *data, size_t size, struct ir_cause *why)
{
    ssize_t sent = TEMP_FAILURE_RETRY(send(team->peers[to].fd, data, size, MSG_NOSIGNAL));
    return sent == (ssize_t)size ? IR_OK : lost(team, to, why);
}

ir_status team_receive(struct team *team, int from, void *data, size_t size, struct ir_cause *why)
{
    TRY(await(team, from, why));
    ssize_t got = TEMP_FAILURE_RETRY(recv(team->peers[from].fd, data, size, MSG_WAITALL));
    return got == (ssize_t)size ? IR_OK : lost(team, from, why);
}

ir_status team_swap(struct team *team, int peer, const void *mine, void *theirs, size_t size,
                    struct ir_cause *why)
{
    TRY(team_send(team, peer, mine, size, why));
    return team_receive(team, peer, theirs, size, why);
}

ir_status team_broadcast(struct team *team, void *data, size_t size, struct ir_cause *why)
{
    if (team->rank != 0)
        return team_receive(team, 0, data, size, why);
    for (int i = 1; i < team->size; i++)
        TRY(team_send(team, i, data, size, why));
    return IR_OK;
}

ir_status team_rotate(struct team *team, void *data, size_t size, struct ir_cause *why)
{
    if (team->rank != 0)
        return team_swap(team, 0, data, data, size, why);
    for (int i = team->size - 1; i > 0; i--)
        TRY(team_swap(team, i, data, data, size, why));
    return IR_OK;
}

static ir_status reduce(struct team *team, double (*combine)(double, double), double *value,
                        struct ir_cause *why)
{
    if (team->rank != 0)
        return team_swap(team, 0, value, value, sizeof(*value), why);
    for (int i = 1; i < team->size; i++) {
        double theirs;
        TRY(team_receive(team, i, &theirs, sizeof(theirs), why));
        *value = combine(*value, theirs);
    }
    return team_broadcast(team, value, sizeof(*value), why);
}

static double add(double a, double b)
{
    return a + b;
}

ir_status team_sum(struct team *team, double *value, struct ir_cause *why)
{
    return reduce(team, add, value, why);
}

ir_status team_barrier(struct team *team, struct ir_cause *why)
{
    double nothing = 0;
    return team_sum(team, &nothing, why);
}

ir_status team_agree(struct team *team, ir_status status, struct ir_cause *why)
{
    double first_failed = status ? team->rank : team->size;

    TRY(reduce(team, fmin, &first_failed, why));
    if (first_failed == team->size || first_failed == team->rank)
        return status;
    team->bystander = true;
    return status ? status : ir_fail(why, IR_REMOTE, "rank %.0f has failed", first_failed);
}
