/* SPDX-License-Identifier: Apache-2.0 */
/* What `cmake --install` puts in place, and that it works from there. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "conformance/guest/elf_file.h"
#include "conformance/guest/run.h"

static const char *const aws_names[] = {
    "libnccl-net.so",       "libnccl-net-ofi.so",   "libnccl-net-aws-ofi.so",
    "libnccl-tuner-ofi.so", "libnccl-ofi-tuner.so", "libnccl-tuner-aws-ofi.so",
};

static const char *install(const char *options)
{
    const char *root = make_scratch_directory();

    run_expecting(0, "DESTDIR=%s '" CMAKE_COMMAND "' --install \"$BUILD\" --prefix / %s", root,
                  options);
    return root;
}

START_TEST(the_command_finds_the_plugin_and_no_other_name_is_taken)
{
    const char *root = install("");

    ck_assert_uint_eq(count_paths("%s/" LIBDIR "/libnccl*", root), 2);
    ck_assert_uint_eq(count_paths("%s/" LIBDIR "/libnccl*-ironrail.so", root), 2);
    struct run run = run_expecting(
        0, "%s/" BINDIR "/ironrail check --only receives_marked_optional_are_whole_when_done",
        root);
    assert_contains(run.out, "1 passed, 0 failed, 0 skipped");
}
END_TEST

START_TEST(the_command_finds_the_stand_ins_and_the_loader_does_not)
{
    const char *root = install("");

    ck_assert_uint_eq(count_paths("%s/" LIBDIR "/lib*", root), 2);
    struct run run = run_expecting(
        0, "%s/" BINDIR "/ironrail check --machine p4d --only receives_marked_optional_are_whole",
        root);
    assert_contains(run.out, "1 passed, 0 failed, 0 skipped");
}
END_TEST

START_TEST(the_command_gives_its_version_without_the_plugin)
{
    const char *root = install("");

    run_expecting(0, "rm %s/" LIBDIR "/" CLI_OWN_PLUGIN, root);
    struct run run = run_expecting(0, "%s/" BINDIR "/ironrail --version", root);
    assert_contains(run.out, "ironrail " IRONRAIL_VERSION "\nplugin: cannot load the plugin: ");
}
END_TEST

static const char *soname_of(const char *path)
{
    struct elf_table table = elf_read_table(path, SHT_DYNAMIC);

    for (size_t i = 0; i < table.count; i++)
        if (table.dynamic[i].d_tag == DT_SONAME)
            return table.strings + table.dynamic[i].d_un.d_val;
    return "";
}

START_TEST(each_of_aws_names_leads_to_the_one_installed_plugin)
{
    const char *root = install("--component aws-ofi-nccl");
    char path[PATH_MAX];
    Dl_info owner;

    for (size_t i = 0; i < IR_COUNT(aws_names); i++) {
        snprintf(path, sizeof(path), "%s/" LIBDIR "/%s", root, aws_names[i]);
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        ck_assert_msg(library, "%s", dlerror());
        ck_assert_str_eq(soname_of(path), aws_names[i]);
        ck_assert_ptr_nonnull(dlsym(library, "ncclTunerPlugin_v6"));
        ck_assert(dladdr(dlsym(library, "ncclNetPlugin_v12"), &owner));
        snprintf(path, sizeof(path), "%s/" LIBDIR "/" CLI_OWN_PLUGIN, root);
        ck_assert_str_eq(owner.dli_fname, path);
        dlclose(library);
    }
}
END_TEST

void add_install_tests(TCase *tests)
{
    tcase_add_test(tests, the_command_finds_the_plugin_and_no_other_name_is_taken);
    tcase_add_test(tests, the_command_finds_the_stand_ins_and_the_loader_does_not);
    tcase_add_test(tests, the_command_gives_its_version_without_the_plugin);
    tcase_add_test(tests, each_of_aws_names_leads_to_the_one_installed_plugin);
}
