/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail info`: what init would find here, worked out by the plugin's own code. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conformance/cli/cli.h"
#include "conformance/cli/gpudirect.h"
#include "conformance/cli/tree.h"
#include "plugin/base/aws_settings.h"
#include "plugin/base/containers.h"
#include "plugin/fabric/drill/drill.h"
#include "plugin/fabric/ofi/ofi.h"
#include "plugin/platform/topology_file.h"

struct survey {
    struct ir_log log;
    json_t *warnings;
    struct ir_settings settings;
    struct ir_fabric *fabric;
    const struct ir_nic *nics;
    size_t nic_count;
    const char **left_out;
    const struct ir_machine *machine; /* or NULL */
    struct ir_plan plan;
    float latency_us;
    struct ir_drill drill;
    json_t *gpudirect; /* or NULL */
};

static void usage(FILE *out)
{
    fputs("Usage: ironrail info [--json | --topology-file]\n\n"
          "Shows the provider, the devices that NCCL would be given with their rails, why each\n"
          "other NIC is left out, the settings in force and any drill. It tries GPUDirect on each\n"
          "NIC, with the first GPU that CUDA_VISIBLE_DEVICES leaves. Fails where init would.\n"
          "--topology-file prints instead the file that NCCL would find in NCCL_TOPO_FILE.\n\n"
          "Settings:\n",
          out);
    for (int id = 0; id < IR_SETTINGS; id++) {
        const struct ir_setting *setting = &ir_setting_table[id];
        fprintf(out, "  %s\n      %s.\n      Takes %s.\n      Unset: %s.\n", setting->name,
                setting->help, setting->allowed, setting->unset);
    }
}

static void collect(const struct ir_log *log, enum ir_level level, const char *file, int line,
                    const char *text)
{
    (void)file, (void)line;
    if (level == IR_WARN)
        json_array_append_new(IR_CONTAINER(log, struct survey, log)->warnings, cli_json_text(text));
}

static const struct ir_machine *read_machine(const struct ir_log *log)
{
    static struct ir_machine machine;
    struct ir_cause why;

    if (ir_machine_read(&machine, &why))
        ir_warn(log, IR_NO_MACHINE, why.text);
    return &machine;
}

static struct ir_stock stock_of(const struct survey *survey)
{
    return (struct ir_stock){survey->nics, survey->nic_count, survey->left_out, survey->machine,
                             ir_lines_stay_whole(&survey->fabric->caps, survey->machine)};
}

static ir_status take_survey(struct survey *survey, struct ir_cause *why)
{
    ir_status status = ir_settings_read(environ, &survey->log, &survey->settings, why);

    if (status)
        return status;
    ir_aws_report(environ, &survey->settings, &survey->log);
    status = ir_ofi_open(survey->settings.provider, &survey->log, &survey->fabric, why);
    if (status)
        return status;
    size_t count = survey->fabric->ops->list_nics(survey->fabric, &survey->nics);
    survey->left_out = calloc(count + 1, sizeof(*survey->left_out));
    if (!survey->left_out)
        return ir_no_memory(why);
    survey->nic_count = count;
    survey->machine = survey->fabric->caps.aws_nics ? read_machine(&survey->log) : NULL;
    survey->latency_us = ir_plan_latency(&survey->fabric->caps, survey->machine, &survey->settings);
    const struct ir_stock stock = stock_of(survey);
    status = ir_choose_nics(&survey->fabric->caps, survey->nics, count, &survey->settings,
                            survey->left_out, why);
    if (!status)
        status = ir_plan_devices(&stock, &survey->settings, &survey->plan, why);
    if (!status && *survey->settings.text[IR_SET_FAULTS])
        status = ir_drill_read(&survey->settings, survey->plan.physical, survey->plan.most_rails,
                               environ, &survey->log, &survey->drill, why);
    return status;
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? cli_json_text(text) : json_null();
}

static json_t *nic_to_json(const struct ir_nic *nic)
{
    return json_pack("{s:o, s:o}", "nic", cli_json_text(nic->name), "address",
                     text_or_null(nic->address));
}

static json_t *number_or_null(int number)
{
    return number < 0 ? json_null() : json_integer(number);
}

static json_t *rails_to_json(const struct survey *survey, const struct ir_planned_device *device)
{
    json_t *rails = json_array();

    for (unsigned rail = 0; rail < device->rails; rail++) {
        json_t *nic = nic_to_json(&survey->nics[device->nics[rail]]);
        json_object_set_new(nic, "standby", json_boolean(device->standbys & IR_BIT(rail)));
        json_array_append_new(rails, nic);
    }
    return rails;
}

static json_t *devices_to_json(const struct survey *survey)
{
    json_t *devices = json_array();

    for (int number = 0; number < survey->plan.count; number++) {
        const struct ir_planned_device *device = &survey->plan.devices[number];
        json_array_append_new(
            devices,
            json_pack("{s:i, s:o, s:i, s:f, s:o, s:o, s:o, s:o, s:o, s:o}", "index", number, "name",
                      cli_json_text(device->name), "mbps", (int)device->mbps, "latency_us",
                      (double)survey->latency_us, "pci_path", text_or_null(device->pci_path),
                      "guid", json_sprintf("0x%" PRIx64, device->guid), "rail_id",
                      number_or_null(device->rail_id), "plane_id", number_or_null(device->plane_id),
                      "numa_node", number_or_null(device->part ? device->part->node : IR_NO_NODE),
                      "rails", rails_to_json(survey, device)));
    }
    return devices;
}

static json_t *machine_to_json(const struct ir_machine *machine)
{
    if (!machine)
        return json_null();
    json_t *gpus = json_array();
    IR_EACH_PART(part, machine)
        if (part->kind == IR_PART_GPU)
            json_array_append_new(gpus, json_pack("{s:s, s:o}", "bus_id", part->bus_id, "numa_node",
                                                  number_or_null(part->node)));
    return json_pack("{s:o, s:b, s:o}", "product", text_or_null(machine->product),
                     "in_instance_table", machine->instance->type != NULL, "gpus", gpus);
}

static json_t *left_out_to_json(const struct survey *survey)
{
    json_t *nics = json_array();

    for (size_t i = 0; i < survey->nic_count; i++) {
        if (!survey->left_out[i])
            continue;
        json_t *nic = nic_to_json(&survey->nics[i]);
        json_object_set_new(nic, "reason", json_string(survey->left_out[i]));
        json_array_append_new(nics, nic);
    }
    return nics;
}

static json_t *drill_to_json(const struct ir_script *script)
{
    json_t *faults = json_array();

    for (size_t i = 0; i < script->count; i++)
        json_array_append_new(faults, json_string(ir_fault_format(&script->faults[i]).text));
    return faults;
}

static json_t *survey_to_json(const struct survey *survey, const char *error)
{
    json_t *settings = json_object();

    for (int id = 0; id < IR_SETTINGS; id++)
        json_object_set_new(settings, ir_setting_table[id].name,
                            json_pack("{s:o, s:s}", "value",
                                      text_or_null(survey->settings.text[id]), "default",
                                      ir_setting_table[id].unset));
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:O?, s:O, s:o}", "version",
                     IRONRAIL_VERSION, "provider",
                     text_or_null(survey->fabric ? survey->fabric->caps.provider : NULL), "machine",
                     machine_to_json(survey->machine), "devices", devices_to_json(survey),
                     "left_out", left_out_to_json(survey), "settings", settings, "drill",
                     drill_to_json(&survey->drill.script), "gpudirect", survey->gpudirect,
                     "warnings", survey->warnings, "error", text_or_null(error));
}

static void print_drill(const struct ir_script *script)
{
    if (script->count)
        puts("\nDrill, for this rank:");
    for (size_t i = 0; i < script->count; i++)
        printf("  %s\n", ir_fault_format(&script->faults[i]).text);
}

static void print_survey(const struct survey *survey)
{
    const char *heading = "\nLeft out:\n";
    const struct ir_stock stock = stock_of(survey);

    printf("Ironrail %s\nProvider: %s\n", IRONRAIL_VERSION, survey->fabric->caps.provider);
    printf("Latency, as NCCL is told it: %g us\n", (double)survey->latency_us);
    cli_draw_devices(&stock, &survey->plan);
    for (size_t i = 0; i < survey->nic_count; i++) {
        if (!survey->left_out[i])
            continue;
        printf("%s  %-12s %-26s %s\n", heading, survey->nics[i].name, survey->nics[i].address,
               survey->left_out[i]);
        heading = "";
    }
    if (survey->gpudirect)
        cli_print_gpudirect(survey->gpudirect);
    puts("\nSettings:");
    for (int id = 0; id < IR_SETTINGS; id++) {
        const char *text = survey->settings.text[id];
        printf("  %-22s %s%s\n", ir_setting_table[id].name,
               *text ? "" : "unset: ", *text ? text : ir_setting_table[id].unset);
    }
    print_drill(&survey->drill.script);
}

static ir_status print_topology_file(const struct survey *survey, struct ir_cause *why)
{
    if (!survey->machine || !ir_topology_file_helps(survey->machine, &survey->plan))
        return ir_fail(why, IR_INVALID, "Ironrail gives NCCL no topology file here");
    if (!ir_topology_file_write(STDOUT_FILENO, survey->machine, &survey->plan))
        return ir_fail(why, IR_INVALID, "cannot write the topology file: %s", strerror(errno));
    return IR_OK;
}

enum form {
    TEXT,
    JSON,
    TOPOLOGY_FILE,
};

static int report(enum form form)
{
    static struct survey survey = {.log.sink = collect};
    struct ir_cause why;
    json_t *warning;
    size_t i;

    survey.warnings = json_array();
    ir_status status = take_survey(&survey, &why);
    if (!status && form != TOPOLOGY_FILE)
        survey.gpudirect = cli_try_gpudirect(survey.fabric, &survey.plan);
    if (form == JSON)
        cli_print_json(survey_to_json(&survey, status ? why.text : NULL));
    else if (form == TOPOLOGY_FILE && !status)
        status = print_topology_file(&survey, &why);
    else if (form == TEXT && survey.fabric)
        print_survey(&survey);
    fflush(stdout);
    json_array_foreach(survey.warnings, i, warning)
        cli_error("warning: %s", json_string_value(warning));
    if (status)
        cli_error("%s", why.text);

    if (survey.fabric)
        survey.fabric->ops->close(survey.fabric);
    ir_script_free(&survey.drill.script);
    free(survey.left_out);
    json_decref(survey.gpudirect);
    json_decref(survey.warnings);
    return status ? CLI_FAILED : CLI_OK;
}

int cli_info(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"topology-file", no_argument, NULL, 't'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    enum form form = TEXT;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h') {
            usage(stdout);
            return CLI_OK;
        }
        if (option != 'j' && option != 't') {
            cli_error("see `ironrail info --help`");
            return CLI_USAGE;
        }
        form = option == 'j' ? JSON : TOPOLOGY_FILE;
    }
    if (optind < argc) {
        cli_error("info takes no arguments, but was given '%s'", argv[optind]);
        return CLI_USAGE;
    }
    return report(form);
}
