/* What the writers of fused functions share: the index space, addresses and formulas. */
#ifndef YOKE_KERNELS_GENERATOR_H
#define YOKE_KERNELS_GENERATOR_H

#include "kernels/builder.h"
#include "kernels/fused.h"

#define MAX_VIEWS (EXPRESSION_MAX_OPERANDS + EXPRESSION_MAX_RESULTS)

/* The work's axes, less those of extent 1, and with neighbours joined where every view allows. */
typedef struct space {
    int rank;
    int coordinates;
    int coordinate[KERNEL_MAX_AXES];
    uint32_t extent[KERNEL_MAX_AXES];
    int view_count;
    view views[MAX_VIEWS]; /* the operands, then the outputs */
} space;

typedef struct generator {
    builder *builder;
    text *out;
    const expression *expression;
    space space;
    int lanes; /* 1, 4 or 8 */
    bool stores;
} generator;

void space_simplify(space *s, const fused *work, const int *coordinate_of, int coordinates);
bool space_starts_coordinate(const space *s, int axis);

/* The distance in a view between neighbours along the last coordinate. */
uint32_t space_step(const space *s, int index);

void generator_begin(generator *g, builder *b, const fused *work, const int *coordinate_of,
                     int coordinates);

/* Opens `declaration name(c0, c1, ...`, behind a macro that passes the buffers. `names` and
 * `parameters` are what follows the coordinates, each after a comma. */
void generator_open(generator *g, const char *declaration, const char *name, const char *names,
                    const char *parameters);

/* Declares i0, i1, ...: the index along each axis. */
void generator_indices(generator *g);

/* Declares a<index>, the address in that view. */
void generator_address(generator *g, int index);

/* Writes `float t<number>_<lane> = `. */
void generator_declare(generator *g, int number, int lane);

/* Declares a TERM_FORMULA. */
void generator_formula(generator *g, int number, int lane);

#endif
