#include "runtime/captions.h"

#include "runtime/context.h"

phrase caption_op(const yk_context *yk, int id, int anchor) {
    const char *own = program_node(&yk->executor.program, id)->op->name;
    return anchor < 0 || anchor == id
               ? phrase_format("%s", own)
               : phrase_format("%s + %s", program_node(&yk->executor.program, anchor)->op->name,
                               own);
}

static bool belongs_to(const stored *s, const parameter *p) {
    bool found = s == &p->value || s == p->value.copy;
    for (const optimizer_state *c = p->optimizer_states; c && !found; c = c->next) {
        found = s == c->values;
    }
    return found;
}

const char *caption_scope(const yk_context *yk, int id, int anchor) {
    const node *n = program_node(&yk->executor.program, id);
    n = n->op->kind == OP_UPDATE ? program_node(&yk->executor.program, n->inputs[0]) : n;
    if (n->op->kind == OP_STORED) {
        const stored *target = yk->executor.stored.items[n->attributes.leaf.index].stored;
        for (int i = 0; i < yk->parameters.all.count; i++) {
            if (belongs_to(target, parameter_at(&yk->parameters, i))) {
                return parameter_at(&yk->parameters, i)->info.name;
            }
        }
    }
    return graph_scope(&yk->graph, yk->executor.ids.items[anchor < 0 ? id : anchor]);
}

/* What a command does for its node, if it does not compute it. */
static phrase name_service(const plan *p, const command *c) {
    static const char *const verbs[] = {
        [PURPOSE_COMPUTE] = "",     [PURPOSE_INPUT] = "upload ",    [PURPOSE_MOVE] = "move ",
        [PURPOSE_MERGE] = "merge ", [PURPOSE_PUBLISH] = "publish ", [PURPOSE_FETCH] = "fetch "};
    const char *verb = verbs[c->cause.purpose];
    if (c->inbox >= 0) {
        return phrase_format("from device %d: %s", p->storages.items[c->from.storage].device, verb);
    }
    bool sends = c->kind == COMMAND_DOWNLOAD && c->cause.purpose != PURPOSE_FETCH;
    return phrase_format("%s%s", sends ? "send: " : "", verb);
}

command_caption caption_command(const yk_context *yk, const plan *p, const command *c) {
    int id = c->cause.node;
    int anchor = c->cause.purpose == PURPOSE_COMPUTE ? c->cause.anchor : -1;
    return (command_caption){
        phrase_format("%s%s", name_service(p, c).text, caption_op(yk, id, anchor).text),
        caption_scope(yk, id, anchor), program_node(&yk->executor.program, id)->backward};
}
