#include "tools/cli/train/batches.h"

#include "base/numbers.h"
#include "runtime/imagining.h"

/* The model is recorded on a card that is not there, which leaves the run's own context as it is.
 */
static yk_status refuses_one_sample(const setup *work, bool *refuses) {
    const arguments *given = work->call->given;
    yk_shape sample = yk_dataset_describe(work->training)->sample_shape;
    yk_shape one = {sample.rank + 1, {1}};
    for (int axis = 0; axis < sample.rank; axis++) {
        one.dims[axis + 1] = sample.dims[axis];
    }
    yk_context *yk = NULL;
    TRY(context_imagine(YK_OPTIONS(yk_options, .devices = "rx6800"), &yk, work->call->failure));
    if (given->eval_layers) {
        yk_set_scope_training(yk, given->eval_layers, false);
    }
    yk_step_begin(yk);
    *refuses = yk_tensor_shape(model_logits(&work->model, yk_full(yk, one, 0))).rank < 0;
    yk_close(yk);
    return YK_OK;
}

yk_status batches_choose(const setup *work, batching *chosen) {
    int64_t size = work->call->given->batch;
    int64_t samples = yk_dataset_describe(work->training)->samples;
    yk_dataset_position position = yk_dataset_tell(work->training);
    int64_t left = samples - position.sample;
    *chosen = (batching){size};
    if (!work->model.reads_tokens && samples > 1 && (samples % size == 1 || left % size == 1)) {
        TRY(refuses_one_sample(work, &chosen->joins_lone_sample));
    }
    if (chosen->joins_lone_sample && left == 1) {
        console_notice(work->call->out, "the epoch has one sample left, which batch norm cannot "
                                        "take alone, so the run goes on with the next epoch");
        return yk_dataset_seek(work->training, (yk_dataset_position){position.epoch + 1},
                               work->call->failure);
    }
    return YK_OK;
}

int64_t batches_count(batching chosen, int64_t samples) {
    bool joins = chosen.joins_lone_sample && samples % chosen.size == 1;
    return DIVIDE_UP(samples, chosen.size) - joins;
}

int64_t batches_next_size(batching chosen, int64_t samples) {
    return chosen.size + (chosen.joins_lone_sample && samples == chosen.size + 1);
}
