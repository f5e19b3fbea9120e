/* The scalars reach each device in pages. If the program has a verdict word, the host sends three
 * rows for each page: the scalars, their alternatives, and the bits of the word that choose each
 * alternative. One kernel then makes the page, so the scalars' users need no further operand. */
#include "base/numbers.h"
#include "base/shape.h"
#include "plan/lower/emit.h"

/* The device's piece of the verdict word, or NULL if the program has none. */
static const piece *find_verdict(const lowerer *state, int device) {
    for (int id = state->program->nodes.count - 1; id >= 0; id--) {
        const value *v = &state->values[id];
        for (int i = 0; program_node(state->program, id)->op == &op_verdict && i < v->made.count;
             i++) {
            if (v->made.items[i].block.device == device) {
                return &v->made.items[i];
            }
        }
    }
    return NULL;
}

/* One upload brings all rows if a buffer can hold them. */
static void upload_rows(lowerer *state, int device, const box *words, view *rows) {
    yk_shape all = YK_SHAPE(PLAN_SCALAR_ROWS, state->program->scalar_count);
    uint64_t bytes = (uint64_t)words->extent[0] * PLAN_SCALAR_ROWS * sizeof(uint32_t);
    int together = bytes <= state->machine->max_buffer_bytes ? PLAN_SCALAR_ROWS : 1;
    for (int first = 0; first < PLAN_SCALAR_ROWS; first += together) {
        box part = {2, {first, words->start[0]}, {together, words->extent[0]}};
        int uploaded = emit_input(state, device, -1, all, YK_I32, &part).view.storage;
        for (int i = 0; i < together; i++) {
            rows[first + i] = (view){uploaded, YK_I32, (uint32_t)(i * words->extent[0]), {1}};
        }
    }
}

static int choose_page(lowerer *state, int device, const box *words, const piece *verdict) {
    view rows[PLAN_SCALAR_ROWS];
    upload_rows(state, device, words, rows);
    piece page = emit_piece(state, device, words, YK_I32);
    fused work;
    emit_begin_fused(&work, words, 0);
    term choice = {TERM_FORMULA, YK_I32, "(TO_UINT($2) & TO_UINT($3)) != 0u ? $1 : $0"};
    for (int i = 0; i < PLAN_SCALAR_ROWS; i++) {
        choice.inputs[i] = fused_load(&work, &rows[i]);
    }
    choice.inputs[PLAN_SCALAR_ROWS] =
        fused_load(&work, &(view){verdict->view.storage, YK_F32, verdict->view.offset});
    fused_result(&work, expression_add(&work.expression, choice), &page.view);
    emit_map(state, device, &work);
    return page.view.storage;
}

piece emit_scalar(lowerer *state, const node *n, int device) {
    int page = n->attributes.leaf.index / PLAN_PAGE_SCALARS;
    int *known = &state->scalar_pages[page * state->machine->device_count + device];
    if (*known == NONE) {
        state->cause.purpose = PURPOSE_INPUT;
        int64_t first = (int64_t)page * PLAN_PAGE_SCALARS;
        int64_t count = state->program->scalar_count;
        box words = {1, {first}, {MIN(PLAN_PAGE_SCALARS, count - first)}};
        const piece *verdict = find_verdict(state, device);
        *known = verdict
                     ? choose_page(state, device, &words, verdict)
                     : emit_input(state, device, -1, YK_SHAPE(count), YK_I32, &words).view.storage;
    }
    return (piece){{device},
                   {*known, n->type, (uint32_t)n->attributes.leaf.index % PLAN_PAGE_SCALARS}};
}
