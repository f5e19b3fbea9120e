#include "tools/cli/train/carry_on.h"

#include "runtime/autotune/shares.h"
#include "runtime/parts.h"

#include <inttypes.h>

arguments carry_on_arguments(const arguments *given, const survivors *rest) {
    arguments next = *given;
    if (rest->devices.length > 0) {
        next.devices = text_string(&rest->devices);
        next.shares = rest->shares.length > 0 ? text_string(&rest->shares) : NULL;
        next.resume = rest->resume;
    }
    return next;
}

void carry_on_free(survivors *rest) {
    text_free(&rest->devices);
    text_free(&rest->shares);
}

/* -1 if the failure was no device's. */
static int find_failed(yk_context *yk) {
    int index = (int)yk_device_count(yk) - 1;
    while (index >= 0 && !yk_device_usage_at(yk, (size_t)index)->failed) {
        index--;
    }
    return index;
}

/* A card that has left the bus shifts the ids of the others, and may have taken some with it. */
static void name_survivors(const setup *work, int failed, survivors *rest) {
    const yk_device_list *earlier = context_device_list(work->yk);
    hal_inventory now = {0};
    double total_share = 0;
    bool listed = survey_enumerate(&now, NULL) == YK_OK;
    for (int i = 0; listed && i < earlier->selection.count; i++) {
        const hal_info *found =
            hal_find_again(&now, &earlier->inventory.devices[earlier->selection.chosen[i]]);
        if (i != failed && found) {
            const char *comma = rest->devices.length > 0 ? "," : "";
            double share = context_machine(work->yk)->devices[i].data_share;
            text_add(&rest->devices, "%s%s", comma, found->id);
            text_add(&rest->shares, "%s%.9f", comma, share);
            total_share += share;
        }
    }
    hal_inventory_free(&now);
    if (!work->call->given->shares || shares_are_automatic(work->yk) || total_share == 0) {
        text_free(&rest->shares);
        text_add(&rest->shares, "%s", shares_are_automatic(work->yk) ? "auto" : "");
    }
}

static void announce(const trainer *run, int failed, const survivors *rest) {
    const invocation *call = run->work.call;
    const char *devices = text_string(&rest->devices);
    console_message(call->out, call->failure->message);
    console_notice(call->out, "carrying on after step %" PRId64 " on %s", run->saved.step, devices);
    console_json(call->out, json_pack("{s:s, s:s, s:o, s:I, s:s}", "event", "carry_on", "id",
                                      yk_device_at(run->work.yk, (size_t)failed)->id, "message",
                                      json_text(call->failure->message), "step",
                                      (json_int_t)run->saved.step, "devices", devices));
}

bool carry_on_prepare(const trainer *run, survivors *rest) {
    const invocation *call = run->work.call;
    int failed = find_failed(run->work.yk);
    if (!call->given->carry_on || failed < 0 || interrupts_pending(call->signals)) {
        return false;
    }
    survivors next = {.resume = run->saved.path};
    name_survivors(&run->work, failed, &next);
    bool possible = next.devices.length > 0 && !next.devices.failed && !next.shares.failed;
    if (!possible) {
        carry_on_free(&next);
        failure_set(call->failure, call->failure->status, "%s; no other device is left",
                    call->failure->message);
        return false;
    }
    announce(run, failed, &next);
    carry_on_free(rest);
    *rest = next;
    return true;
}
