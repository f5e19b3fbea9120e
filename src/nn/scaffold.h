/* What all layers share. */
#ifndef YOKE_NN_SCAFFOLD_H
#define YOKE_NN_SCAFFOLD_H

#include <yoke/yoke.h>

/* Opens the layer's scope. False if that or its input has failed, or the rank is wrong. */
bool layer_begin(const char *call, yk_tensor x, const char *name, int min_rank, int max_rank,
                 const char *expected);

yk_tensor layer_end(yk_tensor y);

yk_tensor layer_failed(yk_tensor x);

/* Explains a weight that exists with another shape in the layer's own terms. */
void layer_check_weight(const char *call, yk_tensor x, yk_shape needed, int64_t width,
                        const char *unit);

/* [C] to [C, 1, ...], to be broadcast against a tensor [B, C, ...] of this rank. */
yk_tensor layer_per_channel(yk_tensor values, int rank);

#endif
