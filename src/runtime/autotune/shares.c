#include "runtime/autotune/shares.h"

#include "base/numbers.h"
#include "runtime/autotune/dry_run.h"
#include "runtime/context.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define FIRST_WATCHED_STEP 3 /* drivers compile in the earlier ones */
#define LAST_WATCHED_STEP 13
#define UNEVEN 0.8

/* As a JSON array, which reads numbers alike in every locale. */
static bool parse(const char *given, int count, double *weights) {
    text array = {0};
    text_add(&array, "[%s]", given);
    json_t *numbers = json_loads(text_string(&array), JSON_DECODE_INT_AS_REAL, NULL);
    text_free(&array);
    bool valid = json_array_size(numbers) == (size_t)count;
    double total = 0;
    for (int d = 0; valid && d < count; d++) {
        const json_t *number = json_array_get(numbers, (size_t)d);
        weights[d] = json_number_value(number);
        valid = json_is_number(number) && weights[d] >= 0;
        total += weights[d];
    }
    json_decref(numbers);
    return valid && total > 0 && isfinite(total);
}

static yk_status set_shares(yk_context *yk, const double *weights, double total,
                            yk_failure *failure) {
    for (int d = 0; d < yk->machine.device_count; d++) {
        yk->machine.devices[d].share = yk->machine.devices[d].data_share = weights[d] / total;
    }
    execute_forget_plans(yk);
    placement_unsettle(yk);
    yk->placement.unmoved = true;
    return manager_free_areas(yk->manager, failure);
}

static yk_status apply(yk_context *yk, const double *weights, yk_failure *failure) {
    double total = 0;
    for (int d = 0; d < yk->machine.device_count; d++) {
        total += weights[d];
    }
    return set_shares(yk, weights, total, failure);
}

/* Dividing by their rounded total could change a bit, and with it an owner. */
yk_status shares_restore(yk_context *yk, const double *shares, yk_failure *failure) {
    TRY(set_shares(yk, shares, 1, failure));
    yk->shares.settled = true;
    return YK_OK;
}

yk_status shares_read(yk_context *yk, const char *given, yk_failure *failure) {
    int count = yk->machine.device_count;
    yk->shares.automatic = given && strcmp(given, "auto") == 0;
    yk->shares.settled = !yk->shares.automatic || count == 1;
    if (!given || yk->shares.automatic) {
        return YK_OK;
    }
    double weights[YK_MAX_DEVICES] = {0};
    if (!parse(given, count, weights)) {
        return FAIL(
            failure, YK_ERROR_ARGUMENT,
            "the shares \"%.80s\" must be \"auto\", or %d number%s with commas between: one "
            "for each device, none negative and not all zero",
            given, count, count > 1 ? "s" : "");
    }
    return apply(yk, weights, failure);
}

typedef struct dry_step {
    yk_context *context;
    const demand *demand;
    yk_failure *failure;
} dry_step;

static yk_status time_shares(void *user, step_timing *t) {
    dry_step *r = user;
    yk_context *yk = r->context;
    double weights[YK_MAX_DEVICES] = {0};
    for (int d = 0; d < yk->machine.device_count; d++) {
        weights[d] = (double)t->rows[d];
    }
    TRY(apply(yk, weights, r->failure));
    return dry_run_time(yk, r->demand, t, r->failure);
}

uint64_t shares_hash_devices(const yk_context *yk) {
    text description = {0};
    dry_run_describe_devices(yk, &description);
    uint64_t hash = XXH64(text_string(&description), description.length, 0);
    text_free(&description);
    return hash;
}

/* 0 if it has none. */
static int64_t batch_of(const program *p) {
    for (int i = 0; i < p->nodes.count; i++) {
        if (p->nodes.items[i].batch_axis >= 0) {
            return p->nodes.items[i].batch_rows;
        }
    }
    return 0;
}

static yk_status measure(yk_context *yk, const demand *d, int64_t batch, text *shares,
                         yk_failure *failure) {
    dry_step r = {yk, d, failure};
    step_timing best;
    TRY(balance_search(yk->machine.device_count, batch, time_shares, &r, &best));
    for (int i = 0; i < yk->machine.device_count; i++) {
        text_add(shares, "%s%" PRId64, i ? "," : "", best.rows[i]);
    }
    return YK_OK;
}

static yk_status choose(yk_context *yk, const demand *d, int64_t batch, disk_cache_key key,
                        text *shares, yk_failure *failure) {
    const char *origin = "as measured before";
    double weights[YK_MAX_DEVICES] = {0};
    TRY(dry_run_recall(yk, key, shares, failure));
    if (!parse(text_string(shares), yk->machine.device_count, weights)) {
        text_free(shares);
        TRY(measure(yk, d, batch, shares, failure));
        origin = disk_cache_store(key, text_string(shares), shares->length)
                     ? "measured now, and kept for later runs"
                     : "measured now; the profile cannot be written, so give these shares to "
                       "repeat the run";
    }
    if (!parse(text_string(shares), yk->machine.device_count, weights)) {
        return FAIL_HOST_MEMORY(failure);
    }
    context_notice(yk, "the devices' shares are %s (%s)", text_string(shares), origin);
    return apply(yk, weights, failure);
}

yk_status shares_settle(yk_context *yk, const demand *d, yk_failure *failure) {
    if (yk->shares.settled) {
        return YK_OK;
    }
    if (!extract_program(yk, d)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(fitting_anticipate(yk, d, failure));
    int64_t batch = batch_of(&yk->executor.program);
    disk_cache_key key = dry_run_key(yk, "shares");
    text shares = {0};
    yk_status status = batch > 0 ? choose(yk, d, batch, key, &shares, failure) : YK_OK;
    text_free(&shares);
    yk->shares.settled = status == YK_OK;
    return status;
}

bool shares_are_automatic(const yk_context *yk) {
    return yk->shares.automatic;
}

void shares_watch(yk_context *yk) {
    share_state *s = &yk->shares;
    if (s->automatic || s->steps_watched >= LAST_WATCHED_STEP) {
        return;
    }
    int step = ++s->steps_watched;
    if ((step != FIRST_WATCHED_STEP && step != LAST_WATCHED_STEP) ||
        manager_wait(yk->manager, NULL) != YK_OK) {
        return;
    }
    double least = INFINITY;
    double most = 0;
    for (int d = 0; d < yk->machine.device_count; d++) {
        double busy = manager_usage(yk->manager, d).busy_seconds - s->busy_before[d];
        s->busy_before[d] = busy;
        if (yk->machine.devices[d].share > 0 && busy > 0) {
            least = MIN(least, busy);
            most = MAX(most, busy);
        }
    }
    if (step == LAST_WATCHED_STEP && least <= UNEVEN * most) {
        context_notice(yk,
                       "one device is busy only %.0f%% as long as another; the shares \"auto\" "
                       "(--shares auto) would divide the batch by their speeds",
                       100 * least / most);
    }
}
