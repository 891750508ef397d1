/* SPDX-License-Identifier: Apache-2.0 */
/* NCCL's calls in their newest form. tables.c adapts the older ones to these. */
#ifndef IR_ABI_CALLS_H
#define IR_ABI_CALLS_H

#include "plugin/abi/nccl_net.h"

/* The name in the net tables, which NCCL compares with NCCL_NET before it calls anything. */
extern char ir_nccl_name[];
/* Takes that name if it is one that aws-ofi-nccl answers to. `wanted` may be NULL. */
void ir_nccl_answer_to(const char *wanted);

/* A NULL `context` stands for the implicit one of net v10 and older. */
nccl_result ir_nccl_init(int version, void **context, nccl_logger logger, nccl_profiler profiler);
nccl_close_v6 ir_nccl_finalize;
nccl_set_attr_v11 ir_nccl_set_attr;

nccl_devices_v6 ir_nccl_devices;
nccl_result ir_nccl_properties(int device, struct nccl_properties_v12 *properties);
nccl_result ir_nccl_fuse(int *device, const int *members, int count, int most);

nccl_listen_v11 ir_nccl_listen;
nccl_connect_v11 ir_nccl_connect;
nccl_accept_v7 ir_nccl_accept;
nccl_close_v6 ir_nccl_close_comm;
nccl_close_v6 ir_nccl_close_listen;

nccl_reg_mr_v8 ir_nccl_register;
nccl_reg_dmabuf_v6 ir_nccl_register_dmabuf;
nccl_dereg_mr_v6 ir_nccl_deregister;

nccl_isend_v10 ir_nccl_isend;
nccl_irecv_v10 ir_nccl_irecv;
nccl_iflush_v6 ir_nccl_iflush;
nccl_test_v6 ir_nccl_test;

#endif
