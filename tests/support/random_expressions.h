/* Random expressions of any rank and type, with their values and derivatives worked out in double
 * precision beside them. */
#ifndef YOKE_TESTS_RANDOM_EXPRESSIONS_H
#define YOKE_TESTS_RANDOM_EXPRESSIONS_H

#include "support/random_graphs.h"

#define MAX_MIRRORS 128

/* A value, and its derivative along one direction in the space of all parameters. */
typedef struct dual {
    double value;
    double slope;
} dual;

/* A tensor, and what it should hold. */
typedef struct mirror {
    yk_tensor tensor;
    yk_shape shape;
    dual *elements;
    bool is_parameter; /* named "p" and its number among the mirrors */
} mirror;

typedef struct random_expression {
    yk_context *context;
    dice dice;
    int count;
    mirror mirrors[MAX_MIRRORS];
} random_expression;

/* Records one more op in the open step of a context whose seed is 0. */
const mirror *random_expression_grow(random_expression *e);

/* A scalar that depends on a parameter and on the last op. */
const mirror *random_expression_loss(random_expression *e);

void random_expression_free(random_expression *e);

#endif
