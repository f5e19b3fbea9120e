/* Five SGD steps of a built-in model, and PyTorch's results for them, from the files that
 * tests/reference/make_references.py wrote. */
#ifndef YOKE_TESTS_REFERENCES_H
#define YOKE_TESTS_REFERENCES_H

#include "formats/safetensors.h"

#include <yoke/yoke.h>

enum { REFERENCE_STEPS = 5, REFERENCE_MAX_TENSORS = 16, REFERENCE_SKETCH_SIZE = 1021 };

typedef struct reference_tensor {
    char name[48];
    yk_dtype type;
    yk_shape shape;
    float *start;
    float change[REFERENCE_SKETCH_SIZE]; /* sketched */
} reference_tensor;

typedef struct reference_case {
    yk_model_options model; /* `hidden` is 0 for cnn */
    yk_optimizer_options sgd;
    yk_shape shape; /* of all inputs */
    float *inputs;
    int32_t *labels;
    int32_t batches[REFERENCE_STEPS];
    reference_tensor tensors[REFERENCE_MAX_TENSORS];
    size_t tensor_count;
    float losses[REFERENCE_STEPS];
    float *logits; /* of the first batch, in evaluation mode, after training */
} reference_case;

/* What Yoke made of a case. */
typedef struct reference_run {
    float losses[REFERENCE_STEPS];
    float *values[REFERENCE_MAX_TENSORS];
    float *logits;
} reference_run;

/* As in the script: a value in [-1, 1). */
float noise(uint32_t key, size_t position);

/* center + spread * noise at each position. The caller frees them. */
float *draw_noise(uint32_t key, float center, float spread, size_t count);

/* The L2 distance, from the origin if `b` is NULL. */
double distance(const float *a, const float *b, size_t count);

/* An estimate of that between `values` less `start`, which may be NULL, and what the script's
 * `sketch` summed up. `length` is at most REFERENCE_SKETCH_SIZE. */
double sketch_distance(const float *values, const float *start, size_t count, const float *sketch,
                       size_t length);

/* Opens tests/data/NAME.safetensors. */
void reference_open(const char *name, safetensors_file *file);

/* The names are mlp, cnn, large_mlp and large_cnn. */
reference_case *reference_case_load(const char *name);
void reference_case_free(reference_case *problem);

/* Gives a new context the case's starting weights. */
void reference_case_start(const reference_case *problem, yk_context *yk);

/* One step on batch `step % REFERENCE_STEPS`, after which it asserts that replicas are identical.
 */
float reference_case_step(const reference_case *problem, yk_context *yk, yk_optimizer *optimizer,
                          int step);

/* Starts, takes the five steps, and closes the context. */
reference_run reference_case_train(const reference_case *problem, yk_context *yk);
void reference_run_free(reference_run *run);

/* Errors as multiples of what a match allows: losses and logits within 1e-4 relative, and each
 * tensor's L2 error within 1e-3 of how far training moved it, plus f32 rounding. */
typedef struct reference_errors {
    double losses;
    double logits;
    double tensors[REFERENCE_MAX_TENSORS];
} reference_errors;

reference_errors errors_against_pytorch(const reference_case *problem, const reference_run *run);

void assert_matches_pytorch(const reference_case *problem, const reference_run *run);
void assert_matches_run(const reference_case *problem, const reference_run *run,
                        const reference_run *expected);

#endif
