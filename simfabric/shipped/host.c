/* SPDX-License-Identifier: Apache-2.0 */
/* Ranks that run copies of the shipped library. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/base/text.h"
#include "plugin/platform/machine.h"
#include "simfabric/efa/efa.h"
#include "simfabric/shipped/copy.h"
#include "simfabric/shipped/shipped.h"

static struct {
    char root[PATH_MAX];
    pid_t owner;
} tree;

static void start_rank(struct sim_rank *rank)
{
    sim_suit_efa();
    efa_suit_gpus();
    sim_setenv(rank->number, "HWLOC_FSROOT", tree.root);
}

static void name_nic(size_t nic, char name[IR_NAME_MAX])
{
    const struct efa_device *devices;

    *name = '\0';
    if (nic < efa_list_devices(&devices))
        ir_append(name, IR_NAME_MAX, "%s-rdm", devices[nic].name);
}

/* Rank 0 runs the file itself, whose symbols debuggers and profilers can read. */
static void load(struct sim_rank *rank)
{
    struct ir_cause why;

    rank->library = sim_alloc(sizeof(*rank->library));
    if (sim_load_library(rank->library, rank->number == 0, &why)) {
        fprintf(stderr, "%s\n", why.text);
        abort();
    }
    sim_rebind(rank->library, sim_heap_imports);
    sim_rebind(rank->library, sim_system_imports);
    sim_rebind(rank->library, sim_thread_imports);
    sim_rebind(rank->library, (const struct sim_import[]){{"environ", &rank->environment},
                                                          {"__environ", &rank->environment},
                                                          {0}});
}

static const void *find_table(int version)
{
    char name[32];

    if (!sim.entered->library)
        load(sim.entered);
    snprintf(name, sizeof(name), "ncclNetPlugin_v%d", version);
    return dlsym(sim.entered->library->handle, name);
}

static void unload(struct sim_rank *rank)
{
    if (!rank->library)
        return;
    sim_unload_library(rank->library);
    free(rank->library);
    rank->library = NULL;
    sim_finish_threads();
    if (rank->census.objects)
        sim_violate("rank %u left %zu of libfabric's objects open", rank->number,
                    rank->census.objects);
}

static const struct sim_host host = {.start_rank = start_rank,
                                     .name_nic = name_nic,
                                     .table = find_table,
                                     .unload = unload,
                                     .pause = sim_thread_pause};

static void remove_tree(void)
{
    if (getpid() == tree.owner)
        sim_machine_remove(tree.root);
}

static ir_status write_tree(const struct sim_machine *machine, struct ir_cause *why)
{
    const char *temporary = getenv("TMPDIR");

    ir_append(tree.root, sizeof(tree.root), "%s/ironrail-%s-XXXXXX",
              temporary && *temporary ? temporary : P_tmpdir, machine->name);
    if (!mkdtemp(tree.root))
        return ir_fail(why, IR_EXHAUSTED, "cannot make %s: %s", tree.root, strerror(errno));
    tree.owner = getpid();
    atexit(remove_tree);
    return sim_machine_write(machine, tree.root, why);
}

/* Here and once, and not in each child. Listing its settings makes it load its providers. */
static ir_status start_libfabric(const char *providers, struct ir_cause *why)
{
    setenv("FI_PROVIDER_PATH", providers, 1);
    setenv("FI_PROVIDER", "efa", 1);

    void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!handle)
        return ir_fail(why, IR_FABRIC, "cannot load libfabric: %s", dlerror());
    __typeof__(fi_getparams) *get_settings = dlsym(handle, "fi_getparams");
    __typeof__(fi_freeparams) *free_settings = dlsym(handle, "fi_freeparams");
    struct fi_param *settings;
    int count;
    if (!get_settings(&settings, &count))
        free_settings(settings);
    if (!efa_core.version)
        return ir_fail(why, IR_FABRIC, "libfabric found no simulated efa provider in %s",
                       providers);
    return IR_OK;
}

/* A copy sets these in its rank's environment, and hwloc reads that of the process. */
static void teach_hwloc_manners(void)
{
    static char *const manners[] = {IR_HWLOC_MANNERS};

    for (size_t i = 0; i < IR_COUNT(manners); i++)
        putenv(manners[i]);
}

ir_status sim_use_shipped(const char *library, const char *providers, const char *cuda,
                          const struct sim_machine *machine, struct ir_cause *why)
{
    const struct efa_device *devices;
    struct efa_quirks quirks;
    ir_status status = sim_read_library(library, why);

    /* The library then gets this for libcuda.so.1, unless it was built without CUDA. */
    dlopen(cuda, RTLD_NOW | RTLD_NODELETE);
    if (!status)
        status = write_tree(machine, why);
    if (!status)
        status = start_libfabric(providers, why);
    if (status)
        return status;
    if (!efa_read_quirks(&quirks))
        return ir_fail(why, IR_INVALID, "%s", sim_violation());
    setenv("HWLOC_FSROOT", tree.root, 1);
    teach_hwloc_manners();
    efa_list_devices(&devices);
    sim_host = &host;
    return IR_OK;
}

bool sim_libfabric_takes_gpu_memory(void)
{
    return efa_core.version >= FI_VERSION(1, 18);
}

bool sim_nics_keep_lines_whole(void)
{
    const struct efa_device *devices;

    return efa_list_devices(&devices) && devices->whole_lines;
}
