/* SPDX-License-Identifier: Apache-2.0 */
/* An NVTX injection library, as a profiler's is. It prints a line for each call. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t create_domain(const char *name)
{
    static char domain[32];

    snprintf(domain, sizeof(domain), "%s", name);
    return (nvtxDomainHandle_t)domain;
}

static void print(const char *call, nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    dprintf(STDERR_FILENO, "%s %s %s category %u payload %llu\n", (const char *)domain, call,
            event->message.ascii, event->category, (unsigned long long)event->payload.ullValue);
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    print("mark", domain, event);
}

static nvtxRangeId_t start_range(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    static atomic_uint last;

    print("start", domain, event);
    return ++last;
}

static void end_range(nvtxDomainHandle_t domain, nvtxRangeId_t range)
{
    dprintf(STDERR_FILENO, "%s end %u\n", (const char *)domain, (unsigned)range);
}

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get)
{
    const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;

    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start_range;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end_range;
    return 1;
}
