#include "cli/saving.h"

#include "cli/checkpoints.h"

#include <inttypes.h>

yk_status saving_refuse_divergence(const trainer *run, const char *what) {
    const arguments *given = run->work.call->given;
    return FAIL(run->work.call->failure, YK_ERROR_DEVICE,
                "%s is not finite at step %" PRId64 "%s; lower --lr, or scale the inputs down",
                what, run->done.step,
                given->save || given->checkpoint ? ", which was not saved" : "");
}

/* No loss has seen the last update, and it must not replace a good file with a ruined one. */
static yk_status check_finite(const trainer *run) {
    const char *ruined = NULL;
    TRY(job_find_not_finite(&run->work, &ruined));
    return ruined ? saving_refuse_divergence(run, ruined) : YK_OK;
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
    TRY(has_checkpoint || has_weights ? check_finite(run) : YK_OK);
    TRY(has_checkpoint ? checkpoint_save(run) : YK_OK);
    return has_weights ? save_weights(work) : YK_OK;
}

yk_status saving_rescue(const trainer *run, yk_status status) {
    const invocation *call = run->work.call;
    if (!call->given->checkpoint || status == YK_ERROR_DEVICE) {
        return status;
    }
    yk_failure cause = *call->failure;
    if (saving_write(run, false) != YK_OK) {
        return FAIL(call->failure, status, "%s", cause.message);
    }
    return FAIL(call->failure, status,
                "%s. The run is saved after step %" PRId64 "; go on with --resume %s",
                cause.message, run->done.step, call->given->checkpoint);
}
