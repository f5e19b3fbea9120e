#include "cli/job.h"

#include "base/files.h"
#include "base/input.h"
#include "base/numbers.h"
#include "base/shape.h"

yk_status job_choose_model(job *work) {
    const arguments *given = work->call->given;
    yk_failure *failure = work->call->failure;
    TRY(model_choose(&work->model, given, failure));
    if (!given->data) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "--data is missing; name a folder of IDX files or a .safetensors file");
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
    TRY(yk_dataset_open(
        path,
        YK_OPTIONS(yk_dataset_options, .part = part, .seed = work->call->given->seed,
                   .shuffle = part == YK_TRAINING_PART && !work->call->given->no_shuffle),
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

static int64_t classes_in(const yk_dataset *data) {
    return data ? yk_dataset_describe(data)->classes : 0;
}

static yk_status check_labels(const job *work, const yk_dataset *data) {
    return data ? yk_dataset_check_labels(data, work->model.classes, work->call->failure) : YK_OK;
}

yk_status job_start(job *work) {
    const arguments *given = work->call->given;
    TRY(yk_open(YK_OPTIONS(yk_options, .devices = given->devices, .shares = given->shares,
                           .seed = given->seed, .timeout_seconds = given->timeout,
                           .kernels = given->kernels, .on_notice = console_message,
                           .user = work->call->out),
                &work->yk, work->call->failure));
    if (given->init) {
        TRY(model_load(&work->model, work->yk, given->init, work->call->failure));
    }
    if (work->model.classes == 0) {
        work->model.classes = MAX(classes_in(work->training), classes_in(work->test));
    }
    TRY(check_labels(work, work->training));
    return check_labels(work, work->test);
}

void job_close(job *work) {
    yk_close(work->yk);
    yk_dataset_close(work->training);
    yk_dataset_close(work->test);
}

yk_status job_check(const job *work, yk_status status) {
    return status == YK_OK ? YK_OK : FAIL(work->call->failure, status, "%s", yk_error(work->yk));
}
