/* Learning-rate schedules, as functions of the number of updates alone. */
#include "optim/optimizer.h"

#include "base/numbers.h"
#include "base/options.h"

#include <math.h>

static double decay_factor(const yk_optimizer_options *o) {
    return option_number(o->decay_factor, o->schedule == YK_SCHEDULE_STEP ? 0.1 : 0);
}

double schedule_factor(const yk_optimizer_options *options, int64_t updates) {
    if (updates < options->warmup_updates) {
        return (double)(updates + 1) / (double)options->warmup_updates;
    }
    int64_t decayed = updates - options->warmup_updates;
    double factor = decay_factor(options);
    if (options->schedule == YK_SCHEDULE_COSINE) {
        double progress = MIN((double)decayed / (double)options->decay_updates, 1);
        return factor + (1 - factor) * (1 + cos(M_PI * progress)) / 2;
    }
    if (options->schedule == YK_SCHEDULE_STEP) {
        int64_t drops = decayed / options->decay_updates;
        return pow(factor, (double)drops);
    }
    return 1;
}

yk_status schedule_check(const char *call, const yk_optimizer_options *options,
                         yk_failure *failure) {
    const char *fault = NULL;
    double factor = decay_factor(options);
    if ((unsigned)options->schedule > YK_SCHEDULE_STEP) {
        fault = "the schedule is not a yk_schedule";
    } else if (options->warmup_updates < 0) {
        fault = "warmup_updates must be 0 or more";
    } else if (options->schedule == YK_SCHEDULE_CONSTANT) {
        bool decays = options->decay_updates != 0 || factor != 0;
        fault = decays ? "decay_updates and decay_factor need a cosine or a step schedule" : NULL;
    } else if (options->decay_updates < 1) {
        fault = "a cosine or a step schedule needs decay_updates of 1 or more";
    } else if (!(factor >= 0 && factor <= 1)) {
        fault = "decay_factor must be from 0 to 1";
    }
    return fault ? FAIL(failure, YK_ERROR_ARGUMENT, "%s: %s", call, fault) : YK_OK;
}
