/* A product or an attention on generated operands, to compare variants on one device and to time
 * them. The operands are sixteenths, which every type holds exactly. */
#ifndef YOKE_DEVICES_PROBE_H
#define YOKE_DEVICES_PROBE_H

#include "devices/runner.h"
#include "kernels/attention.h"
#include "kernels/convolution.h"
#include "kernels/matmul.h"

typedef enum probe_kind { PROBE_MATMUL, PROBE_CONVOLUTION, PROBE_ATTENTION } probe_kind;

typedef struct probe {
    const char *name;
    probe_kind kind;
    yk_dtype type;                   /* of the operands */
    matmul_problem matmul;           /* of one pair of matrices */
    bool transposed[2];              /* they lie column by column */
    convolution_problem convolution; /* forward or the weight's gradient, without groups */
    attention_problem attention;     /* ATTENTION_ONLINE, or the queries' or the keys' gradient */
} probe;

probe probe_matmul(matmul_problem problem, bool first_transposed, bool second_transposed);

/* With a 3x3 window, over square images that keep their size. */
probe probe_convolution(convolution_direction direction, uint32_t batch, uint32_t channels,
                        uint32_t side);

/* Causal. */
probe probe_attention(attention_mode mode, uint32_t heads, uint32_t tokens, uint32_t width);

/* A probe whose operands are on a runner's device, with what the plain kernels make of them. */
typedef struct probing {
    probe probe;
    runner *runner;
    uint32_t most_parts;
    float *expected;
    float *found;
} probing;

/* Replaces the runner's storages, with room for the parts of each of these targets, and runs the
 * plain kernels. The targets have one style. Call probing_end after a failure too. */
yk_status probing_begin(probing *p, runner *r, probe what, const kernel_target *targets,
                        size_t count, yk_failure *failure);
void probing_end(probing *p);

/* Compiles one of those targets' kernels into an empty job, which the caller frees. */
yk_status probing_build(const probing *p, const kernel_target *target, job *j, yk_failure *failure);

/* Runs that job. `fault` says how its results differ from the plain ones, or stays as it is. */
yk_status probing_check(probing *p, const job *j, phrase *fault, yk_failure *failure);

#endif
