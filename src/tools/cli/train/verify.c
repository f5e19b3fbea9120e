#include "tools/cli/train/verify.h"

enum { SHOWN_DIFFERENCES = 5 };

static void show_differences(const setup *work, bool passed) {
    console *out = work->call->out;
    console_line(out, "verify: the worst differences from one device");
    json_t *all = json_array();
    const yk_difference *found = NULL;
    for (size_t i = 0; (found = yk_difference_at(work->yk, i)); i++) {
        if (i < SHOWN_DIFFERENCES) {
            console_line(out, "  %8.1e  (at most %.2g)  %s %s", found->difference, found->tolerance,
                         found->kind, found->name);
        }
        json_array_append_new(all, json_pack("{s:s, s:o, s:o, s:o}", "kind", found->kind, "name",
                                             json_text(found->name), "difference",
                                             json_measure(found->difference), "tolerance",
                                             json_measure(found->tolerance)));
    }
    console_json(out, json_pack("{s:s, s:s, s:o}", "event", "verify", "result",
                                passed ? "passed" : "failed", "differences", all));
}

yk_status verify_open_step(const setup *work) {
    yk_status status = setup_check(work, yk_verify(work->yk, NULL));
    if (yk_difference_at(work->yk, 0)) {
        show_differences(work, status == YK_OK);
    } else if (status == YK_OK) {
        console_line(work->call->out, "verify: nothing was compared");
        console_json(work->call->out, json_pack("{s:s, s:s, s:[]}", "event", "verify", "result",
                                                "skipped", "differences"));
    }
    return status;
}

yk_status verify_replicas(const setup *work) {
    TRY(setup_check(work, yk_replicas_check(work->yk)));
    if (yk_difference_at(work->yk, 0)) {
        console_line(work->call->out,
                     "verify: passed, and the replicas are equal after the update");
    }
    return YK_OK;
}
