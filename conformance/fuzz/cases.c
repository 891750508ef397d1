/* SPDX-License-Identifier: Apache-2.0 */
/* The input is a stored case of `ironrail sim`. If it loads, it must survive being saved. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "conformance/campaign/case_file.h"
#include "conformance/fuzz/fuzz.h"

static bool is_same_array(const void *a, const void *b, size_t bytes)
{
    return !bytes || !memcmp(a, b, bytes);
}

static bool is_same_case(const struct scenario *a, const struct scenario *b)
{
    if (a->rank_count != b->rank_count || a->stream_count != b->stream_count ||
        a->script.count != b->script.count)
        return false;
    for (size_t i = 0; i < a->script.count; i++)
        if (strcmp(ir_fault_format(&a->script.faults[i]).text,
                   ir_fault_format(&b->script.faults[i]).text) != 0)
            return false;
    return is_same_array(&a->settings, &b->settings, sizeof(a->settings)) &&
           is_same_array(a->ranks, b->ranks, a->rank_count * sizeof(*a->ranks)) &&
           is_same_array(a->streams, b->streams, a->stream_count * sizeof(*a->streams)) &&
           (!a->sabotage.count || is_same_array(&a->sabotage, &b->sabotage, sizeof(a->sabotage)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct scenario loaded, again;
    struct ir_cause why;
    int file = memfd_create("case", MFD_CLOEXEC);
    char path[32];

    require(file >= 0 && write(file, data, size) == (ssize_t)size, "cannot make a file");
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if (!case_load(path, &loaded, &why)) {
        require(!case_save(path, &loaded, "", &why) && !case_load(path, &again, &why), "%s",
                why.text);
        require(is_same_case(&loaded, &again), "the saved case is another");
        scenario_free(&loaded);
        scenario_free(&again);
    }
    close(file);
    return 0;
}
