/* Your own ops, which run on every device like the built-in ones. docs/custom-ops.md describes
 * their language, and examples/custom_op.c is a whole program. */
#ifndef YOKE_CUSTOM_H
#define YOKE_CUSTOM_H

#include <yoke/tensor.h>

#define YK_MAX_CUSTOM_INPUTS 6

typedef struct yk_custom_op yk_custom_op;

/* Sets gradients[i], in the shape of inputs[i], from the gradient that flows back into the result.
 * It runs inside yk_backward or yk_differentiate, and may call any op, custom ones too. It must not
 * begin or end a step. */
typedef void yk_custom_gradient(void *user, const yk_tensor *inputs, yk_tensor result,
                                yk_tensor flowing_back, yk_tensor *gradients);

typedef struct yk_custom_options {
    size_t size;
    const char *name; /* for messages: up to 63 letters, digits and underscores */
    /* The axes of each input, then of the result, such as "b.,.->bt". A small letter is an axis
     * that may be cut: the result has it, and each element loads only its own position along it. A
     * dot is an axis that stays whole, and may be loaded anywhere. A scalar has no axes. */
    const char *axes;
    /* The body of a function that returns one element of the result. At most 16 KiB. */
    const char *source;
    /* Default: none, and differentiating through the op is an error. */
    yk_custom_gradient *gradient;
    void *user;
    /* Bit i says that input i gets no gradient, as i32 inputs do anyway. `gradient` must set all
     * the others. */
    uint32_t constant_inputs;
} yk_custom_options;

/* Checks the source, and copies the strings. The context owns the op until it closes, and equal
 * options give the same op again. On failure *custom is NULL, yk_error has the words, with the line
 * of a fault in the source, and the context is as it was. */
YK_API yk_status yk_custom_create(yk_context *yk, const yk_custom_options *options,
                                  yk_custom_op **custom);

/* Applies the op to `count` inputs of any type, and gives an f32 result of this shape. */
YK_API yk_tensor yk_custom(const yk_custom_op *custom, const yk_tensor *inputs, size_t count,
                           yk_shape shape);

/* Tests the op on these inputs, within a step: its result cut along all its letters against the
 * result with every axis whole, and its gradient against finite differences at up to 48 elements of
 * each input. A difference fails the step with YK_ERROR_ARGUMENT and names the element. Each tensor
 * may have 65,536 elements, and the result must be finite. */
YK_API yk_status yk_custom_check(const yk_custom_op *custom, const yk_tensor *inputs, size_t count,
                                 yk_shape shape);

#endif
