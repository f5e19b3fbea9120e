/* Custom ops, which you write yourself and which run on every device like the built-in ops.
 * docs/custom-ops.md describes their language, and examples/custom_op.c is a whole program. */
#ifndef YOKE_CUSTOM_H
#define YOKE_CUSTOM_H

#include <yoke/tensor.h>

/* The largest number of inputs that a custom op can have. */
#define YK_MAX_CUSTOM_INPUTS 6

typedef struct yk_custom_op yk_custom_op;

/* The callback that differentiates a custom op. `flowing_back` is the gradient of the op's result.
 * The callback sets gradients[i] to the gradient of inputs[i], which has the shape of that input.
 * It runs inside yk_backward or yk_differentiate, and may call any op, including custom ops. It
 * must not begin or end a step. */
typedef void yk_custom_gradient(void *user, const yk_tensor *inputs, yk_tensor result,
                                yk_tensor flowing_back, yk_tensor *gradients);

typedef struct yk_custom_options {
    size_t size;
    /* The op's name in messages. It may have up to 63 letters, digits and underscores. */
    const char *name;
    /* The axes of each input and then of the result, such as "b.,.->bt". A lower-case letter marks
     * an axis along which Yoke may divide the work. The result must have that letter too, and along
     * that axis each element of the result may load only from its own position. A dot marks an axis
     * that stays whole, so an element may load from any position along it. A scalar has no
     * characters. */
    const char *axes;
    /* The body of a function that returns one element of the result. It may have at most 16 KiB. */
    const char *source;
    /* The callback that differentiates the op, which receives the pointer `user`. Without a
     * callback, it is an error to differentiate through the op. */
    yk_custom_gradient *gradient;
    void *user;
    /* If bit i is set, input i gets no gradient. An i32 input never gets a gradient. The callback
     * must set the gradients of all the other inputs. */
    uint32_t constant_inputs;
} yk_custom_options;

/* Checks the source and creates the op. The call copies the strings. The context owns the op until
 * yk_close, and creating an op again with equal options returns the same op. On failure, *custom is
 * NULL and the context is unchanged. yk_error then returns the message, which gives the line number
 * of any mistake in the source. */
YK_API yk_status yk_custom_create(yk_context *yk, const yk_custom_options *options,
                                  yk_custom_op **custom);

/* Applies the op to `count` inputs, which may have any type. It returns an f32 tensor of this
 * shape. */
YK_API yk_tensor yk_custom(const yk_custom_op *custom, const yk_tensor *inputs, size_t count,
                           yk_shape shape);

/* Tests the op on these inputs. Call it inside a step. It compares the result when the work is
 * divided along every axis that has a letter with the result when every axis stays whole. It also
 * compares the gradient with finite differences, at up to 48 elements of each input.
 *
 * A mismatch fails the step with YK_ERROR_ARGUMENT, and the message names the element. Each tensor
 * may have at most 65,536 elements, and the result must be finite. */
YK_API yk_status yk_custom_check(const yk_custom_op *custom, const yk_tensor *inputs, size_t count,
                                 yk_shape shape);

#endif
