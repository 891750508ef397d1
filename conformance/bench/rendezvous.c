/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/rendezvous.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "conformance/bench/common.h"

#define GREETING "ironrail bench " IRONRAIL_VERSION

enum {
    PATIENCE_SECONDS = 2, /* for one attempt to connect, and for a caller's hello */
    RETRY_US = 50000,
};

/* A caller says this, and rank 0 repeats it to admit the caller. */
struct hello {
    char greeting[32];
    int32_t rank;
    int32_t size;
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

/* Bounds connect, send and recv; 0 lifts the bound. */
static void set_patience(int fd, long seconds)
{
    struct timeval limit = {.tv_sec = seconds};

    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
}

/* From here on waits have no deadline, so it takes keepalives to notice a dead machine. */
static void enrol(struct team *team, int rank, int fd)
{
    set_patience(fd, 0);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    team->peers[rank].fd = fd;
}

static bool say(int fd, const struct hello *hello)
{
    return send(fd, hello, sizeof(*hello), MSG_NOSIGNAL) == sizeof(*hello);
}

static bool hear(int fd, struct hello *hello)
{
    return recv(fd, hello, sizeof(*hello), MSG_WAITALL) == sizeof(*hello) &&
           !strncmp(hello->greeting, GREETING, sizeof(hello->greeting));
}

/* By its spelling: a machine's own name often resolves to loopback there, and only there. */
static bool names_loopback(const char *host)
{
    return !strcmp(host, "localhost") || !strcmp(host, "::1") || !strncmp(host, "127.", 4);
}

static int open_listener(const struct launch *launch, const struct addrinfo *address)
{
    struct sockaddr_storage local = {0};

    /* The family and the port lead both kinds of address; zeros after them mean every NIC. */
    memcpy(&local, address->ai_addr,
           names_loopback(launch->host) ? address->ai_addrlen
                                        : offsetof(struct sockaddr_in, sin_addr));
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(fd, (struct sockaddr *)&local, address->ai_addrlen) || listen(fd, SOMAXCONN)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* IR_AGAIN if the caller was a stranger, who is sent away. */
static ir_status admit(int listener, struct team *team, struct ir_cause *why)
{
    struct hello hello;

    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return errno == EMFILE ? ir_fail(why, IR_EXHAUSTED, "cannot accept: %m") : IR_AGAIN;
    set_patience(fd, PATIENCE_SECONDS);
    if (!hear(fd, &hello) || hello.size != team->size || hello.rank < 1 ||
        hello.rank >= team->size || team->peers[hello.rank].fd >= 0 || !say(fd, &hello)) {
        close(fd);
        return IR_AGAIN;
    }
    enrol(team, hello.rank, fd);
    return IR_OK;
}

static ir_status admit_all(int listener, long timeout, struct team *team, struct ir_cause *why)
{
    double deadline = seconds_now() + (double)timeout;

    for (int missing = 1; missing < team->size;) {
        if (team->peers[missing].fd >= 0) {
            missing++;
            continue;
        }
        if (seconds_now() > deadline)
            return ir_fail(why, IR_REMOTE, "rank %d did not come within %ld s", missing, timeout);
        poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, RETRY_US / 1000);
        ir_status status = admit(listener, team, why);
        if (status && status != IR_AGAIN)
            return status;
    }
    return IR_OK;
}

/* Rank 0 holds a socket for every other rank. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static ir_status host(const struct launch *launch, const struct addrinfo *addresses, long timeout,
                      struct team *team, struct ir_cause *why)
{
    int listener = -1;

    allow_many_descriptors();
    for (const struct addrinfo *a = addresses; a && listener < 0; a = a->ai_next)
        listener = open_listener(launch, a);
    if (listener < 0)
        return ir_fail(why, IR_INVALID, "cannot listen: %m");

    ir_status status = admit_all(listener, timeout, team, why);
    close(listener);
    return status;
}

static ir_status call(const struct addrinfo *address, long timeout, struct team *team,
                      struct ir_cause *why)
{
    struct hello hello = {GREETING, team->rank, team->size};
    ir_status status = IR_OK;

    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return ir_fail(why, IR_EXHAUSTED, "%m");
    set_patience(fd, PATIENCE_SECONDS);
    if (connect(fd, address->ai_addr, address->ai_addrlen))
        status = ir_fail(why, IR_REMOTE, "%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
    set_patience(fd, timeout);
    if (!status && !(say(fd, &hello) && hear(fd, &hello)))
        status = ir_fail(why, IR_REMOTE, "what listens there did not admit rank %d of %d",
                         team->rank, team->size);
    if (status)
        close(fd);
    else
        enrol(team, 0, fd);
    return status;
}

static ir_status visit(const struct addrinfo *addresses, long timeout, struct team *team,
                       struct ir_cause *why)
{
    double deadline = seconds_now() + (double)timeout;

    do {
        for (const struct addrinfo *a = addresses; a; a = a->ai_next)
            if (call(a, timeout, team, why) == IR_OK)
                return IR_OK;
        usleep(RETRY_US);
    } while (seconds_now() < deadline);
    ir_cause_prefix(why, "rank 0 did not answer within %ld s", timeout);
    return IR_REMOTE;
}

static ir_status meet(const struct launch *launch, long timeout, struct team *team,
                      struct ir_cause *why)
{
    struct addrinfo *addresses, hints = {.ai_socktype = SOCK_STREAM};
    char port[8];

    snprintf(port, sizeof(port), "%ld", launch->port);
    int error = getaddrinfo(launch->host, port, &hints, &addresses);
    if (error)
        return ir_fail(why, IR_INVALID, "%s", gai_strerror(error));

    ir_status status = team->rank == 0 ? host(launch, addresses, timeout, team, why)
                                       : visit(addresses, timeout, team, why);
    freeaddrinfo(addresses);
    return status;
}

ir_status rendezvous(const struct launch *launch, long timeout, struct team *team,
                     struct ir_cause *why)
{
    TRY(team_create(team, (int)launch->rank, (int)launch->size, why));
    ir_status status = meet(launch, timeout, team, why);
    if (status)
        ir_cause_prefix(why, "no rendezvous at %s port %ld (--rendezvous HOST[:PORT] moves it)",
                        launch->host, launch->port);
    return status;
}
