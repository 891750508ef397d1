/* SPDX-License-Identifier: Apache-2.0 */
/* From a fake machine's sysfs to devices, and to the file that describes them to NCCL. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "conformance/program.h"
#include "conformance/unit/unit.h"
#include "plugin/base/text.h"
#include "plugin/platform/topology_file.h"
#include "simfabric/machine/machine.h"

static struct ir_machine machine;
static struct ir_nic nics[64];
static size_t nic_count;
static struct ir_plan plan;
static struct ir_cause why;
static bool whole_lines;

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const struct ir_nic *)a)->name, ((const struct ir_nic *)b)->name);
}

/* Also lists its NICs as the provider would, in bus order. */
static void boot(const struct sim_machine *fake)
{
    char root[] = SIM_MACHINE_TEMPLATE, pattern[PATH_MAX];
    glob_t found;

    ck_assert_ptr_nonnull(mkdtemp(root));
    setenv("HWLOC_FSROOT", root, 1);
    ir_status status = sim_machine_write(fake, root, &why);
    if (!status)
        status = ir_machine_read(&machine, &why);
    snprintf(pattern, sizeof(pattern), "%s/sys/class/infiniband/*", root);
    glob(pattern, 0, NULL, &found);
    sim_machine_remove(root);
    ck_assert_msg(!status, "%s", why.text);

    for (nic_count = 0; nic_count < found.gl_pathc; nic_count++) {
        nics[nic_count] = (struct ir_nic){.mbps = fake->nic_gbps * 1000};
        snprintf(nics[nic_count].name, IR_NAME_MAX, "%s-rdm", basename(found.gl_pathv[nic_count]));
    }
    globfree(&found);
    qsort(nics, nic_count, sizeof(*nics), compare_names);
}

/* `setting` is NAME=value, or NULL. */
static void make_plan(const char *setting)
{
    static struct ir_settings settings;
    const struct ir_fabric_caps caps = {.provider = "efa", .aws_nics = true};
    const char *left_out[IR_COUNT(nics)];
    const struct ir_stock stock = {nics, nic_count, left_out, &machine, whole_lines};

    ck_assert_msg(!ir_settings_read((char *[]){(char *)setting, NULL}, NULL, &settings, &why) &&
                      !ir_choose_nics(&caps, nics, nic_count, &settings, left_out, &why) &&
                      !ir_plan_devices(&stock, &settings, &plan, &why),
                  "%s", why.text);
}

/* Each NIC as its bus number, with + before a further rail and / before a standby. */
static const char *layout(int first, int count)
{
    static char text[400];

    *text = '\0';
    for (const struct ir_planned_device *device = &plan.devices[first]; count--; device++)
        for (unsigned rail = 0; rail < device->rails; rail++)
            ir_append(text, sizeof(text), "%s%ld",
                      device->standbys & IR_BIT(rail) ? "/"
                      : rail                          ? "+"
                                                      : " ",
                      strtol(nics[device->nics[rail]].name + strlen("rdmap"), NULL, 10));
    return text + 1;
}

#define P5_REST                                                                                    \
    " 113+114+115+116 130+131+132+133 147+148+149+150 164+165+166+167 181+182+183+184"             \
    " 198+199+200+201"
#define P5 "79+80+81+82 96+97+98+99" P5_REST
#define P5EN_REST " 96+97 98+99 113+114 115+116 130+131 132+133"
#define P6_REST " 113/114 114/113 130/131 131/130"

static const struct host {
    const char *type;
    const char *devices;
    unsigned mbps; /* of the first device */
    bool unnamed, whole_lines;
    const char *setting;
    struct sim_machine quirks;
    uint64_t withheld; /* a set: NICs that are in sysfs, and that a container is not given */
} hosts[] = {
    {"p4d", "16/32 32/16 144/160 160/144", .mbps = 100000},
    {"p5", P5, .mbps = 400000},
    {"p5en", "79+80 81+82" P5EN_REST, .mbps = 400000},
    {"p6", "79/80 80/79 96/97 97/96" P6_REST, .mbps = 400000},
    {"g5", "0", .mbps = 100000},

    {"p5", "80+79+81+82 97+96+99+98" P5_REST, 400000, .quirks.swapped_cards = 0xd},
    {"p5en", "79+80 82+81" P5EN_REST, 400000, .quirks.swapped_cards = 0x2},

    {"p5", P5, 400000, .quirks.missing_gpus = 0xff},
    {"p5", P5, 400000, .quirks.missing_gpus = 0xf0},
    {"p5en", "79+80 81+82" P5EN_REST, 400000, .quirks.missing_gpus = 0x35},
    {"p6", "79/80 80/79 96/97 97/96" P6_REST, 400000, .quirks.missing_gpus = 0xaa},

    {"p5", "79+82+81 96+97+98+99" P5_REST, 300000, .quirks.missing_nics = 0x2},
    {"p5", "96+97+98+99" P5_REST, 400000, .quirks.missing_nics = 0xf},
    {"p5", "79/147 147/79", 100000, .quirks.missing_nics = ~0x10001ULL},
    {"p6", "79/96 96/97 97/96" P6_REST, 400000, .quirks.missing_nics = 0x2},
    {"p4d", "16", 100000, .quirks.missing_nics = 0xe},

    {"p5", "96+97+98+99", 400000, .withheld = ~0xf0ULL},
    {"p5en", "80/81 81+82" P5EN_REST, 200000, .withheld = 0x1},
    {"p6", "80/131 131/80", 400000, .withheld = ~0x82ULL},
    {"p6", "80 96/97 97/96", 400000, .withheld = ~0xeULL, .whole_lines = true},

    {"p5", P5, 400000, .quirks.no_numa = true},
    {"p4d", "16/32 32/144 144/160 160/16", 100000, .quirks.no_numa = true},
    {"p5en", "79+80 81+82" P5EN_REST, 400000, .quirks.empty_nodes = 6},

    {"p5", P5, 400000, .quirks.product = "x9.metal"},
    {"p5en", "79+80 81+82" P5EN_REST, 200000, .unnamed = true},
    {"p6", "79/80 80/79 96/97 97/96" P6_REST, 400000, .quirks.missing_gpus = 0xff, .unnamed = true},

    {"p4d", "16 32 144 160", 100000, .setting = "IRONRAIL_RAILS=1"},
    {"p6", "79+80 96+97 113+114 130+131", 800000, .setting = "IRONRAIL_RAILS=2"},
    {"p5en", "80+79+81+82 96+97+98+99 113+114+115+116 130+131+132+133", 800000,
     .setting = "IRONRAIL_RAILS=4", .quirks.swapped_cards = 0x1},
    {"g5", "0+0", 100000, .setting = "IRONRAIL_RAILS=2"},
    {"p5", "80+81+82 96+97+98+99", 300000, .setting = "IRONRAIL_NICS=rdmap8,rdmap9"},
    {"p6", "80", 400000, .setting = "IRONRAIL_NICS=rdmap80s0"},
};

static void start(const struct host *host)
{
    struct sim_machine fake = *sim_machine_named(host->type);
    size_t kept = 0;

    if (host->quirks.product || host->unnamed)
        fake.product = host->quirks.product;
    fake.missing_gpus = host->quirks.missing_gpus;
    fake.missing_nics = host->quirks.missing_nics;
    fake.swapped_cards = host->quirks.swapped_cards;
    fake.no_numa = host->quirks.no_numa;
    fake.empty_nodes = host->quirks.empty_nodes;
    boot(&fake);
    for (size_t i = 0; i < nic_count; i++)
        if (!(host->withheld & IR_BIT(i)))
            nics[kept++] = nics[i];
    nic_count = kept;
    whole_lines = host->whole_lines;
    make_plan(host->setting);
}

static void expect_valid(int number)
{
    const struct ir_planned_device *device = &plan.devices[number];
    char name[IR_PATH_MAX] = "", end[32];

    for (unsigned rail = 0; rail < device->rails; rail++)
        if (!(device->standbys & IR_BIT(rail)))
            ir_append(name, sizeof(name), "%s%s", rail ? "+" : "", nics[device->nics[rail]].name);
    ck_assert_str_eq(device->name, name);
    snprintf(end, sizeof(end), "/0000:%02lx:", strtol(name + strlen("rdmap"), NULL, 10));
    ck_assert(!strncmp(device->pci_path, "/sys/devices/pci0000:", 21));
    ck_assert(!strncmp(strrchr(device->pci_path, '/'), end, strlen(end)));
    ck_assert(plan.most_rails >= device->rails || number >= plan.physical);
    ck_assert_int_eq(device->plane_id, 0);
    for (const struct ir_planned_device *other = plan.devices; other < device; other++)
        ck_assert(other->guid != device->guid &&
                  (other->rail_id < device->rail_id || device->rail_id == IR_NO_ID));
}

static void shuffle_nics(void)
{
    for (size_t i = nic_count; i > 1; i--) {
        struct ir_nic *drawn = &nics[draw_below(i)], last = nics[i - 1];

        nics[i - 1] = *drawn;
        *drawn = last;
    }
}

START_TEST(host_gives_its_devices_in_whatever_order_nics_are_listed)
{
    start(&hosts[_i]);
    seed_draws(_i);
    for (int round = 0; round < 3; round++) {
        ck_assert_str_eq(layout(0, plan.count), hosts[_i].devices);
        ck_assert_uint_eq(plan.devices[0].mbps, hosts[_i].mbps);
        for (int number = 0; number < plan.count; number++)
            expect_valid(number);
        shuffle_nics();
        make_plan(hosts[_i].setting);
    }
}
END_TEST

START_TEST(device_keeps_its_rail_id_in_a_container)
{
    start(&(struct host){"p5en", .withheld = ~0x0c30ULL});
    ck_assert_str_eq(layout(0, plan.count), "96+97 115+116");
    ck_assert(plan.devices[0].rail_id == 2 && plan.devices[1].rail_id == 5);
    ck_assert(plan.devices[0].part->node == 0 && plan.devices[1].part->node == 1);
}
END_TEST

START_TEST(devices_on_one_card_share_a_guid_only_if_they_share_its_speed)
{
    struct sim_machine fake = *sim_machine_named("p6");

    fake.nics_per_card = 2;
    fake.nic_id = _i ? 0xefa3 : 0xefa2;
    boot(&fake);
    make_plan(NULL);
    ck_assert_int_eq(plan.devices[0].guid == plan.devices[1].guid, _i);
    ck_assert_uint_ne(plan.devices[1].guid, plan.devices[2].guid);
    ck_assert_uint_eq(plan.devices[7].guid >> 32, 0x5eed0000);
}
END_TEST

START_TEST(speed_that_is_missing_or_huge_is_still_sane)
{
    start(&(struct host){.type = "p5"});
    for (size_t i = 0; i < nic_count; i++)
        nics[i].mbps = i < 4 ? 0 : 800000;
    make_plan(NULL);
    ck_assert_uint_eq(plan.devices[0].mbps, 40000);
    ck_assert_uint_eq(plan.devices[1].mbps, 3200000);
}
END_TEST

START_TEST(nic_that_sysfs_does_not_show_is_a_device_of_its_own)
{
    start(&(struct host){"p5", .withheld = ~0xfULL});
    nics[nic_count++] = (struct ir_nic){.name = "rdmap7s0-rdm"};
    nics[nic_count++] = (struct ir_nic){.name = "rdmap79s01-rdm"};
    make_plan(NULL);
    ck_assert_str_eq(layout(0, plan.count), "79+80+81+82 7/79 79/79");
    ck_assert_str_eq(plan.devices[1].pci_path, "");
    ck_assert_int_eq(plan.devices[1].rail_id, IR_NO_ID);
    ck_assert(!ir_topology_file_helps(&machine, &plan));
}
END_TEST

START_TEST(fusing_drops_standbys_and_keeps_to_a_numa_node)
{
    int number;

    start(&(struct host){.type = "p6"});
    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){0, 1, 2}, 3, &number, &why), IR_OK);
    ck_assert_str_eq(layout(number, 1), "79+80+96");
    ck_assert_uint_eq(plan.devices[number].mbps, 1200000);
    ck_assert_int_eq(plan.devices[number].rail_id, IR_NO_ID);
    expect_valid(number);

    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){3}, 1, &number, &why), IR_OK);
    ck_assert_str_eq(layout(number, 1), "97/96");
    ck_assert_int_eq(plan.devices[number].rail_id, 3);

    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){3, 4}, 2, &number, &why), IR_MISUSE);
    ck_assert_ptr_nonnull(strstr(why.text, "NUMA"));
}
END_TEST

static const struct {
    const char *product, *type;
} products[] = {
    {"p4de.24xlarge", "p4de."}, {"p5.4xlarge", "p5.4xlarge"},     {"p5.48xlarge", "p5."},
    {"p5e.48xlarge", "p5e."},   {"p5en.48xlarge", "p5en."},       {"p6-b300.48xlarge", "p6"},
    {"g5.12xlarge", NULL},      {"p6-b200.48xlarge", "p6-b200."}, {"", NULL},
};

START_TEST(product_name_finds_its_row)
{
    ck_assert_pstr_eq(ir_instance_named(products[_i].product)->type, products[_i].type);
}
END_TEST

static const char *read_file(int fd)
{
    static char text[4000];
    ssize_t length = pread(fd, text, sizeof(text) - 1, 0);

    ck_assert_int_ge(length, 0);
    text[length] = '\0';
    return text;
}

static const struct {
    struct host host;
    const char *nodes; /* NULL if NCCL needs no file */
} files[] = {
    {{"p5", .quirks = {.missing_gpus = ~0x11ULL, .missing_nics = ~0x7000fULL}},
     "  <cpu numaid=\"0\">\n"
     "    <pci busid=\"0000:4d:00.0\">\n"
     "      <pci busid=\"0000:4f:00.0\" link_width=\"32\"/>\n"
     "      <pci busid=\"0000:53:00.0\"/>\n"
     "    </pci>\n"
     "  </cpu>\n"
     "  <cpu numaid=\"1\">\n"
     "    <pci busid=\"0000:91:00.0\">\n"
     "      <pci busid=\"0000:93:00.0\" link_width=\"24\"/>\n"
     "      <pci busid=\"0000:97:00.0\"/>\n"
     "    </pci>\n"
     "  </cpu>\n"},
    {{"p4d", .quirks = {.missing_gpus = ~0x30ULL, .missing_nics = ~0x4ULL}},
     "  <cpu numaid=\"1\">\n"
     "    <pci busid=\"ffff:90:00.0\" class=\"0x060400\" link_speed=\"8 GT/s\" link_width=\"16\">\n"
     "      <pci busid=\"0000:90:1b.0\"/>\n"
     "      <pci busid=\"0000:90:1c.0\"/>\n"
     "      <pci busid=\"0000:90:1d.0\"/>\n"
     "    </pci>\n"
     "  </cpu>\n"},
    {{"g5", .quirks.missing_gpus = ~0x18ULL},
     "  <cpu numaid=\"0\">\n"
     "    <pci busid=\"0000:00:19.0\"/>\n"
     "  </cpu>\n"
     "  <cpu numaid=\"1\">\n"
     "    <pci busid=\"0000:00:15.0\"/>\n"
     "    <pci busid=\"0000:00:1a.0\"/>\n"
     "  </cpu>\n"},
    {.host = {.type = "p6"}},
    {.host = {"p5en", .setting = "IRONRAIL_RAILS=1"}},
};

START_TEST(nccl_is_told_what_sysfs_would_not_tell_it)
{
    struct ir_topology_file file;
    char expected[1000];

    unsetenv("NCCL_TOPO_FILE");
    start(&files[_i].host);
    ck_assert_int_eq(ir_topology_file_offer(&file, &machine, &plan, &why), IR_OK);
    const char *path = getenv("NCCL_TOPO_FILE");
    ck_assert_int_eq(!path, !files[_i].nodes);
    if (!path)
        return;
    snprintf(expected, sizeof(expected), "<system version=\"1\">\n%s</system>\n", files[_i].nodes);
    ck_assert_str_eq(read_file(open(path, O_RDONLY)), expected);

    ir_topology_file_withdraw(&file);
    ck_assert_ptr_null(getenv("NCCL_TOPO_FILE"));
    ck_assert_int_eq(fcntl(file.fd, F_GETFD), -1);
}
END_TEST

START_TEST(topology_file_of_the_user_is_kept_and_that_of_a_parent_replaced)
{
    const char *set = _i ? "/proc/1/fd/./700" : "/proc/1/fd/700";
    struct ir_topology_file file;

    start(&(struct host){.type = "p4d"});
    setenv("NCCL_TOPO_FILE", set, 1);
    ck_assert_int_eq(ir_topology_file_offer(&file, &machine, &plan, &why), IR_OK);
    const char *now = getenv("NCCL_TOPO_FILE");
    ck_assert(now && !!strcmp(now, set) == _i);
    ir_topology_file_withdraw(&file);
    ck_assert_pstr_eq(getenv("NCCL_TOPO_FILE"), _i ? NULL : set);
}
END_TEST

static int capture_errors(void)
{
    int fd = memfd_create("errors", 0);

    ck_assert_int_eq(dup2(fd, STDERR_FILENO), STDERR_FILENO);
    return fd;
}

START_TEST(without_sysfs_hwloc_is_silent_and_each_nic_is_a_device)
{
    int errors = capture_errors();

    start(&(struct host){"p5", .withheld = ~0x7ULL});
    setenv("HWLOC_FSROOT", "/proc/self/fdinfo", 1);
    ck_assert_int_ne(ir_machine_read(&machine, &why), IR_OK);
    ck_assert_str_eq(read_file(errors), "");
    make_plan(NULL);
    ck_assert_str_eq(layout(0, plan.count), "79/80 80/81 81/79");
    ck_assert(plan.devices[0].guid != plan.devices[1].guid && !*plan.devices[0].pci_path);
}
END_TEST

static void die_on_binding(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_setaffinity, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){IR_COUNT(rules), rules}))
        skip("there is no seccomp");
}

/* On this very host, since hwloc would bind to no fake one. */
START_TEST(hwloc_binds_no_thread_loads_no_plugin_and_leaves_no_variable)
{
    int errors = capture_errors();

    clearenv();
    setenv("HWLOC_PLUGINS_VERBOSE", "1", 1);
    setenv("HWLOC_COMPONENTS", "-gl", 1); /* a user's own, which is kept */
    die_on_binding();
    ck_assert_int_eq(ir_machine_read(&machine, &why), IR_OK);
    ck_assert_msg(!strstr(read_file(errors), "hwloc_"), "%s", read_file(errors));
    ck_assert_ptr_null(environ[2]);
}
END_TEST

void add_topology_tests(TCase *tests)
{
    tcase_add_loop_test(tests, host_gives_its_devices_in_whatever_order_nics_are_listed, 0,
                        IR_COUNT(hosts));
    tcase_add_test(tests, device_keeps_its_rail_id_in_a_container);
    tcase_add_loop_test(tests, devices_on_one_card_share_a_guid_only_if_they_share_its_speed, 0, 2);
    tcase_add_test(tests, speed_that_is_missing_or_huge_is_still_sane);
    tcase_add_test(tests, nic_that_sysfs_does_not_show_is_a_device_of_its_own);
    tcase_add_test(tests, fusing_drops_standbys_and_keeps_to_a_numa_node);
    tcase_add_loop_test(tests, product_name_finds_its_row, 0, IR_COUNT(products));
    tcase_add_loop_test(tests, nccl_is_told_what_sysfs_would_not_tell_it, 0, IR_COUNT(files));
    tcase_add_loop_test(tests, topology_file_of_the_user_is_kept_and_that_of_a_parent_replaced, 0,
                        2);
    tcase_add_test(tests, without_sysfs_hwloc_is_silent_and_each_nic_is_a_device);
    tcase_add_test(tests, hwloc_binds_no_thread_loads_no_plugin_and_leaves_no_variable);
}
