#include "tools/cli/job/score.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "tools/cli/progress_bar.h"

#include <inttypes.h>
#include <math.h>

typedef struct tally {
    double loss;
    double correct;
    int64_t labelled;
    int64_t samples;
} tally;

static yk_status score_batch(const job *work, const logit_sink *sink, tally *total) {
    float loss = 0;
    float correct = 0;
    yk_step_begin(work->yk);
    yk_batch batch = yk_dataset_next(work->test, work->yk, work->call->given->batch);
    yk_tensor logits = model_logits(&work->model, batch.inputs);
    yk_tensor labels = job_labels(work, &batch);
    const yk_cross_entropy_options summed = {.size = sizeof summed, .reduction = YK_REDUCE_SUM};
    yk_fetch(yk_cross_entropy(logits, labels, &summed), &loss, sizeof loss);
    /* No class equals an ignored label. */
    yk_tensor hits = yk_equal(yk_argmax(logits, -1), labels);
    yk_fetch(yk_sum(hits, YK_ALL_AXES), &correct, sizeof correct);
    size_t bytes = (size_t)shape_elements(yk_tensor_shape(logits)) * sizeof(float);
    if (sink) {
        yk_fetch(logits, sink->batch, bytes);
    }
    TRY(job_check(work, yk_step_end(work->yk)));
    if (!isfinite(loss)) {
        return FAIL(work->call->failure, YK_ERROR_DEVICE,
                    "the loss of the test samples %" PRId64 " to %" PRId64
                    " is not finite; the weights have diverged, or the inputs are too large",
                    total->samples, total->samples + batch.size - 1);
    }
    total->loss += loss;
    total->correct += correct;
    total->labelled += batch.labelled;
    total->samples += batch.size;
    return sink ? output_file_write(sink->file, sink->batch, bytes, work->call->failure) : YK_OK;
}

static yk_status score_all(const job *work, const logit_sink *sink, score *result) {
    int64_t samples = yk_dataset_describe(work->test)->samples;
    progress_bar pass = progress_bar_begin(work->call->out, (phrase){"test"},
                                           DIVIDE_UP(samples, work->call->given->batch));
    tally total = {0};
    while (total.samples < samples) {
        bool stopping;
        TRY(job_poll_signals(work, &stopping));
        TRY(stopping ? YK_ERROR_CANCELLED : YK_OK);
        int64_t before = total.samples;
        TRY(score_batch(work, sink, &total));
        progress_bar_advance(&pass, total.samples - before,
                             total.loss / (double)MAX(total.labelled, 1));
    }
    double labelled = (double)total.labelled;
    *result = (score){total.loss / labelled, total.correct / labelled, samples};
    return YK_OK;
}

yk_status score_model(const job *work, const logit_sink *sink, score *result) {
    yk_set_training(work->yk, false);
    yk_status status = score_all(work, sink, result);
    yk_set_training(work->yk, true);
    return status;
}
