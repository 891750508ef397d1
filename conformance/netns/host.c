/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/netns/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "plugin/base/containers.h"

struct proxy proxy;
static const char *host_name;

uint64_t host_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

__attribute__((format(printf, 2, 0))) static void log_line(const char *level, const char *format,
                                                           va_list arguments)
{
    char text[2048];
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    vsnprintf(text, sizeof(text), format, arguments);
    fprintf(stderr, "%ld.%06ld %s: %s%s\n", now.tv_sec, now.tv_nsec / 1000, host_name, level, text);
}

void host_log(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line("", format, arguments);
    va_end(arguments);
}

void host_abandon(void)
{
    _exit(CLI_FAILED);
}

static IR_PRINTF(5) void log_for_plugin(int level, unsigned long subsystems, const char *file,
                                        int line, const char *format, ...)
{
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    log_line(level == NCCL_LOG_WARN ? "WARN " : "INFO ", format, arguments);
    va_end(arguments);
}

static void report_breach(const char *call, const char *what)
{
    host_fail("%s %s", call, what);
}

static void fuse_all_devices(void)
{
    const int members[] = {0, 1, 2, 3, 4, 5, 6, 7};
    int count;

    if (proxy_devices(&proxy, &count) || count > (int)IR_COUNT(members) ||
        proxy_fuse(&proxy, members, count, &proxy.device))
        host_fail("cannot fuse the devices");
}

void host_start(const char *name, bool fuse)
{
    struct ir_cause why;

    host_name = name;
    proxy.breach = report_breach;
    if (net_load(cli_sibling(CLI_OWN_PLUGIN), NET_ANY_VERSION, &proxy.net, &why))
        host_fail("%s", why.text);
    if (proxy_init(&proxy, 1, log_for_plugin))
        host_fail("init returned an error");
    if (fuse)
        fuse_all_devices();
}

void host_stop(void)
{
    if (proxy_finalize(&proxy, proxy.context))
        host_fail("finalize returned an error");
    net_unload(&proxy.net);
}
