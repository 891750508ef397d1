/* SPDX-License-Identifier: Apache-2.0 */
/* The benchmark's bare provider, on EFA. */
#include <stdlib.h>

#include "conformance/bench/bare.h"
#include "conformance/unit/efa.h"

static void carry_bare(struct path *const paths[DIRECTIONS], const struct buffers *buffers)
{
    void *requests[DIRECTIONS] = {NULL};
    bool done[DIRECTIONS] = {false};
    struct ir_cause why;
    size_t size;

    for (enum direction way = SENDING; !done[SENDING] || !done[RECEIVING]; way = !way) {
        struct path *path = paths[way];
        ir_status status = requests[way] ? path->test(path, requests[way], &done[way], &size, &why)
                                         : path->post(path, way, buffers->base[way], buffers->bytes,
                                                      &requests[way], &why);
        require(!status, "%s", why.text);
        require(seam_has_time(), "the message never came");
    }
}

START_TEST(benchmarks_baseline_carries_a_message)
{
    static unsigned char bytes[DIRECTIONS][SLOT_BYTES];
    const struct buffers buffers = {{(char *)bytes[SENDING], (char *)bytes[RECEIVING]}, SLOT_BYTES};
    struct bare_path *ends[DIRECTIONS];
    struct bare_card cards[DIRECTIONS];
    const struct ir_nic *nics;
    struct ir_cause why;

    setenv("IRONRAIL_PROVIDER", _i == ON_EFA ? "" : "EFA-direct", 1);
    seam_open(_i);
    fabric->ops->list_nics(fabric, &nics);
    for (int way = 0; way < DIRECTIONS; way++)
        require(!bare_open(nics[way].name, &buffers, &ends[way], &cards[way], &why), "%s",
                why.text);
    for (int way = 0; way < DIRECTIONS; way++)
        require(!bare_connect(ends[way], &cards[!way], &why), "%s", why.text);
    fill_pattern(bytes[SENDING], SLOT_BYTES);
    carry_bare((struct path *[]){bare_as_path(ends[SENDING]), bare_as_path(ends[RECEIVING])},
               &buffers);
    ck_assert(has_pattern(bytes[RECEIVING], SLOT_BYTES));
    bare_close(ends[SENDING]);
    bare_close(ends[RECEIVING]);
    seam_close();
}
END_TEST

void add_efa_baseline_tests(TCase *tests)
{
    tcase_add_loop_test(tests, benchmarks_baseline_carries_a_message, ON_EFA, EFA_BACKENDS);
}
