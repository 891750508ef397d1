/* SPDX-License-Identifier: Apache-2.0 */
/* What libfabric loads from FI_PROVIDER_PATH. */
#include "simfabric/efa/efa.h"

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
    return sim_efa_provider(&(struct efa_core){.version = fi_version(), .dupinfo = fi_dupinfo});
}
