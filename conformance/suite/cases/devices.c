/* SPDX-License-Identifier: Apache-2.0 */
/* What NCCL is shown: devices, their properties, and fusing them. */
#include <string.h>

#include "conformance/suite/cases/cases.h"

#define TIB ((size_t)1 << 40)

static void expect_written(const char *name, const void *field, size_t size)
{
    const uint8_t *bytes = field;
    bool dirty = true;

    for (size_t i = 0; i < size; i++)
        dirty &= bytes[i] == NET_DIRT;
    expect(!dirty, "getProperties left %s unwritten", name);
}

static void expect_all_written(const struct nccl_properties_v12 *properties)
{
#define WRITTEN(field, name) expect_written(name, &properties->field, sizeof(properties->field))
    WRITTEN(name, "name"), WRITTEN(pci_path, "pciPath"), WRITTEN(guid, "guid");
    WRITTEN(ptr_support, "ptrSupport"), WRITTEN(reg_is_global, "regIsGlobal");
    WRITTEN(force_flush, "forceFlush"), WRITTEN(speed, "speed"), WRITTEN(port, "port");
    WRITTEN(latency, "latency"), WRITTEN(max_comms, "maxComms"), WRITTEN(max_recvs, "maxRecvs");
    WRITTEN(device_type, "netDeviceType"), WRITTEN(device_version, "netDeviceVersion");
    WRITTEN(max_p2p_bytes, "maxP2pBytes"), WRITTEN(max_coll_bytes, "maxCollBytes");
    WRITTEN(max_multi_request, "maxMultiRequestSize");
    WRITTEN(rail_id, "railId"), WRITTEN(plane_id, "planeId");
    /* NCCL's own Socket transport, which does not fuse, leaves this one alone. */
    if (net_can_fuse(&rank_proxy()->net))
        WRITTEN(members.count, "vProps");
#undef WRITTEN
}

static void expect_usable(const struct nccl_properties_v12 *properties, int devices)
{
    const struct nccl_members_v12 *members = &properties->members;

    expect(properties->name && properties->name[0], "a device has no name");
    expect(properties->ptr_support & NCCL_PTR_HOST, "ptrSupport lacks host memory");
    expect(properties->max_recvs >= 1, "maxRecvs is %d", properties->max_recvs);
    expect(properties->latency >= 0, "latency is %g", (double)properties->latency);
    expect(properties->max_p2p_bytes >= 1 && properties->max_p2p_bytes <= TIB,
           "maxP2pBytes is %zu, outside 1 B to 1 TiB", properties->max_p2p_bytes);
    if (!net_can_fuse(&rank_proxy()->net))
        return;
    expect(members->count >= 0 && members->count <= (stage.target.version >= 12 ? 8 : 4),
           "vProps has %d members", members->count);
    for (int i = 0; i < members->count; i++)
        expect(members->devices[i] >= 0 && members->devices[i] < devices,
               "vProps names device %d of %d", members->devices[i], devices);
}

static void every_property_is_written_and_usable(void)
{
    const char *name = net_name(&rank_proxy()->net);
    int count = rank_device_count();

    expect(name && name[0], "the table has no name");
    for (int device = 0; device < count; device++) {
        struct nccl_properties_v12 properties = rank_properties(device);
        expect_all_written(&properties);
        expect_usable(&properties, count);
    }
}

/* The name is the key of NCCL's topology, where two devices of one name become one. */
static void names_are_distinct(void)
{
    int count = rank_device_count();

    for (int device = 0; device < count; device++) {
        const char *name = rank_properties(device).name;
        expect_written("name", &name, sizeof(name));
        for (int other = 0; other < device; other++)
            expect(strcmp(name, rank_properties(other).name) != 0,
                   "devices %d and %d are both named %s", other, device, name);
    }
}

static void properties_state_what_the_plugin_does(void)
{
    struct nccl_properties_v12 properties = rank_properties(0);

    expect(!strcmp(net_name(&rank_proxy()->net), "ironrail"), "the table has another name");
    int kinds = properties.ptr_support, all = NCCL_PTR_HOST | NCCL_PTR_CUDA | NCCL_PTR_DMABUF;
    expect(on_simulator() ? kinds == (sim_profile()->caps.gpu_memory ? all : NCCL_PTR_HOST)
                          : (kinds & ~all) == 0 && kinds & NCCL_PTR_HOST,
           "ptrSupport is %d", properties.ptr_support);
    expect(properties.device_type == NCCL_DEVICE_HOST, "netDeviceType is not HOST");
    expect(properties.max_recvs == IR_MAX_GROUP, "maxRecvs is %d", properties.max_recvs);
    expect(properties.max_comms == IR_MAX_COMMS, "maxComms is %d", properties.max_comms);
    expect(properties.max_p2p_bytes <= IR_MAX_MESSAGE, "maxP2pBytes is above the limit");
    expect(properties.max_multi_request == 1, "maxMultiRequestSize is not 1");
    expect(properties.speed > 0, "speed is %d", properties.speed);
}

static void device_out_of_range_is_refused(void)
{
    const int wrong[] = {-1, rank_device_count(), INT_MAX};
    struct proxy *proxy = rank_proxy();
    struct channel *listening = channel_listen(rank_id());
    struct channel *dialling = channel_dial(rank_id());

    for (size_t i = 0; i < IR_COUNT(wrong); i++) {
        struct nccl_properties_v12 properties;
        uint8_t handle[NCCL_HANDLE_BYTES];
        void *listener;

        proxy->device = wrong[i];
        expect_refusal("getProperties", proxy_properties(proxy, wrong[i], &properties),
                       NCCL_INVALID_ARGUMENT, "device");
        expect_refusal("listen", proxy_listen(proxy, handle, &listener), NCCL_INVALID_ARGUMENT,
                       "device");
        expect_refusal("connect", channel_poll(dialling), NCCL_INVALID_ARGUMENT, "device");
    }
    channel_close(dialling);
    channel_close(listening);
}

/* Fuses the first devices, checks the result as NCCL would, and makes it the one in use. */
static void fuse_and_select(int count)
{
    const int members[] = {0, 1, 2, 3};
    int fused, speed = 0;

    if (!net_can_fuse(&rank_proxy()->net))
        case_not_offered("the plugin does not fuse devices: makeVDevice is NULL");
    if (proxy_fuse(rank_proxy(), members, count, &fused) != NCCL_SUCCESS)
        case_not_offered("makeVDevice declined the group");
    expect(fused >= 0 && fused < rank_device_count(), "makeVDevice gave device %d", fused);

    struct nccl_properties_v12 properties = rank_properties(fused);
    expect_all_written(&properties);
    expect(properties.members.count == count, "the fused device has %d members, not %d",
           properties.members.count, count);
    for (int i = 0; i < count; i++) {
        expect(properties.members.devices[i] == i, "member %d is another device", i);
        speed += rank_properties(i).speed;
    }
    expect(properties.speed == speed, "the fused speed is %d, not %d", properties.speed, speed);
    if (count > 1)
        names_are_distinct();
    rank_proxy()->device = fused;
}

/* Some releases of NCCL propose groups of one, so a single device is enough. */
static void fused_device_carries_messages(void)
{
    int count = rank_device_count() > 1 ? 2 : 1;

    /* Ranks that share a process share its devices, and must all count them before any fuses. */
    rank_barrier();
    fuse_and_select(count);
    connect_and_carry(&sampler);
}

static void fused_device_stripes_over_its_members(void)
{
    const struct plan plan = {SIZES(2 * MIB), .receives = 8, .depth = 4};
    const unsigned members = stage.target.machine ? 2 : 3; /* p4d has two NICs on a NUMA node */

    rank_set_rails(1);
    rank_start();
    expect(rank_device_count() == 4, "4 NICs made %d devices", rank_device_count());
    fuse_and_select((int)members);
    connect_and_carry(&plan);
    for (size_t nic = 0; rank_id() == SENDER && nic < 4; nic++) {
        size_t carried = sim_nic_bytes(SENDER, nic);
        expect(nic < members ? carried >= 2 * MIB : !carried, "NIC %zu carried %zu of 16 MiB", nic,
               carried);
    }
}

static void impossible_fusion_is_refused(void)
{
    const int count = rank_device_count();
    const struct nccl_members_v12 groups[] = {
        {0, {0}}, {-1, {0}}, {9, {0}}, {1, {-1}}, {2, {0, count}},
    };
    int fused;

    for (size_t i = 0; i < IR_COUNT(groups); i++)
        expect_refusal("makeVDevice",
                       proxy_fuse(rank_proxy(), groups[i].devices, groups[i].count, &fused),
                       NCCL_INVALID_ARGUMENT, ANY_WORDS);
    expect(rank_device_count() == count, "a refused fusion added a device");
}

/* NCCL keeps its device numbers when it keeps the library loaded. */
static void fused_device_outlives_the_last_finalize(void)
{
    rank_set_rails(1);
    rank_start();
    fuse_and_select(2);
    int fused = rank_proxy()->device;

    rank_finalize();
    rank_start();
    expect(rank_device_count() == fused + 1, "the fused device is gone");
    rank_proxy()->device = fused;
    connect_and_carry(&sampler);
}

static const struct test_case cases[] = {
    CASE(every_property_is_written_and_usable, 1, ANY_PLUGIN),
    CASE(names_are_distinct, 1, ANY_PLUGIN),
    CASE(properties_state_what_the_plugin_does, 1, 0),
    CASE(device_out_of_range_is_refused, 1, 0),
    CASE(fused_device_carries_messages, 2, ANY_PLUGIN, .since = 9),
    CASE(fused_device_stripes_over_its_members, 2, SIMULATED | UNSTARTED, .since = 9, .rails = 4),
    CASE(impossible_fusion_is_refused, 1, 0, .since = 9),
    CASE(fused_device_outlives_the_last_finalize, 2, SIMULATED | UNSTARTED, .since = 11,
         .rails = 2),
};
CASE_GROUP(devices, cases);
