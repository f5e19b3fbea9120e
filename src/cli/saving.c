#include "cli/saving.h"

#include "base/shape.h"
#include "cli/checkpoints.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

yk_status saving_refuse_divergence(const trainer *run, const char *what) {
    const arguments *given = run->work.call->given;
    return FAIL(run->work.call->failure, YK_ERROR_DEVICE,
                "%s is not finite at step %" PRId64 "%s; lower --lr, or scale the inputs down",
                what, run->done.step,
                given->save || given->checkpoint ? ", which was not saved" : "");
}

static yk_status check_finite(const trainer *run, const yk_parameter_info *parameter) {
    size_t count = (size_t)shape_elements(parameter->shape);
    float *values = malloc(count * sizeof *values);
    if (!values) {
        return FAIL_HOST_MEMORY(run->work.call->failure);
    }
    yk_status status = job_check(&run->work, yk_parameter_read(run->work.yk, parameter->name,
                                                               values, count * sizeof *values));
    for (size_t i = 0; i < count && status == YK_OK; i++) {
        status = isfinite(values[i]) ? YK_OK : saving_refuse_divergence(run, parameter->name);
    }
    free(values);
    return status;
}

static yk_status save_weights(const job *work) {
    const invocation *call = work->call;
    interrupts_hold(call->signals);
    yk_status status = model_save(&work->model, work->yk, call->given->save,
                                  yk_dataset_describe(work->training)->recipe);
    interrupts_release(call->signals);
    TRY(job_check(work, status));
    console_line(call->out, "saved %s", call->given->save);
    return YK_OK;
}

yk_status saving_write(const trainer *run, bool finished) {
    const job *work = &run->work;
    bool has_checkpoint = work->call->given->checkpoint != NULL;
    bool has_weights = finished && work->call->given->save;
    /* No loss has seen the last update, and it must not replace a good file with a ruined one. */
    for (size_t i = 0; (has_checkpoint || has_weights) && i < yk_parameter_count(work->yk); i++) {
        const yk_parameter_info *parameter = yk_parameter_at(work->yk, i);
        TRY(parameter->type == YK_F32 ? check_finite(run, parameter) : YK_OK);
    }
    TRY(has_checkpoint ? checkpoint_save(run) : YK_OK);
    return has_weights ? save_weights(work) : YK_OK;
}
