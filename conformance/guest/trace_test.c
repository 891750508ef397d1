/* SPDX-License-Identifier: Apache-2.0 */
/* NVTX and NCCL's profiler, on the library that `ci/test trace` builds with every tracer. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "conformance/guest/elf_file.h"
#include "conformance/guest/host.h"
#include "conformance/guest/run.h"
#include "plugin/base/trace.h"
#include "plugin/platform/cuda.h"

#define TRACED "traced/" CLI_OWN_PLUGIN

enum {
    LARGE = 1 << 20
};

/* It serves as a phandle, and as the event that is started for it. */
struct step {
    bool ignored; /* by the profiler, which then leaves the event unset */
    int starts, stops;
    struct ir_trace_event first, last;
};

static pthread_t nccl_thread;

static nccl_result profile(void **event, int action, void *phandle, int64_t id, void *data)
{
    struct step *step = action == 0 ? phandle : *event;

    ck_assert(step && id == IR_PROFILER_ID && pthread_equal(pthread_self(), nccl_thread));
    if (action == 0) {
        step->starts++;
        step->first = *(struct ir_trace_event *)data;
        if (!step->ignored)
            *event = step;
    } else {
        ck_assert_int_eq(action, 3);
        step->stops++;
        step->last = *(struct ir_trace_event *)data;
    }
    return NCCL_SUCCESS;
}

static void start(struct host *host, const char *library, int version)
{
    struct nccl_config config = {.traffic_class = NCCL_UNSET};
    struct ir_cause why;

    *host = (struct host){0};
    nccl_thread = pthread_self();
    setenv("IRONRAIL_RAILS", "2", 1);
    if (access(cli_sibling(library), F_OK))
        skip("`ci/test trace` builds the library with the tracers");
    ck_assert_msg(!net_load(cli_sibling(library), version, &host->net, &why), "%s", why.text);
    ck_assert(!(version == 10
                    ? host->net.v10->init(host_log, profile)
                    : host->net.v11->init(&host->context, 1, &config, host_log, profile)));
    host_connect(host);
}

static void *post_send(struct host *host, size_t size, int tag, struct step *step)
{
    struct end *end = &host->sender;
    void *request = NULL;

    ck_assert(
        !host->net.v10->isend(end->comm, end->buffer, size, tag, end->memory, step, &request));
    return request;
}

/* One receive of `count` equal buffers, and a send of `size` bytes for each. */
static void exchange(struct host *host, int count, size_t size, struct step **sends,
                     struct step **receives)
{
    struct end *end = &host->receiver;
    void *data[] = {end->buffer, end->buffer + LARGE / 2}, *memories[] = {end->memory, end->memory};
    size_t rooms[] = {LARGE / count, LARGE / count};
    int tags[] = {0, 1}, sizes[2];
    void *requests[3];

    ck_assert(!host->net.v10->irecv(end->comm, count, data, rooms, tags, memories,
                                    (void **)receives, &requests[count]));
    for (int i = 0; i < count; i++)
        requests[i] = post_send(host, size, i, sends[i]);
    for (int i = 0; i <= count; i++)
        for (int done = 0; !done;)
            if (net_test(&host->net, requests[i], &done, sizes))
                ck_abort_msg("%s", host_warnings());
}

START_TEST(profiler_hears_of_each_send_and_receive)
{
    struct step send = {0}, receive = {0};
    struct host host;

    start(&host, TRACED, _i);
    exchange(&host, 1, LARGE - 128, &(struct step *){&send}, &(struct step *){&receive});
    ck_assert(send.starts == 1 && send.stops == 1 && receive.starts == 1 && receive.stops == 1);
    ck_assert(send.first.point == IR_TRACE_send && send.last.point == IR_TRACE_send_end);
    ck_assert(send.first.bytes == LARGE - 128 && send.first.peer_pid == (uint32_t)getpid());
    ck_assert(send.last.stripes >= 1 && send.last.rails && send.last.rails <= 3);
    ck_assert(receive.first.point == IR_TRACE_receive && receive.first.bytes == LARGE);
    ck_assert(receive.last.point == IR_TRACE_receive_end && receive.last.bytes == LARGE - 128);
    host_stop(&host);
}
END_TEST

START_TEST(profiler_stops_only_what_it_started_and_what_finished)
{
    struct step ignored = {.ignored = true}, second = {0}, dropped = {0};
    struct host host;

    start(&host, TRACED, NET_NEWEST);
    exchange(&host, 2, 8, (struct step *[]){&ignored, NULL}, (struct step *[]){NULL, &second});
    exchange(&host, 1, 8, &(struct step *){NULL}, NULL);
    ck_assert_ptr_nonnull(post_send(&host, LARGE, 0, &dropped));
    host_stop(&host);
    ck_assert(ignored.starts == 1 && ignored.stops == 0);
    ck_assert(second.starts == 1 && second.stops == 1 && second.last.bytes == 16);
    ck_assert(dropped.starts == 1 && dropped.stops == 0);
}
END_TEST

START_TEST(profiler_hears_of_a_failover)
{
    struct step send = {0};
    struct host host;

    setenv("IRONRAIL_FAULTS", "at 100ms rail 1 down", 1);
    start(&host, TRACED, NET_NEWEST);
    while (!send.last.failovers)
        exchange(&host, 1, LARGE, &(struct step *){&send}, NULL);
    ck_assert_int_eq(send.starts, send.stops);
    host_stop(&host);
}
END_TEST

/* Gives the file that it prints to. */
static int inject_nvtx_tool(void)
{
    const char *tool = cli_sibling("libironrail-nvtx-tool.so");

    if (access(tool, F_OK))
        skip("NVTX's headers were not found");
    setenv("NVTX_INJECTION64_PATH", tool, 1);
    return capture_output();
}

START_TEST(nvtx_gets_a_range_for_each_request_and_a_mark_for_the_rest)
{
    struct host host;

    int output = inject_nvtx_tool();
    start(&host, TRACED, NET_NEWEST);
    exchange(&host, 1, LARGE - 128, &(struct step *){NULL}, NULL);
    host_stop(&host);

    const char *calls = read_scratch(output);
    assert_contains(calls, "ironrail mark connect ");
    assert_contains(calls, "ironrail start receive category 0 payload 1048576\n");
    assert_contains(calls, "ironrail start send category 0 payload 1048448\n");
    assert_contains(calls, "ironrail mark stripe category ");
    assert_contains(calls, "ironrail end 1\n");
    assert_contains(calls, "ironrail end 2\n");

    struct run run = run_expecting(
        CLI_OK, "IRONRAIL_FAULTS='at 100ms rail 1 down' ironrail bench -p 2 -e 2M --timeline 1s "
                "--plugin \"$BUILD\"" TRACED);
    assert_contains(run.err, "ironrail mark failover category 2 ");
}
END_TEST

/* On the stand-ins for a GPU and for EFA, which needs libfabric 2. */
START_TEST(a_flush_is_a_range)
{
    struct step *none = NULL;
    struct ir_extent extent;
    struct ir_gpus *gpus;
    struct ir_cause why;
    struct host host;
    void *flush;

    use_machine("p5");
    ck_assert_msg(dlopen(cli_sibling("cuda/libcuda.so.1"), RTLD_NOW), "%s", dlerror());
    int output = inject_nvtx_tool();
    start(&host, TRACED, NET_NEWEST);
    ck_assert_msg(!ir_cuda_open(&gpus, &why) && !gpus->ops->allocate(gpus, 0, LARGE, &extent, &why),
                  "%s", why.text);

    struct host on_gpu = host;
    struct end *end = &on_gpu.receiver;
    end->buffer = extent.base;
    ck_assert(!net_register(&host.net, end->comm, extent.base, LARGE, NCCL_PTR_CUDA, &end->memory));
    exchange(&on_gpu, 1, LARGE, &none, NULL);
    ck_assert(
        !net_iflush(&host.net, end->comm, 1, &extent.base, &(int){LARGE}, &end->memory, &flush));
    for (int done = 0; !done;)
        ck_assert(!net_test(&host.net, flush, &done, NULL));
    host_stop(&host);
    assert_contains(read_scratch(output),
                    "ironrail start flush category 0 payload 1048576\nironrail end 3\n");
}
END_TEST

START_TEST(the_usual_library_has_no_trace_point)
{
    struct elf_table table = elf_read_table(cli_sibling(CLI_OWN_PLUGIN), SHT_SYMTAB);
    struct step send = {0};
    struct host host;

    ck_assert_ptr_nonnull(elf_find_symbol(&table, "ir_*"));
    ck_assert_ptr_null(elf_find_symbol(&table, "ir_*trace*"));
    start(&host, CLI_OWN_PLUGIN, NET_NEWEST);
    exchange(&host, 1, 8, &(struct step *){&send}, NULL);
    ck_assert_int_eq(send.starts, 0);
    host_stop(&host);
}
END_TEST

static void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, profiler_hears_of_each_send_and_receive, 10, NET_NEWEST + 1);
    tcase_add_test(tests, profiler_stops_only_what_it_started_and_what_finished);
    tcase_add_test(tests, profiler_hears_of_a_failover);
    tcase_add_test(tests, nvtx_gets_a_range_for_each_request_and_a_mark_for_the_rest);
    tcase_add_test(tests, the_usual_library_has_no_trace_point);
}

static void add_flush_test(TCase *tests)
{
    tcase_add_test(tests, a_flush_is_a_range);
}

int main(void)
{
    static const struct test_group groups[] = {{"tcp", add_tests}, {"flush", add_flush_test}};

    isolate_environment();
    return run_test_groups("trace", groups, IR_COUNT(groups), 60);
}
