#include "table.h"

#include "support.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

typedef struct table_entry {
    uint64_t handle;
    table_value value;
} table_entry;

static int compare_entries(const void *left, const void *right) {
    uint64_t a = ((const table_entry *)left)->handle;
    uint64_t b = ((const table_entry *)right)->handle;
    return (a > b) - (a < b);
}

static table_entry *find_entry(handle_table *table, uint64_t handle) {
    table_entry **found = tfind(&(table_entry){.handle = handle}, &table->root, compare_entries);
    return found ? *found : NULL;
}

static table_entry *require_entry(handle_table *table, uint64_t handle) {
    table_entry *found = find_entry(table, handle);
    if (!found) {
        fail_loudly("the handle %#" PRIx64 " is destroyed or belongs to another device", handle);
    }
    return found;
}

void table_set(handle_table *table, uint64_t handle, table_value value) {
    pthread_mutex_lock(&table->lock);
    table_entry *found = find_entry(table, handle);
    if (!found) {
        found = duplicate(&(table_entry){.handle = handle}, 1, sizeof *found);
        if (!tsearch(found, &table->root, compare_entries)) {
            fail_loudly("the host is out of memory");
        }
    }
    found->value = value;
    pthread_mutex_unlock(&table->lock);
}

table_value table_get(handle_table *table, uint64_t handle) {
    pthread_mutex_lock(&table->lock);
    table_value value = require_entry(table, handle)->value;
    pthread_mutex_unlock(&table->lock);
    return value;
}

table_value table_take(handle_table *table, uint64_t handle) {
    pthread_mutex_lock(&table->lock);
    table_entry *found = require_entry(table, handle);
    tdelete(found, &table->root, compare_entries);
    pthread_mutex_unlock(&table->lock);
    table_value value = found->value;
    free(found);
    return value;
}
