/* SPDX-License-Identifier: Apache-2.0 */
#include <err.h>
#include <string.h>

#include "conformance/memcheck/mistakes.h"

static const char *wanted;
static bool made;

bool is_planted(const char *mistake)
{
    bool planted = !strcmp(mistake, wanted);

    made |= planted;
    return planted;
}

void look_at(const void *bytes, unsigned count)
{
    static volatile unsigned zeros;

    for (unsigned i = 0; i < count; i++)
        if (!((const volatile char *)bytes)[i])
            zeros = zeros + 1;
}

void insist(bool condition, const char *complaint)
{
    if (!condition)
        errx(2, "%s", complaint);
}

int main(int argc, char **argv)
{
    insist(argc == 3, "usage: ironrail-mistakes pool|lock|message|PROVIDER none|MISTAKE");
    wanted = argv[2];
    if (!strcmp(argv[1], "pool"))
        use_a_pool();
    else if (!strcmp(argv[1], "lock"))
        share_a_counter();
    else if (!strcmp(argv[1], "message"))
        pass_a_message();
    else
        pass_packets(argv[1]);
    insist(made || is_planted("none"), "there is no such mistake");
    return 0;
}
