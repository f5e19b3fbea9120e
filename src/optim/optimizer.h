/* The inside of an optimizer. */
#ifndef YOKE_OPTIM_OPTIMIZER_H
#define YOKE_OPTIM_OPTIMIZER_H

#include "runtime/parts.h"
#include "runtime/training.h"

/* The numbers that a group may replace. */
typedef enum setting {
    SETTING_LEARNING_RATE,
    SETTING_MOMENTUM,
    SETTING_WEIGHT_DECAY,
    SETTING_BETA1,
    SETTING_BETA2,
    SETTING_EPSILON,
    SETTING_COUNT,
} setting;

typedef struct settings {
    double values[SETTING_COUNT];
} settings;

typedef struct group {
    settings given; /* as in yk_optimizer_group_options */
    struct group *next;
    char filter[];
} group;

struct yk_optimizer {
    yk_context *context;
    phrase name; /* "adamw 2": its kind, and its place among the context's */
    yk_optimizer_options options;
    settings base;     /* outside the groups, with the defaults filled in */
    double first_rate; /* as it was created */
    bool rate_was_set;
    group *groups; /* the oldest first */
    update_tally tally;
    bool filters_checked;
    bool idleness_reported;
    bool takes_offers;  /* during a call of yk_update_parameters */
    uint32_t norm_step; /* in which it made an update, whose gradients have this norm */
    int norm;
    char filter[];
};

/* "sgd", "adam" or "adamw"; NULL for a number that is no kind. */
const char *optimizer_kind_name(uint64_t kind);

/* Whether its filter picks the parameter, and that is neither a buffer nor frozen. */
bool optimizer_covers(const yk_optimizer *optimizer, const parameter *p);

/* Whether an update would now change the parameter, and the gradient that it would consume. */
bool optimizer_would_update(const yk_optimizer *optimizer, const parameter *p);
int optimizer_gradient(const yk_optimizer *optimizer, parameter *p);

/* The numbers for a parameter, before the schedule. *last_group is the filter of the last group
 * that picks it, or NULL. */
settings optimizer_settings(const yk_optimizer *optimizer, const parameter *p,
                            const char **last_group);

/* The learning rate of these settings after so many updates. */
double optimizer_scheduled_rate(const yk_optimizer *optimizer, const settings *s, int64_t updates);

/* The rate outside the groups in the last step that made or skipped an update, if no rate has been
 * set since. Unlike yk_optimizer_learning_rate, it never waits for a deferred step. */
double optimizer_last_rate(const yk_optimizer *optimizer);

/* schedule.c: what multiplies the learning rate after `updates` updates. */
double schedule_factor(const yk_optimizer_options *options, int64_t updates);
yk_status schedule_check(const char *call, const yk_optimizer_options *options,
                         yk_failure *failure);

typedef struct gradient_norm {
    int squares; /* their sum, before its root is taken */
    int root;
} gradient_norm;

/* norm.c: the joint L2 norm of the gradients that an update would consume now. */
gradient_norm optimizer_build_norm(const yk_optimizer *optimizer);

#endif
