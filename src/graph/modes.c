#include "graph/modes.h"

#include <stdio.h>
#include <yoke/context.h>

/* The rules hear of each layer, since a filter may pick one without parameters, such as a dropout.
 */
bool graph_is_training(graph *g, const char *name) {
    char layer[2 * GRAPH_MAX_NAME];
    snprintf(layer, sizeof layer, "%s%s", g->scope, name ? name : "");
    name_rules_note(&g->evaluating, layer);
    return g->training && !name_rules_on(&g->evaluating, layer);
}

void yk_set_training(yk_context *yk, bool training) {
    if (yk) {
        graph_of(yk)->training = training;
    }
}

yk_status yk_set_scope_training(yk_context *yk, const char *filter, bool training) {
    graph *g = graph_of(yk);
    return g ? name_rules_set(&g->evaluating, __func__, filter, !training, g->latest)
             : YK_ERROR_ARGUMENT;
}

bool yk_is_training(const yk_context *yk) {
    return yk && graph_is_training(graph_of((yk_context *)yk), NULL);
}

void graph_look_up_autocast(graph *g) {
    name_rules_note(&g->f32_scopes, g->scope);
    g->in_f32_scope = g->autocast_off || name_rules_on(&g->f32_scopes, g->scope);
}

void yk_set_autocast(yk_context *yk, bool enabled) {
    if (yk) {
        graph_of(yk)->autocast_off = !enabled;
        graph_look_up_autocast(graph_of(yk));
    }
}

yk_status yk_set_scope_autocast(yk_context *yk, const char *filter, bool enabled) {
    graph *g = graph_of(yk);
    if (!g) {
        return YK_ERROR_ARGUMENT;
    }
    TRY(name_rules_set(&g->f32_scopes, __func__, filter, !enabled, g->latest));
    graph_look_up_autocast(g);
    return YK_OK;
}
