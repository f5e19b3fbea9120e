/* Tensors that stay on the devices from step to step: see yk_keep. */
#ifndef YOKE_STATE_KEPT_H
#define YOKE_STATE_KEPT_H

#include "state/stored.h"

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

/* Laid out on the devices, but still without their memory. NULL for lack of host memory. */
kept_content *kept_content_create(const machine *devices, const kept_form *form);

/* Allowed on NULL. */
void kept_content_free(manager *m, kept_content *content);

/* NULL if the list lacks the name. The result is valid until the list changes. */
kept_tensor *kept_find(const kept_list *all, const char *name);

/* Adds a new name without content, for a step to fill. NULL for lack of memory. */
kept_tensor *kept_add(kept_list *all, const char *name);

/* Whether it has a value as far as the open step has got. Allowed on NULL. */
bool kept_is_present(const kept_tensor *kept);

/* Adds a tensor under a name that is new, between steps. The caller writes its value. */
yk_status kept_create(kept_list *all, const machine *devices, const char *name,
                      const kept_form *form, stored **value, yk_failure *failure);

/* Frees the content. The name goes with the next kept_close_step. */
void kept_release(manager *m, kept_tensor *kept);
void kept_release_all(kept_list *all, manager *m);

/* Call both in this order at the end of a step, and only the second if it fails or is abandoned. */
void kept_commit(kept_list *all, manager *m);
void kept_close_step(kept_list *all, manager *m);

#endif
