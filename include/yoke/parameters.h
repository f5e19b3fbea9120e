/* Parameters and buffers, which are named values that the context keeps from step to step. */
#ifndef YOKE_PARAMETERS_H
#define YOKE_PARAMETERS_H

#include <yoke/tensor.h>

/* Some calls select parameters with a filter, such as "encoder,decoder,!*.bias". A filter is a list
 * of terms that are separated by commas, and it is matched against full names. A term matches the
 * parameter of that name, and every parameter inside the scope of that name. A star in a term
 * stands for any characters.
 *
 * A term that starts with "!" excludes what it matches. The filter selects whatever the other terms
 * match, or everything if there are no other terms, and then removes what is excluded. NULL and ""
 * select everything. */

/* How a parameter gets its initial values. A random value depends only on the seed, the parameter's
 * name and the element's position. */
typedef enum yk_initializer {
    YK_INIT_UNIFORM = 0,  /* from center - spread to center + spread */
    YK_INIT_NORMAL = 1,   /* with the mean `center` and the standard deviation `spread` */
    YK_INIT_CONSTANT = 2, /* every element is `center` */
    YK_INIT_DATA = 3,     /* a copy of `data` */
} yk_initializer;

/* How yk_parameter creates a parameter. The defaults give an f32 parameter that is all zeros. */
typedef struct yk_parameter_options {
    size_t size;
    yk_initializer initializer;
    double center;
    double spread; /* default: 1 for YK_INIT_NORMAL, and otherwise 0 */
    /* For YK_INIT_DATA, all the elements in row-major order. Only the call that creates the
     * parameter reads them, and it does so before it returns. */
    const void *data;
    /* Creates a buffer, as PyTorch's register_buffer does. A buffer is saved like a parameter. You
     * change it with yk_assign, and optimizers leave it alone. */
    bool buffer;
    yk_dtype type; /* YK_F32 (the default); a buffer may also be YK_I32 */
    /* Freezes the parameter for the rest of this step, whatever yk_freeze says. It suits a program
     * that keeps a flag for each parameter, such as PyTorch's requires_grad. */
    bool frozen;
} yk_parameter_options;

/* Returns the parameter that has this name in the current scope, and creates it if it does not
 * exist yet. Every use of a name shares one value, which the context owns.
 *
 * The step fails if the parameter exists with another shape, or if this step has already updated
 * it. It also fails if a file of weights that you loaded should have contained the parameter but
 * did not (see yk_weights_load). */
YK_API yk_tensor yk_parameter(yk_context *yk, const char *name, yk_shape shape,
                              const yk_parameter_options *options);

/* Gives a buffer a new value when the step ends. `buffer` must be the tensor that yk_parameter last
 * returned for it, and `value` must have the same shape. For the rest of the step, yk_parameter
 * returns the new value. */
YK_API void yk_assign(yk_tensor buffer, yk_tensor value);

/* Gives a parameter a new value of the same shape when the step ends, as an optimizer that you
 * write does. As after an optimizer's update, the step fails if it uses the parameter again. */
YK_API void yk_replace(yk_tensor parameter_tensor, yk_tensor value);

/* How a parameter's values lie on the devices. With any storage but the default, the parameter is
 * frozen, and has no f32 copy. It is still an f32 tensor to ops, to yk_parameter_read and to
 * yk_parameter_write, but its values are rounded to what the storage can hold. A value that would
 * overflow is refused. */
typedef enum yk_storage {
    YK_STORE_F32 = 0, /* the default, and the only storage that can be trained */
    /* For loading: f16 or bf16 if the file has that type, and otherwise f32. */
    YK_STORE_AS_IN_FILE = 1,
    YK_STORE_F16 = 2,
    YK_STORE_BF16 = 3,
    /* QLoRA's 4-bit NormalFloat, for matrices of finite values. Each 64 consecutive elements share
     * an f32 scale, so an element takes 4.5 bits. */
    YK_STORE_NF4 = 4,
} yk_storage;

/* Describes a parameter or a buffer. The library owns this struct, and a later release may append
 * fields. */
typedef struct yk_parameter_info {
    const char *name;
    const char *source; /* the file that it was loaded from, or NULL */
    yk_shape shape;
    yk_dtype type;
    uint64_t stored_bytes; /* that one whole copy of it takes on the devices */
    yk_storage storage;    /* here YK_STORE_AS_IN_FILE stands for frozen f32 values */
} yk_parameter_info;

/* These list the context's parameters and buffers. yk_parameter_at takes them in the order of their
 * creation, and returns NULL if the index is past the end. yk_parameter_find looks for a name in
 * the current scope, and returns NULL if the name is unknown. The results are valid until the next
 * step ends. */
YK_API size_t yk_parameter_count(const yk_context *yk);
YK_API const yk_parameter_info *yk_parameter_at(const yk_context *yk, size_t index);
YK_API const yk_parameter_info *yk_parameter_find(const yk_context *yk, const char *name);

/* Call the next six functions only between steps. */

/* Copies the whole value of a parameter or a buffer to `data`. It fails with YK_ERROR_ARGUMENT if
 * the name is unknown, or if `bytes` is not exactly the size of the value. */
YK_API yk_status yk_parameter_read(yk_context *yk, const char *name, void *data, size_t bytes);

/* Sets the value of a parameter or a buffer from `data`, and creates it if the name is new. The
 * type must be YK_F32 or YK_I32. The call fails with YK_ERROR_ARGUMENT if the name already exists
 * with another type or shape. */
YK_API yk_status yk_parameter_write(yk_context *yk, const char *name, const void *data,
                                    yk_dtype type, yk_shape shape);

/* Converts an existing parameter to another storage, and drops its gradient and its optimizer
 * state. YK_STORE_F32 lets it be trained again. The call fails with YK_ERROR_ARGUMENT, and changes
 * nothing, if the name is unknown or is a buffer's, or if the storage cannot hold the values. */
YK_API yk_status yk_parameter_store(yk_context *yk, const char *name, yk_storage how);

/* Sets the storage of the f32 parameters that a filter selects and that are created from now on, by
 * yk_parameter, by yk_parameter_write, or by yk_weights_load without a storage of its own. Such
 * parameters never take the memory of f32. The latest call that selects a parameter holds, but
 * YK_STORE_NF4 selects only matrices. Buffers that yk_parameter creates stay f32. Here
 * YK_STORE_AS_IN_FILE gives frozen f32 values. */
YK_API yk_status yk_set_storage(yk_context *yk, const char *filter, yk_storage how);

/* Frees a parameter or a buffer, with its gradient and every optimizer's state for it. The name is
 * then new again. An unknown name fails with YK_ERROR_ARGUMENT. */
YK_API yk_status yk_parameter_free(yk_context *yk, const char *name);

/* Moves each parameter and buffer in `to_scope` towards the value of the same name in `from_scope`,
 * by the formula `to += weight * (from - to)`. A weight of 1 makes a copy, and a weight such as
 * 0.001 keeps a moving average. Values that `to_scope` does not have yet, and i32 buffers, are
 * copied whatever the weight.
 *
 * An empty or NULL scope means the top level. If `to_scope` lies inside `from_scope`, its own
 * values are not used as sources. A call that is refused changes nothing. */
YK_API yk_status yk_parameters_blend(yk_context *yk, const char *from_scope, const char *to_scope,
                                     double weight);

/* Compares the devices' copies of every parameter, byte for byte, and fails with YK_ERROR_DEVICE at
 * the first difference. You can call it between steps or inside a step. */
YK_API yk_status yk_replicas_check(yk_context *yk);

#endif
