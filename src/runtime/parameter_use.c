/* Parameters and buffers inside a step. */
#include "base/options.h"
#include "base/random.h"
#include "base/shape.h"
#include "ops/build.h"
#include "runtime/context.h"

#include <float.h>
#include <math.h>

static bool check_request(graph *g, const char *name, yk_shape shape,
                          const yk_parameter_options *o) {
    double deviations = o->initializer == YK_INIT_NORMAL ? INITIALIZER_NORMAL_REACH : 1;
    double reach = fabs(o->center) + deviations * fabs(o->spread);
    if (!shape_valid(shape)) {
        graph_refuse(g, "\"%s\" cannot have the shape %s", name, shape_phrase(shape).text);
    } else if (o->type != YK_F32 && (o->type != YK_I32 || !o->buffer)) {
        graph_refuse(g, "\"%s\" must be f32, or an i32 buffer", name);
    } else if ((unsigned)o->initializer > YK_INIT_DATA) {
        graph_refuse(g, "%d is not an initializer, for \"%s\"", (int)o->initializer, name);
    } else if ((o->initializer == YK_INIT_DATA) != (o->data != NULL)) {
        graph_refuse(g, "\"%s\" needs both YK_INIT_DATA and data, or neither", name);
    } else if (o->initializer >= YK_INIT_CONSTANT && o->spread != 0) {
        graph_refuse(g, "\"%s\" has a spread, but its initializer draws nothing", name);
    } else if (!(reach <= (o->type == YK_I32 ? (double)INT32_MAX : (double)FLT_MAX))) {
        graph_refuse(g, "the initial values of \"%s\" do not fit its type", name);
    }
    return !graph_failed(g);
}

static parameter *create(yk_context *yk, const char *name, yk_shape shape,
                         const yk_parameter_options *o) {
    yk_failure failure;
    parameter *p = NULL;
    yk_storage how = o->buffer ? YK_STORE_F32 : storage_of_name(yk, name, o->type, shape);
    if (loaded_files_check_new(&yk->loaded, name, &failure) != YK_OK ||
        context_add_parameter(yk, name, o->type, how, shape, &p, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
        return NULL;
    }
    p->value.initial = (initializer){o->center, o->spread, random_key(yk->graph.seed, name, 0, 0),
                                     o->initializer == YK_INIT_NORMAL};
    const wide_source given = {stored_copy_piece, (void *)o->data, "yk_parameter", name,
                               YK_ERROR_ARGUMENT};
    if (o->data && stored_write_wide(yk->manager, &p->value, &given, &failure) != YK_OK) {
        graph_fail(&yk->graph, &failure);
        return NULL;
    }
    return p;
}

static int use(yk_context *yk, parameter *p, yk_shape shape, const yk_parameter_options *o) {
    graph *g = &yk->graph;
    const yk_parameter_info *info = &p->info;
    if (!shape_equal(shape, info->shape) || o->type != info->type) {
        return graph_refuse(g, "the model needs \"%s\" as %s %s, but it %s%s is %s %s", info->name,
                            dtype_name(o->type), shape_phrase(shape).text,
                            info->source ? "was loaded from " : "exists and",
                            info->source ? phrase_format("%s and", info->source).text : "",
                            dtype_name(info->type), shape_phrase(info->shape).text);
    }
    if (p->claimed && p->buffer != o->buffer) {
        return graph_refuse(g, "\"%s\" is used both as a parameter and as a buffer", info->name);
    }
    if (p->step.updater || p->step.replaced) {
        return graph_refuse(g, "\"%s\" was updated in this step; begin another to use it",
                            info->name);
    }
    p->step.claims |= !p->claimed;
    p->claimed = true;
    p->buffer = o->buffer;
    p->step.frozen |= o->frozen;
    if (p->step.current == NO_NODE) {
        p->step.current = step_leaf(yk, &p->value);
        graph_record(g, p->step.current)->needs_gradient = !p->buffer && !graph_failed(g);
    }
    return p->step.current;
}

yk_tensor yk_parameter(yk_context *yk, const char *name, yk_shape shape,
                       const yk_parameter_options *options) {
    yk_parameter_options chosen;
    OPTIONS_READ(chosen, options);
    chosen.spread = option_number(chosen.spread, chosen.initializer == YK_INIT_NORMAL ? 1 : 0);
    graph *g = call_begin(yk, __func__);
    char full[GRAPH_MAX_NAME];
    if (!g || !graph_full_name(g, name, full) || !check_request(g, full, shape, &chosen)) {
        return (yk_tensor){yk};
    }
    parameter *p = parameter_find(&yk->parameters, full);
    if (p && !p->claimed && !parameter_rename(&yk->parameters, p, full)) {
        graph_fail_memory(g);
    }
    p = p ? p : create(yk, full, shape, &chosen);
    return call_result(g, p ? use(yk, p, shape, &chosen) : NO_NODE);
}

static bool check_value(graph *g, const parameter *p, int value) {
    yk_shape shape = graph_shape(g, value);
    if (!shape_equal(shape, p->info.shape)) {
        graph_refuse(g, "the value %s does not have the shape %s of \"%s\"",
                     shape_phrase(shape).text, shape_phrase(p->info.shape).text, p->info.name);
    }
    return !graph_failed(g);
}

static int as_value_of(graph *g, const parameter *p, int value) {
    int converted = build_cast(g, value, p->info.type);
    return graph_add(g, (node_spec){&op_detach, p->info.type, p->info.shape, {converted}});
}

void yk_assign(yk_tensor buffer, yk_tensor value) {
    int ids[2];
    graph *g = call_with(__func__, 2, (yk_tensor[]){buffer, value}, ids);
    if (!g) {
        return;
    }
    parameter *p = parameter_of_node(&buffer.context->parameters, ids[0]);
    if (!p || !p->buffer) {
        graph_refuse(g, "the target is not a buffer as yk_parameter last returned it");
    } else if (!storage_refuse_change(buffer.context, p) && check_value(g, p, ids[1])) {
        p->step.current = as_value_of(g, p, ids[1]);
    }
}

void yk_replace(yk_tensor parameter_tensor, yk_tensor value) {
    int ids[2];
    yk_context *yk = parameter_tensor.context;
    graph *g = call_with(__func__, 2, (yk_tensor[]){parameter_tensor, value}, ids);
    if (!g) {
        return;
    }
    parameter *p = parameter_of_node(&yk->parameters, ids[0]);
    if (!p || p->buffer) {
        graph_refuse(g, "the target is not a parameter; change a buffer with yk_assign");
    } else if (!storage_refuse_change(yk, p) && check_value(g, p, ids[1])) {
        step_update(yk, 1, (stored *[]){&p->value}, (int[]){as_value_of(g, p, ids[1])});
        p->step.replaced = graph_record(g, ids[0])->updated = true;
    }
}
