#include "ops/op_cases.h"

#include "ops/expressions/expressions.h"

#include <inttypes.h>

/* Of all of a row's operands. Larger rows repeat an op to reach another arrangement of its kernel,
 * and PyTorch's results for them would be too large to store. */
#define MOST_ELEMENTS 2400

static bool is_small(const trial *t) {
    size_t elements = 0;
    for (int i = 0; i < t->operand_count; i++) {
        elements += t->operands[i].count;
    }
    return elements <= MOST_ELEMENTS;
}

/* `end` points to the last link of the list. Gives the new last link. */
static op_case **add_family(arena *memory, op_case **end, const family *f, size_t most) {
    for (size_t r = 0, taken = 0; f->draw && r < f->row_count && taken < most; r++) {
        op_case *c = ARENA_NEW(memory, op_case, 1);
        const row_head *row = family_row(f, r);
        c->check = (check){phrase_format("%s.%s", f->name, row->name), f, row, {.type = YK_F32}};
        c->trial.check = &c->check;
        c->trial.memory.escape = memory->escape;
        c->call = f->draw(&c->trial);
        if (c->call.pytorch && is_small(&c->trial)) {
            *end = c;
            end = &c->next;
            taken++;
        } else {
            trial_free(&c->trial);
        }
    }
    return end;
}

op_case *op_cases_draw(arena *memory, size_t most_of_a_family) {
    op_case *first = NULL;
    op_case **end = &first;
    for (const family *const *f = check_families; *f; f++) {
        end = add_family(memory, end, *f, most_of_a_family);
    }
    for (const family *const *f = expression_families; *f; f++) {
        end = add_family(memory, end, *f, most_of_a_family);
    }
    return first;
}

void op_cases_free(op_case *first) {
    for (op_case *c = first; c; c = c->next) {
        trial_free(&c->trial);
    }
}

static void print_operand(const operand *x, FILE *output) {
    fprintf(output, "{\"integers\": %s, \"constant\": %s, \"shape\": [",
            x->type == YK_I32 ? "true" : "false", x->constant ? "true" : "false");
    for (int axis = 0; axis < x->shape.rank; axis++) {
        fprintf(output, "%s%" PRId64, axis ? ", " : "", x->shape.dims[axis]);
    }
    fprintf(output, "], \"values\": [");
    for (size_t i = 0; i < x->count; i++) {
        fprintf(output, "%s%.17g", i ? ", " : "", x->values[i]);
    }
    fprintf(output, "]}");
}

/* The expressions write their strings in single quotes, so they need no escapes. */
void op_case_print(const op_case *c, FILE *output) {
    fprintf(output,
            "{\"family\": \"%s\", \"row\": \"%s\", \"pytorch\": \"%s\", \"number\": %d, "
            "\"operands\": [",
            c->check.family->name, c->check.row->name, c->call.pytorch, c->call.number);
    for (int i = 0; i < c->trial.operand_count; i++) {
        fputs(i ? ", " : "", output);
        print_operand(&c->trial.operands[i], output);
    }
    fputs("]}\n", output);
}
