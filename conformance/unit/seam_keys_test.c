/* SPDX-License-Identifier: Apache-2.0 */
/* Keys under each way that a provider may have of making them. tcp can be told to use any. */
#include "plugin/fabric/ofi/backend.h"

#include "conformance/unit/seam.h"

enum {
    LIVE = 1000,
    SLOT = 8,
    CYCLES = 70000,
};

static const int modes[] = {0, FI_MR_VIRT_ADDR, FI_MR_PROV_KEY, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY};

static void open_tcp_with(int mode, size_t key_bytes)
{
    seam_open(ON_TCP);
    for (struct fi_info *info = ofi_fabric(fabric)->infos; info; info = info->next) {
        info->domain_attr->mr_mode = mode;
        info->domain_attr->mr_key_size = key_bytes;
    }
}

static struct ir_region *register_slot(struct end *end, size_t slot)
{
    struct ir_extent extent = {.base = end->buffer + slot * SLOT, .length = SLOT};
    struct ir_region *region = NULL;
    struct ir_cause why;

    require(!fabric->ops->register_memory(end->port, &extent, &region, &why), "%s", why.text);
    return region;
}

/* Each region gets its own number written to it, through its own key. */
static void expect_each_key_to_open_its_slot(struct end *in, struct ir_region *const *regions)
{
    struct ir_cause why;
    struct end out;

    end_open(&out, IR_OUT, in->size);
    end_insert(in, &out);
    struct ir_rma rma = rma_between(&out, end_insert(&out, in), in, 0);
    rma.length = SLOT;
    for (uint64_t slot = 0, number = 1; slot < LIVE; slot++, number++) {
        rma.local = rma.context = memcpy(out.buffer + slot * SLOT, &number, SLOT);
        rma.key = regions[slot]->key;
        rma.remote = regions[slot]->base;
        while (fabric->ops->write(out.port, &rma, &why))
            seam_turn(&out, in);
    }
    while (in->events[IR_EVENT_LANDED] < LIVE && !out.events[IR_EVENT_FAILED])
        seam_turn(&out, in);
    ck_assert_mem_eq(in->buffer, out.buffer, in->size);
    end_free(&out);
}

static void try_many_registrations(unsigned cycles, uint64_t largest_key)
{
    struct ir_region *regions[LIVE];
    struct end in;

    end_open(&in, IR_IN, (size_t)LIVE * SLOT);
    for (size_t slot = 0; slot < LIVE; slot++)
        regions[slot] = register_slot(&in, slot);
    while (cycles--) {
        fabric->ops->deregister_memory(in.port, regions[0]);
        regions[0] = register_slot(&in, 0);
        require(regions[0]->key <= largest_key, "a key is too long");
    }
    expect_each_key_to_open_its_slot(&in, regions);
    end_free(&in);
    seam_close();
}

START_TEST(thousand_registrations_keep_their_own_keys)
{
    open_tcp_with(modes[_i], sizeof(uint64_t));
    try_many_registrations(0, UINT64_MAX);
}
END_TEST

START_TEST(short_keys_come_round_and_pass_those_in_use)
{
    open_tcp_with(0, sizeof(uint16_t));
    try_many_registrations(CYCLES, UINT16_MAX);
}
END_TEST

void add_key_tests(TCase *tests)
{
    tcase_add_loop_test(tests, thousand_registrations_keep_their_own_keys, 0, IR_COUNT(modes));
    tcase_add_test(tests, short_keys_come_round_and_pass_those_in_use);
}
