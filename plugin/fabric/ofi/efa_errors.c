/* SPDX-License-Identifier: Apache-2.0 */
/* What EFA's own error numbers mean to a user. They are those of the provider's efa_errno.h. */
#include "plugin/fabric/ofi/providers.h"

#define ROW(code, advice, ...)                                                                     \
    {                                                                                              \
        .number = code, .text = "EFA error " #code ": " advice, __VA_ARGS__                        \
    }
#define OF_A_PEER(code, advice) ROW(code, advice, .of_a_peer = true)
#define LOCAL(code, advice) ROW(code, advice, .fatal = false)
#define FATAL(code, advice) ROW(code, advice, .fatal = true)

const struct ir_ofi_error ir_efa_errors[] = {
    FATAL(1, "the NIC flushed the endpoint's queue; look in dmesg for a reset of the efa device"),
    FATAL(2, "the NIC reports an internal fault; look in dmesg, and at the instance's health"),
    LOCAL(3, "the NIC lacks this operation; update the EFA driver and rdma-core"),
    LOCAL(4, "the NIC has lost the peer's address handle; look in dmesg"),
    LOCAL(5, "the NIC refuses a local buffer; was it freed while it was registered?"),
    LOCAL(6, "the message is too long for the NIC"),
    OF_A_PEER(7, "the peer's NIC refuses the address or key; its buffer is no longer registered"),
    OF_A_PEER(8, "the peer reset the connection; look at its log"),
    OF_A_PEER(9, "the peer's endpoint is closed; look whether its process has ended"),
    OF_A_PEER(10, "the peer has no receive posted; look whether its process is stopped"),
    OF_A_PEER(11, "the message is too long for the peer; run the same versions on all hosts"),
    OF_A_PEER(12, "the peer's NIC gave an unexpected answer; look in its dmesg"),
    OF_A_PEER(13, "the peer has stopped answering; look whether its instance and NIC are up"),
    OF_A_PEER(14, "the peer's NIC does not know this one's address; its process may be closing"),
    OF_A_PEER(15, "the peer has never answered; its security group and this host's must allow all "
                  "traffic in and out within the group, and both must be in one availability zone"),
    OF_A_PEER(18, "the peer's NIC is set up differently; run the same EFA driver, rdma-core and "
                  "libfabric on all hosts"),
    OF_A_PEER(4104, "a packet came twice"),
    LOCAL(4105, "the provider is out of memory; look at ulimit -l and the free huge pages"),
    OF_A_PEER(4111, "a peer wrote to a buffer that is no longer registered"),
    LOCAL(4112, "the provider cannot post its own receives; look at ulimit -l"),
    OF_A_PEER(4124, "the peer has stopped answering; look whether its instance and NIC are up"),
    OF_A_PEER(4126, "the peer's NIC answered but its process never did; look whether it has ended"),
    {0},
};
