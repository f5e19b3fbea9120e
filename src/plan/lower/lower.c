/* Lowers the jobs, then the fetches, and last the updates, so that everything else reads the step's
 * old state. */
#include "plan/lower/lower.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/rewrite/precision.h"

static void lower_fetch(planner *p, int which) {
    int id = p->program->fetches.items[which];
    const node *n = planner_node(p, id);
    placement w;
    place_begin_elements(p, &w, id);
    p->cause = (cause){PURPOSE_FETCH, id, -1};
    w.uses[w.use_count++] = w.output;
    cuts c = cuts_of_elements(p, id);
    if (c.batch_loop >= 0 || c.split_loop >= 0 || c.stage >= 0) {
        cuts_place(p, &w, &c, &(slab){0});
    } else {
        int device = 0;
        while (p->machine->devices[device].share == 0) {
            device++;
        }
        box whole = box_whole(node_shape(n));
        place_tiles(p, &w, device, &whole);
    }
    for (int i = 0; i < w.tiles.count; i++) {
        piece part = fetch_use(p, &w, &w.output, &w.tiles.items[i]);
        int outbox = emit_download(p, &part);
        p->actions.items[p->actions.count - 1].role = ROLE_FETCH;
        LIST_ADD(&p->scratch, p->results, outbox);
        LIST_ADD(&p->plan->memory, p->plan->fetches,
                 (host_copy){which, node_shape(n), dtype_size(n->type), part.block.box, outbox});
    }
}

static void give_slot(planner *p, const piece *dense) {
    storage *s = &p->plan->storages.items[dense->view.storage];
    s->area = AREA_SLOT;
    s->index = p->plan->slot_count++;
}

static void begin_value(planner *p, int id) {
    const node *n = planner_node(p, id);
    value *v = &p->values[id];
    if (n->op->kind == OP_STORED) {
        const layout *l = &p->program->layouts.items[n->attributes.leaf.index];
        v->merging = l->merging;
        for (int i = 0; i < l->blocks.count; i++) {
            piece made = emit_piece_of(p, id, &l->blocks.items[i]);
            give_slot(p, &made);
            LIST_ADD(&p->scratch, v->made, made);
        }
    }
}

/* Tells the plan where a node lies. A read keeps what it computed, but for transient values, and
 * casts that no later program could find. */
static void end_value(planner *p, int id) {
    const value *v = &p->values[id];
    const note *known = &p->notes[id];
    layout *l = &p->plan->values[known->source];
    if (l->blocks.count > 0) {
        return;
    }
    *l = (layout){.merging = v->merging, .divided = known->split_axis + 1};
    l->order = v->merging.completeness == COMPLETE ? p->orders[id] : l->order;
    bool keeps = p->program->mode == PROGRAM_READ && planner_node(p, id)->op->kind != OP_STORED &&
                 known->class_axis < 0 && !precision_is_factor(planner_node(p, id)) &&
                 v->made.count > 0;
    for (int i = 0; i < v->made.count; i++) {
        LIST_ADD(&p->plan->memory, l->blocks, v->made.items[i].block);
        if (keeps) {
            give_slot(p, &v->made.items[i]);
            LIST_ADD(&p->scratch, p->results, v->made.items[i].view.storage);
        }
    }
    if (keeps) {
        LIST_ADD(&p->plan->memory, p->plan->kept, (kept_value){known->source, *l});
    }
}

/* Tiling a tensor that can never fit would take long, and end in the same refusal. */
static void check_size(planner *p, const job *j) {
    const node *n = planner_node(p, j->task->node);
    uint64_t bytes =
        node_bytes(n) / (uint64_t)j->slab.class_tiles / (uint64_t)MAX(j->slab.batches, 1);
    uint64_t total = 0;
    for (int d = 0; d < p->machine->device_count; d++) {
        total += MIN(p->machine->devices[d].memory_bytes, bytes);
    }
    if (bytes > total) {
        planner_fail(p, YK_ERROR_MEMORY,
                     "the result %s of %s needs %s, and the devices have %s in all; try a smaller "
                     "batch or model",
                     shape_phrase(node_shape(n)).text, n->op->name, phrase_bytes(bytes).text,
                     phrase_bytes(total).text);
    }
}

void lower_tasks(planner *p) {
    const program *source = p->program;
    p->values = ARENA_NEW(&p->scratch, value, source->nodes.count);
    p->scalar_pages =
        ARENA_NEW(&p->scratch, int,
                  DIVIDE_UP(source->scalar_count, PLAN_PAGE_SCALARS) * p->machine->device_count);
    for (int id = 0; id < source->nodes.count; id++) {
        p->cause.node = id;
        begin_value(p, id);
    }
    for (p->current_task = 0; p->current_task < p->jobs.count; p->current_task++) {
        check_size(p, &p->jobs.items[p->current_task]);
        lower_job(p, &p->jobs.items[p->current_task]);
    }
    for (int i = 0; i < source->fetches.count; i++) {
        lower_fetch(p, i);
    }
    for (int i = 0; i < p->tasks.count; i++) {
        if (planner_node(p, p->tasks.items[i].node)->op->kind == OP_UPDATE) {
            lower_update(p, &p->tasks.items[i]);
        }
    }
    for (int id = 0; id < source->nodes.count; id++) {
        end_value(p, id);
    }
}
