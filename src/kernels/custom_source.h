/* Translates a custom op's source, a subset of C, into statements for
 * shaders/elementwise/custom.kernel.
 *
 * Nothing that the user wrote reaches a driver but the digits of numbers: each operation becomes
 * one statement on numbered values, with its conversions spelled out. So what is accepted compiles,
 * means the same in both languages, and cannot name anything of the dialect. */
#ifndef YOKE_KERNELS_CUSTOM_SOURCE_H
#define YOKE_KERNELS_CUSTOM_SOURCE_H

#include "base/text.h"

#include <yoke/custom.h>

#define CUSTOM_MAX_SOURCE 16384

/* Of one element, in all its loops; it is NaN after that. lavapipe ends loops at 65,535. */
#define CUSTOM_MAX_TRIPS 50000

typedef struct custom_signature {
    int input_count;
    int ranks[YK_MAX_CUSTOM_INPUTS + 1]; /* the inputs', then the result's */
} custom_signature;

/* Appends one line to `body`, and says whether it has loops. A scalar is loaded as a tensor [1]. A
 * failure names the source's line. */
yk_status custom_translate(const char *source, const custom_signature *signature, text *body,
                           bool *has_loops, yk_failure *failure);

#endif
