/* Gradients, and the optimizers that consume them. Several calls here take a filter, which
 * parameters.h describes. */
#ifndef YOKE_OPTIMIZER_H
#define YOKE_OPTIMIZER_H

#include <yoke/tensor.h>

typedef enum yk_optimizer_kind {
    YK_ADAMW = 0,
    YK_ADAM = 1,
    YK_SGD = 2,
} yk_optimizer_kind;

/* How the learning rate changes after any warm-up. */
typedef enum yk_schedule {
    YK_SCHEDULE_CONSTANT = 0,
    /* The rate falls along half a cosine for `decay_updates` updates. It ends at `decay_factor`
     * times the initial rate, and stays there. */
    YK_SCHEDULE_COSINE = 1,
    /* The rate is multiplied by `decay_factor` after every `decay_updates` updates. */
    YK_SCHEDULE_STEP = 2,
} yk_schedule;

/* The options of an optimizer, whose formulas and defaults are PyTorch's. To set a number to zero
 * where its default is not zero, use YK_ZERO. */
typedef struct yk_optimizer_options {
    size_t size;
    yk_optimizer_kind kind; /* default: YK_ADAMW */
    /* A filter that selects the parameters to update, including parameters that are created after
     * the optimizer. If a term matches no parameter at the time of an update, that step fails.
     * Default: all parameters. */
    const char *parameters;
    double learning_rate; /* default: 0.001 */
    double momentum;      /* only for SGD; default: 0 */
    bool nesterov;        /* uses Nesterov's form of momentum, so `momentum` must be set */
    double weight_decay;  /* default: 0.01 for AdamW, and otherwise 0 */
    double beta1;         /* default: 0.9 */
    double beta2;         /* default: 0.999 */
    double epsilon;       /* default: 1e-8 */
    /* If the joint L2 norm of an update's gradients exceeds this number, they are scaled down to
     * it, as by PyTorch's clip_grad_norm_. Default: no clipping. */
    double clip_norm;
    /* With a value of n, the first n updates use 1/n, 2/n, ..., n/n of the learning rate. Default:
     * no warm-up. */
    int64_t warmup_updates;
    yk_schedule schedule;
    int64_t decay_updates; /* see yk_schedule; counted from the end of the warm-up */
    double decay_factor;   /* default: 0 for the cosine schedule, and 0.1 for the step schedule */
    /* Only for SGD with momentum. From the second update on, this part of each gradient is left out
     * of the momentum. It cannot be combined with `nesterov`. Default: 0. */
    double dampening;
    bool maximize; /* climbs the gradient instead of descending it */
    bool amsgrad;  /* only for Adam and AdamW; divides by the largest second moment so far */
} yk_optimizer_options;

typedef struct yk_optimizer yk_optimizer;

/* Creates an optimizer. The context owns it, and frees it in yk_close. On failure, *optimizer is
 * NULL and yk_error returns the message. */
YK_API yk_status yk_optimizer_create(yk_context *yk, const yk_optimizer_options *options,
                                     yk_optimizer **optimizer);

/* Replaces an optimizer's options for later updates, and keeps its filter, its groups and its
 * state. `options.parameters` must be NULL, and the kind cannot change to or from SGD. A call that
 * is refused changes nothing. */
YK_API yk_status yk_optimizer_set_options(yk_optimizer *optimizer,
                                          const yk_optimizer_options *options);

/* The options of a parameter group. A number that you leave at zero keeps the value that the
 * optimizer or an earlier group gave it. */
typedef struct yk_optimizer_group_options {
    size_t size;
    const char *parameters; /* a filter that selects among the optimizer's parameters */
    double learning_rate;   /* the schedule multiplies this rate too */
    double momentum;
    double weight_decay;
    double beta1;
    double beta2;
    double epsilon;
} yk_optimizer_group_options;

/* Adds a parameter group, which overrides some options for some of the optimizer's parameters.
 * Groups may overlap. If two groups set the same option for a parameter, the later group wins. The
 * call copies the filter, and adds no group if the filter or a number is invalid. */
YK_API yk_status yk_optimizer_add_group(yk_optimizer *optimizer,
                                        const yk_optimizer_group_options *options);

/* Replaces the optimizer's option `learning_rate` for all later updates. In this call, 0 means a
 * rate of zero and not the default. */
YK_API yk_status yk_optimizer_set_learning_rate(yk_optimizer *optimizer, double learning_rate);

/* Returns the learning rate of the next update, including the schedule's factor. Parameter groups
 * that set their own rate are not taken into account. */
YK_API double yk_optimizer_learning_rate(const yk_optimizer *optimizer);

/* Returns the number of steps in which the optimizer has changed parameters. The schedule advances
 * by this count. */
YK_API int64_t yk_optimizer_update_count(const yk_optimizer *optimizer);

/* An optimizer's state for one parameter, in the caller's memory. */
typedef struct yk_optimizer_state {
    int64_t updates; /* how often the optimizer has changed this parameter */
    /* Each of these is NULL, or has room for all the elements of the parameter. They are SGD's
     * momentum or Adam's first moment, Adam's second moment, and the largest second moment of
     * `amsgrad`. */
    float *values[3];
} yk_optimizer_state;

/* These copy an optimizer's state for the parameter `name` from the devices, or to them. Call them
 * between steps. `count` must be the number of the parameter's elements. State that no update has
 * made yet reads as zeros. Writing replaces all the state, with zeros for a value that is NULL, and
 * with `updates` at 0 it discards the state. */
YK_API yk_status yk_optimizer_state_read(yk_optimizer *optimizer, const char *name,
                                         yk_optimizer_state *state, size_t count);
YK_API yk_status yk_optimizer_state_write(yk_optimizer *optimizer, const char *name,
                                          const yk_optimizer_state *state, size_t count);

/* Computes the gradient of `loss`, which must have one element. It adds the result to the
 * accumulated gradient of every parameter that the loss depends on, except frozen parameters. If no
 * update in this step consumes a gradient, that gradient is kept for a later step. */
YK_API void yk_backward(yk_tensor loss);

/* Updates the optimizer's parameters from their accumulated gradients, and then discards those
 * gradients. The parameters change when the step ends. A parameter that is frozen or has no
 * gradient stays as it is. If that is true of all the parameters, Yoke gives one notice. The step
 * fails if it has already updated one of these parameters. */
YK_API void yk_update(yk_optimizer *optimizer);

/* Updates exactly these parameters from these gradients, whatever the optimizer's filter selects
 * and whatever is frozen. It neither uses nor discards their accumulated gradients. Clipping, and
 * the check for overflow under loss scaling, cover the gradients of this call. */
YK_API void yk_update_parameters(yk_optimizer *optimizer, const yk_tensor *parameters,
                                 const yk_tensor *gradients, size_t count);

/* Does yk_backward for this optimizer's parameters only, and then yk_update. The step fails if the
 * loss depends on none of those parameters. */
YK_API void yk_minimize(yk_optimizer *optimizer, yk_tensor loss);

/* Computes the gradients of several results with respect to several operands in one backward pass,
 * like PyTorch's autograd.grad with grad_outputs. seeds[i] is the gradient that flows into
 * results[i], and has its shape. YK_NO_TENSOR stands for ones.
 *
 * gradients[i] receives the gradient of operands[i], or YK_NO_TENSOR if none reaches it. The pass
 * stops at each operand, so nothing flows through one operand to another, and a tensor that is
 * listed twice gets its gradient only in its first place. As in yk_differentiate, nothing is
 * accumulated and loss scaling does not apply. */
YK_API void yk_differentiate_all(const yk_tensor *results, const yk_tensor *seeds,
                                 size_t result_count, const yk_tensor *operands,
                                 yk_tensor *gradients, size_t operand_count);

/* Returns the gradient that a parameter has accumulated and that no update has consumed yet. The
 * step fails if the parameter has no such gradient. */
YK_API yk_tensor yk_gradient(yk_tensor parameter_tensor);

/* Replaces a parameter's accumulated gradient with a tensor of the parameter's shape. Pass
 * YK_NO_TENSOR to discard the gradient. */
YK_API void yk_set_gradient(yk_tensor parameter_tensor, yk_tensor gradient);

/* Returns the joint L2 norm of the optimizer's gradients before clipping, as a scalar. If the
 * optimizer has already made an update in this step, it is the norm of the gradients that the
 * update consumed. Otherwise it is the norm of the gradients that an update would consume now. */
YK_API yk_tensor yk_gradient_norm(yk_optimizer *optimizer);

/* Freezes or unfreezes the parameters that the filter selects, including parameters that are
 * created later. Later backward passes compute no gradients for a frozen parameter, and later
 * updates leave it alone. If several calls select a parameter, the latest call decides.
 *
 * If a term of the filter has matched no parameter, every training step fails until you correct the
 * filter. After such a step, call this function again with the right filter, which replaces the
 * wrong filter. To withdraw the wrong filter instead, pass it again with the opposite value. */
YK_API yk_status yk_freeze(yk_context *yk, const char *filter, bool frozen);

/* Loss scaling works like PyTorch's GradScaler. Each backward pass starts from the loss multiplied
 * by a scale, so that small gradients do not round to zero in f16. Yoke divides the gradients by
 * the scale before anything else uses them. If a gradient of an update is not finite, Yoke skips
 * that update and halves the scale. */
typedef struct yk_loss_scaling_options {
    size_t size;
    /* The initial scale, from 2^-14 to 2^40. Default: 65536. */
    double scale;
    /* The scale doubles after this many updates in a row that were not skipped. Default: 2000. */
    int64_t growth_steps;
    bool off; /* turns loss scaling off */
} yk_loss_scaling_options;

/* Turns loss scaling on or off, in any precision. Without this call, loss scaling is on only if the
 * context's precision is YK_F16. The call fails with YK_ERROR_ARGUMENT if a step is open or an
 * option is out of range. */
YK_API yk_status yk_set_loss_scaling(yk_context *yk, const yk_loss_scaling_options *options);

/* Returns the scale of the next backward pass, or 1 if loss scaling is off. */
YK_API double yk_loss_scale(const yk_context *yk);

/* Returns the same scale as a scalar of the open step, and never waits for a deferred step. Use it
 * to scale the seeds of yk_differentiate_all, and divide the gradients by it. */
YK_API yk_tensor yk_loss_scale_tensor(yk_context *yk);

#endif
