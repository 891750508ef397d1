/* SPDX-License-Identifier: Apache-2.0 */
/* From a host's NICs and a list of names to devices. */
#include <stdio.h>

#include "conformance/unit/unit.h"
#include "plugin/base/text.h"
#include "plugin/platform/plan.h"

static const struct ir_nic host[] = {
    {"lo", .kind = IR_NIC_LOOPBACK, .family = IR_FAMILY_IPV4},
    {"eth10", .family = IR_FAMILY_IPV4, .mbps = 25000},
    {"eth1", .family = IR_FAMILY_IPV6, .mbps = 1},
    {"eth1", .family = IR_FAMILY_IPV4, .mbps = 25000},
    {"eth2", .family = IR_FAMILY_IPV4, .mbps = 25000},
    {"eth3", .down = true},
    {"ib0", .family = IR_FAMILY_LINK_LOCAL},
    {"docker0", .kind = IR_NIC_BRIDGE, .family = IR_FAMILY_IPV4},
    {"veth1", .kind = IR_NIC_VIRTUAL, .family = IR_FAMILY_IPV4},
};

static const struct {
    const char *list;
    unsigned rails;
    const char *devices; /* NULL if it must be refused */
} choices[] = {
    {"", 1, "eth1 eth2 eth10"},
    {"", 2, "eth1+eth2 eth10+eth1"},
    {"", 4, "eth1+eth2+eth10+eth1"},
    {"lo", 2, "lo+lo"},
    {"eth1", 1, "eth1 eth10"},
    {"=eth1", 1, "eth1"},
    {"= eth1 , lo,", 1, "eth1 lo"},
    {"=eth1,=eth2", 1, "eth1 eth2"},
    {"eth2:5000,docker", 1, "docker0 eth2"},
    {"^eth1", 1, "eth2"},
    {"^=eth1", 1, "eth2 eth10"},
    {"^eth", 1, "veth1"},
    {"^ eth, ^veth", 1, "docker0"},
    {"^eth,veth,docker", 1, "lo"},
    {"ib", 1, "ib0"},
    {"eth3", 1, NULL},
    {"=eth", 1, NULL},
    {"eth1,^eth2", 1, NULL},
    {"eth1 eth2", 1, NULL},
    {"^", 1, NULL},
    {",", 1, NULL},
};

static struct ir_plan plan;

static ir_status make_plan(const char *list, unsigned rails, struct ir_cause *why)
{
    struct ir_fabric_caps caps = {.provider = "tcp", .ip_interfaces = true};
    static struct ir_settings settings;
    const char *left_out[IR_COUNT(host)];
    const struct ir_stock stock = {host, IR_COUNT(host), .left_out = left_out};

    snprintf(settings.text[IR_SET_SOCKET_IFNAME], IR_SETTING_MAX, "%s", list);
    settings.rails = rails;
    ir_status status = ir_choose_nics(&caps, host, IR_COUNT(host), &settings, left_out, why);
    return status ? status : ir_plan_devices(&stock, &settings, &plan, why);
}

START_TEST(list_gives_the_devices_that_it_names)
{
    char names[200] = "";
    struct ir_cause why;
    ir_status status = make_plan(choices[_i].list, choices[_i].rails, &why);

    if (!choices[_i].devices) {
        ck_assert_int_eq(status, IR_INVALID);
        ck_assert_ptr_nonnull(strstr(why.text, "NCCL_SOCKET_IFNAME"));
        return;
    }
    ck_assert_int_eq(status, IR_OK);
    for (int i = 0; i < plan.count; i++)
        ir_append(names, sizeof(names), "%s%s", i ? " " : "", plan.devices[i].name);
    ck_assert_str_eq(names, choices[_i].devices);
}
END_TEST

START_TEST(repeated_nic_adds_no_speed)
{
    struct ir_cause why;

    ck_assert_int_eq(make_plan("", 8, &why), IR_OK);
    ck_assert_uint_eq(plan.devices[0].mbps, 75000);
}
END_TEST

START_TEST(fused_devices_have_unique_names_and_stable_numbers)
{
    struct ir_cause why;
    int pair, again, single;

    ck_assert_int_eq(make_plan("", 1, &why), IR_OK);
    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){0, 1}, 2, &pair, &why), IR_OK);
    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){2}, 1, &single, &why), IR_OK);
    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){0, 1}, 2, &again, &why), IR_OK);
    ck_assert(pair == 3 && single == 4 && again == 3 && plan.count == 5);
    ck_assert_str_eq(plan.devices[pair].name, "eth1+eth2");
    ck_assert_uint_eq(plan.devices[pair].mbps, 50000);
    ck_assert_str_eq(plan.devices[single].name, "eth10#4");

    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){0, 0}, 2, &again, &why), IR_INVALID);
    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){0, pair}, 2, &again, &why), IR_INVALID);
    ck_assert_int_eq(ir_plan_fuse(&plan, (int[]){-1}, 1, &again, &why), IR_INVALID);
    ck_assert_int_eq(plan.count, 5);
}
END_TEST

void add_plan_tests(TCase *tests)
{
    tcase_add_loop_test(tests, list_gives_the_devices_that_it_names, 0, IR_COUNT(choices));
    tcase_add_test(tests, repeated_nic_adds_no_speed);
    tcase_add_test(tests, fused_devices_have_unique_names_and_stable_numbers);
}
