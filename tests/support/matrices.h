/* Tests of cooperative matrices, which only some drivers and builds have. */
#ifndef YOKE_TESTS_MATRICES_H
#define YOKE_TESTS_MATRICES_H

#include <yoke/context.h>

/* Of the open step's plan, on the first device. */
int count_matrix_kernels(yk_context *yk);

/* Skips the test if the device under test has none for f16; or fails it, where the variable
 * YOKE_TEST_MATRICES says that it must have them. */
void require_matrices(void);

#endif
