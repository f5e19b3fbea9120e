#include "plan/program.h"

#include <string.h>

const node *program_node(const program *p, int id) {
    return &p->nodes.items[id];
}

int program_base(const program *p, int id) {
    while (node_is_view(program_node(p, id))) {
        id = program_node(p, id)->inputs[0];
    }
    return id;
}

/* A read keeps the whole batch of all that it computes. */
int program_micro_batches(const program *p) {
    return p->mode == PROGRAM_READ ? 1 : p->micro_batches;
}

int *program_new_marks(const program *p, arena *memory) {
    size_t count = (size_t)p->nodes.count;
    return memset(ARENA_NEW(memory, int, count), 0xFF, count * sizeof(int));
}
