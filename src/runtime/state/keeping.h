/* Tensors that stay on the devices from step to step: see yk_keep. */
#ifndef YOKE_RUNTIME_STATE_KEEPING_H
#define YOKE_RUNTIME_STATE_KEEPING_H

#include "runtime/state/stored.h"

/* A value is stored with its batch axis and its first exchanged, so that each device's samples are
 * one run of elements. */
typedef struct kept_form {
    yk_shape shape; /* as it is stored */
    yk_dtype type;
    int batch_axis; /* of the tensor, or -1 */
    int64_t batch_rows;
} kept_form;

typedef struct kept_content {
    kept_form form;
    stored value;
} kept_content;

typedef struct kept_tensor {
    char *name;
    kept_content *content; /* NULL until the step that first keeps it has succeeded */

    struct {
        int value; /* the node that replaces the content */
        bool released;
        kept_content *replacement; /* for a value that cannot overwrite the content in place */
    } step;
} kept_tensor;

typedef LIST(kept_tensor) kept_list;

/* Adds a tensor under a name that is new, between steps. The caller writes its value. */
yk_status kept_create(yk_context *yk, const char *name, const kept_form *form, stored **value,
                      yk_failure *failure);
void kept_release_all(yk_context *yk);

/* In this order at the end of a step; only the last if it fails or is abandoned. */
void kept_record_updates(yk_context *yk);
void kept_commit(yk_context *yk);
void kept_close_step(yk_context *yk);

#endif
