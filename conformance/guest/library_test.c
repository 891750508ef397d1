/* SPDX-License-Identifier: Apache-2.0 */
/* What the built library holds and needs, and that it loads anywhere. */
#include <fnmatch.h>
#include <stdlib.h>

#include "conformance/guest/elf_file.h"
#include "conformance/guest/guest.h"
#include "conformance/guest/host.h"
#include "conformance/nccl/tuner.h"

static bool matches(const char *pattern, const char *name)
{
    return !fnmatch(pattern, name, FNM_EXTMATCH);
}

START_TEST(exports_exactly_the_net_and_tuner_tables)
{
    struct elf_table table = elf_read_table(cli_sibling(CLI_OWN_PLUGIN), SHT_DYNSYM);
    int exported = 0;

    for (size_t i = 0; i < table.count; i++) {
        const elf_symbol *symbol = &table.symbols[i];
        const char *name = table.strings + symbol->st_name;

        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL)
            continue;
        ck_assert_msg(matches("nccl@(NetPlugin_v@([6-9]|1[0-2])|TunerPlugin_v[2-6])", name),
                      "it exports %s", name);
        exported++;
    }
    ck_assert_int_eq(exported, (NET_NEWEST - NET_OLDEST + 1) + (TUNER_NEWEST - TUNER_OLDEST + 1));
}
END_TEST

static const char *const shipped[] = {CLI_OWN_PLUGIN, "ironrail"};

START_TEST(links_neither_cuda_nor_cxx_nor_libfabric)
{
    struct elf_table table = elf_read_table(cli_sibling(shipped[_i]), SHT_DYNAMIC);
    bool needs_libc = false;

    for (size_t i = 0; i < table.count; i++) {
        if (table.dynamic[i].d_tag != DT_NEEDED)
            continue;
        const char *name = table.strings + table.dynamic[i].d_un.d_val;
        ck_assert_msg(!matches("lib@(cuda|nv|nccl|stdc++|c++|fabric)*", name), "%s needs %s",
                      shipped[_i], name);
        needs_libc |= matches("libc.so*", name);
    }
    ck_assert(needs_libc);
}
END_TEST

START_TEST(library_needs_only_libc_and_hwloc)
{
    struct elf_table table = elf_read_table(cli_sibling(CLI_OWN_PLUGIN), SHT_DYNAMIC);
    bool needs_hwloc = false;

    for (size_t i = 0; i < table.count; i++) {
        if (table.dynamic[i].d_tag != DT_NEEDED)
            continue;
        const char *name = table.strings + table.dynamic[i].d_un.d_val;
        ck_assert_msg(matches("@(lib@(c|m|dl|pthread|hwloc|*san)|ld-*).so*", name), "it needs %s",
                      name);
        needs_hwloc |= matches("libhwloc.so*", name);
    }
    ck_assert(needs_hwloc);
}
END_TEST

START_TEST(hwloc_is_not_started_on_tcp_or_shm)
{
    int output = capture_output();
    struct host host;

    use_provider(_i);
    setenv("HWLOC_COMPONENTS_VERBOSE", "1", 1);
    host_start(&host, NET_ANY_VERSION);
    ck_assert_ptr_null(getenv("NCCL_TOPO_FILE"));
    host_stop(&host);
    ck_assert_str_eq(read_scratch(output), "");
}
END_TEST

START_TEST(holds_no_simulator_code)
{
    struct elf_table table = elf_read_table(cli_sibling(CLI_OWN_PLUGIN), SHT_SYMTAB);

    if (!table.count)
        skip("the library is stripped");
    ck_assert_ptr_nonnull(elf_find_symbol(&table, "ir_*"));
    const elf_symbol *stray = elf_find_symbol(&table, "sim_*");
    if (stray)
        ck_abort_msg("it holds %s", table.strings + stray->st_name);
}
END_TEST

static const struct {
    const char *name, *value;
} bad_settings[] = {
    {"IRONRAIL_PROVIDER", "nonesuch"}, {"IRONRAIL_NICS", "=nonesuch"},
    {"IRONRAIL_RAILS", "0"},           {"IRONRAIL_RAILS", "2x"},
    {"IRONRAIL_PEER_TIMEOUT", "-1s"},  {"FI_PROVIDER", "nonesuch"},
};

/* NCCL moves on to sockets when init fails, so the warning also says how to forbid that. */
START_TEST(a_bad_setting_fails_init_and_never_the_load)
{
    struct host host;

    setenv(bad_settings[_i].name, bad_settings[_i].value, 1);
    host_load(&host, NET_ANY_VERSION);
    ck_assert_str_eq(net_name(&host.net), "ironrail");
    ck_assert_int_ne(net_init(&host.net, 1, host_log, &host.context), NCCL_SUCCESS);
    ck_assert_ptr_null(host.context);
    assert_contains(host_warnings(), bad_settings[_i].name);
    assert_contains(host_warnings(), "NCCL_NET");
    host_finalize(&host);
    ck_assert_uint_eq(count_threads(), 1);
    host_unload(&host);
}
END_TEST

void add_library_tests(TCase *tests)
{
    tcase_add_test(tests, exports_exactly_the_net_and_tuner_tables);
    tcase_add_loop_test(tests, links_neither_cuda_nor_cxx_nor_libfabric, 0, IR_COUNT(shipped));
    tcase_add_test(tests, library_needs_only_libc_and_hwloc);
    add_on_each_provider(tests, hwloc_is_not_started_on_tcp_or_shm);
    tcase_add_test(tests, holds_no_simulator_code);
    tcase_add_loop_test(tests, a_bad_setting_fails_init_and_never_the_load, 0,
                        IR_COUNT(bad_settings));
}
