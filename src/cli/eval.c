/* yoke eval */
#include "cli/outputs.h"
#include "cli/score.h"

#include "base/shape.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>

static yk_status score_and_save(const job *work, score *result) {
    const invocation *call = work->call;
    const yk_dataset_info *data = yk_dataset_describe(work->test);
    int64_t classes = model_classes(&work->model);
    yk_shape shape = work->model.reads_tokens
                         ? YK_SHAPE(data->samples, data->label_shape.dims[0], classes)
                         : YK_SHAPE(data->samples, classes);
    float *logits =
        shape_valid(shape) ? calloc((size_t)shape_elements(shape), sizeof *logits) : NULL;
    if (!logits) {
        return FAIL(call->failure, YK_ERROR_MEMORY,
                    "the host lacks the memory for logits of %s; leave out --logits",
                    shape_phrase(shape).text);
    }
    yk_status status = score_model(work, logits, result);
    if (status == YK_OK && call->launch->rank == 0) {
        safetensors_value value = {"logits", ELEMENT_F32, shape, logits};
        interrupts_hold(call->signals);
        status = safetensors_save(call->given->logits, &(safetensors_contents){&value, 1},
                                  call->failure);
        interrupts_release(call->signals);
    }
    free(logits);
    return status;
}

static yk_status evaluate(job *work) {
    if (!work->call->given->init) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "--init is missing; name the weights to evaluate, such as a file that "
                    "yoke train --save wrote");
    }
    TRY(outputs_check(work->call));
    TRY(job_choose_model(work));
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
