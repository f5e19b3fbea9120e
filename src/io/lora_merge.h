/* The adapters that a context holds, and adding them to weights on their way to a file. */
#ifndef YOKE_IO_LORA_MERGE_H
#define YOKE_IO_LORA_MERGE_H

#include "base/failure.h"

#include <yoke/lora.h>

/* For the name "LAYER.weight", the parameter of that layer with this ending; else NULL. */
const yk_parameter_info *lora_matrix_of(const yk_context *yk, const char *weight,
                                        const char *ending);

/* Fills in the defaults of a caller's options. Fails if they are wrong, if the context has no
 * adapters, or if an adapter has another rank. */
yk_status lora_check_adapters(const yk_context *yk, const char *call, const yk_lora_options *given,
                              yk_lora_options *chosen, yk_failure *failure);

/* Starts with only its first two fields set. No adapter may change until it is freed. */
typedef struct lora_merger {
    yk_context *yk;
    double scale;
    float *down;                      /* the matrix A of the latest piece's layer */
    const yk_parameter_info *down_of; /* that matrix's parameter, or NULL */
} lora_merger;

/* `values` holds `count` elements of the parameter `name`, from element `first` on. If that is the
 * weight of a layer with an adapter, this adds the scale times B A to them. */
yk_status lora_merge_piece(lora_merger *m, const char *name, int64_t first, int64_t count,
                           float *values, yk_failure *failure);

void lora_merger_free(lora_merger *m);

#endif
