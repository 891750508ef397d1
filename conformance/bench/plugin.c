/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/bench/plugin.h"

#include <stdio.h>

#include "conformance/bench/common.h"
#include "conformance/bench/log.h"

enum {
    COMM_ID = 1
};

static ir_status called(const char *call, nccl_result result, struct ir_cause *why)
{
    if (result == NCCL_SUCCESS)
        return IR_OK;
    return ir_fail(why, IR_FABRIC, "the plugin's %s failed with NCCL error %d", call, result);
}

static ir_status choose_device(struct plugin *plugin, int device, struct ir_cause *why)
{
    struct nccl_properties_v12 properties;

    TRY(called("getProperties", net_properties(&plugin->net, device, &properties), why));
    plugin->device = device;
    snprintf(plugin->device_name, sizeof(plugin->device_name), "%s",
             properties.name ? properties.name : "");
    return IR_OK;
}

ir_status plugin_open(const char *library, int device, struct plugin *plugin, struct ir_cause *why)
{
    const struct net *net = &plugin->net;

    TRY(net_load(library, NET_ANY_VERSION, &plugin->net, why));
    TRY(called("init", net_init(net, COMM_ID, log_message, &plugin->context), why));
    TRY(called("devices", net_devices(net, &plugin->devices), why));
    if (device >= plugin->devices)
        return ir_fail(why, IR_INVALID, "there is no device %d: the plugin has %d", device,
                       plugin->devices);
    return choose_device(plugin, device, why);
}

ir_status plugin_other_device(const struct plugin *plugin, struct plugin *other,
                              struct ir_cause *why)
{
    int device = (plugin->device + 1) % plugin->devices;

    if (device == plugin->device && net_can_fuse(&plugin->net))
        TRY(called("makeVDevice", net_fuse(&plugin->net, &plugin->device, 1, &device), why));
    if (device == plugin->device)
        return ir_fail(why, IR_INVALID, "the plugin has only one device, and makes no virtual one");
    *other = *plugin;
    return choose_device(other, device, why);
}

ir_status plugin_close(struct plugin *plugin, struct ir_cause *why)
{
    TRY(called("finalize", net_finalize(&plugin->net, plugin->context), why));
    net_unload(&plugin->net);
    return IR_OK;
}

static ir_status post(struct path *base, enum direction direction, void *data, size_t size,
                      void **request, struct ir_cause *why)
{
    struct plugin_path *path = (struct plugin_path *)base;
    const struct net *net = &path->plugin->net;
    void *comm = path->comms[direction], *memory = path->memory[direction];
    int tag = 0;

    if (direction == SENDING)
        return called("isend", net_isend(net, comm, data, size, tag, memory, request), why);
    return called("irecv", net_irecv(net, comm, 1, &data, &size, &tag, &memory, request), why);
}

static ir_status test(struct path *base, void *request, bool *done, size_t *size,
                      struct ir_cause *why)
{
    struct plugin_path *path = (struct plugin_path *)base;
    int finished = 0, reported = -1;

    TRY(called("test", net_test(&path->plugin->net, request, &finished, &reported), why));
    *done = finished;
    *size = (size_t)reported;
    return IR_OK;
}

ir_status plugin_path_listen(struct plugin_path *path, const struct plugin *plugin,
                             struct ir_cause *why)
{
    *path = (struct plugin_path){.path = {"the plugin", post, test}, .plugin = plugin};
    nccl_result result =
        net_listen(&plugin->net, plugin->context, plugin->device, path->handle, &path->listener);
    return called("listen", result, why);
}

static ir_status try_connecting(struct plugin_path *path, struct ir_cause *why)
{
    const struct plugin *plugin = path->plugin;
    void **sender = &path->comms[SENDING], **receiver = &path->comms[RECEIVING];
    void *device_comms[DIRECTIONS] = {0};

    if (!*sender)
        TRY(called("connect",
                   net_connect(&plugin->net, plugin->context, plugin->device, path->handle, sender,
                               &device_comms[SENDING]),
                   why));
    if (!*receiver)
        TRY(called("accept",
                   net_accept(&plugin->net, path->listener, receiver, &device_comms[RECEIVING]),
                   why));
    return IR_OK;
}

ir_status plugin_path_join(struct plugin_path *path, struct watch *watch, struct ir_cause *why)
{
    while (!path->comms[SENDING] || !path->comms[RECEIVING]) {
        TRY(try_connecting(path, why));
        TRY(watch_idle(watch, why));
    }
    watch_reset(watch);
    return called("closeListen", net_close_listen(&path->plugin->net, path->listener), why);
}

ir_status plugin_path_register(struct plugin_path *path, const struct buffers *buffers,
                               struct ir_cause *why)
{
    const struct net *net = &path->plugin->net;

    for (int d = 0; d < DIRECTIONS; d++) {
        nccl_result result = net_register(net, path->comms[d], buffers->base[d], buffers->bytes,
                                          NCCL_PTR_HOST, &path->memory[d]);
        TRY(called("regMr", result, why));
    }
    return IR_OK;
}

ir_status plugin_path_connect(struct plugin_path *path, const struct buffers *buffers,
                              struct watch *watch, struct ir_cause *why)
{
    TRY(plugin_path_join(path, watch, why));
    return plugin_path_register(path, buffers, why);
}

ir_status plugin_path_deregister(struct plugin_path *path, struct ir_cause *why)
{
    const struct net *net = &path->plugin->net;

    for (int d = 0; d < DIRECTIONS; d++)
        TRY(called("deregMr", net_deregister(net, path->comms[d], path->memory[d]), why));
    return IR_OK;
}

ir_status plugin_path_close(struct plugin_path *path, struct ir_cause *why)
{
    const struct net *net = &path->plugin->net;

    TRY(plugin_path_deregister(path, why));
    TRY(called("closeSend", net_close_send(net, path->comms[SENDING]), why));
    return called("closeRecv", net_close_recv(net, path->comms[RECEIVING]), why);
}
