/* Plain values that the rest of the API shares: statuses, element types, shapes and options. */
#ifndef YOKE_TYPES_H
#define YOKE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define YK_API extern "C"
#else
#define YK_API extern
#endif

/* The outcome of a call. A later release may add values, so treat any value other than YK_OK as an
 * error. */
typedef enum yk_status {
    YK_OK = 0,
    YK_ERROR_ARGUMENT = 1,  /* a wrong shape, type, name, option, label or order of calls */
    YK_ERROR_INPUT = 2,     /* a file is missing, is damaged or does not suit the model */
    YK_ERROR_OUTPUT = 3,    /* a file could not be written; its earlier content is intact */
    YK_ERROR_NO_DEVICE = 4, /* there is no usable driver or device */
    YK_ERROR_MEMORY = 5,    /* the host or a device lacks memory */
    YK_ERROR_DEVICE = 6,    /* a driver failed, or a device was lost */
    YK_ERROR_TIMEOUT = 7,   /* a device made no progress within the timeout */
    YK_ERROR_CANCELLED = 8, /* yk_cancel was called */
} yk_status;

/* Receives the status and the message when a call that has no context fails. The caller owns this
 * struct, and the call writes to it only on failure. You may pass NULL instead. */
typedef struct yk_failure {
    yk_status status;
    char message[2044];
} yk_failure;

/* The type of a tensor's elements. */
typedef enum yk_dtype {
    YK_F32 = 0,
    YK_I32 = 1,
    /* The two 16-bit types are only for storage. Arithmetic and sums are done in f32, and the
     * results are rounded to nearest, with ties to even. */
    YK_BF16 = 2,
    YK_F16 = 3, /* IEEE binary16, in which 65,520 and larger values become infinite */
    /* Unsigned bytes, which only yk_input and yk_input_rows accept. The data travels to the devices
     * as bytes, and there becomes an f32 tensor with values from 0 to 255. */
    YK_U8 = 4,
    /* Only yk_input, yk_input_rows and yk_constant accept these two, and they give an i32 tensor. A
     * 64-bit integer that does not fit in an i32 fails the step. A boolean is one byte, and becomes
     * 1 unless that byte is 0. */
    YK_I64 = 5,
    YK_BOOL = 6,
} yk_dtype;

/* The largest number of axes that a tensor can have. */
#define YK_MAX_RANK 6

/* The size (or extent) of each axis of a tensor, in row-major order. Every size is at least 1.
 * `rank` is the number of axes, and a scalar has rank 0. */
typedef struct yk_shape {
    int32_t rank;
    int64_t dims[YK_MAX_RANK];
} yk_shape;

/* YK_SHAPE builds a shape from its sizes, so YK_SHAPE(8, 3) is {2, {8, 3}}. YK_SCALAR_SHAPE is the
 * shape of a scalar. */
#ifdef __cplusplus
#define YK_SHAPE(...)                                                            \
    ([](auto... yk_dims) {                                                       \
        return yk_shape{sizeof...(yk_dims), {static_cast<int64_t>(yk_dims)...}}; \
    }(__VA_ARGS__))
#define YK_SCALAR_SHAPE (yk_shape{})
#else
#define YK_SHAPE(...) \
    ((yk_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define YK_SCALAR_SHAPE ((yk_shape){0, {0}})
#endif

/* In every options struct, a field that is zero takes its default. Passing NULL instead of the
 * struct selects all the defaults.
 *
 * The first field, `size`, lets a later release add fields without breaking old binaries. In C,
 * this macro sets `size` and gives a pointer to the struct:
 *
 *     yk_open(YK_OPTIONS(yk_options, .seed = 7), &yk, &failure);
 *
 * In other languages, zero the struct and set `size` to its size in bytes. If `size` is zero, Yoke
 * reads the fields that the struct had in release 1.0. */
#ifndef __cplusplus
#define YK_OPTIONS(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#endif

/* Sets a floating-point option to a real zero. Use it where the option's default is not zero,
 * because a plain 0 selects that default. */
#define YK_ZERO (-1e300)

/* A context holds the devices, the parameters and the cached plans of one training run. Only one
 * thread at a time may use it. If you pass NULL as the context, a call does nothing, and any status
 * that it returns is YK_ERROR_ARGUMENT. */
typedef struct yk_context yk_context;

#endif
