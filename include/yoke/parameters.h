/* Parameters and buffers: named values that outlive a step. */
#ifndef YOKE_PARAMETERS_H
#define YOKE_PARAMETERS_H

#include <yoke/tensor.h>

/* Some calls pick parameters by a filter, such as "encoder,decoder,!*.bias": terms between commas,
 * on full names. A term matches the parameter of that name and all those under that scope, and a
 * star in it stands for any characters. The filter picks what a plain term matches, or everything
 * if it has none, except what a term with "!" matches. NULL and "" pick everything. */

/* Draws depend on the seed, the name and the element's position alone. */
typedef enum yk_initializer {
    YK_INIT_UNIFORM = 0,  /* from center - spread to center + spread */
    YK_INIT_NORMAL = 1,   /* with the mean `center` and the standard deviation `spread` */
    YK_INIT_CONSTANT = 2, /* center */
    YK_INIT_DATA = 3,     /* a copy of `data` */
} yk_initializer;

/* The defaults give an f32 parameter of zeros. */
typedef struct yk_parameter_options {
    size_t size;
    yk_initializer initializer;
    double center;
    double spread; /* default: 1 for YK_INIT_NORMAL, else 0 */
    /* For YK_INIT_DATA: all elements, in row-major order. Only the call that creates the parameter
     * reads them, before it returns. */
    const void *data;
    /* A buffer is saved like a parameter, but changed by yk_assign and not by optimizers. */
    bool buffer;
    yk_dtype type; /* YK_F32, or YK_I32 for a buffer */
} yk_parameter_options;

/* Creates the parameter with this name, under the current scope, or finds it: every use of a name
 * shares one value. It is an error if the shape differs, if the step has updated it already, or if
 * loaded weights should have held it (see yk_weights_load). */
YK_API yk_tensor yk_parameter(yk_context *yk, const char *name, yk_shape shape,
                              const yk_parameter_options *options);

/* Gives a buffer, as yk_parameter returned it, a new value when the step ends. Later calls of
 * yk_parameter in the step return that value. */
YK_API void yk_assign(yk_tensor buffer, yk_tensor value);

/* The library owns these and may append fields. */
typedef struct yk_parameter_info {
    const char *name;
    const char *source; /* the file that it was loaded from, or NULL */
    yk_shape shape;
    yk_dtype type;
} yk_parameter_info;

/* Parameters and buffers, in the order of their creation. NULL past the end, or for an unknown
 * name; the name is taken under the current scope. Valid until the next step ends. */
YK_API size_t yk_parameter_count(const yk_context *yk);
YK_API const yk_parameter_info *yk_parameter_at(const yk_context *yk, size_t index);
YK_API const yk_parameter_info *yk_parameter_find(const yk_context *yk, const char *name);

/* The functions below are for use between steps. */

/* Copies a whole value to `data`, which must hold exactly `bytes`. */
YK_API yk_status yk_parameter_read(yk_context *yk, const char *name, void *data, size_t bytes);

/* Sets a value, and creates it if the name is new. */
YK_API yk_status yk_parameter_write(yk_context *yk, const char *name, const void *data,
                                    yk_dtype type, yk_shape shape);

/* Moves each parameter and buffer under `to_scope` towards its namesake under `from_scope`: to +=
 * weight * (from - to). A weight of 1 copies, and 0.001 keeps a moving average. Those that do not
 * exist yet, and i32 buffers, are copied. An empty or NULL scope is the top level; a `to_scope`
 * inside `from_scope` is left out of the sources. A call that is refused changes nothing. */
YK_API yk_status yk_parameters_blend(yk_context *yk, const char *from_scope, const char *to_scope,
                                     double weight);

/* Compares the devices' copies of every parameter byte for byte, and fails with YK_ERROR_DEVICE at
 * the first difference. It works inside a step too. */
YK_API yk_status yk_replicas_check(yk_context *yk);

#endif
