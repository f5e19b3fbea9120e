/* yoke tune */
#include "tools/cli/commands.h"

#include "devices/host_import.h"
#include "devices/profile.h"
#include "devices/survey.h"
#include "kernels/knobs.h"
#include "tools/bench/import_timing.h"
#include "tools/bench/tune.h"

#include <string.h>

/* The one knob that belongs to all the devices together, and to no kernel. */
#define IMPORT_KNOB "host-import"

typedef struct tuning_table {
    console *out;
    const char *id; /* of the device, or of each, with commas between */
} tuning_table;

static void show_start(void *user, const char *knob) {
    console_status(((tuning_table *)user)->out, phrase_format("timing %s", knob).text);
}

static void show_left_out(void *user, const char *knob) {
    const tuning_table *table = user;
    console_notice(table->out, "the knob %s does not apply to %s", knob, table->id);
}

static void show_result(void *user, const tune_result *result) {
    const tuning_table *table = user;
    bool right = !*result->fault;
    if (right) {
        console_line(table->out, "  %-17s %-12s %5.2fx%s", result->knob, result->setting,
                     result->speed, result->chosen ? "  chosen" : "");
    } else {
        console_line(table->out, "  %-17s %-12s wrong: %s", result->knob, result->setting,
                     result->fault);
    }
    console_json(table->out,
                 json_pack("{s:s, s:s, s:s, s:s, s:o*, s:o*, s:b}", "event", "setting", "id",
                           table->id, "knob", result->knob, "setting", result->setting, "speed",
                           right ? json_measure(result->speed) : NULL, "message",
                           right ? NULL : json_text(result->fault), "chosen", result->chosen));
}

static yk_status refuse_knob(const char *name, yk_failure *failure) {
    text known = {0};
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        text_add(&known, "%s, ", knob_name(knob));
    }
    yk_status status =
        FAIL(failure, YK_ERROR_ARGUMENT, "there is no knob \"%.80s\"; there are %s" IMPORT_KNOB,
             name, text_string(&known));
    text_free(&known);
    return status;
}

static yk_status choose_knobs(const arguments *given, bool *knobs, bool *imports,
                              yk_failure *failure) {
    *imports = given->operand_count == 0;
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        knobs[knob] = given->operand_count == 0;
    }
    for (size_t i = 0; i < given->operand_count; i++) {
        if (strcmp(given->operands[i], IMPORT_KNOB) == 0) {
            *imports = true;
            continue;
        }
        kernel_knob knob = 0;
        while (knob < KNOB_COUNT && strcmp(given->operands[i], knob_name(knob)) != 0) {
            knob++;
        }
        if (knob == KNOB_COUNT) {
            return refuse_knob(given->operands[i], failure);
        }
        knobs[knob] = true;
    }
    return YK_OK;
}

static void show_profile(console *out, const hal_info *device) {
    profile written;
    profile_read(device, &written);
    text words = {0};
    profile_describe(&written, &words);
    console_line(out, "  The profile %s.", text_string(&words));
    text_free(&words);
    console_json(out,
                 json_pack("{s:s, s:s, s:o, s:o}", "event", "profile", "id", device->id, "path",
                           json_text(written.path), "settings", settings_export(written.settings)));
}

static yk_status tune_and_keep(const invocation *call, tune_options options,
                               const hal_info *device) {
    console_line(call->out, "%s  %s", device->id, device->name);
    options.user = &(tuning_table){call->out, device->id};
    uint8_t settings[KNOB_COUNT];
    TRY(tune_device(device, &options, settings, call->failure));
    interrupts_hold(call->signals);
    yk_status status = profile_write(device, settings, call->failure);
    interrupts_release(call->signals);
    TRY(status);
    show_profile(call->out, device);
    return YK_OK;
}

static const hal_info *chosen_device(const yk_device_list *list, int index) {
    return &list->inventory.devices[list->selection.chosen[index]];
}

/* Equal cards share a profile. */
static bool follows_a_twin(const yk_device_list *list, int index) {
    const hal_info *device = chosen_device(list, index);
    for (int i = 0; i < index; i++) {
        const hal_info *other = chosen_device(list, i);
        if (other->api == device->api && strcmp(other->name, device->name) == 0 &&
            strcmp(other->driver, device->driver) == 0) {
            return true;
        }
    }
    return false;
}

static void show_imports(tuning_table *table, const import_timing *timing, bool usual,
                         bool chosen) {
    bool against_imports = usual && !*timing->fault.text;
    double base = against_imports ? timing->speed : 1;
    show_result(table, &(tune_result){IMPORT_KNOB, "off", 1 / base, "", !chosen});
    show_result(
        table, &(tune_result){IMPORT_KNOB, "on", timing->speed / base, timing->fault.text, chosen});
}

static yk_status time_and_keep_imports(const invocation *call, const yk_device_list *list,
                                       const char *ids) {
    tuning_table table = {call->out, ids};
    console_line(call->out, "%s  together", ids);
    show_start(&table, IMPORT_KNOB);
    import_timing timing;
    TRY(import_timing_measure(ids, call->given->timeout, &timing, call->failure));
    bool usual = host_import_default(list);
    bool chosen = import_timing_decide(&timing, usual);
    show_imports(&table, &timing, usual, chosen);
    char path[PATH_MAX];
    interrupts_hold(call->signals);
    yk_status status = host_import_keep(list, chosen, path, call->failure);
    interrupts_release(call->signals);
    TRY(status);
    const char *setting = chosen ? "on" : "off";
    console_line(call->out, "  The profile %s is in use, with " IMPORT_KNOB " %s.", path, setting);
    console_json(call->out, json_pack("{s:s, s:s, s:o, s:{s:s}}", "event", "profile", "id", ids,
                                      "path", json_text(path), "settings", IMPORT_KNOB, setting));
    return YK_OK;
}

static yk_status tune_imports(const invocation *call, const yk_device_list *list) {
    phrase obstacle = host_import_obstacle(list);
    if (*obstacle.text) {
        if (call->given->operand_count > 0) {
            console_notice(call->out, "the knob " IMPORT_KNOB " does not apply: %s", obstacle.text);
        }
        return YK_OK;
    }
    text ids = {0};
    for (int i = 0; i < list->selection.count; i++) {
        text_add(&ids, "%s%s", i ? "," : "", chosen_device(list, i)->id);
    }
    yk_status status = ids.failed ? FAIL_HOST_MEMORY(call->failure)
                                  : time_and_keep_imports(call, list, text_string(&ids));
    text_free(&ids);
    return status;
}

static bool turns_a_knob(const tune_options *options) {
    bool any = false;
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        any |= options->knobs[knob];
    }
    return any;
}

yk_status command_tune(const invocation *call) {
    tune_options options = {.on_start = show_start,
                            .on_result = show_result,
                            .on_left_out = call->given->operand_count ? show_left_out : NULL,
                            .timeout_seconds = call->given->timeout};
    bool imports;
    TRY(choose_knobs(call->given, options.knobs, &imports, call->failure));
    yk_device_list *list = NULL;
    TRY(yk_device_list_open(call->given->devices, &list, call->failure));
    if (list->selection.fell_back) {
        console_notice(call->out, "there is no usable GPU, so this tunes the CPU driver %s",
                       chosen_device(list, 0)->id);
    }
    yk_status status = YK_OK;
    for (int i = 0; i < list->selection.count && status == YK_OK; i++) {
        if (turns_a_knob(&options) && !follows_a_twin(list, i)) {
            status = tune_and_keep(call, options, chosen_device(list, i));
        }
    }
    if (status == YK_OK && imports) {
        status = tune_imports(call, list);
    }
    yk_device_list_close(list);
    return status;
}
