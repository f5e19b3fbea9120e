/* Gradients, and the optimizers that consume them. parameters.h describes filters. */
#ifndef YOKE_OPTIMIZER_H
#define YOKE_OPTIMIZER_H

#include <yoke/tensor.h>

typedef enum yk_optimizer_kind {
    YK_ADAMW = 0,
    YK_ADAM = 1,
    YK_SGD = 2,
} yk_optimizer_kind;

/* What the learning rate does after any warm-up. */
typedef enum yk_schedule {
    YK_SCHEDULE_CONSTANT = 0,
    /* Half a cosine over `decay_updates`, to `decay_factor` (0) times the rate, where it stays. */
    YK_SCHEDULE_COSINE = 1,
    /* Multiplied by `decay_factor` (0.1) after every `decay_updates`. */
    YK_SCHEDULE_STEP = 2,
} yk_schedule;

/* The formulas and the defaults are PyTorch's. YK_ZERO says zero where that is not the default. */
typedef struct yk_optimizer_options {
    size_t size;
    yk_optimizer_kind kind;
    /* A filter. Default: all parameters, whether they are created before or after the optimizer. A
     * term that matches no parameter at an update fails that step. */
    const char *parameters;
    double learning_rate; /* 0.001 */
    double momentum;      /* SGD only; 0 */
    bool nesterov;        /* needs momentum */
    double weight_decay;  /* 0, but 0.01 for AdamW */
    double beta1;         /* 0.9 */
    double beta2;         /* 0.999 */
    double epsilon;       /* 1e-8 */
    /* Scales the gradients of an update down if their joint L2 norm exceeds this. Default: off. */
    double clip_norm;
    /* The first updates take 1/n, 2/n, ..., n/n of the learning rate. Default: none. */
    int64_t warmup_updates;
    yk_schedule schedule;
    int64_t decay_updates; /* counted from the end of the warm-up */
    double decay_factor;
} yk_optimizer_options;

typedef struct yk_optimizer yk_optimizer;

/* The context owns the optimizer. On failure *optimizer is NULL, and yk_error has the words. */
YK_API yk_status yk_optimizer_create(yk_context *yk, const yk_optimizer_options *options,
                                     yk_optimizer **optimizer);

/* A number that is left at zero stays as the optimizer or an earlier group has it. */
typedef struct yk_optimizer_group_options {
    size_t size;
    const char *parameters; /* a filter, among the optimizer's */
    double learning_rate;   /* before the schedule, which applies to all groups */
    double momentum;
    double weight_decay;
    double beta1;
    double beta2;
    double epsilon;
} yk_optimizer_group_options;

/* Gives some of the optimizer's parameters numbers of their own. Groups may overlap. */
YK_API yk_status yk_optimizer_add_group(yk_optimizer *optimizer,
                                        const yk_optimizer_group_options *options);

/* Replaces the option `learning_rate` for the updates that follow. Here 0 is zero. */
YK_API yk_status yk_optimizer_set_learning_rate(yk_optimizer *optimizer, double learning_rate);

/* The rate that the next update will take, by the schedule, outside the groups. */
YK_API double yk_optimizer_learning_rate(const yk_optimizer *optimizer);

/* The steps in which it has changed parameters. The schedule counts these. */
YK_API int64_t yk_optimizer_update_count(const yk_optimizer *optimizer);

/* Adds the gradient of a loss of one element to each parameter that it depends on and that is not
 * frozen. Gradients that the step does not consume are kept for a later one. */
YK_API void yk_backward(yk_tensor loss);

/* Consumes the gradients of the optimizer's parameters, which change when the step ends. One that
 * is frozen or has no gradient is left as it is, and a notice says once if all are. It is an error
 * if the step has already updated one of them. */
YK_API void yk_update(yk_optimizer *optimizer);

/* yk_backward for the optimizer's parameters alone, then yk_update. It is an error if the loss
 * depends on none of them. */
YK_API void yk_minimize(yk_optimizer *optimizer, yk_tensor loss);

/* The gradient that a parameter has gathered and no update has consumed; an error without one. */
YK_API yk_tensor yk_gradient(yk_tensor parameter_tensor);

/* Replaces that gradient with a tensor of the parameter's shape. YK_NO_TENSOR discards it. */
YK_API void yk_set_gradient(yk_tensor parameter_tensor, yk_tensor gradient);

/* A scalar: the joint L2 norm, before clipping, of the gradients that the optimizer has consumed in
 * this step, or else of those that it would consume now. */
YK_API yk_tensor yk_gradient_norm(yk_optimizer *optimizer);

/* Freezes or thaws the parameters that a filter picks, now or when they are created, for the calls
 * above that follow. Their gradients are not computed. The latest call that picks a parameter
 * decides. While a term has matched no parameter, every step that trains fails. To mend that, call
 * again with the right filter, which replaces the refused one, or with the refused filter and the
 * opposite value, which withdraws it. */
YK_API yk_status yk_freeze(yk_context *yk, const char *filter, bool frozen);

/* Backward passes start from the loss times a scale, so that small gradients survive f16. Gradients
 * are divided by it before anything else sees them. An update whose gradients are not all finite is
 * skipped, and the scale is halved. */
typedef struct yk_loss_scaling_options {
    size_t size;
    double scale;         /* to start with, from 2^-14 to 2^40; 65536 */
    int64_t growth_steps; /* it doubles after this many good updates in a row; 2000 */
    bool off;
} yk_loss_scaling_options;

/* For use between steps. Without this call, scaling is on with the precision YK_F16 alone. */
YK_API yk_status yk_set_loss_scaling(yk_context *yk, const yk_loss_scaling_options *options);

/* The scale of the next backward pass; 1 while scaling is off. */
YK_API double yk_loss_scale(const yk_context *yk);

#endif
