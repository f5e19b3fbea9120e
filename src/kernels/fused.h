/* Element-wise work that is fused into a kernel's loads or stores. */
#ifndef YOKE_KERNELS_FUSED_H
#define YOKE_KERNELS_FUSED_H

#include "kernels/kernel.h"

#define EXPRESSION_MAX_TERMS 64
#define EXPRESSION_MAX_OPERANDS 24
#define EXPRESSION_MAX_RESULTS 4
#define TERM_MAX_INPUTS 6

typedef enum term_kind {
    TERM_FORMULA, /* of earlier terms, written $0, $1, ... in the shaders' dialect; # is the lane */
    TERM_LOAD,    /* an operand's element */
    TERM_INDEX,   /* an operand's address, as i32; it has no storage */
    TERM_VALUE,   /* what the kernel itself computed, such as a matmul's sum */
} term_kind;

typedef struct term {
    term_kind kind;
    yk_dtype type;
    const char *formula;
    int operand;
    int inputs[TERM_MAX_INPUTS];
    uint8_t sign_inputs; /* a bit for each input of which only "<= 0" is asked */
} term;

typedef struct expression {
    int term_count;
    int operand_count;
    int result_count;
    term terms[EXPRESSION_MAX_TERMS];
    int results[EXPRESSION_MAX_RESULTS]; /* terms */
} expression;

/* Asks a product to reduce its work's further results, which are then not stored, over all axes but
 * that of its columns. Each block of rows gives one part; see `column_parts` in a launch. */
typedef struct column_reduction {
    bool moments;     /* of one result; else the sum of each */
    uint32_t reduced; /* a bit for each axis of the work */
    int storage;      /* for the parts: f32 [part, component, column] */
} column_reduction;

/* An expression over an index space. Each view has a stride for each of its axes. An output may be
 * the very view of an operand, and overlaps none otherwise. */
typedef struct fused {
    expression expression;
    int rank;
    uint32_t extent[KERNEL_MAX_AXES];
    view operands[EXPRESSION_MAX_OPERANDS];
    view outputs[EXPRESSION_MAX_RESULTS];
    const column_reduction *columns; /* or NULL */
} fused;

/* Whether a formula mentions its input with this number. */
bool term_uses_input(const term *t, int input);

/* Appends a term, and gives its number. */
int expression_add(expression *e, term added);

/* Appends a term that loads a further operand, and gives its number. */
int fused_load(fused *f, const view *operand);

/* Makes a term the next result, to be stored in `output` if that is not NULL. */
void fused_result(fused *f, int result, const view *output);

/* Work over these extents with no terms yet. */
void fused_begin(fused *f, int rank, const uint32_t *extent);

/* Work that stores the kernel's value as it is. */
void fused_plain_store(fused *f, int rank, const uint32_t *extent, const view *output);

uint64_t fused_elements(const fused *f);

/* How many distinct elements one of its views has. */
uint64_t fused_elements_of(const fused *f, const view *v);

/* A row-major view of a whole storage. */
view view_dense(int storage, yk_dtype type, int rank, const uint32_t *extent);

/* Where the view has the element that is number `index` in row-major order. */
size_t view_address(const view *v, int rank, const uint32_t *extent, size_t index);

/* The view with a first axis more, of this stride. */
view view_with_lead(const view *v, uint32_t stride);

#endif
