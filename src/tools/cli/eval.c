/* yoke eval */
#include "tools/cli/outputs/outputs.h"
#include "tools/cli/setup/held_out.h"
#include "tools/cli/setup/score.h"
#include "tools/cli/setup/setup_data.h"
#include "tools/cli/setup/setup_weights.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>

/* Only the first rank has a file. A signal abandons the pass, and the file with it. */
static yk_status score_and_save(const setup *work, score *result) {
    const invocation *call = work->call;
    const char *path = call->given->logits;
    const yk_dataset_info *data = yk_dataset_describe(work->test);
    int64_t classes = model_classes(&work->model);
    safetensors_value value = {"logits", ELEMENT_F32,
                               work->model.reads_tokens
                                   ? YK_SHAPE(data->samples, data->label_shape.dims[0], classes)
                                   : YK_SHAPE(data->samples, classes)};
    if (!shape_valid(value.shape)) {
        return FAIL(call->failure, YK_ERROR_ARGUMENT,
                    "no file can hold logits of %s; leave out --logits",
                    shape_phrase(value.shape).text);
    }
    interrupts_defer(call->signals);
    logit_sink sink = {.sample_bytes =
                           (size_t)shape_span(value.shape, 1, value.shape.rank) * sizeof(float)};
    TRY(output_file_open(call->launch->rank == 0 ? path : NULL, &sink.file, call->failure));
    sink.batch = calloc((size_t)MIN(call->given->batch, data->samples), sink.sample_bytes);
    yk_status status =
        sink.batch ? safetensors_write_header(sink.file, path, &(safetensors_contents){&value, 1},
                                              call->failure)
                   : FAIL_HOST_MEMORY(call->failure);
    if (status == YK_OK) {
        status = score_model(work, &sink, result);
    }
    free(sink.batch);
    return output_file_close(sink.file, status, call->failure);
}

static yk_status evaluate(setup *work) {
    if (!work->call->given->init) {
        return FAIL(work->call->failure, YK_ERROR_ARGUMENT,
                    "--init is missing; name the weights to evaluate, such as a file that "
                    "yoke train --save wrote");
    }
    TRY(outputs_check(work->call));
    TRY(setup_choose_model(work));
    TRY(held_out_follow_weights(work));
    TRY(setup_open_scored(work));
    TRY(setup_start(work));
    score result = {0};
    TRY(work->call->given->logits ? score_and_save(work, &result)
                                  : score_model(work, NULL, &result));
    console *out = work->call->out;
    console_line(out, "loss %.4f  accuracy %.2f%%  %" PRId64 " samples  on %s", result.loss,
                 100 * result.accuracy, result.samples, work->scored_part);
    console_json(out,
                 json_pack("{s:s, s:o, s:o, s:I, s:o}", "event", "done", "loss",
                           json_measure(result.loss), "accuracy", json_measure(result.accuracy),
                           "samples", (json_int_t)result.samples, "scored_on",
                           json_text(work->scored_part)));
    return YK_OK;
}

yk_status command_eval(const invocation *call) {
    setup work = {.call = call};
    yk_status status = evaluate(&work);
    /* After a cancelled pass, the signal ends the command. */
    status = setup_regroup(&work, status == YK_ERROR_CANCELLED ? YK_OK : status);
    setup_close(&work);
    return status;
}
