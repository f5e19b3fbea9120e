/* A checkpoint's index: all of the state but the tensors' elements. docs/internals/formats.md
 * defines the bytes, which every later release must go on reading. */
#ifndef YOKE_CHECKPOINT_INDEX_H
#define YOKE_CHECKPOINT_INDEX_H

#include "base/arena.h"
#include "base/failure.h"
#include "runtime/resuming.h"

#include <yoke/context.h>

typedef enum entry_role {
    ENTRY_PARAMETER = 0,
    ENTRY_GRADIENT = 1, /* these two belong to the parameter before them, and have its shape */
    ENTRY_OPTIMIZER_STATE = 2,
    ENTRY_KEPT = 3,
    ENTRY_STORED = 4, /* a parameter with another storage than f32, as it lies on the devices */
    ENTRY_BASE = 5,   /* the same, but with a hash in place of its elements */
} entry_role;

/* One tensor. */
typedef struct index_entry {
    entry_role role;
    const char *name; /* borrowed */
    yk_dtype type;
    yk_shape shape;
    bool used;         /* a parameter that the model has asked for */
    int64_t optimizer; /* these three describe an optimizer's state */
    int64_t slot;
    int64_t updates;
    int64_t batch_axis; /* these two a kept tensor; both are 0 if it has no batch */
    int64_t batch_rows;
    yk_storage storage;
    uint64_t hash;
} index_entry;

typedef struct index_optimizer {
    int64_t kind;
    int64_t updates;
    double learning_rate; /* -1 unless the program has set it since the creation */
} index_optimizer;

typedef struct checkpoint_index {
    run_position position;
    LIST(index_optimizer) optimizers;
    LIST(index_entry) entries;
    const char *choices; /* borrowed: the text of resuming_choices, or empty */
} checkpoint_index;

/* Whether it has one of the three roles of a parameter. */
bool index_entry_is_parameter(const index_entry *entry);

uint64_t index_entry_bytes(const index_entry *entry);

/* The caller frees *bytes. */
yk_status index_encode(checkpoint_index *index, char **bytes, size_t *count, yk_failure *failure);

/* Checks every field, and that the tensors have `tensor_bytes` in all. The strings point into
 * `bytes`. `path` is for messages. */
yk_status index_decode(const char *path, const char *bytes, size_t count, uint64_t tensor_bytes,
                       checkpoint_index *index, yk_failure *failure);

/* Allowed on {0}, and after a failure. */
void index_free(checkpoint_index *index);

#endif
