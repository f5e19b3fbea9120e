#include "cli/job.h"

#include "base/files.h"
#include "base/input.h"
#include "base/numbers.h"
#include "base/shape.h"

#include <string.h>

struct model_kind {
    const char *name;
    yk_tensor (*logits)(yk_tensor x, const yk_model_options *options);
    /* The weights whose first extents are these sizes. */
    const char *classes_weight;
    const char *hidden_weight; /* NULL in a model without that size */
};

static const model_kind models[] = {
    {"mlp", yk_mlp, "fc2.weight", "fc1.weight"},
    {"cnn", yk_cnn, "fc.weight", NULL},
};

static yk_status find_model(const char *name, const model_kind **model, yk_failure *failure) {
    phrase names = {""};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (name && strcmp(name, models[i].name) == 0) {
            *model = &models[i];
            return YK_OK;
        }
        names = phrase_format("%s%s%s", names.text, i ? ", " : "", models[i].name);
    }
    return name ? FAIL(failure, YK_ERROR_ARGUMENT, "there is no model \"%s\"; the models are %s",
                       name, names.text)
                : FAIL(failure, YK_ERROR_ARGUMENT, "name a model; the models are %s", names.text);
}

yk_status job_choose_model(job *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    TRY(find_model(given->operand_count ? given->operands[0] : NULL, &work->model, failure));
    if (!given->data) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "--data is missing; name a folder of IDX files or a .safetensors file");
    }
    if (given->hidden && !work->model->hidden_weight) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s has no width for --hidden to set",
                    work->model->name);
    }
    return YK_OK;
}

yk_status job_check_output(const job *work, const char *option, const char *path) {
    const invocation *call = work->call;
    if (input_is_same(path, call->given->data) && !input_is_folder(path)) {
        return FAIL(call->failure, YK_ERROR_ARGUMENT,
                    "%s would overwrite the data in %s; choose another name", option, path);
    }
    output_file *probe = NULL;
    interrupts_hold(call->signals);
    yk_status status = output_file_open(path, &probe, call->failure);
    if (status == YK_OK) {
        output_file_close(probe, YK_ERROR_CANCELLED, NULL);
    }
    interrupts_release(call->signals);
    return status;
}

yk_status job_open_data(job *work, yk_dataset_part part) {
    const char *path = work->call->given->data;
    TRY(yk_dataset_open(path, YK_OPTIONS(yk_dataset_options, .part = part),
                        part == YK_TEST_PART ? &work->test : &work->training, work->call->failure));
    if (work->training && work->test) {
        yk_shape training = yk_dataset_describe(work->training)->sample_shape;
        yk_shape test = yk_dataset_describe(work->test)->sample_shape;
        if (!shape_equal(training, test)) {
            return FAIL(work->call->failure, YK_ERROR_INPUT,
                        "%s: the training samples are %s, but the test samples are %s", path,
                        shape_phrase(training).text, shape_phrase(test).text);
        }
    }
    return YK_OK;
}

/* 0 if --init did not give that weight. */
static int64_t loaded_size(const job *work, const char *weight) {
    const yk_parameter_info *info = weight ? yk_parameter_find(work->yk, weight) : NULL;
    return info && info->shape.rank > 0 ? info->shape.dims[0] : 0;
}

static int64_t classes_in(const yk_dataset *data) {
    return data ? yk_dataset_describe(data)->classes : 0;
}

static yk_model_options choose_sizes(const job *work) {
    const arguments *given = work->call->given;
    yk_model_options sizes = {
        .size = sizeof sizes,
        .classes = given->classes ? given->classes : loaded_size(work, work->model->classes_weight),
        .hidden = given->hidden ? given->hidden : loaded_size(work, work->model->hidden_weight),
        .dropout = (float)given->dropout};
    if (sizes.classes == 0) {
        sizes.classes = MAX(classes_in(work->training), classes_in(work->test));
    }
    return sizes;
}

static yk_status check_labels(const job *work, const yk_dataset *data) {
    return data ? yk_dataset_check_labels(data, work->sizes.classes, work->call->failure) : YK_OK;
}

yk_status job_start(job *work) {
    const arguments *given = work->call->given;
    TRY(yk_open(YK_OPTIONS(yk_options, .devices = given->devices, .shares = given->shares,
                           .seed = given->seed, .timeout_seconds = given->timeout,
                           .kernels = given->kernels, .on_notice = console_message,
                           .user = work->call->out),
                &work->yk, work->call->failure));
    if (given->init) {
        TRY(job_check(work, yk_weights_load(work->yk, given->init, NULL)));
    }
    work->sizes = choose_sizes(work);
    TRY(check_labels(work, work->training));
    return check_labels(work, work->test);
}

void job_close(job *work) {
    yk_close(work->yk);
    yk_dataset_close(work->training);
    yk_dataset_close(work->test);
}

yk_tensor job_logits(const job *work, yk_tensor inputs) {
    return work->model->logits(inputs, &work->sizes);
}

yk_status job_check(const job *work, yk_status status) {
    return status == YK_OK ? YK_OK : FAIL(work->call->failure, status, "%s", yk_error(work->yk));
}
