#include "base/options.h"
#include "inspect/facts.h"
#include "inspect/kernels.h"
#include "runtime/state/copies.h"

#include <stdlib.h>

static json_t *gather_facts(const yk_context *yk, const plan *p) {
    const placement_state *placing = &yk->placement;
    bool awaits_timing =
        !yk->shares.settled || (placing->options.kind == YK_PLACE_AUTO && !placing->timed);
    return json_pack("{s:o, s:b, s:i, s:o, s:o, s:o}", "devices", facts_of_devices(yk, p),
                     "awaits_timing", awaits_timing, "micro_batches",
                     yk->executor.program.micro_batches, "values", facts_of_values(yk, p),
                     "parameters", facts_of_parameters(yk), "reductions", facts_of_reductions(p));
}

static yk_status put_into_words(yk_context *yk, const plan *p, const yk_explain_options *options) {
    text *out = &yk->inspection.explanation;
    json_t *facts = gather_facts(yk, p);
    if (facts && options->json) {
        char *line = json_dumps(facts, JSON_COMPACT);
        text_add(out, "%s", line ? line : "");
        free(line);
    } else if (facts) {
        facts_describe(facts, options->everything, out);
    }
    json_decref(facts);
    return out->length == 0 || out->failed ? FAIL_HOST_MEMORY(&yk->error) : YK_OK;
}

/* Like the step itself, this gives up the weights' copies if they crowd a device. */
static yk_status plan_step(yk_context *yk, const char *call, plan **built) {
    executor *e = &yk->executor;
    TRY(step_preview(yk, call, false));
    TRY(plan_build(&yk->machine, &e->program, built, &yk->error));
    if (!copies_crowd(yk, *built)) {
        return YK_OK;
    }
    plan_destroy(*built);
    e->without_copies = true;
    yk_status status = step_preview(yk, call, false);
    e->without_copies = false;
    return status == YK_OK ? plan_build(&yk->machine, &e->program, built, &yk->error) : status;
}

yk_status yk_explain(yk_context *yk, const yk_explain_options *options, const char **explanation) {
    if (!explanation) {
        return FAIL(yk ? &yk->error : NULL, YK_ERROR_ARGUMENT,
                    "%s: the place for the explanation is NULL", __func__);
    }
    *explanation = "";
    plan *built = NULL;
    TRY(plan_step(yk, __func__, &built));
    yk_explain_options chosen;
    OPTIONS_READ(chosen, options);
    text_free(&yk->inspection.explanation);
    yk_status status = put_into_words(yk, built, &chosen);
    if (status == YK_OK && chosen.kernels_path) {
        status = kernels_write(yk, built, chosen.kernels_path, &yk->error);
    }
    plan_destroy(built);
    *explanation = status == YK_OK ? text_string(&yk->inspection.explanation) : "";
    return status;
}
