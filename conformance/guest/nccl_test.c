/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The installed NCCL's own plugin loader, with no GPU. NCCL's public calls need CUDA before they
 * reach it, so it is called directly, through the local symbols that NCCL's builds keep.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/guest/elf_file.h"
#include "conformance/guest/guest.h"
#include "conformance/guest/host.h"

enum {
    COMMUNICATORS = 3,
    COMMUNICATOR_BYTES = 64 << 20, /* of zeros: far more than any release's struct ncclComm */
};

typedef int loader_call(void *communicator);

static char communicators[COMMUNICATORS][COMMUNICATOR_BYTES] __attribute__((aligned(4096)));

static void *find_local(const char *mangled_name)
{
    Dl_info nccl;

    ck_assert(dladdr(dlsym(open_nccl(), "ncclGetVersion"), &nccl));
    struct elf_table table = elf_read_table(nccl.dli_fname, SHT_SYMTAB);
    const elf_symbol *symbol = elf_find_symbol(&table, mangled_name);
    if (!symbol)
        skip("the installed NCCL lacks a local symbol of its plugin loader");
    return (char *)nccl.dli_fbase + symbol->st_value;
}

/* The steps of a communicator's life that concern plugins, in NCCL's order. */
struct loader {
    loader_call *read_config, *init, *load_tuner, *unload_tuner, *finalize;
    const void **tuner; /* the table that NCCL has taken, in its own version's form */
    int output;
};

static struct loader find_loader(void)
{
    setenv("NCCL_NET_PLUGIN", cli_sibling(CLI_OWN_PLUGIN), 0);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
    struct loader loader = {
        .read_config = (loader_call *)find_local("_ZL17envConfigOverrideP8ncclComm"),
        .init = (loader_call *)find_local("_Z11ncclNetInitP8ncclComm"),
        .load_tuner = (loader_call *)find_local("_Z19ncclTunerPluginLoadP8ncclComm"),
        .unload_tuner = (loader_call *)find_local("_Z21ncclTunerPluginUnloadP8ncclComm"),
        .finalize = (loader_call *)find_local("_Z15ncclNetFinalizeP8ncclComm"),
        .tuner = find_local("_ZL11tunerSymbol"),
    };

    loader.output = capture_output();
    return loader;
}

static int start_network(const struct loader *loader, void *communicator)
{
    ck_assert_int_eq(loader->read_config(communicator), 0);
    return loader->init(communicator);
}

static const char *read_log(const struct loader *loader)
{
    fflush(NULL);
    return read_scratch(loader->output);
}

/* Makes and ends several communicators, and gives NCCL's log. */
static const char *run_loader(void)
{
    struct loader loader = find_loader();

    for (int i = 0; i < COMMUNICATORS; i++)
        ck_assert_int_eq(start_network(&loader, communicators[i]), 0);
    for (int i = 0; i < COMMUNICATORS; i++)
        ck_assert_int_eq(loader.finalize(communicators[i]), 0);
    return read_log(&loader);
}

/* Success proves nothing, since NCCL falls back to its sockets. Its log says which it took. */
static void expect_assigned(const char *log, const char *plugin)
{
    char line[64];
    int count = 0;

    snprintf(line, sizeof(line), "Assigned NET plugin %s to comm", plugin);
    for (const char *at = strstr(log, line); at; at = strstr(at + 1, line))
        count++;
    ck_assert_msg(count == COMMUNICATORS, "%d times '%s' in: %.3000s", count, line, log);
}

START_TEST(nccl_takes_the_plugin_for_several_communicators)
{
    use_provider(_i);
    const char *log = run_loader();

    expect_assigned(log, "ironrail");
    ck_assert_msg(!strstr(log, "WARN NET/ironrail"), "a warning in: %.3000s", log);
}
END_TEST

START_TEST(nccl_shows_why_init_failed_and_survives)
{
    setenv("IRONRAIL_RAILS", "0", 1);
    const char *log = run_loader();

    assert_contains(log, "IRONRAIL_RAILS");
    expect_assigned(log, "Socket");
}
END_TEST

static const struct {
    const char *library, *typed, *name;
} aliases[] = {
    {CLI_OWN_PLUGIN, "IronRail", "ironrail"},
    {"other-names/libnccl-net.so", "Libfabric", "Libfabric"},
    {"other-names/libnccl-net-ofi.so", "ofi", "OFI"},
    {"other-names/libnccl-net-aws-ofi.so", "AWS Libfabric", "AWS Libfabric"},
};

START_TEST(nccl_takes_the_plugin_by_each_of_its_names)
{
    setenv("NCCL_NET_PLUGIN", cli_sibling(aliases[_i].library), 1);
    setenv("NCCL_NET", aliases[_i].typed, 1);
    expect_assigned(run_loader(), aliases[_i].name);
}
END_TEST

static const struct {
    const char *net, *library; /* the tuner's, or NULL */
    int protocol;
} tunings[] = {
    {"ironrail", NULL, IR_SIMPLE},
    {"ironrail", "other-names/libnccl-tuner-ironrail.so", IR_SIMPLE},
    {"Libfabric", "other-names/libnccl-ofi-tuner.so", IR_SIMPLE},
    {"ironrail", "uninstalled/libnccl-ofi-tuner.so", IR_SIMPLE},
    {"Socket", NULL, IR_LL},
};

/* Each release that has ncclNetFinalize calls its tuner in the form of version 5. */
START_TEST(nccl_takes_the_tuner_which_guards_only_our_network)
{
    setenv("NCCL_NET", tunings[_i].net, 1);
    if (tunings[_i].library)
        setenv("NCCL_TUNER_PLUGIN", cli_sibling(tunings[_i].library), 1);
    struct loader loader = find_loader();

    ck_assert_int_eq(start_network(&loader, communicators[0]), 0);
    ck_assert_int_eq(loader.load_tuner(communicators[0]), 0);
    struct tuner tuner = {.version = 5, .table = *loader.tuner};
    ck_assert_msg(tuner.table, "no tuner in: %.3000s", read_log(&loader));
    ck_assert_int_eq(host_tune(&tuner), tunings[_i].protocol);
    ck_assert_int_eq(loader.unload_tuner(communicators[0]), 0);
    ck_assert_int_eq(loader.finalize(communicators[0]), 0);
}
END_TEST

START_TEST(nccl_reads_the_defaults_and_its_own_file_comes_first)
{
    char path[PATH_MAX];

    use_machine("p5en");
    snprintf(path, sizeof(path), "%s/nccl.conf", make_scratch_directory());
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs("NCCL_NET=OFI\nNCCL_P2P_NET_CHUNKSIZE=65536\n", file);
    fclose(file);
    setenv("NCCL_CONF_FILE", path, 1);
    int64_t (*buffer_bytes)(void) = (int64_t(*)(void))find_local("_Z17ncclParamBuffSizev");
    int64_t (*chunk_bytes)(void) = (int64_t(*)(void))find_local("_Z24ncclParamP2pNetChunkSizev");

    expect_assigned(run_loader(), "OFI");
    ck_assert_int_eq(buffer_bytes(), 8 << 20);
    ck_assert_int_eq(chunk_bytes(), 65536);
}
END_TEST

void add_nccl_tests(TCase *tests)
{
    add_on_each_provider(tests, nccl_takes_the_plugin_for_several_communicators);
    tcase_add_test(tests, nccl_shows_why_init_failed_and_survives);
    tcase_add_loop_test(tests, nccl_takes_the_plugin_by_each_of_its_names, 0, IR_COUNT(aliases));
    tcase_add_loop_test(tests, nccl_takes_the_tuner_which_guards_only_our_network, 0,
                        IR_COUNT(tunings));
    tcase_add_test(tests, nccl_reads_the_defaults_and_its_own_file_comes_first);
}
