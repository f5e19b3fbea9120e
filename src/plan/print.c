#include "plan/print.h"

#include "base/shape.h"
#include "plan/accesses.h"
#include "plan/schedule/schedule.h"

/* Prints nothing for NONE. */
static void print_number(text *out, const char *prefix, int number) {
    if (number != NONE) {
        text_add(out, ", %s%d", prefix, number);
    }
}

static void print_node(text *out, const program *p, int id) {
    const node *n = program_node(p, id);
    text_add(out, "%%%d = %s", id, n->op->name);
    for (int i = 0; i < n->input_count; i++) {
        text_add(out, " %%%d", n->inputs[i]);
    }
    text_add(out, ": %s %s", dtype_name(n->type), shape_phrase(node_shape(n)).text);
    print_number(out, "batch axis ", n->batch_axis);
    print_number(out, "stage ", n->stage == STAGE_NONE ? NONE : n->stage - STAGE_FIRST);
    text_add(out, "%s%s", n->region ? ", in a region" : "", n->backward ? ", backward" : "");
}

void print_program(text *out, const program *p) {
    for (int id = 0; id < p->nodes.count; id++) {
        print_node(out, p, id);
        text_add(out, "\n");
    }
    for (int i = 0; i < p->fetches.count; i++) {
        text_add(out, "fetch %%%d\n", p->fetches.items[i]);
    }
}

static void print_order(text *out, const axis_order *order, int rank) {
    if (!axis_order_is_row_major(order)) {
        text_add(out, ", order");
        for (int place = 0; place < rank; place++) {
            text_add(out, " %d", axis_order_axis(order, place));
        }
    }
    text_add(out, "%s", order->padded ? ", padded" : "");
}

static void print_operands(text *out, const recipe *r) {
    for (int i = 0; i < r->expression.operand_count; i++) {
        print_number(out, "reads %", r->operands[i]);
    }
}

void print_rewritten(text *out, const rewritten_program *r) {
    for (int id = 0; id < r->program.nodes.count; id++) {
        const note *known = &r->notes[id];
        print_node(out, &r->program, id);
        print_number(out, "was %", known->source == id ? NONE : known->source);
        print_number(out, "class axis ", known->class_axis);
        print_number(out, "pass ", known->class_loop == NONE ? NONE : known->pass);
        print_number(out, "split axis ", known->split_axis);
        print_number(out, "also stores %", known->by_product);
        print_order(out, &r->orders[id], program_node(&r->program, id)->rank);
        text_add(out, "\n");
    }
    for (int i = 0; i < r->tasks.count; i++) {
        const task *t = &r->tasks.items[i];
        text_add(out, "task %%%d", t->node);
        print_number(out, "anchor %", t->anchor);
        print_operands(out, &t->source);
        print_operands(out, &t->result);
        text_add(out, "\n");
    }
}

void print_placed(text *out, const placed_program *placed) {
    for (int i = 0; i < placed->jobs.count; i++) {
        const job *j = &placed->jobs.items[i];
        text_add(out, "job %d: task %%%d%s", i, j->task->node, j->cuts.owners ? ", on owners" : "");
        print_number(out, "stage ", j->cuts.stage);
        print_number(out, "split loop ", j->cuts.split_loop);
        print_number(out, "batch loop ", j->cuts.batch_loop);
        print_number(out, "micro-batch ", j->slab.batches > 1 ? j->slab.batch : NONE);
        print_number(out, "class tile ", j->slab.class_tiles > 1 ? j->slab.class_tile : NONE);
        text_add(out, "\n");
    }
}

static void print_command(text *out, const storage *storages, const command *c) {
    static const char *const purposes[] = {
        [PURPOSE_COMPUTE] = "compute", [PURPOSE_INPUT] = "bring",     [PURPOSE_MOVE] = "move",
        [PURPOSE_MERGE] = "merge",     [PURPOSE_PUBLISH] = "publish", [PURPOSE_FETCH] = "fetch"};
    const char *copy = c->kind == COMMAND_UPLOAD ? "upload" : "download";
    text_add(out, "%s to %s %%%d", c->kind == COMMAND_KERNEL ? c->launch->name : copy,
             purposes[c->cause.purpose], c->cause.node);
    access list[KERNEL_MAX_BINDINGS];
    int count = command_accesses(storages, c, list);
    for (int i = 0; i < count; i++) {
        print_number(out, list[i].written ? "writes s" : "reads s", list[i].span.storage);
    }
    text_add(out, "\n");
}

void print_lowered(text *out, const lowered_program *lowered) {
    for (int i = 0; i < lowered->actions.count; i++) {
        const action *a = &lowered->actions.items[i];
        text_add(out, "job %d on device %d: ", a->job, a->device);
        print_command(out, lowered->storages.items, &a->command);
    }
}

static const char *queue_name(queue_kind queue) {
    return queue == QUEUE_COMPUTE ? "compute" : "transfer";
}

static void print_segment(text *out, const plan *p, int device, queue_kind queue, int index) {
    const segment *s = &p->devices[device].queues[queue].items[index];
    text_add(out, "device %d %s segment %d", device, queue_name(queue), index);
    for (int i = 0; i < s->needs.count; i++) {
        const need *n = &s->needs.items[i];
        text_add(out, ", after device %d %s segment %d", n->device, queue_name(n->queue),
                 n->count - 1);
    }
    text_add(out, "\n");
    for (int at = s->first; at < s->first + s->count; at++) {
        const command *c = &p->devices[device].commands.items[at];
        text_add(out, "%s  ", c->barrier ? "  barrier\n" : "");
        print_command(out, p->storages.items, c);
    }
}

void print_plan(text *out, const plan *p) {
    static const char *const areas[] = {
        [AREA_SCRATCH] = "scratch", [AREA_ARRIVAL] = "arrival", [AREA_INPUT] = "input",
        [AREA_OUTBOX] = "outbox",   [AREA_INBOX] = "inbox",     [AREA_BUNDLE] = "bundle",
        [AREA_SLOT] = "slot"};
    for (int i = 0; i < p->storages.count; i++) {
        const storage *s = &p->storages.items[i];
        text_add(out, "s%d: %llu bytes of %%%d on device %d, in %s %d at %llu\n", i,
                 (unsigned long long)s->bytes, s->node, s->device, areas[s->area], s->index,
                 (unsigned long long)s->offset);
    }
    for (int device = 0; device < p->device_count; device++) {
        for (queue_kind queue = 0; queue < QUEUE_COUNT; queue++) {
            for (int i = 0; i < p->devices[device].queues[queue].count; i++) {
                print_segment(out, p, device, queue, i);
            }
        }
    }
}

typedef struct printing {
    text *out;
    const machine *machine;
    const program *program;
} printing;

static void print_stages(workspace *space, void *user) {
    const printing *given = user;
    text *out = given->out;
    text_add(out, "# program\n");
    print_program(out, given->program);
    rewritten_program rewritten = rewrite_program(space, given->machine, given->program);
    text_add(out, "# rewritten\n");
    print_rewritten(out, &rewritten);
    placed_program placed = place_program(space, &rewritten);
    text_add(out, "# placed\n");
    print_placed(out, &placed);
    lowered_program lowered = lower_program(space, &placed);
    text_add(out, "# lowered\n");
    print_lowered(out, &lowered);
    plan *scheduled = ARENA_NEW(&space->scratch, plan, 1);
    schedule_program(space, &lowered, scheduled);
    text_add(out, "# plan\n");
    print_plan(out, scheduled);
}

yk_status print_planning(text *out, const machine *m, const program *p, yk_failure *failure) {
    TRY(workspace_run(print_stages, &(printing){out, m, p}, failure));
    return out->failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
}
