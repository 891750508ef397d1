/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin that is measured, and paths through it. */
#ifndef CONFORMANCE_BENCH_PLUGIN_H
#define CONFORMANCE_BENCH_PLUGIN_H

#include "conformance/bench/path.h"
#include "conformance/bench/watch.h"
#include "conformance/nccl/net.h"

struct plugin {
    struct net net;
    void *context;
    int devices;
    int device;
    char device_name[256];
};

ir_status plugin_open(const char *library, int device, struct plugin *plugin, struct ir_cause *why);
ir_status plugin_close(struct plugin *plugin, struct ir_cause *why);

/*
 * The same plugin on its next device, or if it has only one, on a virtual device made of that one.
 * The copy is not to be closed.
 */
ir_status plugin_other_device(const struct plugin *plugin, struct plugin *other,
                              struct ir_cause *why);

struct plugin_path {
    struct path path;
    const struct plugin *plugin;
    void *listener;
    void *comms[DIRECTIONS];
    void *memory[DIRECTIONS];
    /* Ours after listening. The caller replaces it with that of the rank to send to. */
    _Alignas(max_align_t) char handle[NCCL_HANDLE_BYTES];
};

ir_status plugin_path_listen(struct plugin_path *path, const struct plugin *plugin,
                             struct ir_cause *why);
ir_status plugin_path_connect(struct plugin_path *path, const struct buffers *buffers,
                              struct watch *watch, struct ir_cause *why);
ir_status plugin_path_close(struct plugin_path *path, struct ir_cause *why);

/* The steps of those two. A copy of a joined path may register buffers of its own. */
ir_status plugin_path_join(struct plugin_path *path, struct watch *watch, struct ir_cause *why);
ir_status plugin_path_register(struct plugin_path *path, const struct buffers *buffers,
                               struct ir_cause *why);
ir_status plugin_path_deregister(struct plugin_path *path, struct ir_cause *why);

#endif
