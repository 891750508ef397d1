/* SPDX-License-Identifier: Apache-2.0 */
/* What a user is told of GPUDirect, on a fake machine and the stand-in driver. Needs libfabric 2.
 */
#include <stdlib.h>

#include "conformance/guest/host.h"
#include "conformance/guest/run.h"

enum {
    TIMEOUT_SECONDS = 60,
    NICS = 8, /* of a p6 */
};

#define INFO "LD_LIBRARY_PATH=$BUILD/cuda:$LD_LIBRARY_PATH SIM_EFA_LACKS=%s ironrail info"

static const struct host_kind {
    const char *lacks;
    bool tried, by_dmabuf, by_peer_memory;
    const char *says;
} kinds[] = {
    {"", true, true, true, "(8 NICs): 64 KiB written, flushed and checked"},
    {"dmabuf", true, false, true, "no: as a dmabuf: "},
    {"gpu-export", true, false, true, "GPU 0 exports no dmabuf"},
    {"peermem", true, true, false, "no: as peer memory: "},
    {"dmabuf,peermem", true, .says = "8 of 8 NICs cannot reach GPU 0"},
    {"gpu-access", true, .says = "its bytes are wrong or missing"},
    {"gpu", .says = "CUDA_ERROR_NO_DEVICE"},
    {"cuda", .says = "libfabric offers no FI_HMEM"},
};

static void expect_report(json_t *document, const struct host_kind *kind)
{
    json_t *nics;
    int works;

    unpack(document, "{s{sb so}}", "gpudirect", "works", &works, "nics", &nics);
    ck_assert_int_eq(works, kind->by_dmabuf || kind->by_peer_memory);
    ck_assert_uint_eq(json_array_size(nics), kind->tried ? NICS : 0);
    for (size_t i = 0; i < json_array_size(nics); i++) {
        int by_dmabuf, by_peer_memory;

        unpack(json_array_get(nics, i), "{s{sb} s{sb}}", "dmabuf", "works", &by_dmabuf,
               "peer_memory", "works", &by_peer_memory);
        ck_assert(by_dmabuf == kind->by_dmabuf && by_peer_memory == kind->by_peer_memory);
    }
}

START_TEST(info_moves_bytes_through_each_nic_or_says_why_not)
{
    if (access(cli_sibling("cuda/libcuda.so.1"), F_OK))
        skip("this build has no CUDA");
    use_machine("p6");
    struct run run = run_expecting(CLI_OK, INFO, kinds[_i].lacks);
    assert_contains(run.out, kinds[_i].says);

    run = run_expecting(CLI_OK, INFO " --json", kinds[_i].lacks);
    json_t *document = run_json(&run);
    expect_report(document, &kinds[_i]);
    json_decref(document);
}
END_TEST

START_TEST(library_built_without_cuda_works_and_says_why_gpudirect_is_off)
{
    struct nccl_properties_v12 properties;
    struct host host = {0};
    struct ir_cause why;
    void *memory;

    use_machine("p6");
    ck_assert_msg(
        !net_load(cli_sibling("libnccl-net-no-cuda.so"), NET_ANY_VERSION, &host.net, &why), "%s",
        why.text);
    host_init(&host);
    host_connect(&host);
    host_transfer(&host);
    ck_assert_int_eq(net_properties(&host.net, 0, &properties), NCCL_SUCCESS);
    ck_assert_int_eq(properties.ptr_support, NCCL_PTR_HOST);
    ck_assert_int_eq(
        net_register(&host.net, host.sender.comm, host.sender.buffer, 8, NCCL_PTR_CUDA, &memory),
        NCCL_INVALID_ARGUMENT);
    assert_contains(host_warnings(), "this build has no CUDA");
    host_stop(&host);
}
END_TEST

static void add_gpudirect_tests(TCase *tests)
{
    tcase_add_loop_test(tests, info_moves_bytes_through_each_nic_or_says_why_not, 0,
                        IR_COUNT(kinds));
    tcase_add_test(tests, library_built_without_cuda_works_and_says_why_gpudirect_is_off);
}

int main(void)
{
    static const struct test_group groups[] = {{"gpudirect", add_gpudirect_tests}};

    isolate_environment();
    return run_test_groups("gpudirect", groups, IR_COUNT(groups), TIMEOUT_SECONDS);
}
