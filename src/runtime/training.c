#include "runtime/training.h"

#include "base/filter.h"
#include "runtime/context.h"

#include <stdlib.h>

yk_status yk_freeze(yk_context *yk, const char *filter, bool frozen) {
    return yk ? name_rules_set(&yk->training.frozen, __func__, filter, frozen, &yk->error)
              : YK_ERROR_ARGUMENT;
}

bool parameter_is_frozen(const yk_context *yk, const parameter *p) {
    return name_rules_on(&yk->training.frozen, p->info.name);
}

static bool matches_a_parameter(const yk_context *yk, const filter_term *pattern,
                                const char *within) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(yk, i);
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

/* A wrong rule is dropped, or it would fail every later step too. */
static void check_rules(yk_context *yk, name_rules *rules, const char *call) {
    graph *g = &yk->graph;
    for (int i = 0; i < rules->count && !graph_failed(g); i++) {
        name_rule *rule = &rules->items[i];
        phrase idle;
        if (!rule->checked && training_find_idle_term(yk, rule->filter, NULL, &idle)) {
            g->call = call;
            graph_refuse(g,
                         "\"%s\" in the filter \"%s\" matches nothing in the model; filters take "
                         "full names, with their scopes",
                         idle.text, rule->filter);
            name_rules_remove(rules, i);
        } else {
            rule->checked = true;
        }
    }
}

bool training_step_trains(const yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(yk, i);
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
    if (training_step_trains(yk)) {
        check_rules(yk, &yk->training.frozen, "yk_freeze");
        check_rules(yk, &yk->graph.evaluating, "yk_set_scope_training");
        check_rules(yk, &yk->graph.f32_scopes, "yk_set_scope_autocast");
    }
    gradients_keep(yk);
    kept_record_updates(yk);
}

void training_commit(yk_context *yk) {
    bool updated = false;
    bool overflowed = false;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(yk, i);
        update_tally *tally = p->step.tally;
        p->has_gathered = gradients_are_new(p) || (p->has_gathered && !p->step.gathered_consumed);
        if (tally && tally->overflowed != 0) {
            overflowed = true;
        } else if (tally) {
            updated = true;
            p->step.updater->updates++;
            tally->count += tally->counted_step != yk->graph.step;
            tally->counted_step = yk->graph.step;
        }
    }
    if (updated || overflowed) {
        loss_scaling_advance(yk, overflowed);
    }
    kept_commit(yk);
}

void training_free(yk_context *yk) {
    free(yk->training.optimizers.items);
    name_rules_free(&yk->training.frozen);
    kept_release_all(yk);
    free(yk->training.kept.items);
}
