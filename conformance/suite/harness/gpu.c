/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/suite/harness/gpu.h"

#include <stdlib.h>

#include "conformance/suite/harness/rank.h"
#include "plugin/platform/cuda.h"
#include "simfabric/sim.h"

struct allocation {
    LIST_ENTRY(allocation) in_all;
    struct ir_extent extent;
};

static struct ir_gpus *gpus;
static LIST_HEAD(, allocation) allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct ir_gpus *gpu_runtime(void)
{
    struct ir_cause why;
    ir_status status = IR_OK;

    pthread_mutex_lock(&lock);
    if (!gpus)
        status = stage.target.library ? ir_cuda_open(&gpus, &why) : sim_open_gpus(&gpus, &why);
    pthread_mutex_unlock(&lock);
    expect(!status, "there is no GPU: %s", why.text);
    return gpus;
}

void *gpu_allocate(int gpu, size_t length)
{
    struct allocation *made = malloc(sizeof(*made));
    struct ir_cause why;

    expect(made, "out of memory");
    expect(!gpu_runtime()->ops->allocate(gpus, gpu, length, &made->extent, &why), "%s", why.text);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&allocations, made, in_all);
    pthread_mutex_unlock(&lock);
    return made->extent.base;
}

static struct allocation *find(const void *address)
{
    struct allocation *each;

    pthread_mutex_lock(&lock);
    LIST_FOREACH(each, &allocations, in_all)
        if ((uintptr_t)address - (uintptr_t)each->extent.base < each->extent.length)
            break;
    pthread_mutex_unlock(&lock);
    return each;
}

void gpu_free(void *base)
{
    struct allocation *allocation = find(base);

    pthread_mutex_lock(&lock);
    LIST_REMOVE(allocation, in_all);
    pthread_mutex_unlock(&lock);
    gpus->ops->free(gpus, &allocation->extent);
    free(allocation);
}

void gpu_finish(void)
{
    while (!LIST_EMPTY(&allocations))
        gpu_free(LIST_FIRST(&allocations)->extent.base); // NOLINT(clang-analyzer-*): it is unlisted
    if (gpus)
        gpus->ops->close(gpus);
    gpus = NULL;
}

bool is_on_gpu(const void *address)
{
    return stage.target.gpu && find(address);
}

static void copy(const struct loan *loan, void *to, const void *from)
{
    struct ir_cause why;

    expect(!gpus->ops->copy(gpus, find(loan->address)->extent.gpu, to, from, loan->length, &why),
           "%s", why.text);
}

struct loan memory_borrow(const void *address, size_t length, enum access access)
{
    struct loan loan = {(void *)address, (void *)address, length, access};

    if (!length || !is_on_gpu(address))
        return loan;
    loan.bytes = malloc(length);
    expect(loan.bytes, "out of memory");
    if (access == READING)
        copy(&loan, loan.bytes, address);
    return loan;
}

void memory_return(struct loan loan)
{
    if (loan.bytes == loan.address)
        return;
    if (loan.access == WRITING)
        copy(&loan, loan.address, loan.bytes);
    free(loan.bytes);
}

void memory_fill(void *address, int byte, size_t length)
{
    struct loan loan = memory_borrow(address, length, WRITING);

    if (length)
        memset(loan.bytes, byte, length);
    memory_return(loan);
}
