/* What a test driver remembers about handles. Any thread may use a table. */
#ifndef YOKE_TESTS_INJECTOR_TABLE_H
#define YOKE_TESTS_INJECTOR_TABLE_H

#include <pthread.h>
#include <stdint.h>

typedef union table_value {
    uint64_t number;
    void *pointer;
} table_value;

typedef struct handle_table {
    pthread_mutex_t lock;
    void *root;
} handle_table;

#define TABLE_EMPTY \
    { PTHREAD_MUTEX_INITIALIZER, NULL }

void table_set(handle_table *table, uint64_t handle, table_value value);

/* These two fail loudly on an unknown handle. */
table_value table_get(handle_table *table, uint64_t handle);
table_value table_take(handle_table *table, uint64_t handle);

#endif
