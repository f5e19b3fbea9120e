#include "plan/accesses.h"

int command_accesses(const storage *storages, const command *c, access list[KERNEL_MAX_BINDINGS]) {
    if (c->kind != COMMAND_KERNEL) {
        list[0] = (access){c->from, false};
        list[1] = (access){c->to, true};
        return 2;
    }
    for (int i = 0; i < c->launch->binding_count; i++) {
        int id = c->launch->storages[i];
        list[i] = (access){{id, 0, storages[id].bytes}, c->launch->written[i]};
    }
    return c->launch->binding_count;
}

bool accesses_conflict(const access *a, const access *b) {
    return (a->written || b->written) && a->span.storage == b->span.storage &&
           a->span.offset < b->span.offset + b->span.bytes &&
           b->span.offset < a->span.offset + a->span.bytes;
}
