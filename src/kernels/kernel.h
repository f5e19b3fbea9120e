/* What goes into making a kernel, and what comes out. All plain data: no device is involved. */
#ifndef YOKE_KERNELS_KERNEL_H
#define YOKE_KERNELS_KERNEL_H

#include <yoke/types.h>

#define KERNEL_MAX_AXES (YK_MAX_RANK + 2) /* a tensor's, the parts and the components */
#define KERNEL_USUAL_BINDINGS 12          /* that every device has, and that fusing stays within */
#define KERNEL_MAX_BINDINGS 48            /* of a bundle, where the device has so many */
#define KERNEL_MAX_ARGUMENTS 32

typedef enum kernel_language { KERNEL_GLSL, KERNEL_OPENCL } kernel_language;

/* Any style gives the right answer on any device. */
typedef enum kernel_style {
    KERNEL_SHARED,   /* large workgroups and shared-memory tiles: GPUs */
    KERNEL_REGISTER, /* small workgroups and register tiles: CPU drivers */
    KERNEL_PLAIN,    /* one output an invocation: the baseline */
    KERNEL_MATRIX,   /* only ever asked for: it gives a KERNEL_SHARED target that has matrices */
} kernel_style;

/* What `yoke tune` may vary. Each knob has a table of settings beside the code that it steers. */
typedef enum kernel_knob {
    KNOB_PRODUCT,  /* which of the next three */
    KNOB_SHARED,   /* product_shared */
    KNOB_REGISTER, /* product_register */
    KNOB_PACKED,   /* product_packed */
    KNOB_ATTENTION,
    KNOB_MATRIX_PRODUCT,
    KNOB_MATRIX_ATTENTION,
    KNOB_COUNT,
} kernel_knob;

/* Cooperative matrices: a subgroup multiplies [m, k] by [k, n] at once, into f32 sums. Kernels use
 * them where all operands have this type. */
typedef struct matrix_unit {
    yk_dtype type; /* YK_F16 or YK_BF16 */
    uint32_t m;    /* 0 if there are none; else all three are powers of two from 8 */
    uint32_t n;
    uint32_t k;
    uint32_t subgroup_size;
} matrix_unit;

/* Whose tiles a GPU gets. Any of them give the right answer on any device. */
typedef enum gpu_family {
    FAMILY_OTHER,
    FAMILY_AMD,   /* cannot transpose a matrix as it loads it from shared memory */
    FAMILY_INTEL, /* an invocation has at most 128 registers, its addresses included */
    FAMILY_NVIDIA,
} gpu_family;

typedef struct kernel_target {
    kernel_language language;
    kernel_style style;
    uint32_t max_group_size; /* at least 128 */
    uint32_t shared_bytes;   /* at least 16 KiB */
    uint32_t subgroup_size;  /* a hint only; 0 if unknown */
    uint32_t vector_width;   /* floats in a CPU's vector register; 0 if unknown */
    uint32_t compute_units;
    uint32_t max_loop_trips; /* of one invocation, in all its loops */
    uint64_t max_buffer_bytes;
    uint32_t max_bindings; /* see kernel_max_bindings */
    gpu_family family;
    bool byte_storage; /* these four are as in hal_limits */
    bool half_storage;
    bool half_rounding;
    bool preserve_mode;
    bool detects_overflow; /* the run depends on infinities and NaNs, so kernels use that mode */
    matrix_unit matrix;
    uint8_t settings[KNOB_COUNT]; /* each knob's, by number; 0 is the default */
    /* If not 0, shared and matrix products may take only this row of their table of shapes, counted
     * from 1. The caller makes sure that it fits. */
    uint8_t only_shape;
} kernel_target;

static inline int kernel_max_bindings(const kernel_target *target) {
    uint32_t most =
        target->max_bindings < KERNEL_MAX_BINDINGS ? target->max_bindings : KERNEL_MAX_BINDINGS;
    return most > KERNEL_USUAL_BINDINGS ? (int)most : KERNEL_USUAL_BINDINGS;
}

/* A view's type for the signs of another view's elements, at the same addresses. Each loads as 0 if
 * the element was <= 0, and else as 1. Eight share a byte, and only a map stores them. */
#define VIEW_SIGNS ((yk_dtype)7)

/* Where an operand's elements lie in a storage, which a kernel binds whole. A storage starts at a
 * multiple of 16 bytes, is padded to one, and has fewer than 2^31 elements. The problem gives the
 * extents. */
typedef struct view {
    int storage;
    yk_dtype type;
    uint32_t offset;                  /* in elements, as the strides are */
    uint32_t stride[KERNEL_MAX_AXES]; /* 0 broadcasts */
} view;

/* One kernel, ready to be compiled and dispatched. */
typedef struct launch {
    const char *name; /* of the shader; static */
    char *source;     /* the caller frees it */
    uint32_t group_size;
    uint32_t group_count;
    uint32_t subgroup_size; /* that it must have, or 0 */
    uint32_t column_parts;  /* that it leaves of a column_reduction */
    /* The first is zero. A dispatch that starts at a later workgroup puts that number there. */
    uint32_t arguments[KERNEL_MAX_ARGUMENTS];
    int binding_count;
    int storages[KERNEL_MAX_BINDINGS];
    bool written[KERNEL_MAX_BINDINGS];
} launch;

#endif
