/* Checks a matmul's or a convolution's kernels against the double-precision reference. */
#ifndef YOKE_TESTS_PRODUCTS_H
#define YOKE_TESTS_PRODUCTS_H

#include "devices/workload.h"

typedef struct product_case {
    const char *name;
    workload work;
    yk_dtype types[2];
    uint32_t offset; /* of every tensor in its storage */
    uint32_t gap;    /* elements left out after each axis that may have a gap */
    bool row_major;  /* whatever order suits the kernel */
    gpu_family family;
    bool broadcast;             /* the second operand has stride 0 along its first axis */
    bool epilogue;              /* adds a bias along the result's second axis, then ReLU */
    uint32_t parts;             /* forced; 0 leaves the choice to the kernels */
    bool least_limits;          /* of workgroups and shared memory, and with narrow vectors */
    uint32_t units;             /* compute units, which steer the tiles; 0 means one */
    const char *matrix_setting; /* of KNOB_MATRIX_PRODUCT; NULL for the default */
    const char *shape;          /* as for shape_named; NULL leaves the choice to the kernels */
    uint8_t setting;            /* the number of a setting of KNOB_SHARED */
} product_case;

/* The only_shape of a target that runs this variant of `yoke check`, such as "matrix-2x2-1x1". */
uint8_t shape_named(const char *name);

/* The device as a case wants to see it. */
kernel_target product_case_target(const product_case *c, kernel_target device);

/* The caller frees the source. */
launch product_case_launch(const product_case *c, const kernel_target *target);

/* Runs each case in each style, as a cmocka group, on the first device of YOKE_DEVICES (default
 * vulkan:0). Everything around the tensors is NaN, and must stay so. Gives the failures' count. */
int run_product_cases(const product_case *cases, size_t count);

/* Likewise, with cooperative matrices alone. */
int run_matrix_cases(const product_case *cases, size_t count);

#endif
