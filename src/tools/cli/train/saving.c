#include "tools/cli/train/saving.h"

#include "base/numbers.h"
#include "os/clock.h"
#include "os/input.h"
#include "runtime/divergence.h"
#include "tools/cli/setup/held_out.h"
#include "tools/cli/train/checkpoints.h"
#include "tools/cli/train/resume_command.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A run that ends with no file to write is kept if it has trained for so long. */
#define WORTH_KEEPING_SECONDS 10.0

static const arguments *given_to(const trainer *run) {
    return run->work.call->given;
}

static bool has_finished(const trainer *run) {
    return run->done.step >= run->total_steps;
}

yk_status saving_refuse_divergence(const trainer *run, const char *what) {
    const arguments *given = given_to(run);
    return FAIL(run->work.call->failure, YK_ERROR_DEVICE,
                "%s is not finite at step %" PRId64 "%s; lower --lr, or scale the inputs down",
                what, run->done.step,
                given->save || given->checkpoint ? ", which was not saved" : "");
}

/* No loss has seen the last update, and it must not replace a good file with a ruined one. */
static yk_status check_finite(const trainer *run) {
    const char *ruined = NULL;
    bool in_state = false;
    TRY(setup_check(&run->work, divergence_find_not_finite(run->work.yk, &ruined, &in_state)));
    if (!ruined) {
        return YK_OK;
    }
    return saving_refuse_divergence(
        run, in_state ? phrase_format("the optimizer's state for %s", ruined).text : ruined);
}

/* Weights can be finite and ruined all the same, above all for f16. Finding out costs a forward
 * pass, which is only worth it where a file `replaces` an earlier one. A pass that cannot run is no
 * reason to lose the run: if a device has failed, the save is refused anyway. */
static yk_status check_loss(const trainer *run, bool replaces) {
    const setup *work = &run->work;
    replaces &= run->done.step > run->saved.step;
    TRY(setup_check(work, yk_any_rank(work->yk, &replaces)));
    float loss = 0;
    return replaces && trainer_repeat_loss(run, &loss) == YK_OK && !isfinite(loss)
               ? saving_refuse_divergence(run, "the loss after the update")
               : YK_OK;
}

static yk_status check_sound(const trainer *run, bool replaces) {
    TRY(check_finite(run));
    return check_loss(run, replaces);
}

/* In the first place that takes it. */
static yk_status write_automatic(trainer *run) {
    const invocation *call = run->work.call;
    yk_status status = YK_ERROR_OUTPUT;
    for (autosave_place place = 0; status == YK_ERROR_OUTPUT && place < AUTOSAVE_PLACES; place++) {
        status = checkpoint_save(run, autosave_path(run->saves, call, place));
        if (status == YK_OK) {
            autosave_tidy(run->saves, call, place);
        }
    }
    return status;
}

/* If --checkpoint cannot be written, the state goes elsewhere, and the failure is passed on. */
static yk_status write_named(trainer *run) {
    const invocation *call = run->work.call;
    yk_status status = checkpoint_save(run, call->given->checkpoint);
    if (status == YK_OK) {
        autosave_discard(run->saves);
    } else if (status == YK_ERROR_OUTPUT && !call->given->no_checkpoint &&
               run->done.step > run->saved.step) {
        yk_failure cause = *call->failure;
        write_automatic(run);
        *call->failure = cause;
    }
    return status;
}

/* The forward pass counts as a third of a step. Timing it would count the compiling that only the
 * first one needs, and put the next checkpoint off for an hour. */
static yk_status write_checkpoint(trainer *run) {
    const arguments *given = given_to(run);
    double start = clock_seconds();
    bool has_own = run->saved.path && run->saved.path != given->resume;
    TRY(check_finite(run));
    double cost = clock_seconds() - start + run->seconds / (double)MAX(run->done.step, 1) / 3;
    TRY(check_loss(run, given->checkpoint ? input_exists(given->checkpoint) : has_own));
    start = clock_seconds();
    yk_status status = given->checkpoint ? write_named(run) : write_automatic(run);
    autosave_schedule(run->saves, given, cost + clock_seconds() - start);
    return status;
}

static yk_status write_weights(const setup *work, const char *path) {
    const invocation *call = work->call;
    phrase words;
    yk_text_pair held_out = held_out_describe(call->given, &words);
    interrupts_hold(call->signals);
    yk_status status = model_save(&work->model, work->yk, path,
                                  yk_dataset_describe(work->training)->recipe, held_out);
    interrupts_release(call->signals);
    return setup_check(work, status);
}

/* Says `lead`, and then the command. A message has too little room for a very long command. */
static void tell_how_to_go_on(const trainer *run, const char *lead, const char *more,
                              yk_failure *words) {
    text command = {0};
    resume_command_add(&command, given_to(run), run->saved.path);
    if (command.failed || strlen(lead) + command.length + 2 * sizeof(phrase) > sizeof *words) {
        text_free(&command);
        text_add(&command, "the same command and --resume %s", run->saved.path);
    }
    failure_set(words, words->status, "%s%s with: %s%s", lead,
                run->work.call->launch->joined ? " under the same launcher," : "",
                text_string(&command), more);
    text_free(&command);
}

static void announce(const trainer *run, const char *lead, const char *more) {
    yk_failure words = {0};
    tell_how_to_go_on(run, lead, more, &words);
    console_message(run->work.call->out, words.message);
}

static void report_checkpoint(const trainer *run) {
    text command = {0};
    resume_command_add(&command, given_to(run), run->saved.path);
    console_json(run->work.call->out,
                 json_pack("{s:s, s:I, s:o, s:o}", "event", "checkpoint", "step",
                           (json_int_t)run->saved.step, "path", json_text(run->saved.path),
                           "command", json_text(text_string(&command))));
    text_free(&command);
}

/* Nobody asked for this checkpoint, so a disk that does not take it must not end the run. */
static yk_status write_by_the_clock(trainer *run) {
    const invocation *call = run->work.call;
    yk_status status = write_checkpoint(run);
    if (status == YK_ERROR_OUTPUT) {
        console_notice(call->out, "%s; the run goes on, and will try again",
                       call->failure->message);
    }
    if (run->saved.step == run->done.step) {
        report_checkpoint(run);
        if (run->saves->told != run->saved.path) {
            run->saves->told = run->saved.path;
            announce(run,
                     phrase_format("saved a checkpoint after step %" PRId64
                                   ", and will keep it up to date; if the run is cut off, go on",
                                   run->saved.step)
                         .text,
                     "");
        }
    }
    return status == YK_ERROR_OUTPUT ? YK_OK : status;
}

static bool is_due_by_count(const arguments *given, int64_t step) {
    return given->checkpoint_every && step % given->checkpoint_every == 0;
}

yk_status saving_is_due(const trainer *run, int64_t step, bool *due) {
    *due = is_due_by_count(given_to(run), step);
    if (*due || given_to(run)->no_checkpoint) {
        return YK_OK;
    }
    *due = clock_seconds() >= run->saves->due_at;
    return setup_check(&run->work, yk_any_rank(run->work.yk, due));
}

yk_status saving_keep_up(trainer *run) {
    return is_due_by_count(given_to(run), run->done.step) ? write_checkpoint(run)
                                                          : write_by_the_clock(run);
}

yk_status saving_note_score(trainer *run, const score *test) {
    const char *path = given_to(run)->save_best;
    bool is_best = path && isfinite(test->loss) && (!run->best.step || test->loss < run->best.loss);
    TRY(path ? setup_check(&run->work, yk_any_rank(run->work.yk, &is_best)) : YK_OK);
    if (is_best) {
        TRY(write_weights(&run->work, path));
        run->best = (best_score){run->done.step, test->loss};
    }
    return YK_OK;
}

static yk_status write_final_weights(trainer *run, bool checks_loss) {
    const char *path = given_to(run)->save;
    if (!path || !has_finished(run) || run->has_saved_weights) {
        return YK_OK;
    }
    bool replaces = input_exists(path) || run->saved.path;
    TRY(check_sound(run, checks_loss && replaces));
    TRY(write_weights(&run->work, path));
    run->has_saved_weights = true;
    return YK_OK;
}

yk_status saving_secure_weights(trainer *run) {
    yk_status status = write_final_weights(run, true);
    return status == YK_ERROR_OUTPUT ? YK_OK : status;
}

/* Whether the run has work that no file holds, and may save it by itself. */
static bool has_unsaved_work(const trainer *run) {
    return !given_to(run)->no_checkpoint && !run->has_saved_weights &&
           run->done.step > run->saved.step;
}

/* Keeps the first failure, with its words. */
static yk_status write_all(trainer *run, bool keeps_state) {
    const invocation *call = run->work.call;
    yk_status status = call->given->checkpoint ? write_checkpoint(run) : YK_OK;
    if (status == YK_ERROR_DEVICE) {
        return status;
    }
    yk_failure first = *call->failure;
    yk_status later = write_final_weights(run, false);
    if (status == YK_OK) {
        status = later;
        first = *call->failure;
    }
    if (!call->given->checkpoint && later != YK_ERROR_DEVICE && keeps_state &&
        has_unsaved_work(run)) {
        later = write_checkpoint(run);
        if (status == YK_OK) {
            return later;
        }
    }
    *call->failure = first;
    return status;
}

static void tell_of_ending(const trainer *run) {
    const arguments *given = given_to(run);
    console *out = run->work.call->out;
    if (run->best.step && given->save_best) {
        console_line(out, "saved %s at step %" PRId64 ", with the lowest test loss, %.4f",
                     given->save_best, run->best.step, run->best.loss);
    }
    if (run->has_saved_weights) {
        console_line(out, "saved %s", given->save);
    }
    if (!has_finished(run)) {
        announce(run, phrase_format("stopped after step %" PRId64 "; go on", run->done.step).text,
                 "");
    } else if (!given->save && !given->checkpoint && run->saved.path != given->resume) {
        announce(run, "the run had no --save, so it has left a checkpoint; get its weights",
                 phrase_format(" --save %s%s", run->work.model.name,
                               model_has_folder(&run->work.model) ? "-tuned" : ".safetensors")
                     .text);
    }
}

yk_status saving_conclude(trainer *run) {
    const arguments *given = given_to(run);
    bool is_brief = run->seconds < MIN(WORTH_KEEPING_SECONDS, given->checkpoint_seconds) &&
                    run->saved.path == given->resume;
    bool is_spare = has_finished(run) && !given->save && !given->checkpoint;
    bool keeps_state = !is_spare || !is_brief;
    TRY(setup_check(&run->work, yk_any_rank(run->work.yk, &keeps_state)));
    yk_status status = write_all(run, keeps_state);
    if (status == YK_ERROR_OUTPUT && is_spare) {
        console_message(run->work.call->out, run->work.call->failure->message);
        return YK_OK;
    }
    TRY(status);
    if (run->has_saved_weights) {
        autosave_discard(run->saves);
    }
    tell_of_ending(run);
    return YK_OK;
}

yk_status saving_rescue(trainer *run, yk_status status) {
    const invocation *call = run->work.call;
    yk_failure cause = *call->failure;
    /* A test pass changes nothing, so its failure casts no doubt on the state. */
    if (status != YK_ERROR_DEVICE || (run->is_testing && check_sound(run, true) == YK_OK)) {
        write_all(run, true);
    }
    if (run->has_saved_weights) {
        autosave_discard(run->saves);
    }
    *call->failure = cause;
    return status;
}

void saving_advise(const trainer *run) {
    const arguments *given = given_to(run);
    yk_failure *failure = run->work.call->failure;
    if (run->has_saved_weights) {
        failure_set(failure, failure->status, "%s. The trained weights are saved in %s",
                    failure->message, given->save);
    }
    if (run->saved.path && (!run->has_saved_weights || run->saved.step == run->done.step)) {
        yk_failure lead;
        failure_set(&lead, YK_OK,
                    "%s. The run is saved after step %" PRId64 "; when the cause is mended, go on",
                    failure->message, run->saved.step);
        tell_how_to_go_on(run, lead.message, "", failure);
    }
}
