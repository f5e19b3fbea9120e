#include "cli/saving.h"

#include "base/input.h"
#include "cli/checkpoints.h"
#include "runtime/soundness.h"

#include <inttypes.h>
#include <math.h>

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
    bool in_state = false;
    TRY(job_check(&run->work, soundness_find_not_finite(run->work.yk, &ruined, &in_state)));
    if (!ruined) {
        return YK_OK;
    }
    return saving_refuse_divergence(
        run, in_state ? phrase_format("the optimizer's state for %s", ruined).text : ruined);
}

/* Weights can be finite and ruined all the same, above all for f16. Finding out costs a forward
 * pass, which only the loss of an earlier checkpoint is worth. A pass that cannot run is no reason
 * to lose the run: if a device has failed, the save is refused anyway. */
static yk_status check_loss(const trainer *run) {
    const job *work = &run->work;
    bool replaces = run->done.step > run->saved.step && input_exists(work->call->given->checkpoint);
    TRY(job_check(work, yk_any_rank(work->yk, &replaces)));
    float loss = 0;
    return replaces && trainer_repeat_loss(run, &loss) == YK_OK && !isfinite(loss)
               ? saving_refuse_divergence(run, "the loss after the update")
               : YK_OK;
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

yk_status saving_write(trainer *run, bool finished) {
    const job *work = &run->work;
    bool has_checkpoint = work->call->given->checkpoint != NULL;
    bool has_weights = finished && work->call->given->save;
    TRY(has_checkpoint || has_weights ? check_finite(run) : YK_OK);
    TRY(has_checkpoint ? check_loss(run) : YK_OK);
    TRY(has_checkpoint ? checkpoint_save(run) : YK_OK);
    return has_weights ? save_weights(work) : YK_OK;
}

yk_status saving_rescue(trainer *run, yk_status status) {
    const invocation *call = run->work.call;
    if (call->given->checkpoint && status != YK_ERROR_DEVICE) {
        yk_failure cause = *call->failure;
        saving_write(run, false);
        *call->failure = cause;
    }
    return status;
}

void saving_advise(const trainer *run) {
    yk_failure *failure = run->work.call->failure;
    if (run->saved.path) {
        failure_set(failure, failure->status,
                    "%s. The run is saved after step %" PRId64 "; go on with --resume %s",
                    failure->message, run->saved.step, run->saved.path);
    }
}
