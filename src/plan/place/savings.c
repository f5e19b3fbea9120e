#include "plan/place/savings.h"

#include "base/numbers.h"

#include <math.h>
#include <yoke/placement.h>

/* A desktop, and the driver itself, leave a run less than a device's capacity. */
#define COMFORTABLE_LOAD 0.9

static bool fits(const savings_choice *c) {
    return c->footprint.load <= 1;
}

static bool is_comfortable(const savings_choice *c) {
    return c->footprint.load <= COMFORTABLE_LOAD;
}

/* A further saving costs time, so it must gain something. */
static void keep_smaller(savings_choice *best, const savings_choice *other) {
    bool better = other->footprint.load < 0.99 * best->footprint.load || is_comfortable(other) ||
                  (fits(other) && !fits(best));
    *best = better ? *other : *best;
}

static yk_status measure(const savings_problem *p, savings candidate, savings_choice *result) {
    result->savings = candidate;
    return p->measure(p->user, &candidate, &result->footprint);
}

/* Doubles the micro-batches. Each doubling gains about half as much as the one before, so this
 * stops early if they cannot reach the goal. The first is no guide, since it adds the sums of the
 * gradients. */
static yk_status cut_further(const savings_problem *p, savings_choice latest,
                             savings_choice *best) {
    int workers = latest.savings.arrangement == ARRANGEMENT_PIPELINE ? 1 : p->workers;
    int most = (int)MIN(DIVIDE_UP(p->samples, workers), YK_MAX_MICRO_BATCHES);
    bool promising = true;
    while (promising && !is_comfortable(best) && latest.footprint.micro_batches < most) {
        footprint before = latest.footprint;
        savings next = latest.savings;
        next.micro_batches = MIN(2 * before.micro_batches, most);
        TRY(measure(p, next, &latest));
        keep_smaller(best, &latest);
        double load = latest.footprint.load;
        promising = latest.footprint.micro_batches > before.micro_batches &&
                    (before.micro_batches == 1 || isinf(before.load) ||
                     load - 2 * (before.load - load) <= (fits(best) ? COMFORTABLE_LOAD : 1));
    }
    return YK_OK;
}

/* Improves on `best` without moving the weights. Micro-batches come first: they add no work. */
static yk_status save_activations(const savings_problem *p, savings_choice *best) {
    if (is_comfortable(best) || best->footprint.stored_load > 1) {
        return YK_OK;
    }
    savings_choice first = *best;
    TRY(cut_further(p, first, best));
    if (is_comfortable(best) || !p->may_recompute) {
        return YK_OK;
    }
    first.savings.recomputes = true;
    TRY(measure(p, first.savings, &first));
    keep_smaller(best, &first);
    return cut_further(p, first, best);
}

/* Split frozen weights send activations in every layer, so they are the last resort. */
static bool is_worth_trying(arrangement a, const savings_choice *best) {
    return a == ARRANGEMENT_PIPELINE ? !is_comfortable(best) || best->footprint.splits_for_memory
                                     : !fits(best);
}

yk_status savings_search(const savings_problem *problem, savings_choice *choice) {
    TRY(measure(problem, problem->start, choice));
    if (problem->wants_margin ? is_comfortable(choice) : fits(choice)) {
        return YK_OK;
    }
    TRY(save_activations(problem, choice));
    for (savings next = problem->start; ++next.arrangement < ARRANGEMENT_COUNT;) {
        if (!problem->may_arrange[next.arrangement] || !is_worth_trying(next.arrangement, choice)) {
            continue;
        }
        savings_choice other;
        TRY(measure(problem, next, &other));
        TRY(save_activations(problem, &other));
        if (!is_comfortable(choice)) {
            keep_smaller(choice, &other);
        } else if (is_comfortable(&other) &&
                   other.footprint.sent_bytes < choice->footprint.sent_bytes) {
            *choice = other;
        }
    }
    return YK_OK;
}
