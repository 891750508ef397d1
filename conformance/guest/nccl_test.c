/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The installed NCCL's own plugin loader, with no GPU. NCCL's public calls need CUDA before they
 * reach it, so it is called directly, through the local symbols that NCCL's builds keep.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "conformance/guest/elf_file.h"
#include "conformance/guest/guest.h"

enum {
    COMMUNICATORS = 3,
    COMMUNICATOR_BYTES = 64 << 20, /* of zeros: far more than any release's struct ncclComm */
};

typedef int loader_call(void *communicator);

struct loader {
    loader_call *init;
    loader_call *finalize;
};

static void *open_nccl(void)
{
    static const char *const places[] = {"/usr/local/cuda/lib64/libnccl.so.2", "libnccl.so.2"};
    const char *chosen = getenv("NCCL_LIBRARY");

    if (chosen && *chosen) {
        void *nccl = dlopen(chosen, RTLD_NOW);
        ck_assert_msg(nccl, "NCCL_LIBRARY: %s", dlerror());
        return nccl;
    }
    for (size_t i = 0; i < IR_COUNT(places); i++) {
        void *nccl = dlopen(places[i], RTLD_NOW);
        if (nccl)
            return nccl;
    }
    skip("NCCL is not installed; NCCL_LIBRARY can name a libnccl.so.2");
}

static loader_call *find_call(const Dl_info *nccl, const char *mangled_name)
{
    struct elf_table table = elf_read_table(nccl->dli_fname, SHT_SYMTAB);
    const elf_symbol *symbol = elf_find_symbol(&table, mangled_name);

    if (!symbol)
        skip("the installed NCCL has no symbols for ncclNetInit and ncclNetFinalize");
    return (loader_call *)((char *)nccl->dli_fbase + symbol->st_value);
}

static struct loader find_loader(void)
{
    Dl_info nccl;

    ck_assert(dladdr(dlsym(open_nccl(), "ncclGetVersion"), &nccl));
    return (struct loader){.init = find_call(&nccl, "_Z11ncclNetInitP8ncclComm"),
                           .finalize = find_call(&nccl, "_Z15ncclNetFinalizeP8ncclComm")};
}

/* Makes and ends several communicators, and gives NCCL's log. */
static const char *run_loader(void)
{
    static char communicators[COMMUNICATORS][COMMUNICATOR_BYTES] __attribute__((aligned(4096)));

    setenv("NCCL_NET_PLUGIN", cli_sibling(CLI_OWN_PLUGIN), 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
    struct loader loader = find_loader();
    int output = capture_output();

    for (int i = 0; i < COMMUNICATORS; i++)
        ck_assert_int_eq(loader.init(communicators[i]), 0);
    for (int i = 0; i < COMMUNICATORS; i++)
        ck_assert_int_eq(loader.finalize(communicators[i]), 0);
    fflush(NULL);
    return read_scratch(output);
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

void add_nccl_tests(TCase *tests)
{
    add_on_each_provider(tests, nccl_takes_the_plugin_for_several_communicators);
    tcase_add_test(tests, nccl_shows_why_init_failed_and_survives);
}
