#include "base/options.h"
#include "inspect/facts.h"
#include "inspect/kernels.h"
#include "runtime/inspection.h"
#include "runtime/step.h"

#include <stdlib.h>

static json_t *fitting_facts(const yk_context *yk) {
    text chosen = {0};
    text refusal = {0};
    inspection_describe_fitting(yk, &chosen, &refusal);
    json_t *facts = json_pack("{s:o, s:o}", "chosen", json_text(text_string(&chosen)), "refusal",
                              json_text(text_string(&refusal)));
    text_free(&chosen);
    text_free(&refusal);
    return facts;
}

static json_t *gather_facts(const yk_context *yk, const plan *p) {
    return json_pack("{s:o, s:b, s:i, s:o, s:o, s:o, s:o}", "devices", facts_of_devices(yk, p),
                     "awaits_timing", inspection_awaits_timing(yk), "micro_batches",
                     context_program(yk)->micro_batches, "values", facts_of_values(yk, p),
                     "parameters", facts_of_parameters(yk), "reductions", facts_of_reductions(p),
                     "fitting", fitting_facts(yk));
}

static yk_status put_into_words(yk_context *yk, const plan *p, const yk_explain_options *options) {
    text *out = &inspection_of(yk)->explanation;
    json_t *facts = gather_facts(yk, p);
    if (facts && options->json) {
        char *line = json_dumps(facts, JSON_COMPACT);
        text_add(out, "%s", line ? line : "");
        free(line);
    } else if (facts) {
        facts_describe(facts, options->everything, out);
    }
    json_decref(facts);
    return out->length == 0 || out->failed ? FAIL_HOST_MEMORY(context_failure(yk)) : YK_OK;
}

yk_status yk_explain(yk_context *yk, const yk_explain_options *options, const char **explanation) {
    if (!explanation) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: the place for the explanation is NULL", __func__);
    }
    *explanation = "";
    plan *built = NULL;
    TRY(step_plan(yk, __func__, &built));
    yk_explain_options chosen;
    OPTIONS_READ(chosen, options);
    text_free(&inspection_of(yk)->explanation);
    yk_status status = put_into_words(yk, built, &chosen);
    if (status == YK_OK && chosen.kernels_path) {
        status = kernels_write(yk, built, chosen.kernels_path, context_failure(yk));
    }
    plan_destroy(built);
    *explanation = status == YK_OK ? text_string(&inspection_of(yk)->explanation) : "";
    return status;
}
