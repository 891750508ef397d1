/* SPDX-License-Identifier: Apache-2.0 */
/* The file holds only the tree and the corrections. NCCL fills in the rest from sysfs. */
#include "plugin/platform/topology_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define VARIABLE "NCCL_TOPO_FILE"
/* The dot marks the path as ours, for a child that inherits it. */
#define PATH_FORM(process, fd) "/proc/" process "/fd/./" fd

bool ir_topology_file_helps(const struct ir_machine *machine, const struct ir_plan *plan)
{
    bool helps = machine->instance->hides_switches || machine->instance->node1_slots;

    for (int i = 0; i < plan->physical; i++) {
        const struct ir_planned_device *device = &plan->devices[i];

        /* NCCL would put this one under the file's first node, which it may not have filled in. */
        if (!device->part || !*device->pci_path)
            return false;
        helps |= device->lanes > device->part->lanes;
    }
    return helps;
}

struct writer {
    const struct ir_machine *machine;
    const struct ir_plan *plan;
    int fd;
    int depth;
    bool failed;
};

static IR_PRINTF(2) void put(struct writer *writer, const char *format, ...)
{
    char line[200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    writer->failed |= dprintf(writer->fd, "%*s%s\n", 2 * writer->depth, "", line) < 0;
}

/* A device's first NIC stands for all of them, so it gets all of their lanes. */
static void put_function(struct writer *writer, const struct ir_part *part)
{
    unsigned lanes = 0;

    for (int i = 0; i < writer->plan->physical; i++)
        if (writer->plan->devices[i].part == part)
            lanes = writer->plan->devices[i].lanes;
    if (lanes > part->lanes)
        put(writer, "<pci busid=\"%s\" link_width=\"%u\"/>", part->bus_id, lanes);
    else if (lanes || part->kind == IR_PART_GPU)
        put(writer, "<pci busid=\"%s\"/>", part->bus_id);
}

/* Returns the end tag, or NULL if NCCL has no element for such a part. */
static const char *put_start_tag(struct writer *writer, const struct ir_part *part)
{
    if (part->kind == IR_PART_NODE) {
        put(writer, "<cpu numaid=\"%d\">", part->node);
        return "</cpu>";
    }
    if (ir_part_is_switch(part)) {
        put(writer, "<pci busid=\"%s\">", part->bus_id);
        return "</pci>";
    }
    if (part->kind != IR_PART_ROOT_BUS || !writer->machine->instance->hides_switches)
        return NULL;
    /* It is named after its bus, in a domain that no machine has. */
    put(writer,
        "<pci busid=\"ffff:%s:00.0\" class=\"0x060400\" link_speed=\"8 GT/s\" link_width=\"16\">",
        strchr(part->bus_id, ':') + 1);
    return "</pci>";
}

static void put_parts_below(struct writer *writer, const struct ir_part *top)
{
    writer->depth++;
    IR_EACH_PART(part, writer->machine) {
        if (part->parent != top)
            continue;
        if (part->kind == IR_PART_GPU || part->kind == IR_PART_NIC) {
            put_function(writer, part);
            continue;
        }
        const char *end_tag = put_start_tag(writer, part);
        writer->depth -= !end_tag;
        put_parts_below(writer, part);
        writer->depth += !end_tag;
        if (end_tag)
            put(writer, "%s", end_tag);
    }
    writer->depth--;
}

bool ir_topology_file_write(int fd, const struct ir_machine *machine, const struct ir_plan *plan)
{
    struct writer writer = {machine, plan, .fd = fd};

    put(&writer, "<system version=\"1\">");
    put_parts_below(&writer, NULL);
    put(&writer, "</system>");
    return !writer.failed;
}

/* By our number and not as /proc/self, which to a child would be another file altogether. */
static ir_status lend_path(struct ir_topology_file *file, struct ir_cause *why)
{
    char process[16] = "", entry[80];

    if (readlink("/proc/self", process, sizeof(process) - 1) < 0)
        return ir_fail(why, IR_FABRIC, "cannot read /proc/self: %s", strerror(errno));
    snprintf(entry, sizeof(entry), VARIABLE "=" PATH_FORM("%s", "%d"), process, file->fd);
    return ir_environment_add((const char *[]){entry, NULL}, &file->loan, why);
}

ir_status ir_topology_file_offer(struct ir_topology_file *file, const struct ir_machine *machine,
                                 const struct ir_plan *plan, struct ir_cause *why)
{
    const char *set = getenv(VARIABLE);

    *file = (struct ir_topology_file){0};
    if (set && fnmatch(PATH_FORM("*", "*"), set, FNM_PATHNAME))
        return IR_OK;
    if (set) /* by a parent, whose file may be gone */
        unsetenv(VARIABLE);
    if (!ir_topology_file_helps(machine, plan))
        return IR_OK;

    file->fd = memfd_create("ironrail-topology", MFD_CLOEXEC);
    ir_status status =
        file->fd >= 0 && ir_topology_file_write(file->fd, machine, plan)
            ? lend_path(file, why)
            : ir_fail(why, IR_EXHAUSTED, "cannot write a file in memory: %s", strerror(errno));
    file->offered = !status;
    if (status && file->fd >= 0)
        close(file->fd);
    return status;
}

void ir_topology_file_withdraw(struct ir_topology_file *file)
{
    if (!file->offered)
        return;
    ir_environment_take_back(&file->loan);
    close(file->fd);
    file->offered = false;
}
