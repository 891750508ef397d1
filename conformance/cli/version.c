/* SPDX-License-Identifier: Apache-2.0 */
#include "conformance/cli/version.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "conformance/cli/cli.h"
#include "conformance/nccl/net.h"

#define PREFIX "NET/ironrail: "

static struct {
    char announcement[1024];
    char last_warning[1024];
} heard;

static void IR_PRINTF(5) listen_to_plugin(int level, unsigned long subsystems, const char *file,
                                          int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    (void)subsystems, (void)file, (void)line;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    const char *message = text + (strstr(text, PREFIX) == text ? strlen(PREFIX) : 0);
    if (level == NCCL_LOG_WARN)
        snprintf(heard.last_warning, sizeof(heard.last_warning), "%s", message);
    else if (strstr(message, "version ") == message)
        snprintf(heard.announcement, sizeof(heard.announcement), "%s", message);
}

static void describe_plugin(const struct net *net)
{
    void *context;

    if (net_init(net, 0, listen_to_plugin, &context) != NCCL_SUCCESS) {
        printf("plugin: %s\n", heard.last_warning);
        return;
    }
    net_finalize(net, context);
    printf("plugin: %s\n", heard.announcement);
}

void cli_print_version(void)
{
    struct ir_cause why;
    struct net net;

    /* Flushed, since a broken driver can hang whoever asks for its devices. */
    puts("ironrail " IRONRAIL_VERSION);
    fflush(stdout);
    if (net_load(cli_sibling(CLI_OWN_PLUGIN), NET_ANY_VERSION, &net, &why)) {
        printf("plugin: %s\n", why.text);
        return;
    }
    describe_plugin(&net);
    net_unload(&net);
}
