#include "tools/cli/setup/setup.h"

#include "base/numbers.h"
#include "runtime/imagining.h"
#include "runtime/ranks.h"
#include "tools/cli/setup/setup_data.h"
#include "tools/cli/setup/setup_weights.h"

#include <inttypes.h>

static void list_data(const char *role, const yk_dataset *data, text *lines) {
    if (!data) {
        text_add(lines, "no %s data\n", role);
        return;
    }
    const yk_dataset_info *info = yk_dataset_describe(data);
    text_add(lines, "%s data of %" PRId64 " samples whose contents hash to %016" PRIx64 "\n", role,
             info->samples, info->fingerprint);
}

static yk_status compare_options(const setup *work) {
    text lines = {0};
    text_add(&lines, "the model %s\n", work->model.name);
    arguments_list_common(work->call->given, &lines);
    list_data("training", work->training, &lines);
    list_data("held-out", work->test, &lines);
    yk_status status = lines.failed ? FAIL_HOST_MEMORY(work->call->failure)
                                    : ranks_compare_lines(work->yk, &lines, work->call->failure);
    text_free(&lines);
    return status;
}

static yk_status open_devices(setup *work) {
    static const yk_dtype precisions[] = {YK_F32, YK_F16, YK_BF16};
    static const yk_placement placements[] = {YK_PLACE_DATA_ONLY, YK_PLACE_PIPELINE, YK_PLACE_AUTO};
    const arguments *given = work->call->given;
    const yk_options options = {.size = sizeof options,
                                .devices = given->imagine ? given->imagine : given->devices,
                                .shares = given->shares,
                                .seed = given->seed,
                                .max_memory_bytes = (uint64_t)given->max_memory * MIB,
                                .timeout_seconds = given->timeout,
                                .kernels = given->kernels,
                                .host_import = given->host_import,
                                .precision = precisions[given->precision],
                                .gradient_exchange = given->gradient_exchange ? YK_BF16 : YK_F32,
                                .on_notice = console_message,
                                .user = work->call->out};
    yk_failure *failure = work->call->failure;
    TRY(given->imagine ? context_imagine(&options, &work->yk, failure)
                       : launch_open(work->call->launch, &options, &work->yk, failure));
    TRY(compare_options(work));
    if (given->f32_layers) {
        TRY(setup_check(work, yk_set_scope_autocast(work->yk, given->f32_layers, false)));
    }
    const yk_placement_options placement = {
        .size = sizeof placement,
        .kind = arguments_has(given, "--placement") ? placements[given->placement] : YK_PLACE_DATA,
        .micro_batches = (int32_t)given->accumulate,
        .stages = given->stages,
        .split = given->split,
        .replicate = given->replicate,
        .recompute = given->recompute};
    return setup_check(work, yk_set_placement(work->yk, &placement));
}

yk_status setup_start(setup *work) {
    TRY(setup_fit_classes(work));
    TRY(open_devices(work));
    TRY(setup_check(work, model_prepare(&work->model, work->yk, work->training != NULL)));
    return work->weights && !work->call->given->imagine ? setup_load_weights(work) : YK_OK;
}

yk_status setup_regroup(const setup *work, yk_status status) {
    return ranks_regroup(work->yk, status, work->call->failure);
}

void setup_close(setup *work) {
    yk_close(work->yk);
    yk_dataset_close(work->training);
    yk_dataset_close(work->test);
    yk_weights_close(work->weights);
    llama_close(&work->model.llama);
    names_free(&work->model.published.class_names);
}

yk_tensor setup_labels(const setup *work, const yk_batch *batch) {
    return work->model.reads_tokens ? yk_reshape(batch->labels, YK_SHAPE(-1)) : batch->labels;
}

yk_status setup_check(const setup *work, yk_status status) {
    return status == YK_OK ? YK_OK : FAIL(work->call->failure, status, "%s", yk_error(work->yk));
}

/* Ctrl-C also ends the reader of a pipe, and a hang-up takes the terminal away. */
yk_status setup_poll_signals(const setup *work, bool *stopping) {
    const invocation *call = work->call;
    TRY(interrupts_are_deferred(call->signals) ? YK_OK : console_check(call->out, call->failure));
    *stopping = interrupts_pending(call->signals) || call->out->error;
    return setup_check(work, yk_any_rank(work->yk, stopping));
}
