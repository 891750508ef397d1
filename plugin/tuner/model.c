/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A collective takes the latency of the hops on its longest path, and then the time that its
 * busiest link needs for the bytes. No constant here was fitted on hardware.
 */
#include "plugin/tuner/tuner.h"

#define BYTES_PER_US_PER_GBPS 125.0
#define UNKNOWN_NETWORK_GBPS 100.0
#define PCIE_GBPS 200.0 /* between GPUs that have no NVLink */

static const struct {
    double local_us;   /* for a hop inside a node */
    double crossings;  /* of the network for a hop between nodes; Simple also waits for a flush */
    double payload;    /* the share of the bytes sent that are not flags */
    double limit_gbps; /* for a node, or 0. The CPU checks each of LL's flags before it sends */
} protocols[IR_PROTOCOLS] = {
    [IR_LL] = {1, 1, 4.0 / 8, 320},
    [IR_LL128] = {2, 1, 120.0 / 128, 0},
    [IR_SIMPLE] = {4, 2, 1, 0},
};

struct route {
    double local_hops, network_hops;
    double local_load, network_load; /* times that the bytes pass a GPU's link, and a node's */
};

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double levels(size_t nodes)
{
    unsigned count = 0;

    for (size_t rest = nodes - 1; rest; rest /= 2)
        count++;
    return count;
}

/* The operations of a group go round one after another. */
static struct route ring(const struct ir_tuner *tuner, const struct ir_operation *operation)
{
    double ranks = (double)tuner->ranks, nodes = (double)tuner->nodes;
    double laps = operation->collective == IR_ALL_REDUCE ? 2 : 1;
    double turns = laps * (operation->grouped > 1 ? operation->grouped : 1);
    bool rooted = operation->collective == IR_BROADCAST || operation->collective == IR_REDUCE;
    double load = rooted ? 1 : laps * (ranks - 1) / ranks;

    return (struct route){turns * (ranks - nodes), turns * (nodes - 1), load, load};
}

/* Up and down two trees of nodes. Their pipelines fill unevenly, which costs a fifth. */
static struct route tree(const struct ir_tuner *tuner, bool switched)
{
    double chain = (double)tuner->ranks / (double)tuner->nodes - 1;
    double network_load = tuner->nodes == 2 ? 1.2 : 2.4;

    /* An NVLink switch reduces a node's data in one pass, which takes about six hops' time. */
    return (struct route){2 * (switched ? 6 : chain), 2 * levels(tuner->nodes),
                          switched ? 1.2 : 2.4, network_load};
}

/* A ring's bytes in a tree's hops, and a step of bookkeeping for each rank. */
static struct route pat(const struct ir_tuner *tuner)
{
    double ranks = (double)tuner->ranks, load = 1.3 * (ranks - 1) / ranks;

    return (struct route){ranks, levels(tuner->nodes), load, load};
}

static bool find_route(const struct ir_tuner *tuner, const struct ir_operation *operation,
                       int algorithm, struct route *route)
{
    int collective = operation->collective;

    if (algorithm == IR_RING && collective >= IR_BROADCAST && collective <= IR_ALL_REDUCE)
        *route = ring(tuner, operation);
    else if ((algorithm == IR_TREE || algorithm == IR_NVLS_TREE) && collective == IR_ALL_REDUCE)
        *route = tree(tuner, algorithm == IR_NVLS_TREE);
    else if (algorithm == IR_PAT &&
             (collective == IR_ALL_GATHER || collective == IR_REDUCE_SCATTER))
        *route = pat(tuner);
    else
        return false;
    return true;
}

/* A job with some of a node's GPUs gets the NICs that are beside those. */
static double network_gbps(const struct ir_tuner *tuner, int protocol)
{
    const struct ir_instance *instance = tuner->instance;
    double gbps = UNKNOWN_NETWORK_GBPS, limit = protocols[protocol].limit_gbps;

    if (instance && instance->network_gbps && instance->gpus) {
        double share = (double)tuner->ranks / (double)tuner->nodes / instance->gpus;
        double one_nic = instance->nics ? 1.0 / instance->nics : 0;
        gbps = instance->network_gbps * least(1, share > one_nic ? share : one_nic);
    }
    return limit > 0 ? least(gbps, limit) : gbps;
}

static double local_gbps(const struct ir_tuner *tuner)
{
    return tuner->instance && tuner->instance->nvlink_gbps ? tuner->instance->nvlink_gbps
                                                           : PCIE_GBPS;
}

double ir_model_time(const struct ir_tuner *tuner, const struct ir_operation *operation,
                     int algorithm, int protocol)
{
    struct route route;

    if (tuner->nodes < 2 || tuner->ranks < tuner->nodes || protocol < 0 ||
        protocol >= IR_PROTOCOLS || !find_route(tuner, operation, algorithm, &route))
        return -1;
    double network_us =
        protocols[protocol].local_us + protocols[protocol].crossings * (double)tuner->latency_us;
    double latency =
        route.local_hops * protocols[protocol].local_us + route.network_hops * network_us;
    double gbps = network_gbps(tuner, protocol) / route.network_load;

    if (tuner->ranks > tuner->nodes)
        gbps = least(gbps, local_gbps(tuner) / route.local_load);
    return latency +
           (double)operation->bytes / (gbps * protocols[protocol].payload * BYTES_PER_US_PER_GBPS);
}
