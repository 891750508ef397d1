/* SPDX-License-Identifier: Apache-2.0 */
/* Pins our declarations to the offsets and sizes that NCCL's compiler gives its own, on LP64. */
#include "plugin/abi/nccl_net.h"
#include "plugin/abi/nccl_tuner.h"
#include "plugin/tuner/tuner.h"

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#define AT(type, field, offset) _Static_assert(offsetof(struct type, field) == (offset), #field)
#define ENTRY(type, field, number) AT(type, field, sizeof(void *) * (number))

_Static_assert(sizeof(nccl_result) == 4, "nccl_result");
SIZE(nccl_config, 4);
SIZE(nccl_attr, 44);
SIZE(nccl_members_v9, 20);
SIZE(nccl_members_v12, 36);

#define PROPERTIES(type, bytes, speed_at)                                                          \
    SIZE(type, bytes);                                                                             \
    AT(type, name, 0);                                                                             \
    AT(type, pci_path, 8);                                                                         \
    AT(type, guid, 16);                                                                            \
    AT(type, ptr_support, 24);                                                                     \
    AT(type, speed, speed_at);                                                                     \
    AT(type, port, (speed_at) + 4);                                                                \
    AT(type, latency, (speed_at) + 8);                                                             \
    AT(type, max_comms, (speed_at) + 12);                                                          \
    AT(type, max_recvs, (speed_at) + 16)

#define PROPERTIES_SINCE_V7(type, bytes, speed_at)                                                 \
    PROPERTIES(type, bytes, speed_at);                                                             \
    AT(type, device_type, (speed_at) + 20);                                                        \
    AT(type, device_version, (speed_at) + 24)

#define PROPERTIES_SINCE_V9(type, bytes, max_p2p_at)                                               \
    PROPERTIES_SINCE_V7(type, bytes, 36);                                                          \
    AT(type, reg_is_global, 28);                                                                   \
    AT(type, force_flush, 32);                                                                     \
    AT(type, members, 64);                                                                         \
    AT(type, max_p2p_bytes, max_p2p_at);                                                           \
    AT(type, max_coll_bytes, (max_p2p_at) + 8)

PROPERTIES(nccl_properties_v6, 48, 28);
PROPERTIES_SINCE_V7(nccl_properties_v7, 56, 28);
PROPERTIES_SINCE_V7(nccl_properties_v8, 64, 32);
AT(nccl_properties_v8, reg_is_global, 28);
PROPERTIES_SINCE_V9(nccl_properties_v9, 104, 88);
PROPERTIES_SINCE_V9(nccl_properties_v11, 112, 88);
AT(nccl_properties_v11, max_multi_request, 104);
PROPERTIES_SINCE_V9(nccl_properties_v12, 128, 104);
AT(nccl_properties_v12, max_multi_request, 120);
AT(nccl_properties_v12, rail_id, 124);
AT(nccl_properties_v12, plane_id, 126);

SIZE(nccl_net_v6, 136);
SIZE(nccl_net_v7, 152);
SIZE(nccl_net_v8, 152);
SIZE(nccl_net_v9, 160);
SIZE(nccl_net_v10, 160);
SIZE(nccl_net_v11, 176);
SIZE(nccl_net_v12, 176);

/* Each older table is declared as a prefix of this one. */
ENTRY(nccl_net_v12, name, 0);
ENTRY(nccl_net_v12, init, 1);
ENTRY(nccl_net_v12, devices, 2);
ENTRY(nccl_net_v12, get_properties, 3);
ENTRY(nccl_net_v12, listen, 4);
ENTRY(nccl_net_v12, connect, 5);
ENTRY(nccl_net_v12, accept, 6);
ENTRY(nccl_net_v12, reg_mr, 7);
ENTRY(nccl_net_v12, reg_dmabuf, 8);
ENTRY(nccl_net_v12, dereg_mr, 9);
ENTRY(nccl_net_v12, isend, 10);
ENTRY(nccl_net_v12, irecv, 11);
ENTRY(nccl_net_v12, iflush, 12);
ENTRY(nccl_net_v12, test, 13);
ENTRY(nccl_net_v12, close_send, 14);
ENTRY(nccl_net_v12, close_recv, 15);
ENTRY(nccl_net_v12, close_listen, 16);
ENTRY(nccl_net_v12, get_device_mr, 17);
ENTRY(nccl_net_v12, irecv_consumed, 18);
ENTRY(nccl_net_v12, make_vdevice, 19);
ENTRY(nccl_net_v12, finalize, 20);
ENTRY(nccl_net_v12, set_attr, 21);

#define TUNER(type, bytes)                                                                         \
    SIZE(type, bytes);                                                                             \
    ENTRY(type, name, 0);                                                                          \
    ENTRY(type, init, 1);                                                                          \
    ENTRY(type, choose, 2);                                                                        \
    ENTRY(type, finalize, 3)

TUNER(nccl_tuner_v2, 32);
TUNER(nccl_tuner_v3, 32);
TUNER(nccl_tuner_v4, 32);
TUNER(nccl_tuner_v5, 32);
TUNER(nccl_tuner_v6, 40);
ENTRY(nccl_tuner_v6, chunk, 4);

_Static_assert(IR_BROADCAST == 0 && IR_REDUCE == 1 && IR_ALL_GATHER == 2 &&
                   IR_REDUCE_SCATTER == 3 && IR_ALL_REDUCE == 4,
               "collectives");
_Static_assert(IR_TREE == 0 && IR_RING == 1 && IR_COLLNET_DIRECT == 2 && IR_COLLNET_CHAIN == 3 &&
                   IR_NVLS == 4 && IR_NVLS_TREE == 5 && IR_PAT == 6,
               "algorithms");
_Static_assert(IR_LL == 0 && IR_LL128 == 1 && IR_SIMPLE == 2, "protocols");
