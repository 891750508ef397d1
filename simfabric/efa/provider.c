/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The provider's life, and its fabrics. It joins the program's simulated world if there is one.
 * Otherwise it makes a world of one rank, which follows the real clock and takes calls from any
 * thread, and there a violation aborts the process.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "plugin/base/lock.h"
#include "simfabric/efa/efa.h"

struct efa_core efa_core;

static struct {
    struct ir_lock lock;
    bool running;
    uint64_t origin;
    struct ir_script script;
} own_world = {.lock = IR_LOCK_INITIALIZER};

static struct {
    bool requested; /* as the provider started, which is the only time that it looks */
    bool needed;
} fork_safety;

static uint64_t real_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * IR_SECOND + (uint64_t)now.tv_nsec;
}

static void abort_on_violation(void)
{
    if (!sim_violation())
        return;
    fprintf(stderr, "simulated efa: %s\n", sim_violation());
    abort();
}

static void start_own_world(void)
{
    const char *faults = efa_variable("SIM_EFA_FAULTS");
    struct ir_cause why;

    sim_start("efa", 1, 1, EFA_MOST_NICS);
    sim_suit_efa();
    efa_suit_gpus();
    own_world.origin = real_time();
    if (faults && ir_script_parse(faults, strlen(faults), &own_world.script, &why))
        sim_violate("SIM_EFA_FAULTS: %s", why.text);
    else
        sim_play(&own_world.script);
}

void efa_need_world(void)
{
    if (!sim.ranks)
        own_world.running = true;
}

bool efa_enter(void)
{
    if (!own_world.running)
        return false;
    ir_lock(&own_world.lock);
    if (!sim.ranks)
        start_own_world();
    sim_advance(real_time() - own_world.origin - sim.now);
    return true;
}

void efa_leave(const bool *locked)
{
    if (!*locked)
        return;
    abort_on_violation();
    ir_unlock(&own_world.lock);
}

int efa_violate(const char *format, ...)
{
    char text[sizeof(sim.violation.text)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (sim.entered)
        sim_violate("rank %u %s", sim_entered(), text);
    else
        sim_violate("this process %s", text);
    return -FI_EINVAL;
}

long efa_unmodelled(void)
{
    EFA_CALL;

    efa_violate("made a libfabric call that the simulated efa provider has no model of");
    return -FI_ENOSYS;
}

void efa_open_object(struct efa_object *object, struct efa_object *parent)
{
    *object = (struct efa_object){.rank = parent ? parent->rank : sim.entered, .parent = parent};
    object->rank->census.objects++;
    if (parent)
        parent->users++;
}

/* [man/fi_domain.3.md] and its kin: what was opened on an object or bound to it closes first. */
int efa_close_object(struct efa_object *object, const char *what)
{
    if (object->users) {
        efa_violate("closed %s that is still in use", what);
        return -FI_EBUSY;
    }
    object->rank->census.objects--;
    if (object->parent)
        object->parent->users--;
    return 0;
}

static int close_fabric(struct fid *fid)
{
    EFA_CALL;
    struct efa_fabric *fabric = IR_CONTAINER(fid, struct efa_fabric, fid);
    int error = efa_close_object(&fabric->object, "a fabric");

    if (!error)
        free(fabric);
    return error;
}

static struct fi_ops fabric_fid_ops = EFA_FID_OPS(close_fabric);

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof(fabric_ops),
    .domain = efa_open_domain,
    .eq_open = efa_open_eq,
    EFA_UNMODELLED(fi_ops_fabric, passive_ep),
    EFA_UNMODELLED(fi_ops_fabric, wait_open),
    EFA_UNMODELLED(fi_ops_fabric, trywait),
};

/* The core fills in api_version afterwards. */
static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
    efa_need_world();
    EFA_CALL;
    struct efa_quirks quirks;

    if (!efa_read_quirks(&quirks))
        return -FI_EINVAL;
    struct efa_fabric *fabric = sim_alloc(sizeof(*fabric));
    fabric->fid =
        (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &fabric_fid_ops}, .ops = &fabric_ops};
    fabric->quirks = quirks;
    fabric->direct = !strcmp(attr->name, "efa-direct");
    fork_safety.needed |= quirks.lacks & EFA_NO_FORK;
    efa_open_object(&fabric->object, NULL);
    *out = &fabric->fid;
    return 0;
}

static int list_infos(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **infos)
{
    EFA_CALL;
    int error = efa_getinfo(version, node, service, flags, hints, infos);

    if (!sim.ranks && error == -FI_EINVAL)
        abort_on_violation();
    return error;
}

/* [efa_fork_support.c]: on a kernel before 5.13, fork aborts unless safety was asked for. */
static void before_fork(void)
{
    if (efa_enter() && fork_safety.needed && !fork_safety.requested) {
        efa_violate("forked, and FI_EFA_FORK_SAFE was not set when libfabric started");
        abort_on_violation();
    }
}

static void after_fork_in_parent(void)
{
    efa_leave(&own_world.running);
}

static void after_fork_in_child(void)
{
    own_world.lock = (struct ir_lock)IR_LOCK_INITIALIZER;
}

struct fi_provider *sim_efa_provider(const struct efa_core *core)
{
    /* Of two providers with one name the core keeps the newer, and it may have the real one. */
    static struct fi_provider provider = {.version = FI_VERSION(999, 0),
                                          .fi_version = EFA_NEWEST,
                                          .name = "efa",
                                          .getinfo = list_infos,
                                          .fabric = open_fabric};

    if (!efa_core.version)
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    efa_core = *core;
    fork_safety.requested = efa_variable_is("FI_EFA_FORK_SAFE", true) ||
                            getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE");
    return &provider;
}
