/* SPDX-License-Identifier: Apache-2.0 */
/* GPU memory on EFA: registering it, writing to it and flushing it. */
#include <stdlib.h>
#include <unistd.h>

#include "conformance/unit/efa.h"
#include "simfabric/gpu.h"

enum {
    PAGE = 4096,
};

static struct ir_extent gpu_extent(char *allocation, size_t offset, size_t length)
{
    return (struct ir_extent){.base = allocation + offset,
                              .length = length,
                              .on_gpu = true,
                              .has_dmabuf = true,
                              .dmabuf =
                                  sim_gpu_export(allocation, ir_round_up(offset + length, PAGE)),
                              .offset = offset};
}

static struct ir_region *register_on(struct end *end, const struct ir_extent *extent)
{
    struct ir_region *region = NULL;
    struct ir_cause why;

    require(!fabric->ops->register_memory(end->port, extent, &region, &why), "%s", why.text);
    return region;
}

static void flush_through_own_address(const struct ir_extent *extent)
{
    struct ir_cause why;
    struct end control;

    end_open(&control, IR_CONTROL, sizeof(uint64_t));
    const struct ir_region *word = register_on(&control, extent);
    struct ir_rma rma = rma_between(&control, end_insert(&control, &control), &control, 0);
    rma.remote = word->base;
    rma.key = word->key;
    while (fabric->ops->read(control.port, &rma, &why))
        seam_turn(&control, &control);
    while (!control.events[IR_EVENT_RELEASED]) {
        require(!control.events[IR_EVENT_FAILED], "%s", control.last.error);
        seam_turn(&control, &control);
    }
    ck_assert(has_pattern(control.buffer, control.size));
    end_free(&control);
}

static const struct {
    enum backend backend;
    bool by_dmabuf;
    size_t offset;
    char *variable;
} gpu_rows[] = {
    {ON_EFA, true, 0, NULL},
    {ON_EFA, true, PAGE, "SIM_EFA_LACKS=peermem"},
    {ON_EFA, true, (1 << 20) + 24, NULL},
    {ON_EFA_RDM, true, PAGE, NULL},
    {ON_EFA_P4D, true, PAGE, NULL},
    {ON_EFA, false, PAGE, "SIM_EFA_LACKS=dmabuf"},
    {ON_EFA_P4D, false, PAGE, "SIM_EFA_RELEASE=1.18"},
};

START_TEST(gpu_memory_takes_a_write_at_its_offset_and_is_flushed)
{
    size_t offset = gpu_rows[_i].offset, size = ir_round_up(offset + MESSAGE, PAGE);
    struct pair pair;

    if (gpu_rows[_i].variable)
        putenv(gpu_rows[_i].variable);
    seam_open(gpu_rows[_i].backend);
    pair_open(&pair, MESSAGE);
    char *allocation = sim_gpu_allocate(0, size);
    struct ir_extent extent = gpu_extent(allocation, offset, MESSAGE);
    const struct ir_region *region = register_on(&pair.in, &extent);
    ck_assert(region->by_dmabuf == gpu_rows[_i].by_dmabuf);
    int kept = dup(extent.dmabuf);
    char *other = sim_gpu_allocate(0, size);
    ck_assert_int_eq(dup2(sim_gpu_export(other, size), extent.dmabuf), extent.dmabuf);
    pair.rma.remote = region->base;
    pair.rma.key = region->key;
    pair_write(&pair);
    extent.dmabuf = kept;
    flush_through_own_address(&extent);

    sim_gpu_copy(pair.in.buffer, extent.base, MESSAGE);
    ck_assert(has_pattern(pair.in.buffer, MESSAGE));
    ck_assert(is_all(sim_gpu_landed(allocation), offset, 0));
    ck_assert(is_all(sim_gpu_landed(other), size, 0));
    pair_close(&pair);
}
END_TEST

START_TEST(gpu_memory_that_is_refused_says_why)
{
    struct ir_region *region;
    struct ir_cause why;
    struct end in;

    setenv("SIM_EFA_LACKS", _i ? "cuda" : "dmabuf,peermem", 1);
    seam_open(ON_EFA);
    end_open(&in, IR_IN, 1);
    struct ir_extent extent = gpu_extent(sim_gpu_allocate(0, PAGE), 0, PAGE);
    ck_assert(fabric->ops->register_memory(in.port, &extent, &region, &why));
    ck_assert_msg(_i ? strstr(why.text, "without CUDA") != NULL
                     : strstr(why.text, "as a dmabuf: ") && strstr(why.text, "as peer memory: "),
                  "%s", why.text);
    end_free(&in);
    seam_close();
}
END_TEST

void add_efa_gpu_tests(TCase *tests)
{
    tcase_add_loop_test(tests, gpu_memory_takes_a_write_at_its_offset_and_is_flushed, 0,
                        IR_COUNT(gpu_rows));
    tcase_add_loop_test(tests, gpu_memory_that_is_refused_says_why, 0, 2);
}
