/* SPDX-License-Identifier: Apache-2.0 */
/* Writes a machine in the form in which Linux shows one. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/base/text.h"
#include "simfabric/machine/machine.h"

enum {
    NODES = 2,
    NODE_CPUS = 2,
    AMAZON = 0x1d0f,
    NVIDIA = 0x10de,
    CLASS_NETWORK = 0x020000,
    CLASS_3D = 0x030200,
    CLASS_BRIDGE = 0x060400,
};

struct text {
    char is[256];
};

/* After the first failure, which it keeps, it writes nothing more. */
struct writer {
    const struct sim_machine *machine;
    int root;
    int error;
    struct text failed;
};

/* Where a PCI function is. */
struct slot {
    struct text parent;
    unsigned bus, device, node;
};

static IR_PRINTF(1) struct text text(const char *format, ...)
{
    struct text made;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(made.is, sizeof(made.is), format, arguments);
    va_end(arguments);
    return made;
}

static void check(struct writer *writer, bool worked, struct text path)
{
    if (worked || writer->error)
        return;
    writer->error = errno;
    writer->failed = path;
}

static void make_directory(struct writer *writer, struct text path)
{
    if (writer->error || !mkdirat(writer->root, path.is, 0755) || errno == EEXIST)
        return;
    for (char *slash = path.is; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdirat(writer->root, path.is, 0755);
    }
    check(writer, !mkdirat(writer->root, path.is, 0755), path);
}

static void put_bytes(struct writer *writer, struct text path, const void *bytes, size_t length)
{
    if (writer->error)
        return;
    int file = openat(writer->root, path.is, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    check(writer, file >= 0 && write(file, bytes, length) == (ssize_t)length, path);
    if (file >= 0)
        close(file);
}

static void put(struct writer *writer, struct text directory, const char *name, struct text value)
{
    ir_append(value.is, sizeof(value.is), "\n");
    put_bytes(writer, text("%s/%s", directory.is, name), value.is, strlen(value.is));
}

/* Links are relative, as sysfs's are, so that they stay inside the tree. */
static void link_to(struct writer *writer, struct text path, struct text target)
{
    char relative[PATH_MAX] = "";

    for (const char *slash = path.is; (slash = strchr(slash, '/')); slash++)
        ir_append(relative, sizeof(relative), "../");
    ir_append(relative, sizeof(relative), "%s", target.is + strlen("sys/"));
    if (!writer->error)
        check(writer, !symlinkat(relative + strlen("../"), writer->root, path.is), path);
}

static struct text cpus_of(unsigned node)
{
    return text("%x", node < NODES ? ((1U << NODE_CPUS) - 1) << node * NODE_CPUS : 0);
}

static void write_cpus(struct writer *writer)
{
    make_directory(writer, text("sys/devices/system/cpu"));
    put(writer, text("sys/devices/system/cpu"), "online", text("0-%d", NODES * NODE_CPUS - 1));
    for (unsigned cpu = 0; cpu < NODES * NODE_CPUS; cpu++) {
        struct text directory = text("sys/devices/system/cpu/cpu%u/topology", cpu);
        make_directory(writer, directory);
        put(writer, directory, "core_id", text("%u", cpu % NODE_CPUS));
        put(writer, directory, "core_cpus", text("%x", 1U << cpu));
        put(writer, directory, "physical_package_id", text("%u", cpu / NODE_CPUS));
        put(writer, directory, "package_cpus", cpus_of(cpu / NODE_CPUS));
    }
}

static void write_nodes(struct writer *writer)
{
    unsigned count = NODES + writer->machine->empty_nodes;

    for (unsigned node = 0; node < count; node++) {
        struct text directory = text("sys/devices/system/node/node%u", node);
        make_directory(writer, directory);
        put(writer, directory, "cpumap", cpus_of(node));
        put(writer, directory, "meminfo",
            text("Node %u MemTotal: %u kB", node, node < NODES ? 1U << 29 : 0));
    }
    put(writer, text("sys/devices/system/node"), "online", text("0-%u", count - 1));
}

static void write_product(struct writer *writer)
{
    struct text directory = text("sys/devices/virtual/dmi/id");

    make_directory(writer, directory);
    put(writer, directory, "sys_vendor", text("Amazon EC2"));
    put(writer, directory, "product_name", text("%s", writer->machine->product));
    make_directory(writer, text("sys/class/dmi"));
    link_to(writer, text("sys/class/dmi/id"), directory);
}

/* Returns its directory. */
static struct text write_function(struct writer *writer, const struct slot *slot, unsigned class,
                                  unsigned vendor, unsigned id, struct sim_pci_link link)
{
    struct text address = text("0000:%02x:%02x.0", slot->bus, slot->device);
    struct text directory = text("%s/%s", slot->parent.is, address.is);
    bool numa = !writer->machine->no_numa && writer->machine->wiring != SIM_ONE_BUS;

    make_directory(writer, directory);
    link_to(writer, text("sys/bus/pci/devices/%s", address.is), directory);
    put(writer, directory, "class", text("0x%06x", class));
    put(writer, directory, "vendor", text("0x%04x", vendor));
    put(writer, directory, "device", text("0x%04x", id));
    put(writer, directory, "numa_node", text("%d", numa ? (int)slot->node : -1));
    put(writer, directory, "local_cpus",
        numa ? cpus_of(slot->node) : text("%x", (1U << NODES * NODE_CPUS) - 1));
    put(writer, directory, "max_link_speed", text("%u.0 GT/s PCIe", link.gts));
    put(writer, directory, "max_link_width", text("%u", link.width));
    return directory;
}

/* Returns the first slot behind it. */
static struct slot write_bridge(struct writer *writer, const struct slot *slot, unsigned first_bus,
                                unsigned last_bus, struct sim_pci_link link)
{
    struct text directory = write_function(writer, slot, CLASS_BRIDGE, AMAZON, 0x0200, link);
    const uint8_t config[PCI_STD_HEADER_SIZEOF] = {[PCI_HEADER_TYPE] = PCI_HEADER_TYPE_BRIDGE,
                                                   [PCI_PRIMARY_BUS] = (uint8_t)slot->bus,
                                                   [PCI_SECONDARY_BUS] = (uint8_t)first_bus,
                                                   [PCI_SUBORDINATE_BUS] = (uint8_t)last_bus};

    put_bytes(writer, text("%s/config", directory.is), config, sizeof(config));
    return (struct slot){directory, first_bus, 0, slot->node};
}

/* A node_guid holds part of a MAC address, the card's number and, last, the place on the card. */
static struct text node_guid(const struct sim_machine *machine, unsigned number)
{
    unsigned card = number / machine->nics_per_card, place = number % machine->nics_per_card;

    if (machine->swapped_cards >> card & 1)
        place = machine->nics_per_card - 1 - place;
    return text("5eed:%04x:0001:%02x%02x", number * 40503 & 0xffff, card + 1, place);
}

static void write_nic(struct writer *writer, const struct slot *slot, unsigned number)
{
    const struct sim_machine *machine = writer->machine;
    struct text function =
        write_function(writer, slot, CLASS_NETWORK, AMAZON, machine->nic_id, machine->nic_link);
    struct text name = text("rdmap%us%u", slot->bus, slot->device);
    struct text directory = text("%s/infiniband/%s", function.is, name.is);

    make_directory(writer, text("%s/ports/1", directory.is));
    link_to(writer, text("sys/class/infiniband/%s", name.is), directory);
    link_to(writer, text("%s/device", directory.is), function);
    put(writer, directory, "node_guid", node_guid(machine, number));
    put(writer, directory, "ports/1/rate", text("%u Gb/sec", machine->nic_gbps));
    put(writer, directory, "ports/1/state", text("4: ACTIVE"));
}

/* An island's NICs come first on its buses, and then its GPUs. */
static void write_member(struct writer *writer, const struct slot *slot, unsigned island,
                         unsigned member)
{
    const struct sim_machine *machine = writer->machine;
    bool is_nic = member < machine->nics;
    unsigned number =
        is_nic ? island * machine->nics + member : island * machine->gpus + member - machine->nics;

    if ((is_nic ? machine->missing_nics : machine->missing_gpus) >> number & 1)
        return;
    if (is_nic)
        write_nic(writer, slot, number);
    else
        write_function(writer, slot, CLASS_3D, NVIDIA, 0x2330, machine->gpu_link);
}

static struct slot root_slot(unsigned bus, unsigned device, unsigned node)
{
    return (struct slot){text("sys/devices/pci0000:%02x", bus), bus, device, node};
}

/* A root port, the switch's upstream port, and a downstream port for each member. */
static void write_switch(struct writer *writer, unsigned island, unsigned node)
{
    const struct sim_machine *machine = writer->machine;
    unsigned members = machine->nics + machine->gpus;
    unsigned bus = 0x4c + island * 0x11, last = bus + 2 + members;
    struct slot slot = root_slot(bus, 0, node);

    slot = write_bridge(writer, &slot, bus + 1, last, machine->gpu_link);
    slot = write_bridge(writer, &slot, bus + 2, last, machine->gpu_link);
    for (unsigned member = 0; member < members; member++, slot.device++) {
        struct slot behind =
            write_bridge(writer, &slot, bus + 3 + member, bus + 3 + member,
                         member < machine->nics ? machine->nic_link : machine->gpu_link);
        write_member(writer, &behind, island, member);
    }
}

static void write_island(struct writer *writer, unsigned island)
{
    const struct sim_machine *machine = writer->machine;
    unsigned members = machine->nics + machine->gpus;
    unsigned node = island * NODES / machine->islands;
    unsigned place = island - node * machine->islands / NODES;

    if (machine->wiring == SIM_SWITCHED) {
        write_switch(writer, island, node);
        return;
    }
    for (unsigned member = 0; member < members; member++) {
        struct slot slot = machine->wiring == SIM_FLAT
                               ? root_slot(node * 0x80 + (place + 1) * 0x10, 0x1b + member, node)
                               : root_slot(0, 0x15 + island * members + member, node);
        write_member(writer, &slot, island, member);
    }
}

ir_status sim_machine_write(const struct sim_machine *machine, const char *root,
                            struct ir_cause *why)
{
    mkdir(root, 0755);
    struct writer writer = {machine, .root = open(root, O_DIRECTORY | O_CLOEXEC)};
    if (writer.root < 0)
        return ir_fail(why, IR_INVALID, "cannot open %s: %s", root, strerror(errno));

    check(&writer, !mkdirat(writer.root, "sys", 0755), text("sys"));
    check(&writer, !writer.error && !mkdirat(writer.root, "proc", 0755), text("proc"));
    make_directory(&writer, text("sys/bus/pci/devices"));
    make_directory(&writer, text("sys/class/infiniband"));
    write_cpus(&writer);
    if (!machine->no_numa)
        write_nodes(&writer);
    if (machine->product)
        write_product(&writer);
    for (unsigned island = 0; island < machine->islands; island++)
        write_island(&writer, island);
    close(writer.root);
    if (writer.error)
        return ir_fail(why, IR_INVALID, "cannot make %s/%s: %s", root, writer.failed.is,
                       strerror(writer.error));
    return IR_OK;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void sim_machine_remove(const char *root)
{
    static const char *const parts[] = {"sys", "proc"};

    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%s", root, parts[i]);
        nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    }
    rmdir(root);
}
