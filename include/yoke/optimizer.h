/* Gradients, and the optimizers that consume them. */
#ifndef YOKE_OPTIMIZER_H
#define YOKE_OPTIMIZER_H

#include <yoke/tensor.h>

typedef enum yk_optimizer_kind {
    YK_ADAMW = 0,
    YK_ADAM = 1,
    YK_SGD = 2,
} yk_optimizer_kind;

/* The formulas and the defaults are PyTorch's. YK_ZERO says zero where that is not the default. */
typedef struct yk_optimizer_options {
    size_t size;
    yk_optimizer_kind kind;
    double learning_rate; /* 0.001 */
    double momentum;      /* SGD only; 0 */
    double weight_decay;  /* 0, but 0.01 for AdamW */
    double beta1;         /* 0.9 */
    double beta2;         /* 0.999 */
    double epsilon;       /* 1e-8 */
    /* Covers only the parameter with this name, or those under this scope. Default: all of them,
     * whether they are created before or after the optimizer. */
    const char *scope;
} yk_optimizer_options;

typedef struct yk_optimizer yk_optimizer;

/* The context owns the optimizer. On failure *optimizer is NULL, and yk_error has the words. */
YK_API yk_status yk_optimizer_create(yk_context *yk, const yk_optimizer_options *options,
                                     yk_optimizer **optimizer);

/* Applies to the calls of yk_update that follow. Here 0 is zero. */
YK_API yk_status yk_optimizer_set_learning_rate(yk_optimizer *optimizer, double learning_rate);

/* Adds the gradient of a loss of one element to each parameter that it depends on. Gradients that
 * the step does not consume are kept for a later one. */
YK_API void yk_backward(yk_tensor loss);

/* Consumes the gradients of the optimizer's parameters, which change when the step ends. A
 * parameter without a gradient is left as it is. */
YK_API void yk_update(yk_optimizer *optimizer);

/* yk_backward, then yk_update. */
YK_API void yk_minimize(yk_optimizer *optimizer, yk_tensor loss);

/* The gradient that a parameter has gathered and no update has consumed; an error if it has none.
 */
YK_API yk_tensor yk_gradient(yk_tensor parameter_tensor);

#endif
