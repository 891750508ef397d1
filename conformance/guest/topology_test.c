/* SPDX-License-Identifier: Apache-2.0 */
/* What NCCL and a user are shown of a fake machine, through the simulated efa provider. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/guest/host.h"
#include "conformance/guest/run.h"
#include "simfabric/machine/machine.h"

static char root[] = SIM_MACHINE_TEMPLATE;

static void boot(const struct sim_machine *machine)
{
    struct ir_cause why;

    ck_assert_ptr_nonnull(mkdtemp(root));
    ck_assert_msg(!sim_machine_write(machine, root, &why), "%s", why.text);
    setenv("HWLOC_FSROOT", root, 1);
    setenv("FI_PROVIDER_PATH", cli_sibling("efa"), 1);
    setenv("IRONRAIL_PROVIDER", "efa", 1);
    unsetenv("IRONRAIL_NICS");
}

static struct nccl_properties_v12 properties_of(const struct host *host, int device)
{
    struct nccl_properties_v12 properties;

    ck_assert_int_eq(net_properties(&host->net, device, &properties), NCCL_SUCCESS);
    return properties;
}

#define P5_FIRST "rdmap79s0-rdm+rdmap80s0-rdm+rdmap81s0-rdm+rdmap82s0-rdm"
#define WIDENED "\"0000:4f:00.0\" link_width=\"32\""

static const struct instance {
    const char *type;
    int devices, speed, latency;
    const char *first; /* device's name */
    const char *told;  /* part of the topology file, or NULL if there is none */
    const char *variable;
    struct sim_machine quirks;
} instances[] = {
    {"p4d", 4, 100000, 75, "rdmap16s27-rdm", .told = "\"ffff:10:00.0\""},
    {"p5", 8, 400000, 75, P5_FIRST, .told = WIDENED},
    {"p5en", 8, 400000, 35, "rdmap79s0-rdm+rdmap80s0-rdm", .told = "link_width=\"16\""},
    {"p6", 8, 400000, 35, .first = "rdmap79s0-rdm"},
    {"g5", 1, 100000, 75, "rdmap0s21-rdm", .told = "numaid=\"1\""},

    {"p5", 8, 400000, 75, P5_FIRST, WIDENED, .quirks.missing_gpus = 0xff},
    {"p5", 8, 400000, 75, P5_FIRST, WIDENED, .quirks.missing_gpus = 0x0f},
    {"p5", 8, 400000, 75, P5_FIRST, "numaid=\"-1\"", .quirks.no_numa = true},
    {"p6", 8, 400000, 35, "rdmap79s0-rdm", .quirks.empty_nodes = 4},

    {"p5", 8, 400000, 75, P5_FIRST, WIDENED, .variable = "SIM_EFA_SHUFFLE=7"},
    {"p6", 8, 10000, 35, "rdmap79s0-rdm", .variable = "SIM_EFA_LACKS=nic"},
    {"p6", 8, 10000, 35, "rdmap79s0-rdm", .variable = "SIM_EFA_LACKS=nic-name,nic-bus,nic-link"},
    {"p6", 8, 10000, 35, "rdmap79s0-rdm", .variable = "SIM_EFA_MBPS=0"},
    {"p6", 8, 800000, 35, "rdmap79s0-rdm", .variable = "SIM_EFA_MBPS=800000"},
};

static void boot_instance(const struct instance *instance)
{
    struct sim_machine machine = *sim_machine_named(instance->type);

    machine.missing_gpus = instance->quirks.missing_gpus;
    machine.no_numa = instance->quirks.no_numa;
    machine.empty_nodes = instance->quirks.empty_nodes;
    boot(&machine);
    if (instance->variable)
        putenv((char *)instance->variable);
}

static void expect_devices(const struct host *host, const struct instance *instance)
{
    int count;

    ck_assert_int_eq(net_devices(&host->net, &count), NCCL_SUCCESS);
    ck_assert_int_eq(count, instance->devices);
    ck_assert_str_eq(properties_of(host, 0).name, instance->first);
    for (int device = 0; device < count; device++) {
        struct nccl_properties_v12 properties = properties_of(host, device);

        ck_assert_int_eq(properties.speed, instance->speed);
        ck_assert_float_eq(properties.latency, (float)instance->latency);
        ck_assert(properties.rail_id == device && properties.plane_id == 0);
        ck_assert(!device || properties.guid > properties_of(host, device - 1).guid);
        ck_assert_uint_eq(count_paths("%s%s/infiniband/%.*s", root, properties.pci_path,
                                      (int)strcspn(properties.name, "-"), properties.name),
                          1);
    }
    const char *file = getenv("NCCL_TOPO_FILE");
    ck_assert_int_eq(!file, !instance->told);
    if (file && instance->told) {
        const char *text = read_scratch(open(file, O_RDWR));
        assert_contains(text, instance->told);
    }
}

START_TEST(instance_gives_its_devices_at_every_init_and_they_carry_messages)
{
    int output = capture_output();
    struct host host;

    boot_instance(&instances[_i]);
    host_start(&host, NET_ANY_VERSION);
    expect_devices(&host, &instances[_i]);
    host_disconnect(&host);
    host_finalize(&host);
    ck_assert_ptr_null(getenv("NCCL_TOPO_FILE"));

    setenv("SIM_EFA_SHUFFLE", "1", 1);
    host_init(&host);
    expect_devices(&host, &instances[_i]);
    host_finalize(&host);
    host_unload(&host);
    ck_assert_str_eq(read_scratch(output), "");
    sim_machine_remove(root);
}
END_TEST

START_TEST(nics_that_hwloc_cannot_place_are_devices_with_no_pci_path)
{
    char cpus[2][sizeof(root) + 32];
    struct host host;

    boot(sim_machine_named("p4d"));
    snprintf(cpus[0], sizeof(cpus[0]), "%s/sys/devices/system", root);
    snprintf(cpus[1], sizeof(cpus[1]), "%s/sys/devices/hidden", root);
    ck_assert_int_eq(rename(cpus[0], cpus[1]), 0);
    host_start(&host, NET_ANY_VERSION);
    assert_contains(host_warnings(), "hwloc cannot read");
    ck_assert_ptr_null(properties_of(&host, 3).pci_path);
    ck_assert_int_eq(properties_of(&host, 3).speed, 100000);
    ck_assert_ptr_null(getenv("NCCL_TOPO_FILE"));
    host_stop(&host);
    sim_machine_remove(root);
}
END_TEST

/* Its parent's file goes with its parent's last communicator. */
START_TEST(forked_child_has_a_topology_file_of_its_own)
{
    struct host host;
    char own[32];

    boot(sim_machine_named("p4d"));
    host_load(&host, NET_ANY_VERSION);
    host_init(&host);
    pid_t child = fork();
    if (!child) {
        host_init(&host);
        const char *file = getenv("NCCL_TOPO_FILE");
        snprintf(own, sizeof(own), "/%d/", getpid());
        _exit(!file || !strstr(file, own) || access(file, R_OK));
    }
    ck_assert_int_eq(await_exit(child), 0);
    host_finalize(&host);
    sim_machine_remove(root);
}
END_TEST

START_TEST(info_draws_the_machine_and_prints_its_topology_file)
{
    struct sim_machine machine = *sim_machine_named("p6");
    const char *product;
    int standby, rail_id, node;

    machine.missing_nics = ~0x33ULL;
    machine.missing_gpus = ~0x13ULL;
    boot(&machine);
    struct run run = run_expecting(CLI_OK, "ironrail info");
    assert_contains(run.out, "Machine: p6-b200.48xlarge\n"
                             "|- NUMA node 0\n"
                             "|  `- PCI switch 0000:4d:00.0\n"
                             "|     |- Device 0: rdmap79s0-rdm, 400000 Mb/s\n"
                             "|     |  |- rail 0: rdmap79s0-rdm 0000:4f:00.0\n"
                             "|     |  `- rail 1: rdmap80s0-rdm 0000:50:00.0 (standby)\n");
    assert_contains(run.out, "      `- GPU 0000:73:00.0\n\n");

    run = run_expecting(CLI_OK, "ironrail info --json");
    json_t *document = run_json(&run);
    unpack(document, "{s{ss} s[{} {} {si si s[{} {sb}]} {}!]}", "machine", "product", &product,
           "devices", "rail_id", &rail_id, "numa_node", &node, "rails", "standby", &standby);
    ck_assert_str_eq(product, machine.product);
    ck_assert(rail_id == 2 && node == 1 && standby);
    json_decref(document);

    run = run_expecting(CLI_FAILED, "ironrail info --topology-file");
    assert_contains(run.err, "no topology file");
    run = run_expecting(CLI_OK, "IRONRAIL_RAILS=2 ironrail info --topology-file");
    assert_contains(run.out, WIDENED);
    sim_machine_remove(root);
}
END_TEST

void add_topology_tests(TCase *tests)
{
    tcase_add_loop_test(tests, instance_gives_its_devices_at_every_init_and_they_carry_messages, 0,
                        IR_COUNT(instances));
    tcase_add_test(tests, nics_that_hwloc_cannot_place_are_devices_with_no_pci_path);
    tcase_add_test(tests, forked_child_has_a_topology_file_of_its_own);
    tcase_add_test(tests, info_draws_the_machine_and_prints_its_topology_file);
}
