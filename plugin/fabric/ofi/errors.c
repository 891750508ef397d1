/* SPDX-License-Identifier: Apache-2.0 */
/* Turns libfabric's and libc's error numbers into causes that say what to look at. */
#include <errno.h>
#include <rdma/fi_errno.h>
#include <sys/resource.h>

#include "plugin/base/text.h"
#include "plugin/fabric/ofi/backend.h"

static void name_limit(struct ir_cause *why, int resource, const char *what)
{
    struct rlimit limit;

    if (!getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY)
        ir_append(why->text, sizeof(why->text), "; the limit is %llu %s",
                  (unsigned long long)limit.rlim_cur, what);
}

ir_status ir_ofi_check(const struct ofi_fabric *fabric, const char *call, ssize_t result,
                       struct ir_cause *why)
{
    if (!result)
        return IR_OK;
    ir_cause_set(why, "%s: %s", call, fabric->library.strerror((int)-result));
    switch (-result) {
    case EMFILE:
    case ENFILE:
        name_limit(why, RLIMIT_NOFILE, "open files (RLIMIT_NOFILE, ulimit -n)");
        return IR_EXHAUSTED;
    case ENOMEM:
        name_limit(why, RLIMIT_MEMLOCK, "bytes of locked memory (RLIMIT_MEMLOCK, ulimit -l)");
        return IR_EXHAUSTED;
    default:
        return IR_FABRIC;
    }
}
