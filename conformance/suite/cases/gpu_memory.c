/* SPDX-License-Identifier: Apache-2.0 */
/* Registering a GPU's memory: by dmabuf or by address, and again after a fence. */
#include <unistd.h>

#include "conformance/suite/cases/gpu.h"

#define LARGE (48 * KIB)

static void expect_gpu_memory_refused(const char *cause)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(LARGE, channel_poison(channel));
    void *memory;

    expect_refusal("regMr", channel_try_register(channel, arena.base, arena.length, &memory),
                   NCCL_INVALID_ARGUMENT, cause);
    arena_release(arena);
    carry(channel, &(struct plan){SIZES(LARGE), .from_host = true, .to_host = true});
    channel_close(channel);
}

static void only_the_pointer_kinds_that_work_are_offered(void)
{
    static const struct {
        unsigned lacks;
        int kinds;
        const char *cause;
    } machines[] = {
        {0, NCCL_PTR_CUDA | NCCL_PTR_DMABUF, NULL},
        {SIM_GPU_PEER_MEMORY, NCCL_PTR_CUDA | NCCL_PTR_DMABUF, NULL},
        {SIM_GPU_EXPORT, NCCL_PTR_CUDA, NULL},
        {SIM_GPU_IMPORT, NCCL_PTR_CUDA, NULL},
        {SIM_GPU_PEER_MEMORY | SIM_GPU_EXPORT, 0, "peer memory"},
        {SIM_GPU_PEER_MEMORY | SIM_GPU_IMPORT, 0, "peer memory"},
    };

    for (size_t i = 0; i < IR_COUNT(machines); i++) {
        start_lacking(machines[i].lacks);
        int offered = rank_properties(0).ptr_support;
        expect(offered == (NCCL_PTR_HOST | machines[i].kinds), "ptrSupport is %d on machine %zu",
               offered, i);
        if (machines[i].kinds)
            connect_and_carry(&sampler);
        else
            expect_gpu_memory_refused(machines[i].cause);
    }
}

static void without_a_driver_host_memory_still_works(void)
{
    gpu_runtime(); /* the suite's own, while there is one to open */
    start_lacking(SIM_GPU_DRIVER);
    expect(rank_properties(0).ptr_support == NCCL_PTR_HOST, "GPU memory is offered");
    expect_gpu_memory_refused("GPU");
}

/* NCCL does this if its own export fails, or is turned off. */
static void plain_registration_works_where_only_dmabufs_do(void)
{
    start_lacking(SIM_GPU_PEER_MEMORY);
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(2 * LARGE, channel_poison(channel));
    uint8_t *unaligned = arena.base + 5000;
    void *memory;

    expect_success("regMr", proxy_register(rank_proxy(), channel->comm, unaligned, LARGE,
                                           NCCL_PTR_CUDA, &memory));
    channel_move(channel, unaligned, LARGE, memory);
    channel_deregister(channel, memory);
    arena_release(arena);
    channel_close(channel);
}

static struct ir_extent export_arena(struct arena arena)
{
    struct ir_extent extent = {.base = arena.base, .length = arena.length};
    struct ir_gpus *gpus = gpu_runtime();
    struct ir_cause why;

    expect(!gpus->ops->adopt(gpus, &extent, &why), "%s", why.text);
    if (!extent.has_dmabuf || !(rank_properties(0).ptr_support & NCCL_PTR_DMABUF))
        case_skip("dmabufs do not work here: `ironrail info` says why");
    return extent;
}

static void close_dmabuf(struct ir_extent *extent)
{
    gpu_runtime()->ops->disown(gpu_runtime(), extent);
}

/* CUDA's offsets are always 0. Each descriptor's number then goes to a dmabuf of other memory. */
static void dmabuf_offsets_are_honoured(void)
{
    const size_t offsets[] = {0, 4 * KIB, MIB, MIB + 100};
    struct channel *channel = channel_open(SENDER, RECEIVER);
    struct arena arena = arena_map(2 * MIB, channel_poison(channel));
    struct arena other = arena_map(2 * MIB, channel_poison(channel));

    for (size_t i = 0; i < IR_COUNT(offsets); i++) {
        struct ir_extent whole = export_arena(arena), part = whole;
        void *memory;
        part.base = arena.base + offsets[i];
        part.offset += offsets[i];
        part.length = LARGE;
        expect_success("regMrDmaBuf",
                       proxy_register_dmabuf(rank_proxy(), channel->comm, &part, &memory));
        close_dmabuf(&whole);
        struct ir_extent successor = export_arena(other);
        channel_move(channel, part.base, part.length, memory);
        channel_deregister(channel, memory);
        close_dmabuf(&successor);
        expect_poison(arena.base, arena.length, arena.poison, "the rest of a dmabuf");
    }
    arena_release(arena);
    arena_release(other);
    channel_close(channel);
}

/* NCCL has closed its descriptor, and here there is no other way to register. */
static void memory_is_registered_again_from_the_kept_descriptor(void)
{
    start_lacking(SIM_GPU_PEER_MEMORY);
    struct flow *flow = trickle_open();
    struct arena other = arena_map(LARGE, channel_poison(flow->channel));
    struct ir_extent successor = export_arena(other);
    enum ir_role role = rank_id() == SENDER ? IR_OUT : IR_IN;

    trickle(flow, 100 * IR_MS);
    rank_barrier();
    sim_profile()->gpu_lacks |= SIM_GPU_EXPORT;
    uint64_t closed = sim_census(rank_id()).closed[role];
    play("at 10ms rail 0 drop for 300ms; at 1s rail 1 down for 300ms with new address");
    trickle(flow, 5 * IR_SECOND);
    expect(sim_census(rank_id()).closed[role] > closed, "no port was closed");
    expect_even_shares(flow, 0x3);
    trickle_close(flow);
    close_dmabuf(&successor);
    arena_release(other);
}

static void expect_descriptors(size_t wanted)
{
    size_t count = sim_gpu_open_dmabufs(rank_id());

    expect(count == wanted, "%zu descriptors of dmabufs are open, not %zu", count, wanted);
}

/* NCCL registers one pool for every peer, and a process has few descriptors. */
static void one_descriptor_is_kept_for_a_range_until_its_last_user(void)
{
    struct single first = single_open(LARGE);
    size_t before = sim_gpu_open_dmabufs(rank_id());
    struct arena arena = arena_map(LARGE, channel_poison(first.channel));
    void *memories[20];

    for (size_t i = 0; i < IR_COUNT(memories); i++)
        memories[i] = channel_register(first.channel, arena.base, arena.length);
    for (size_t i = 0; i < IR_COUNT(memories); i++) {
        expect_descriptors(before + 1);
        channel_deregister(first.channel, memories[i]);
    }
    expect_descriptors(before);
    arena_release(arena);
    single_close(&first);
    rank_unload();
    expect_descriptors(0);
}

static void wrong_memory_or_descriptor_is_refused(void)
{
    struct single single = single_open(LARGE);
    struct arena host = arena_on_host(LARGE, channel_poison(single.channel));
    struct arena arena = arena_map(LARGE, channel_poison(single.channel));
    struct ir_extent closed = export_arena(arena);
    void *comm = single.channel->comm, *memory;

    close_dmabuf(&closed);
    expect_refusal("regMrDmaBuf", proxy_register_dmabuf(rank_proxy(), comm, &closed, &memory),
                   NCCL_INVALID_ARGUMENT, "descriptor");
    expect_refusal("regMr",
                   proxy_register(rank_proxy(), comm, host.base, LARGE, NCCL_PTR_CUDA, &memory),
                   NCCL_INVALID_ARGUMENT, "not in a GPU's memory");
    channel_move(single.channel, single.arena.base, LARGE, single.memory);
    arena_release(host);
    arena_release(arena);
    single_close(&single);
}

/* LL's send buffers are the host's, beside Simple's on the GPU. */
static void one_comm_mixes_host_and_gpu_memory(void)
{
    struct channel *channel = channel_open(SENDER, RECEIVER);

    for (unsigned sides = 4; sides--;) {
        struct plan plan = sampler;
        plan.from_host = sides & 1;
        plan.to_host = sides & 2;
        carry(channel, &plan);
    }
    channel_close(channel);
}

/* A read of one GPU flushes nothing that was written to another. */
static void two_gpus_share_a_device(void)
{
    struct single singles[2];

    start_lacking(SIM_GPU_FLUSH);
    for (int gpu = 0; gpu < 2; gpu++) {
        singles[gpu].channel = channel_open(SENDER, RECEIVER);
        single_register(&singles[gpu],
                        arena_on_gpu(5 * gpu, 4 * LARGE, channel_poison(singles[gpu].channel)));
    }
    for (int turn = 0; turn < 6; turn++) {
        struct single *single = &singles[turn % 2];
        channel_move(single->channel, single->arena.base, single->arena.length, single->memory);
    }
    single_close(&singles[0]);
    single_close(&singles[1]);
}

static const struct test_case cases[] = {
    CASE(only_the_pointer_kinds_that_work_are_offered, 2, GPU | SIMULATED | UNSTARTED),
    CASE(without_a_driver_host_memory_still_works, 2, GPU | SIMULATED | UNSTARTED),
    CASE(plain_registration_works_where_only_dmabufs_do, 2, GPU | SIMULATED | UNSTARTED),
    CASE(dmabuf_offsets_are_honoured, 2, GPU),
    CASE(memory_is_registered_again_from_the_kept_descriptor, 2, GPU | SIMULATED | UNSTARTED,
         .rails = 2),
    CASE(one_descriptor_is_kept_for_a_range_until_its_last_user, 2, GPU | SIMULATED),
    CASE(wrong_memory_or_descriptor_is_refused, 2, GPU),
    CASE(one_comm_mixes_host_and_gpu_memory, 2, GPU | ANY_PLUGIN),
    CASE(two_gpus_share_a_device, 2, GPU | SIMULATED | UNSTARTED, .rails = 2),
};
CASE_GROUP(gpu_memory, cases);
