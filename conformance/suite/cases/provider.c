/* SPDX-License-Identifier: Apache-2.0 */
/* What the plugin assumes of the provider, tried on every NIC that the environment selects. */
#include <stdlib.h>
#include <unistd.h>

#include "conformance/suite/cases/cases.h"
#include "conformance/suite/harness/assumptions.h"
#include "plugin/fabric/ofi/ofi.h"
#include "plugin/platform/plan.h"

static size_t *choose_nics(struct ir_fabric *fabric, const struct ir_settings *settings,
                           size_t *chosen_count)
{
    const struct ir_nic *nics;
    size_t count = fabric->ops->list_nics(fabric, &nics);
    const char **left_out = calloc(count + 1, sizeof(*left_out));
    size_t *chosen = calloc(count + 1, sizeof(*chosen));
    struct ir_cause why;

    expect(left_out && chosen, "out of memory");
    expect(!ir_choose_nics(&fabric->caps, nics, count, settings, left_out, &why), "%s", why.text);
    for (size_t i = 0; i < count; i++)
        if (!left_out[i])
            chosen[(*chosen_count)++] = i;
    free(left_out);
    return chosen;
}

static void try_on_provider(assumption *holds)
{
    static const struct ir_log silent;
    struct ir_settings settings;
    struct subject subject = {0};
    struct ir_cause text;

    expect(!ir_settings_read(environ, &silent, &settings, &text) &&
               !ir_ofi_open(settings.provider, &silent, &subject.fabric, &text),
           "%s", text.text);
    size_t *nics = choose_nics(subject.fabric, &settings, &subject.nic_count);
    subject.nics = nics;
    bool held = holds(&subject, &text);
    subject.fabric->ops->close(subject.fabric);
    free(nics);
    expect(held, "%s", text.text);
    case_observe(text.text);
}

static void closed_port_receives_nothing_more(void)
{
    try_on_provider(closed_port_receives_nothing);
}

static void no_bytes_land_after_a_completion(void)
{
    try_on_provider(no_bytes_follow_a_completion);
}

static const struct test_case cases[] = {
    CASE(closed_port_receives_nothing_more, 1, REAL | UNSTARTED | LONG),
    CASE(no_bytes_land_after_a_completion, 1, REAL | UNSTARTED | LONG),
};

CASE_GROUP(provider, cases);
