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

typedef enum yk_status {
    YK_OK = 0,
    YK_ERROR_ARGUMENT = 1,  /* a wrong shape, type, name, option, label or order of calls */
    YK_ERROR_INPUT = 2,     /* a file is missing, damaged or does not suit the model */
    YK_ERROR_OUTPUT = 3,    /* a file could not be written; its earlier content is intact */
    YK_ERROR_NO_DEVICE = 4, /* no usable driver or device */
    YK_ERROR_MEMORY = 5,    /* the host or a device lacks memory */
    YK_ERROR_DEVICE = 6,    /* a driver failed, or a device was lost */
    YK_ERROR_TIMEOUT = 7,   /* a device made no progress in time */
    YK_ERROR_CANCELLED = 8, /* yk_cancel was called */
} yk_status;

/* Why a call that has no context failed. Written only on failure; the pointer may be NULL. */
typedef struct yk_failure {
    yk_status status;
    char message[2044];
} yk_failure;

typedef enum yk_dtype {
    YK_F32 = 0,
    YK_I32 = 1,
    /* Storage types: arithmetic and sums are f32, and results round to nearest even. */
    YK_BF16 = 2,
    YK_F16 = 3, /* IEEE binary16: from 65,520 on, a value becomes infinite */
    /* Only for yk_input and yk_input_rows: unsigned bytes, which travel to the devices as they are
     * and give an f32 tensor of the numbers 0 to 255 there. */
    YK_U8 = 4,
} yk_dtype;

#define YK_MAX_RANK 6

/* Extents in row-major order, each at least 1. Rank 0 is a scalar. */
typedef struct yk_shape {
    int32_t rank;
    int64_t dims[YK_MAX_RANK];
} yk_shape;

/* YK_SHAPE(8, 3) is {2, {8, 3}}. */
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

/* In every options struct a zero field means the default, and a NULL pointer means all defaults.
 * The first field, `size`, lets a struct grow without breaking old binaries. In C this macro sets
 * it; elsewhere, zero the struct and set `size` to its size in bytes.
 *
 *     yk_open(YK_OPTIONS(yk_options, .seed = 7), &yk, &failure);
 *
 * A `size` of zero stands for the fields of release 1.0. */
#ifndef __cplusplus
#define YK_OPTIONS(type, ...) (&(const type){.size = sizeof(type), __VA_ARGS__})
#endif

/* A real zero, for a floating-point option whose default is not zero. */
#define YK_ZERO (-1e300)

/* The devices, parameters and plans of one run. One thread at a time may use it. Given NULL in its
 * place, a call does nothing, and any status that it returns is YK_ERROR_ARGUMENT. */
typedef struct yk_context yk_context;

#endif
