#include "runtime/placement/fitting.h"

#include "base/filter.h"
#include "base/numbers.h"
#include "formats/json.h"
#include "plan/place/regions.h"
#include "plan/place/splitting.h"
#include "runtime/context.h"
#include "runtime/placement/footprints.h"
#include "runtime/precision/copies.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct search {
    yk_context *context;
    const demand *demand;
    yk_failure *failure;
    bool training;
    bool has_frozen;
    char blocks[FITTING_FILTER_BYTES];
} search;

static fitted with_savings(const search *s, const savings *candidate) {
    fitted result = s->context->placement.fitting.chosen;
    result.arrangement = candidate->arrangement;
    result.micro_batches[s->training] = candidate->micro_batches;
    if (candidate->recomputes) {
        memcpy(result.recompute, s->blocks, sizeof result.recompute);
    }
    return result;
}

static yk_status measure(void *user, const savings *candidate, footprint *result) {
    const search *s = user;
    fitted tried = with_savings(s, candidate);
    return footprint_try(s->context, s->demand, &tried, result, s->failure);
}

static int64_t count_samples(const program *p) {
    int64_t most = 1;
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        most = n->batch_axis >= 0 ? MAX(most, n->batch_rows) : most;
    }
    return most;
}

static savings_problem pose_problem(search *s) {
    const yk_context *yk = s->context;
    const yk_placement_options *o = &yk->placement.options;
    const fitted *now = &yk->placement.fitting.chosen;
    int workers = machine_count_workers(&yk->machine);
    bool shares_batch = workers > 1 && yk->placement.strategy != STRATEGY_PIPELINE;
    bool may_cut = !o->micro_batches && s->demand->mode != PROGRAM_READ &&
                   yk->graph.whole_batch_norm == NO_NODE;
    savings_problem problem = {
        .start = {now->arrangement, now->micro_batches[s->training]},
        .may_recompute = s->training && !o->recompute && strcmp(s->blocks, now->recompute) != 0,
        .samples = may_cut ? count_samples(&yk->executor.program) : 1,
        .workers = shares_batch ? workers : 1,
        .measure = measure,
        .user = s,
    };
    problem.may_arrange[ARRANGEMENT_PIPELINE] =
        shares_batch && o->kind != YK_PLACE_DATA_ONLY && !o->split && !o->replicate;
    problem.may_arrange[ARRANGEMENT_FROZEN_SPLIT] = shares_batch && s->has_frozen;
    return problem;
}

void fitting_describe(const yk_context *yk, text *words) {
    static const char *const arrangements[ARRANGEMENT_COUNT] = {
        [ARRANGEMENT_PIPELINE] = "a pipeline",
        [ARRANGEMENT_FROZEN_SPLIT] = "frozen weights that are split among the devices"};
    const fitted *f = &yk->placement.fitting.chosen;
    bool training = placement_is_training(yk);
    bool cuts = f->micro_batches[training] > 1 && yk->graph.whole_batch_norm == NO_NODE;
    bool recomputes = training && *f->recompute;
    if (arrangements[f->arrangement]) {
        text_add(words, "%s%s", arrangements[f->arrangement],
                 cuts && recomputes   ? ", "
                 : cuts || recomputes ? " and "
                                      : "");
    }
    if (cuts) {
        text_add(words, "%d micro-batches%s", f->micro_batches[training],
                 recomputes ? " and " : "");
    }
    if (recomputes) {
        text_add(words, "activation checkpointing of \"%s\"", f->recompute);
    }
}

bool fitting_describe_failure(const yk_context *yk, text *words) {
    const fitting_state *state = &yk->placement.fitting;
    if (state->failed_step != yk->graph.step) {
        return false;
    }
    text_add(words, "No placement that the options allow fits");
    if (isfinite(state->closest_load)) {
        text_add(words, ": the smallest that Yoke tried needs at least %.0f%% of a device",
                 ceil(100 * state->closest_load));
    }
    if (yk->graph.whole_batch_norm != NO_NODE) {
        text_add(words, ". A group size for batch norm (--norm-group) would allow micro-batches");
    }
    if (yk->graph.precision == YK_F32) {
        text_add(words, ". Mixed precision (--precision) saves memory too");
    }
    return true;
}

/* A rank that has refused the step never gets here, and the ranks must decide alike. */
static yk_status adopt(yk_context *yk, const fitted *next, yk_failure *failure) {
    TRY(group_exchange_status(yk->group, &(status_exchange){"choosing a placement", YK_OK, true},
                              failure));
    fitting_state *state = &yk->placement.fitting;
    if (state->step != yk->graph.step) {
        state->step = yk->graph.step;
        state->earlier = state->chosen;
    }
    if (next->arrangement != state->chosen.arrangement) {
        placement_unsettle(yk);
    }
    state->chosen = *next;
    copies_drop(yk); /* the new plan decides whether there is room for them */
    return YK_OK;
}

static void tell_of_choice(yk_context *yk, const footprint *planned) {
    text words = {0};
    fitting_describe(yk, &words);
    text_add(&words, "; %s then takes %.0f%% of the fullest device",
             placement_is_training(yk) ? "a training step" : "a step", 100 * planned->load);
    if (planned->sent_bytes > 0) {
        text_add(&words, ", and the devices send %s", phrase_bytes(planned->sent_bytes).text);
    }
    context_notice(yk, "to fit in memory, Yoke chose %s", text_string(&words));
    text_free(&words);
}

static bool differ(const fitted *a, const fitted *b) {
    return a->arrangement != b->arrangement || strcmp(a->recompute, b->recompute) != 0 ||
           memcmp(a->micro_batches, b->micro_batches, sizeof a->micro_batches) != 0;
}

/* Before the parameters have moved, it takes even a choice that does not fit, so that the refusal
 * and an explanation show the closest that there is. */
static yk_status choose(yk_context *yk, const demand *d, bool in_advance, bool *changed,
                        yk_failure *failure) {
    fitting_state *state = &yk->placement.fitting;
    search s = {yk, d, failure, placement_is_training(yk), placement_count_bytes(yk, true) > 0};
    memcpy(s.blocks, state->chosen.recompute, sizeof s.blocks);
    if (s.training && !regions_find_blocks(&yk->graph, s.blocks, sizeof s.blocks)) {
        return FAIL_HOST_MEMORY(failure);
    }
    savings_problem problem = pose_problem(&s);
    problem.wants_margin = in_advance;
    savings_choice best;
    TRY(savings_search(&problem, &best));
    bool fits = best.footprint.load <= 1;
    state->failed_step = fits ? 0 : yk->graph.step;
    state->closest_load = best.footprint.load;
    fitted next = with_savings(&s, &best.savings);
    *changed = (fits || in_advance) && differ(&next, &state->chosen);
    TRY(*changed ? adopt(yk, &next, failure) : YK_OK);
    if (*changed && fits) {
        tell_of_choice(yk, &best.footprint);
    }
    return YK_OK;
}

yk_status fitting_anticipate(yk_context *yk, const demand *d, yk_failure *failure) {
    if (!placement_has_open_places(yk) ||
        !splitting_may_overfill(&yk->machine, placement_count_bytes(yk, true),
                                placement_count_bytes(yk, false))) {
        return YK_OK;
    }
    TRY(choose(yk, d, true, &(bool){false}, failure));
    return extract_program(yk, d) ? YK_OK : FAIL_HOST_MEMORY(failure);
}

yk_status fitting_choose(yk_context *yk, const demand *d, bool *changed, yk_failure *failure) {
    *changed = false;
    return extract_program(yk, d) ? choose(yk, d, false, changed, failure)
                                  : FAIL_HOST_MEMORY(failure);
}

void fitting_abandon(yk_context *yk) {
    fitting_state *state = &yk->placement.fitting;
    if (state->step == yk->graph.step) {
        if (state->earlier.arrangement != state->chosen.arrangement) {
            placement_unsettle(yk);
        }
        state->chosen = state->earlier;
    }
}

json_t *fitting_export(const yk_context *yk) {
    const fitted *f = &yk->placement.fitting.chosen;
    return json_pack("{s:i, s:[i, i], s:o}", "arrangement", (int)f->arrangement, "micro_batches",
                     f->micro_batches[0], f->micro_batches[1], "recompute",
                     json_text(f->recompute));
}

static int read_number(const json_t *saved, int most) {
    json_int_t number = json_integer_value(saved);
    return number > 0 && number <= most ? (int)number : 0;
}

void fitting_import(yk_context *yk, const json_t *saved) {
    fitted *f = &yk->placement.fitting.chosen;
    *f = (fitted){
        (arrangement)read_number(json_object_get(saved, "arrangement"), ARRANGEMENT_COUNT - 1)};
    for (size_t i = 0; i < COUNT_OF(f->micro_batches); i++) {
        const json_t *count = json_array_get(json_object_get(saved, "micro_batches"), i);
        f->micro_batches[i] = read_number(count, YK_MAX_MICRO_BATCHES);
    }
    const char *filter = json_string_value(json_object_get(saved, "recompute"));
    if (filter && strlen(filter) < sizeof f->recompute &&
        filter_check(__func__, filter, NULL) == YK_OK) {
        (void)snprintf(f->recompute, sizeof f->recompute, "%s", filter);
    }
}
