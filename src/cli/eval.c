/* yoke eval */
#include "cli/score.h"

#include "base/input.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static yk_status check_files(const job *work) {
    const arguments *given = work->call->given;
    if (!given->init) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "--init is missing; name the weights to evaluate, such as a file that "
                    "yoke train --save wrote");
    }
    if (given->logits && input_is_same(given->logits, given->init)) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "--logits would overwrite the weights in %s; choose another name", given->init);
    }
    return given->logits ? job_check_output(work, "--logits", given->logits) : YK_OK;
}

static yk_status score_and_save(const job *work, score *result) {
    const invocation *call = work->call;
    int64_t samples = yk_dataset_describe(work->test)->samples;
    float *logits = calloc((size_t)samples, (size_t)work->model.classes * sizeof *logits);
    if (!logits) {
        return FAIL(call->failure, YK_ERROR_MEMORY,
                    "the host lacks the memory for %" PRId64 " x %" PRId64
                    " logits; leave out --logits",
                    samples, work->model.classes);
    }
    yk_status status = score_model(work, logits, result);
    if (status == YK_OK) {
        safetensors_value value = {"logits", ELEMENT_F32, YK_SHAPE(samples, work->model.classes),
                                   logits};
        interrupts_hold(call->signals);
        status = safetensors_save(call->given->logits, &(safetensors_contents){&value, 1},
                                  call->failure);
        interrupts_release(call->signals);
    }
    free(logits);
    return status;
}

static yk_status evaluate(job *work) {
    TRY(job_choose_model(work));
    TRY(check_files(work));
    TRY(job_open_data(work, YK_TEST_PART));
    TRY(job_start(work));
    score result;
    TRY(work->call->given->logits ? score_and_save(work, &result)
                                  : score_model(work, NULL, &result));
    console *out = work->call->out;
    console_line(out, "loss %.4f  accuracy %.2f%%  %" PRId64 " samples", result.loss,
                 100 * result.accuracy, result.samples);
    console_json(out,
                 json_pack("{s:s, s:o, s:o, s:I}", "event", "done", "loss",
                           json_measure(result.loss), "accuracy", json_measure(result.accuracy),
                           "samples", (json_int_t)result.samples));
    return YK_OK;
}

yk_status command_eval(const invocation *call) {
    job work = {.call = call};
    yk_status status = evaluate(&work);
    job_close(&work);
    return status;
}
