#include "base/shape.h"
#include "runtime/context.h"
#include "runtime/state/copies.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

parameter *parameter_at(const parameter_table *table, int index) {
    return table->all.items[index].parameter;
}

parameter *parameter_find(const yk_context *yk, const char *full_name) {
    uint64_t hash = XXH3_64bits(full_name, strlen(full_name));
    for (parameter *p = yk->parameters.buckets[hash % PARAMETER_BUCKETS]; p;
         p = p->next_in_bucket) {
        if (p->name_hash == hash && strcmp(p->info.name, full_name) == 0) {
            return p;
        }
    }
    return loaded_files_find(yk, full_name);
}

bool parameter_rename(yk_context *yk, parameter *p, const char *full_name) {
    if (strcmp(p->info.name, full_name) == 0) {
        return true;
    }
    char *name = strdup(full_name);
    if (!name) {
        return false;
    }
    free((char *)p->info.name);
    p->info.name = name;
    p->name_hash = XXH3_64bits(name, strlen(name));
    /* All are filed anew, since each bucket runs from its newest to its oldest. */
    memset(yk->parameters.buckets, 0, sizeof yk->parameters.buckets);
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *each = parameter_at(&yk->parameters, i);
        parameter **bucket = &yk->parameters.buckets[each->name_hash % PARAMETER_BUCKETS];
        each->next_in_bucket = *bucket;
        *bucket = each;
    }
    return true;
}

parameter *parameter_of_node(const yk_context *yk, int id) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        if (parameter_at(&yk->parameters, i)->step.current == id) {
            return parameter_at(&yk->parameters, i);
        }
    }
    return NULL;
}

bool name_is_under(const char *name, const char *scope) {
    size_t length = strlen(scope);
    length -= length > 0 && scope[length - 1] == '.';
    return length == 0 ||
           (strncmp(name, scope, length) == 0 && (!name[length] || name[length] == '.'));
}

static uint64_t value_bytes(const stored *s) {
    return (uint64_t)shape_elements(s->shape) * dtype_size(s->type);
}

static uint64_t replica_bytes(const parameter *p) {
    return p->place.where == PLACE_REPLICATED ? value_bytes(&p->value) : 0;
}

static void free_parameter(yk_context *yk, parameter *p) {
    while (p->optimizer_states) {
        optimizer_state *next = p->optimizer_states->next;
        for (int i = 0; i < OPTIMIZER_STATE_VALUES; i++) {
            stored_free(yk->manager, &p->optimizer_states->values[i]);
        }
        free(p->optimizer_states);
        p->optimizer_states = next;
    }
    for (int i = 0; replica_bytes(p) > 0 && i < p->value.layout.shards.count; i++) {
        const block *shard = &p->value.layout.shards.items[i];
        yk->parameters.owned[shard->device] -= (double)box_elements(&shard->box);
    }
    yk->parameters.total_bytes -= value_bytes(&p->value);
    yk->parameters.replica_bytes -= replica_bytes(p);
    stored_free(yk->manager, &p->value);
    free((char *)p->info.name);
    free((char *)p->info.source);
    free(p);
}

void parameters_truncate(yk_context *yk, int count) {
    while (yk->parameters.all.count > count) {
        parameter *newest = parameter_at(&yk->parameters, --yk->parameters.all.count);
        yk->parameters.buckets[newest->name_hash % PARAMETER_BUCKETS] = newest->next_in_bucket;
        free_parameter(yk, newest);
    }
}

static yk_status check_room(const yk_context *yk, const char *name, yk_shape shape, uint64_t bytes,
                            yk_failure *failure) {
    uint64_t needed = yk->parameters.total_bytes + bytes;
    double budget = 0;
    for (int d = 0; d < yk->machine.device_count; d++) {
        budget += (double)yk->machine.devices[d].memory_bytes;
    }
    if ((double)needed > budget) {
        return FAIL(failure, YK_ERROR_MEMORY,
                    "the devices lack memory: with \"%s\" %s the parameters need %s, and they have "
                    "%s in all; try a smaller model, or more devices",
                    name, shape_phrase(shape).text, phrase_bytes(needed).text,
                    phrase_bytes((uint64_t)budget).text);
    }
    return YK_OK;
}

/* False for lack of memory; the layout needs layout_free in either case. */
static bool lay_out(yk_context *yk, const parameter *p, layout *l) {
    const machine *m = &yk->machine;
    yk->parameters.replica_bytes += replica_bytes(p);
    if (p->place.where == PLACE_REPLICATED) {
        return layout_replicated(l, m, p->info.shape, p->info.type) &&
               layout_choose_owners(l, m, yk->parameters.owned);
    }
    return p->place.where == PLACE_SPLIT
               ? layout_split(l, m, p->info.shape, p->info.type)
               : layout_at_home(l, m, p->place.where - PLACE_HOME, p->info.shape, p->info.type);
}

yk_status parameter_create(yk_context *yk, const char *full_name, yk_dtype type, yk_shape shape,
                           parameter **result, yk_failure *failure) {
    stored value = {shape, type};
    TRY(check_room(yk, full_name, shape, value_bytes(&value), failure));
    parameter *p = calloc(1, sizeof *p);
    if (!p) {
        return FAIL_HOST_MEMORY(failure);
    }
    p->info = (yk_parameter_info){strdup(full_name), NULL, shape, type};
    p->name_hash = XXH3_64bits(full_name, strlen(full_name));
    p->value = value;
    p->place.where = splitting_guess(yk, full_name, shape, value_bytes(&value));
    yk->parameters.total_bytes += value_bytes(&value);
    if (!lay_out(yk, p, &p->value.layout) || !p->info.name ||
        !LIST_TRY_ADD(yk->parameters.all, (parameter_link){p})) {
        free_parameter(yk, p);
        return FAIL_HOST_MEMORY(failure);
    }
    stored_hash_layout(&p->value);
    parameter **bucket = &yk->parameters.buckets[p->name_hash % PARAMETER_BUCKETS];
    p->next_in_bucket = *bucket;
    *bucket = p;
    *result = p;
    return YK_OK;
}

bool optimizer_state_has_content(const parameter *p, const optimizer_state *c) {
    return c->owner == p ? p->has_gathered : c->updates > 0;
}

static yk_status lay_out_optimizer_state(yk_context *yk, const parameter *p, optimizer_state *c,
                                         yk_failure *failure) {
    for (stored *s = c->values; s < c->values + OPTIMIZER_STATE_VALUES; s++) {
        if (!optimizer_state_has_content(p, c)) {
            stored_release(yk->manager, s);
        }
        s->shape = p->value.shape;
        layout on_owners;
        if (!layout_on_owners(&on_owners, &p->value.layout)) {
            layout_free(&on_owners);
            return FAIL_HOST_MEMORY(failure);
        }
        TRY(stored_rearrange(yk->manager, s, &on_owners, failure));
    }
    return YK_OK;
}

optimizer_state *parameter_find_optimizer_state(const parameter *p, const void *owner) {
    optimizer_state *c = p->optimizer_states;
    while (c && c->owner != owner) {
        c = c->next;
    }
    return c;
}

optimizer_state *parameter_optimizer_state(yk_context *yk, parameter *p, const void *owner) {
    optimizer_state *c = parameter_find_optimizer_state(p, owner);
    if (c) {
        return c;
    }
    c = calloc(1, sizeof *c);
    if (c) {
        c->next = p->optimizer_states;
        p->optimizer_states = c;
    }
    /* One that is incomplete has no owner, and is freed with the parameter. */
    if (!c || lay_out_optimizer_state(yk, p, c, NULL) != YK_OK) {
        graph_fail_memory(&yk->graph);
        return NULL;
    }
    c->owner = owner;
    return c;
}

yk_status parameters_rearrange(yk_context *yk, yk_failure *failure) {
    copies_drop(yk);
    memset(yk->parameters.owned, 0, sizeof yk->parameters.owned);
    yk->parameters.replica_bytes = 0;
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        layout next;
        if (!lay_out(yk, p, &next)) {
            layout_free(&next);
            return FAIL_HOST_MEMORY(failure);
        }
        TRY(stored_rearrange(yk->manager, &p->value, &next, failure));
        for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
            TRY(lay_out_optimizer_state(yk, p, c, failure));
        }
    }
    return YK_OK;
}

size_t yk_parameter_count(const yk_context *yk) {
    return yk ? (size_t)yk->parameters.all.count : 0;
}

const yk_parameter_info *yk_parameter_at(const yk_context *yk, size_t index) {
    return index < yk_parameter_count(yk) ? &parameter_at(&yk->parameters, (int)index)->info : NULL;
}

const yk_parameter_info *yk_parameter_find(const yk_context *yk, const char *name) {
    text full = {0};
    text_add(&full, "%s%s", yk && yk->graph.open ? yk->graph.scope : "", name ? name : "");
    const parameter *p = yk ? parameter_find(yk, text_string(&full)) : NULL;
    text_free(&full);
    return p ? &p->info : NULL;
}
