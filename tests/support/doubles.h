/* Comparing a step's tensors with what a double-precision reference added up. */
#ifndef YOKE_TESTS_DOUBLES_H
#define YOKE_TESTS_DOUBLES_H

#include <yoke/yoke.h>

typedef struct expectation {
    size_t count;
    float *found;
    double *expected; /* starts as zeros */
} expectation;

/* Has the step fetch x. */
expectation expectation_of(yk_tensor x);

/* As assert_close, after the step. Frees the values. */
void expectation_check(expectation *e, const char *what, double tolerance);

#endif
