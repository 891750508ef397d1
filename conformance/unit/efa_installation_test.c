/* SPDX-License-Identifier: Apache-2.0 */
/* What the back end makes of each release and build of the EFA provider. */
#include <stdlib.h>

#include "conformance/unit/efa.h"
#include "plugin/fabric/ofi/ofi.h"

enum trait {
    GPU = 1 << 0,
    WHOLE = 1 << 1,
    EMULATED = 1 << 2,
};

static const struct installation {
    enum backend backend;
    unsigned traits;
    char *variable;
    const char *protocol;
    const char *said; /* in the log, or as the reason why GPU memory is off */
} installations[] = {
    {ON_EFA_P4D, EMULATED, "SIM_EFA_RELEASE=1.17", "efa-rdm", "which needs libfabric 1.21"},
    {ON_EFA, EMULATED, "SIM_EFA_RELEASE=1.17", "efa-rdm", "which needs libfabric 2.5"},
#define OLDEST 2
    {ON_EFA, GPU | WHOLE, NULL, "efa-direct", "is assumed to stop late writes"},
    {ON_EFA_RDM, GPU | WHOLE, NULL, "efa-rdm", ""},
    {ON_EFA_P4D, GPU | EMULATED, NULL, "efa-rdm", "builds writes from sends and reads"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=1.18", "efa-rdm", "which needs libfabric 1.21"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=1.22", "efa-rdm", "which needs libfabric 2.5"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=2.1", "efa-rdm", "which needs libfabric 2.5"},
    {ON_EFA_P4D, GPU | EMULATED, "SIM_EFA_RELEASE=2.1", "efa-rdm", "builds writes"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_RELEASE=2.4", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=efa-direct", "efa-rdm", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=unsolicited", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=nic", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=provider-keys,long-keys", "efa-direct", ""},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_LACKS=virtual-addresses", "efa-direct", ""},
    {ON_EFA, WHOLE, "SIM_EFA_LACKS=cuda", "efa-direct", "built without CUDA"},
    {ON_EFA, WHOLE, "SIM_EFA_LACKS=p2p", "efa-direct", "cannot reach one"},
    {ON_EFA_RDM, WHOLE, "SIM_EFA_LACKS=p2p", "efa-rdm", "refuses FI_OPT_CUDA_API_PERMITTED"},
    {ON_EFA_RDM, EMULATED, "FI_EFA_USE_DEVICE_RDMA=0", "efa-rdm", "does no RDMA reads"},
    {ON_EFA, WHOLE, "SIM_EFA_REFUSES=cuda-api", "efa-direct", "1.18: GPUDirect is off"},
    {ON_EFA, GPU, "SIM_EFA_REFUSES=write-128", "efa-direct", "128_BYTES, which needs"},
    {ON_EFA_RDM, GPU | WHOLE, "SIM_EFA_REFUSES=unsolicited", "efa-rdm", "only its size guards"},
    {ON_EFA, GPU | WHOLE, "SIM_EFA_REFUSES=max-msg-size", "efa-direct", ""},
    {ON_EFA_RDM, GPU | WHOLE, "SIM_EFA_REFUSES=shared-memory", "efa-rdm", "needs libfabric 1.21"},
    {ON_EFA_RDM, GPU | EMULATED, "SIM_EFA_REFUSES=emulated-write", "efa-rdm", "builds writes"},
    {ON_EFA_RDM, WHOLE, "SIM_EFA_REFUSES=emulated-read", "efa-rdm", "does no RDMA reads"},
};

START_TEST(each_installation_works_and_says_what_it_lacks)
{
    const struct installation *row = &installations[_i];
    struct end a, b;
    struct pair pair;

    if (row->variable)
        putenv(row->variable);
    seam_open(row->backend);
    const struct ir_fabric_caps *caps = &fabric->caps;
    ck_assert_str_eq(caps->protocol, row->protocol);
    ck_assert_uint_eq(caps->gpu_memory * GPU | caps->whole_lines * WHOLE |
                          caps->emulated_writes * EMULATED,
                      row->traits);
    ck_assert(caps->aws_nics && caps->gpu_memory == !caps->no_gpu_memory);
    ck_assert_msg(strstr(seam_log, row->said) ||
                      (caps->no_gpu_memory && strstr(caps->no_gpu_memory, row->said)),
                  "the log has only: %.1000s", seam_log);

    end_open(&a, IR_CONTROL, caps->max_packet);
    end_open(&b, IR_CONTROL, caps->max_packet);
    deliver_packet(&a, end_insert(&a, &b), &b);
    end_free(&a);
    end_free(&b);
    pair_open(&pair, MESSAGE);
    pair_write(&pair);
    ck_assert(has_pattern(pair.in.buffer, MESSAGE));
    pair_close(&pair);
}
END_TEST

START_TEST(asking_for_efa_direct_on_p4d_names_what_there_is)
{
    struct ir_fabric *other;
    struct ir_cause why;

    seam_open(ON_EFA_P4D);
    ck_assert_int_eq(ir_ofi_open("efa-direct", &(struct ir_log){0}, &other, &why), IR_INVALID);
    ck_assert_msg(strstr(why.text, "efa-rdm"), "%s", why.text);
    seam_close();
}
END_TEST

void add_oldest_efa_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_installation_works_and_says_what_it_lacks, 0, OLDEST);
}

void add_efa_installation_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_installation_works_and_says_what_it_lacks, OLDEST,
                        IR_COUNT(installations));
    tcase_add_test(tests, asking_for_efa_direct_on_p4d_names_what_there_is);
}
