/* A user's op, for the call that checks it. */
#ifndef YOKE_OPS_CUSTOM_H
#define YOKE_OPS_CUSTOM_H

#include "graph/node.h"
#include "kernels/custom_source.h"

#define CUSTOM_MAX_NAME 64

/* One way to cut the op. Nodes point to `op`, and so find the rest. */
typedef struct custom_form {
    op op;
    const yk_custom_op *owner;
    /* For each input and then the result. A scalar is computed as a whole axis of one element. */
    char letters[YK_MAX_CUSTOM_INPUTS + 1][YK_MAX_RANK + 1];
    char axes[(YK_MAX_CUSTOM_INPUTS + 1) * (YK_MAX_RANK + 2)];
} custom_form;

/* One allocation. Plans are keyed on its address, so it lives as long as they do. */
struct yk_custom_op {
    yk_context *context;
    char name[CUSTOM_MAX_NAME];
    custom_form declared;
    custom_form whole;
    custom_signature signature;
    yk_custom_gradient *gradient;
    void *user;
    uint32_t constant_inputs;
    bool has_loops;
    char body[];
};

/* As yk_custom, in one of the op's forms, for the public function `call`. */
yk_tensor custom_apply(const char *call, const custom_form *form, size_t count,
                       const yk_tensor *inputs, yk_shape shape);

bool custom_has_gradient(const yk_custom_op *custom, int input, yk_dtype type);

#endif
