#include "runtime/training.h"

#include "base/filter.h"
#include "runtime/context.h"
#include "runtime/gradients.h"
#include "runtime/keeping.h"

#include <stdlib.h>

const training_state *training_of(const yk_context *yk) {
    return &yk->training;
}

bool training_add_optimizer(yk_context *yk, yk_optimizer *optimizer, update_tally *tally) {
    tally->verdict_bit = verdict_bit_of_optimizer(yk->training.optimizers.count);
    return LIST_TRY_ADD(yk->training.optimizers, (optimizer_link){optimizer, tally});
}

yk_status yk_freeze(yk_context *yk, const char *filter, bool frozen) {
    return yk ? name_rules_set(&yk->training.frozen, __func__, filter, frozen, &yk->error)
              : YK_ERROR_ARGUMENT;
}

bool parameter_is_frozen(const yk_context *yk, const parameter *p) {
    return p->info.storage != YK_STORE_F32 || p->step.frozen ||
           name_rules_on(&yk->training.frozen, p->info.name);
}

static bool matches_a_parameter(const yk_context *yk, const filter_term *pattern,
                                const char *within) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (!p->buffer && filter_term_matches(pattern, p->info.name) &&
            filter_matches(within, p->info.name)) {
            return true;
        }
    }
    return false;
}

bool training_find_idle_term(const yk_context *yk, const char *filter, const char *within,
                             phrase *idle) {
    for (filter_term next; filter_next_term(&filter, &next);) {
        if (!matches_a_parameter(yk, &next, within)) {
            *idle = phrase_format("%.*s", next.length, next.pattern);
            return true;
        }
    }
    return false;
}

/* A mistyped filter stays and fails every step, since to go on without it would train another model
 * than the program asked for. `on_word` and `off_word` are the call's arguments for a rule's `on`.
 */
static void check_rules(yk_context *yk, name_rules *rules, const char *call, const char *on_word,
                        const char *off_word) {
    graph *g = &yk->graph;
    if (graph_failed(g) || !name_rules_need_check(rules)) {
        return;
    }
    for (int i = 0; i < yk->parameters.all.count; i++) {
        if (!parameter_at(&yk->parameters, i)->buffer) {
            name_rules_note(rules, parameter_at(&yk->parameters, i)->info.name);
        }
    }
    filter_term idle;
    const name_rule *wrong = name_rules_find_mistake(rules, &idle);
    if (wrong) {
        g->call = call;
        graph_refuse(g,
                     "\"%.*s\" in the filter \"%s\" matches nothing in the model; filters take "
                     "full names, with their scopes. Give the right filter in its place, or "
                     "withdraw it with %s(yk, \"%s\", %s)",
                     idle.length, idle.pattern, wrong->filter, call, wrong->filter,
                     wrong->on ? off_word : on_word);
    }
}

static bool rounds_a_product(const graph *g) {
    for (int id = 0; g->precision != YK_F32 && id < g->count; id++) {
        if (graph_node(g, id)->op->factors) {
            return true;
        }
    }
    return false;
}

static void check_filters(yk_context *yk) {
    graph *g = &yk->graph;
    bool trains = training_step_trains(yk);
    if (trains) {
        check_rules(yk, &yk->training.frozen, "yk_freeze", "true", "false");
        storage_refuse_thawing(yk);
        check_rules(yk, &g->evaluating, "yk_set_scope_training", "false", "true");
    }
    if (name_rules_need_check(&g->f32_scopes) && (trains || rounds_a_product(g))) {
        check_rules(yk, &g->f32_scopes, "yk_set_scope_autocast", "false", "true");
    }
}

bool training_step_trains(const yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->step.updater || gradients_are_new(p)) {
            return true;
        }
    }
    return false;
}

yk_status training_check_loaded(const yk_context *yk, yk_failure *failure) {
    return yk->training.half_loaded
               ? FAIL(failure, YK_ERROR_INPUT,
                      "a checkpoint failed to load after it had replaced some of the state; load "
                      "one again")
               : YK_OK;
}

void training_finish_recording(yk_context *yk) {
    yk_failure failure;
    if (training_check_loaded(yk, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
    }
    check_filters(yk);
    gradients_keep(yk);
    keeping_record_updates(yk);
}

bool training_can_be_taken_back(const yk_context *yk) {
    bool steady = yk->parameters_before == yk->parameters.all.count;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        steady &= !p->step.claims && p->place.step != yk->graph.step;
    }
    for (int i = 0; i < yk->training.kept.count; i++) {
        const kept_tensor *kept = &yk->training.kept.items[i];
        steady &= !kept->step.released && !kept->step.replacement;
    }
    return steady;
}

void training_commit(yk_context *yk) {
    bool updated = false;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        update_tally *tally = p->step.tally;
        p->had_gathered = p->has_gathered;
        p->has_gathered = gradients_are_new(p) || (p->has_gathered && !p->step.gathered_consumed);
        if (tally && !tally->unconfirmed) {
            tally->unconfirmed = true;
            tally->earlier_count = tally->count++;
        }
        if (tally) {
            updated = true;
            p->step.updater->updates++;
            p->step.updater->unconfirmed = tally;
        }
    }
    if (updated) {
        loss_scaling_advance(yk, false);
    }
    kept_commit(&yk->training.kept, yk->manager);
}

static bool has_overflowed(const yk_context *yk, const update_tally *tally) {
    return tally->unconfirmed && yk->training.scaling.scale != 0 && tally->overflowed != 0;
}

uint32_t training_find_overflows(const yk_context *yk) {
    uint32_t bits = 0;
    for (int i = 0; i < yk->training.optimizers.count; i++) {
        const update_tally *tally = yk->training.optimizers.items[i].tally;
        bits |= has_overflowed(yk, tally) ? tally->verdict_bit : 0;
    }
    return bits;
}

bool training_confirm(yk_context *yk, bool refused) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        p->has_gathered = refused ? p->had_gathered : p->has_gathered;
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            c->updates -= c->unconfirmed && (refused || has_overflowed(yk, c->unconfirmed));
            c->unconfirmed = NULL;
        }
    }
    bool overflowed = false;
    for (int i = 0; i < yk->training.optimizers.count; i++) {
        update_tally *tally = yk->training.optimizers.items[i].tally;
        overflowed |= has_overflowed(yk, tally);
        tally->count -= tally->unconfirmed && (refused || has_overflowed(yk, tally));
        tally->unconfirmed = false;
    }
    return overflowed;
}

void training_free(yk_context *yk) {
    free(yk->training.optimizers.items);
    name_rules_free(&yk->training.frozen);
    kept_release_all(&yk->training.kept, yk->manager);
    free(yk->training.kept.items);
}
