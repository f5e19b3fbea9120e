#include "state/parameters.h"

#include "base/shape.h"
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

parameter *parameter_at(const parameter_table *table, int index) {
    return table->all.items[index].parameter;
}

static parameter *find_by_second_name(const parameter_table *table, const char *name) {
    for (int i = 0; i < table->second_names.count; i++) {
        const second_name *second = &table->second_names.items[i];
        if (!second->parameter->claimed && strcmp(second->name, name) == 0) {
            return second->parameter;
        }
    }
    return NULL;
}

parameter *parameter_find(const parameter_table *table, const char *full_name) {
    uint64_t hash = XXH3_64bits(full_name, strlen(full_name));
    for (parameter *p = table->buckets[hash % PARAMETER_BUCKETS]; p; p = p->next_in_bucket) {
        if (p->name_hash == hash && strcmp(p->info.name, full_name) == 0) {
            return p;
        }
    }
    return find_by_second_name(table, full_name);
}

bool parameter_add_name(parameter_table *table, parameter *p, const char *second) {
    second_name added = {strdup(second), p};
    if (added.name && LIST_TRY_ADD(table->second_names, added)) {
        return true;
    }
    free(added.name);
    return false;
}

bool parameter_rename(parameter_table *table, parameter *p, const char *full_name) {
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
    memset(table->buckets, 0, sizeof table->buckets);
    for (int i = 0; i < table->all.count; i++) {
        parameter *each = parameter_at(table, i);
        parameter **bucket = &table->buckets[each->name_hash % PARAMETER_BUCKETS];
        each->next_in_bucket = *bucket;
        *bucket = each;
    }
    return true;
}

parameter *parameter_of_node(const parameter_table *table, int id) {
    for (int i = 0; i < table->all.count; i++) {
        if (parameter_at(table, i)->step.current == id) {
            return parameter_at(table, i);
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
    return dtype_bytes(s->type, (uint64_t)shape_elements(s->shape));
}

static uint64_t replica_bytes(const parameter *p) {
    return p->place.where == PLACE_REPLICATED ? value_bytes(&p->value) : 0;
}

static void free_optimizer_states(manager *m, parameter *p) {
    while (p->optimizer_states) {
        optimizer_state *next = p->optimizer_states->next;
        for (int i = 0; i < OPTIMIZER_STATE_VALUES; i++) {
            stored_free(m, &p->optimizer_states->values[i]);
        }
        free(p->optimizer_states);
        p->optimizer_states = next;
    }
    p->has_gathered = p->had_gathered = false;
}

/* Frees the value, and takes it out of the table's counts. */
static void free_value(parameter_table *table, manager *m, parameter *p) {
    for (int i = 0; replica_bytes(p) > 0 && i < p->value.layout.shards.count; i++) {
        const block *shard = &p->value.layout.shards.items[i];
        table->owned[shard->device] -= (double)box_elements(&shard->box);
    }
    table->total_bytes -= value_bytes(&p->value);
    table->replica_bytes -= replica_bytes(p);
    stored_free(m, &p->value);
}

static void free_parameter(parameter_table *table, manager *m, parameter *p) {
    free_optimizer_states(m, p);
    free_value(table, m, p);
    free((char *)p->info.name);
    free((char *)p->info.source);
    free(p);
}

void parameters_remove(parameter_table *table, manager *m, parameter *p) {
    parameter **link = &table->buckets[p->name_hash % PARAMETER_BUCKETS];
    while (*link != p) {
        link = &(*link)->next_in_bucket;
    }
    *link = p->next_in_bucket;
    int remaining = 0;
    for (int i = 0; i < table->second_names.count; i++) {
        second_name other = table->second_names.items[i];
        if (other.parameter == p) {
            free(other.name);
        } else {
            table->second_names.items[remaining++] = other;
        }
    }
    table->second_names.count = remaining;
    remaining = 0;
    for (int i = 0; i < table->all.count; i++) {
        if (parameter_at(table, i) != p) {
            table->all.items[remaining++] = table->all.items[i];
        }
    }
    table->all.count = remaining;
    free_parameter(table, m, p);
}

void parameters_truncate(parameter_table *table, manager *m, int count) {
    while (table->all.count > count) {
        parameter *newest = parameter_at(table, --table->all.count);
        table->buckets[newest->name_hash % PARAMETER_BUCKETS] = newest->next_in_bucket;
        free_parameter(table, m, newest);
    }
}

void parameters_free(parameter_table *table, manager *m) {
    parameters_truncate(table, m, 0);
    for (int i = 0; i < table->second_names.count; i++) {
        free(table->second_names.items[i].name);
    }
    free(table->second_names.items);
    free(table->all.items);
}

static yk_status check_room(const parameter_table *table, const machine *devices, const char *name,
                            yk_shape shape, uint64_t bytes, yk_failure *failure) {
    uint64_t needed = table->total_bytes + bytes;
    double budget = 0;
    for (int d = 0; d < devices->device_count; d++) {
        budget += (double)devices->devices[d].memory_bytes;
    }
    if ((double)needed > budget) {
        return FAIL(failure, YK_ERROR_MEMORY,
                    "the devices lack memory: with \"%s\" %s the parameters need %s, and they have "
                    "%s in all; try a smaller model, more devices, or frozen weights in fewer bits "
                    "(--base-type nf4)",
                    name, shape_phrase(shape).text, phrase_bytes(needed).text,
                    phrase_bytes((uint64_t)budget).text);
    }
    return YK_OK;
}

bool parameter_lay_out(parameter_table *table, const machine *devices, const parameter *p,
                       layout *l) {
    table->replica_bytes += replica_bytes(p);
    if (p->place.where == PLACE_REPLICATED) {
        return layout_replicated(l, devices, p->info.shape, p->value.type) &&
               layout_choose_owners(l, devices, table->owned);
    }
    return p->place.where == PLACE_SPLIT
               ? layout_split(l, devices, p->info.shape, p->value.type)
               : layout_at_home(l, devices, p->place.where - PLACE_HOME, &p->place.replicas,
                                p->info.shape, p->value.type);
}

yk_dtype storage_dtype(yk_storage how, yk_dtype type) {
    return how == YK_STORE_F16    ? YK_F16
           : how == YK_STORE_BF16 ? YK_BF16
           : how == YK_STORE_NF4  ? DTYPE_NF4
                                  : type;
}

const char *storage_name(yk_storage how) {
    return how == YK_STORE_AS_IN_FILE ? "frozen f32" : dtype_name(storage_dtype(how, YK_F32));
}

static stored empty_value(yk_dtype type, yk_storage how, yk_shape shape) {
    return (stored){shape, storage_dtype(how, type), .narrowed = storage_dtype(how, type) != type,
                    .hashed = how != YK_STORE_F32};
}

yk_status parameter_create(parameter_table *table, const machine *devices, const char *full_name,
                           yk_dtype type, yk_storage how, yk_shape shape, int where,
                           parameter **result, yk_failure *failure) {
    stored value = empty_value(type, how, shape);
    TRY(check_room(table, devices, full_name, shape, value_bytes(&value), failure));
    parameter *p = calloc(1, sizeof *p);
    if (!p) {
        return FAIL_HOST_MEMORY(failure);
    }
    p->info = (yk_parameter_info){strdup(full_name), NULL, shape, type, value_bytes(&value), how};
    p->file_type = element_of_dtype(value.type);
    p->name_hash = XXH3_64bits(full_name, strlen(full_name));
    p->value = value;
    p->place.where = where;
    table->total_bytes += value_bytes(&value);
    if (!parameter_lay_out(table, devices, p, &p->value.layout) || !p->info.name ||
        !LIST_TRY_ADD(table->all, (parameter_link){p})) {
        free_parameter(table, NULL, p);
        return FAIL_HOST_MEMORY(failure);
    }
    stored_hash_layout(&p->value);
    parameter **bucket = &table->buckets[p->name_hash % PARAMETER_BUCKETS];
    p->next_in_bucket = *bucket;
    *bucket = p;
    *result = p;
    return YK_OK;
}

yk_status parameter_change_storage(parameter_table *table, manager *m, const machine *devices,
                                   parameter *p, yk_storage how, const wide_source *source,
                                   yk_failure *failure) {
    parameter next = {p->info, .value = empty_value(p->info.type, how, p->info.shape),
                      .place = p->place};
    next.value.initial = p->value.initial;
    table->total_bytes += value_bytes(&next.value);
    yk_status status = parameter_lay_out(table, devices, &next, &next.value.layout)
                           ? YK_OK
                           : FAIL_HOST_MEMORY(failure);
    if (source) {
        manager_begin_joint_work(m);
        status = status == YK_OK ? stored_write_wide(m, &next.value, source, failure) : status;
        status = manager_end_joint_work(m, "converting a parameter", status, failure);
    }
    if (status != YK_OK) {
        free_value(table, m, &next);
        return status;
    }
    free_optimizer_states(m, p);
    free_value(table, m, p);
    p->value = next.value;
    stored_hash_layout(&p->value);
    p->info.stored_bytes = value_bytes(&p->value);
    p->info.storage = how;
    p->is_base = false;
    p->file_type = p->info.source ? p->file_type : element_of_dtype(p->value.type);
    return YK_OK;
}

bool optimizer_state_has_content(const parameter *p, const optimizer_state *c) {
    return c->owner == p ? p->has_gathered : c->updates > 0;
}

static yk_status lay_out_optimizer_state(manager *m, const parameter *p, optimizer_state *c,
                                         yk_failure *failure) {
    for (stored *s = c->values; s < c->values + OPTIMIZER_STATE_VALUES; s++) {
        if (!optimizer_state_has_content(p, c)) {
            stored_release(m, s);
        }
        s->shape = p->value.shape;
        layout on_owners;
        if (!layout_on_owners(&on_owners, &p->value.layout)) {
            layout_free(&on_owners);
            return FAIL_HOST_MEMORY(failure);
        }
        TRY(stored_rearrange(m, s, &on_owners, failure));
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

optimizer_state *parameter_optimizer_state(manager *m, parameter *p, const void *owner) {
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
    if (!c || lay_out_optimizer_state(m, p, c, NULL) != YK_OK) {
        return NULL;
    }
    c->owner = owner;
    return c;
}

/* Takes over the layout, which is incomplete unless it was `laid_out`. */
static yk_status move_value(manager *m, parameter *p, layout *next, bool laid_out,
                            yk_failure *failure) {
    if (!laid_out) {
        layout_free(next);
        return FAIL_HOST_MEMORY(failure);
    }
    return stored_rearrange(m, &p->value, next, failure);
}

yk_status parameter_drop_replicas(manager *m, parameter *p, yk_failure *failure) {
    layout next;
    bool laid_out = layout_without_replicas(&next, &p->value.layout);
    return move_value(m, p, &next, laid_out, failure);
}

yk_status parameter_restore_replicas(manager *m, const machine *devices, parameter *p,
                                     yk_failure *failure) {
    layout next;
    bool laid_out =
        layout_with_replicas(&next, &p->value.layout, devices, p->info.shape, p->info.type);
    return move_value(m, p, &next, laid_out, failure);
}

yk_status parameter_move(manager *m, parameter *p, const layout *next, yk_failure *failure) {
    TRY(stored_rearrange(m, &p->value, next, failure));
    for (optimizer_state *c = p->optimizer_states; c; c = c->next) {
        TRY(lay_out_optimizer_state(m, p, c, failure));
    }
    return YK_OK;
}

bool gradients_are_new(const parameter *p) {
    return p->step.gradient != NO_NODE || p->step.given != NO_NODE;
}

bool parameter_has_gradient(const parameter *p) {
    return gradients_are_new(p) || (p->has_gathered && !p->step.gathered_consumed);
}

void parameter_drop_gradient(parameter *p) {
    p->step.gradient = p->step.given = NO_NODE;
    p->step.gathered_consumed = true;
}
