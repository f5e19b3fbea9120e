#include "tools/cli/setup/score.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "tools/cli/progress_bar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct tally {
    double loss;
    double correct;
    int64_t labelled;
    int64_t samples;
} tally;

/* What a batch's step fetches. The next batch is recorded while it runs. */
typedef struct scored_batch {
    yk_batch batch;
    float loss;
    float correct;
    size_t logit_bytes;
} scored_batch;

static void record_batch(const setup *work, const logit_sink *sink, scored_batch *next) {
    yk_step_begin(work->yk);
    next->batch = yk_dataset_next(work->test, work->yk, work->call->given->batch);
    yk_tensor logits = model_logits(&work->model, next->batch.inputs);
    yk_tensor labels = setup_labels(work, &next->batch);
    const yk_cross_entropy_options summed = {.size = sizeof summed, .reduction = YK_REDUCE_SUM};
    yk_fetch(yk_cross_entropy(logits, labels, &summed), &next->loss, sizeof next->loss);
    /* No class equals an ignored label. */
    yk_tensor hits = yk_equal(yk_argmax(logits, -1), labels);
    yk_fetch(yk_sum(hits, YK_ALL_AXES), &next->correct, sizeof next->correct);
    next->logit_bytes = (size_t)shape_elements(yk_tensor_shape(logits)) * sizeof(float);
    if (sink) {
        yk_fetch(logits, sink->batch, next->logit_bytes);
    }
}

/* A batch of unequal sequences may be shorter than the file's rows, which zeros then fill. */
static yk_status write_logits(const setup *work, const logit_sink *sink, const scored_batch *done) {
    size_t samples = (size_t)done->batch.size;
    size_t filled = done->logit_bytes / samples;
    char *rows = (char *)sink->batch;
    for (size_t row = samples; filled < sink->sample_bytes && row-- > 0;) {
        memmove(rows + row * sink->sample_bytes, rows + row * filled, filled);
        memset(rows + row * sink->sample_bytes + filled, 0, sink->sample_bytes - filled);
    }
    return output_file_write(sink->file, rows, samples * sink->sample_bytes, work->call->failure);
}

static yk_status count_batch(const setup *work, const logit_sink *sink, const scored_batch *done,
                             tally *total, progress_bar *pass) {
    if (!isfinite(done->loss)) {
        return FAIL(work->call->failure, YK_ERROR_DEVICE,
                    "the loss of the test samples %" PRId64 " to %" PRId64
                    " is not finite; the weights have diverged, or the inputs are too large",
                    total->samples, total->samples + done->batch.size - 1);
    }
    total->loss += done->loss;
    total->correct += done->correct;
    total->labelled += done->batch.labelled;
    total->samples += done->batch.size;
    progress_bar_advance(pass, done->batch.size, total->loss / (double)MAX(total->labelled, 1));
    return sink ? write_logits(work, sink, done) : YK_OK;
}

/* A sink holds the logits of one batch, so with a sink each batch is awaited. */
static yk_status score_all(const setup *work, const logit_sink *sink, scored_batch batches[2],
                           score *result) {
    int64_t samples = yk_dataset_describe(work->test)->samples;
    int64_t count = DIVIDE_UP(samples, work->call->given->batch);
    progress_bar pass = progress_bar_begin(work->call->out, (phrase){"test"}, count);
    tally total = {0};
    for (int64_t ended = 0, counted = 0; ended < count;) {
        bool stopping;
        TRY(setup_poll_signals(work, &stopping));
        TRY(stopping ? YK_ERROR_CANCELLED : YK_OK);
        record_batch(work, sink, &batches[ended++ % 2]);
        bool defers = !sink && ended < count;
        TRY(setup_check(work, (defers ? yk_step_end_deferred : yk_step_end)(work->yk)));
        for (; counted < ended - defers; counted++) {
            TRY(count_batch(work, sink, &batches[counted % 2], &total, &pass));
        }
    }
    double labelled = (double)total.labelled;
    *result = (score){total.loss / labelled, total.correct / labelled, samples};
    return YK_OK;
}

yk_status score_model(const setup *work, const logit_sink *sink, score *result) {
    yk_set_training(work->yk, false);
    scored_batch batches[2] = {0};
    yk_status status = score_all(work, sink, batches, result);
    if (status != YK_OK) {
        yk_wait(work->yk); /* a deferred step would write to `batches` later */
    }
    yk_set_training(work->yk, true);
    return status;
}
