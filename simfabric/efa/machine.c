/* SPDX-License-Identifier: Apache-2.0 */
/* The NICs of the machine that the sysfs tree under HWLOC_FSROOT describes. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "simfabric/efa/efa.h"

/*
 * Firmware decides these, and libfabric only asks. This is what the table assumes: p4d's NIC reads
 * but does not write, p5's takes a receive for each write with data, and p5en's may place the same
 * bytes twice, so it refuses to promise whole lines.
 */
static const struct efa_device generations[] = {
    {.id = 0xefa0},
    {.id = 0xefa1, .writes = true, .whole_lines = true},
    {.id = 0xefa2, .writes = true, .unsolicited = true},
    {.id = 0xefa3, .writes = true, .unsolicited = true, .whole_lines = true},
};

static struct {
    char root[PATH_MAX];
    struct efa_device devices[EFA_MOST_NICS];
    size_t count;
} machine;

static unsigned read_number(const char *directory, const char *entry)
{
    char path[PATH_MAX], text[32] = "";

    snprintf(path, sizeof(path), "%s/%s", directory, entry);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    unsigned number = fgets(text, sizeof(text), file) ? (unsigned)strtoul(text, NULL, 0) : 0;
    fclose(file);
    return number;
}

/* The last part of where the `device` link leads, such as 0000:4f:00.0. [efa_device.c] */
static bool read_bus_address(const char *directory, struct fi_pci_attr *pci)
{
    char link[PATH_MAX], path[PATH_MAX];
    unsigned long parts[4];

    snprintf(link, sizeof(link), "%s/device", directory);
    if (!realpath(link, path))
        return false;
    char *rest = strrchr(path, '/');
    for (size_t i = 0; i < IR_COUNT(parts); i++) {
        if (!*rest)
            return false;
        parts[i] = strtoul(rest + 1, &rest, 16);
    }
    *pci = (struct fi_pci_attr){parts[0], parts[1], parts[2], parts[3]};
    return true;
}

static bool read_device(const char *directory, struct efa_device *device)
{
    unsigned generation = read_number(directory, "device/device") - generations[0].id;

    if (generation >= IR_COUNT(generations))
        return false;
    *device = generations[generation];
    snprintf(device->name, sizeof(device->name), "%s", strrchr(directory, '/') + 1);
    device->gbps = read_number(directory, "ports/1/rate");
    device->down = read_number(directory, "ports/1/state") == 1;
    return read_bus_address(directory, &device->pci);
}

static long bus_order(const struct efa_device *device)
{
    const struct fi_pci_attr *pci = &device->pci;

    return (long)pci->domain_id << 24 | pci->bus_id << 16 | pci->device_id << 8 | pci->function_id;
}

static int by_bus(const void *a, const void *b)
{
    return (bus_order(a) > bus_order(b)) - (bus_order(a) < bus_order(b));
}

static void read_machine(const char *root)
{
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(machine.root, sizeof(machine.root), "%s", root);
    snprintf(pattern, sizeof(pattern), "%s/sys/class/infiniband/*", root);
    machine.count = 0;
    if (glob(pattern, GLOB_NOSORT, NULL, &found))
        return;
    for (size_t i = 0; i < found.gl_pathc && machine.count < EFA_MOST_NICS; i++)
        machine.count += read_device(found.gl_pathv[i], &machine.devices[machine.count]);
    globfree(&found);
    qsort(machine.devices, machine.count, sizeof(*machine.devices), by_bus);
}

/* With no such tree there are none: this provider must never stand in for a real NIC. */
size_t efa_list_devices(const struct efa_device **devices)
{
    const char *root = efa_variable("HWLOC_FSROOT");

    *devices = machine.devices;
    if (!root)
        return 0;
    if (strcmp(root, machine.root) != 0)
        read_machine(root);
    return machine.count;
}
