/* Copying or averaging one set of parameters into another, on the devices. */
#include "base/shape.h"
#include "ops/build.h"
#include "runtime/parts.h"
#include "runtime/step.h"
#include "runtime/storage.h"

#include <stdio.h>
#include <string.h>

static const op op_blend = {"blend", OP_ELEMENTWISE, "$0 + $2 * ($1 - $0)"};

typedef struct blend {
    yk_context *context;
    text from; /* both are empty, or end in a dot */
    text to;
    double weight;
} blend;

static text prefix_of(const char *scope) {
    text prefix = {0};
    size_t length = scope ? strlen(scope) : 0;
    text_add(&prefix, "%s%s", length ? scope : "", length && scope[length - 1] != '.' ? "." : "");
    return prefix;
}

static bool has_prefix(const parameter *p, const text *prefix) {
    return strncmp(p->info.name, text_string(prefix), prefix->length) == 0;
}

/* A copy that lies inside the original's scope is not part of the original. */
static bool is_source(const blend *b, const parameter *p) {
    return has_prefix(p, &b->from) && !(b->to.length > b->from.length && has_prefix(p, &b->to));
}

/* NULL, and the step fails, if there can be none. */
static parameter *find_target(const blend *b, const parameter *source, bool *is_new) {
    yk_context *yk = b->context;
    graph *g = graph_of(yk);
    const yk_parameter_info *info = &source->info;
    char name[GRAPH_MAX_NAME - 1];
    int length =
        snprintf(name, sizeof name, "%s%s", text_string(&b->to), info->name + b->from.length);
    parameter *target = parameter_find(context_parameters(yk), name);
    yk_failure failure;
    *is_new = !target;
    if (length >= (int)sizeof name) {
        graph_refuse(g, "the name \"%.40s...\" is longer than %d bytes", name, GRAPH_MAX_NAME - 2);
    } else if (!target) {
        if (context_add_parameter(yk, name, info->type, YK_STORE_F32, info->shape, &target,
                                  &failure) != YK_OK) {
            graph_fail(g, &failure);
        }
    } else if (target->info.type != info->type || !shape_equal(target->info.shape, info->shape)) {
        graph_refuse(g, "\"%s\" is %s %s, but \"%s\" is %s %s", info->name, dtype_name(info->type),
                     shape_phrase(info->shape).text, name, dtype_name(target->info.type),
                     shape_phrase(target->info.shape).text);
    } else {
        storage_refuse_change(yk, target);
    }
    return graph_failed(g) ? NULL : target;
}

static void record_one(const blend *b, parameter *source, int weight) {
    yk_context *yk = b->context;
    graph *g = graph_of(yk);
    bool is_new;
    parameter *target = find_target(b, source, &is_new);
    if (!target) {
        return;
    }
    const yk_parameter_info *info = &source->info;
    int from = step_leaf(yk, &source->value);
    int value = is_new || b->weight == 1 || info->type == YK_I32
                    ? graph_add(g, (node_spec){&op_detach, info->type, info->shape, {from}})
                    : FORMULA(g, &op_blend, step_leaf(yk, &target->value), from, weight);
    step_update(yk, 1, (stored *[]){&target->value}, &value);
}

static void record_all(const blend *b) {
    yk_context *yk = b->context;
    graph *g = graph_of(yk);
    if (b->from.failed || b->to.failed) {
        graph_fail_memory(g);
    } else if (!(b->weight >= 0 && b->weight <= 1)) {
        graph_refuse(g, "the weight %g is not from 0 to 1", b->weight);
    } else if (strcmp(text_string(&b->from), text_string(&b->to)) == 0) {
        graph_refuse(g, "the two scopes are the same");
    }
    int weight = graph_scalar(g, b->weight);
    const parameter_table *table = context_parameters(yk);
    int existing = table->all.count; /* the targets that this creates are no sources */
    for (int i = 0; i < existing && !graph_failed(g); i++) {
        if (is_source(b, parameter_at(table, i))) {
            record_one(b, parameter_at(table, i), weight);
        }
    }
    if (step_demand(yk, PROGRAM_STEP).update_count == 0) {
        graph_refuse(g, "no parameter lies under \"%s\"; a parameter exists from its first use",
                     text_string(&b->from));
    }
}

yk_status yk_parameters_blend(yk_context *yk, const char *from_scope, const char *to_scope,
                              double weight) {
    if (!yk || graph_of(yk)->open) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT,
                    "%s: call it between steps; one is open", __func__);
    }
    blend b = {yk, prefix_of(from_scope), prefix_of(to_scope), weight};
    yk_step_begin(yk);
    if (call_begin(yk, __func__)) {
        record_all(&b);
    }
    yk_status status = step_end_uncounted(yk);
    text_free(&b.from);
    text_free(&b.to);
    return status;
}
