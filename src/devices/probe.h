/* A workload on generated operands, whose results under any kernel variant are compared with the
 * plain kernels'. The operands are sixteenths, which every type holds exactly. */
#ifndef YOKE_DEVICES_PROBE_H
#define YOKE_DEVICES_PROBE_H

#include "devices/workload.h"

typedef struct probe {
    const char *name;
    workload work;
    yk_dtype type; /* of the operands */
} probe;

probe probe_matmul(matmul_problem problem, bool first_transposed, bool second_transposed);

/* With a 3x3 window, over square images that keep their size. */
probe probe_convolution(convolution_direction direction, uint32_t batch, uint32_t channels,
                        uint32_t side);

/* Causal. The mode is ATTENTION_ONLINE, or the queries' or the keys' gradient. */
probe probe_attention(attention_mode mode, uint32_t heads, uint32_t tokens, uint32_t width);

/* A probe whose operands are on a runner's device, with what the plain kernels make of them. */
typedef struct probing {
    probe probe;
    runner *runner;
    uint32_t most_parts;
    float *expected; /* the result, and then any by-product */
    float *found;
} probing;

/* Replaces the runner's storages, with room for the parts of each of these targets, and runs the
 * plain kernels. The targets have one style. Call probing_end after a failure too. */
yk_status probing_begin(probing *p, runner *r, probe what, const kernel_target *targets,
                        size_t count, yk_failure *failure);
void probing_end(probing *p);

/* Compiles one of those targets' kernels into an empty sequence, which the caller frees. */
yk_status probing_build(const probing *p, const kernel_target *target, sequence *j,
                        yk_failure *failure);

/* Runs that sequence. `fault` says how its results differ from the plain ones, or stays as it is.
 */
yk_status probing_check(probing *p, const sequence *j, phrase *fault, yk_failure *failure);

#endif
