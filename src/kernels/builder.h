/* Specialises an embedded shader: its constants, its arguments and its typed loads. */
#ifndef YOKE_KERNELS_BUILDER_H
#define YOKE_KERNELS_BUILDER_H

#include "base/text.h"
#include "kernels/kernel.h"

typedef struct builder {
    const kernel_target *target;
    launch launch;
    int argument_count;
    int max_bindings;
    bool refused;       /* it has too many bindings, or cannot do what was asked */
    bool frugal;        /* arguments are scarce, so generated offsets of 0 are constants */
    bool bytes;         /* it loads or stores bytes */
    bool halves;        /* it loads or stores 16-bit elements */
    uint32_t libraries; /* a bit for each file of shaders/functions that it needs */
    text defines;
    text functions;
} builder;

void builder_begin(builder *b, const kernel_target *target);

/* Defines `name` as a uint that is part of the source: each value costs a compilation. */
void builder_constant(builder *b, const char *name, uint32_t value);

/* As builder_constant, but an int, since GLSL's #if takes no unsigned numbers. */
void builder_switch(builder *b, const char *name, int value);

/* Defines `name` as a uint that is passed at dispatch. Arguments beyond KERNEL_MAX_ARGUMENTS become
 * constants, so pass first those that vary with the batch. */
void builder_argument(builder *b, const char *name, uint32_t value);

/* As builder_argument, but 0 and 1 are constants, which spare a multiplication. */
void builder_stride(builder *b, const char *name, uint32_t value);

/* As builder_argument, and defines DIVIDE_name(n), a fast n / value for n below 2^31. */
void builder_divisor(builder *b, const char *name, uint32_t value);

/* Defines `float load_name(uint i)` and `float4 load4_name(uint i)`, which read from i elements
 * past the view's offset. `aligned` promises that the offset and each i of load4 are multiples
 * of 4. Also defines BUFFER_name and OFFSET_name, for variants that are written for one API. */
void builder_input(builder *b, const char *name, const view *input, bool aligned);

/* Appends shaders/<shader>.kernel, for code that several shaders share. */
void builder_include(builder *b, const char *shader);

/* Gives the kernel those files of shaders/functions whose functions the formula calls. */
void builder_provide_for(builder *b, const char *formula);

/* Ends the source with shaders/<shader>.kernel, and frees the builder. False for lack of memory or
 * of bindings. */
bool builder_end(builder *b, const char *shader, uint32_t group_size, uint32_t group_count,
                 launch *result);

/* For generators: these give the text of an expression. */
phrase builder_pass(builder *b, uint32_t value);
phrase builder_quotient(builder *b, const char *dividend, uint32_t divisor);
phrase builder_bind(builder *b, int storage, bool written);

/* "F32", as in the shaders' LOAD_F32. */
const char *builder_type_suffix(builder *b, yk_dtype type);

#endif
