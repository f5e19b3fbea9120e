/* yoke explain */
#include "tools/cli/setup/data_report.h"
#include "tools/cli/train/trainer.h"

#include <string.h>

static yk_status explain(trainer *run) {
    const invocation *call = run->work.call;
    TRY(trainer_prepare(run));
    float loss = 0;
    trainer_record_step(run, &loss);
    const yk_explain_options options = {sizeof options, call->given->json, call->given->everything,
                                        call->launch->rank == 0 ? call->given->kernels_to : NULL};
    const char *explanation = NULL;
    TRY(setup_check(&run->work, yk_explain(run->work.yk, &options, &explanation)));
    if (options.json) {
        json_t *object = json_loads(explanation, 0, NULL);
        json_object_set_new(object, "data", data_report_json(&run->work));
        console_json(call->out, object);
    } else {
        console_line(call->out, "%.*s", (int)strlen(explanation) - 1, explanation);
    }
    return YK_OK;
}

yk_status command_explain(const invocation *call) {
    trainer run = {.work = {.call = call, .explains = true}};
    yk_status status = setup_regroup(&run.work, explain(&run));
    trainer_close(&run);
    return status;
}
