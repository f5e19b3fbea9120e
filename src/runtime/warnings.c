#include "runtime/warnings.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "plan/spread.h"
#include "runtime/captions.h"
#include "runtime/context.h"

#include <stdlib.h>

#define MANY_EVICTIONS 8 /* in 32 look-ups */

/* Repeated work is heavy if it is this part of all work, and this many multiply-adds. */
#define HEAVY_PART 0.1
#define HEAVY_WORK 1e7

void warnings_note_look_up(yk_context *yk, bool evicted) {
    warnings *a = &yk->warnings;
    a->recent_evictions = a->recent_evictions << 1 | evicted;
    if (!a->told_of_misses && __builtin_popcount(a->recent_evictions) >= MANY_EVICTIONS) {
        a->told_of_misses = true;
        context_notice(yk,
                       "steps keep missing the cache of %d plans, so time goes to planning; pad "
                       "the inputs to a few shapes, and keep the ops the same from step to step",
                       CACHED_PLANS);
    }
}

static double total_work(const plan *p, const spread *s) {
    double total = 0;
    for (int d = 0; d < p->device_count; d++) {
        total += s->work[d];
    }
    return total;
}

/* Passes over elements do not count: to repeat one costs less than to send its result. */
static double repeated_work(const plan *p, const program *source, const spread *all, int id) {
    const spread *s = &all[id];
    const node *n = &source->nodes.items[s->anchor < 0 ? id : s->anchor];
    double most = 0;
    for (int d = 0; d < p->device_count; d++) {
        most = MAX(most, s->work[d]);
    }
    return s->kind == SPREAD_REPLICATED && n->op->kind == OP_KERNEL ? total_work(p, s) - most : 0;
}

static void tell_of_repeated_work(yk_context *yk, int id, int anchor, double part) {
    const char *scope = caption_scope(yk, id, anchor);
    context_notice(yk,
                   "%.0f%% of the step's work is repeated on several devices instead of being "
                   "split, most of all %s %s%s%s%s, which has no batch axis; make its rows the "
                   "first axis of an input, or compute it once and keep it",
                   100 * part, caption_op(yk, id, anchor).text,
                   shape_phrase(node_shape(&yk->executor.program.nodes.items[id])).text,
                   *scope ? " in \"" : "", scope, *scope ? "\"" : "");
}

void warnings_note_plan(yk_context *yk, const plan *p) {
    if (yk->warnings.told_of_repeated_work || !yk->on_notice || p->device_count == 1) {
        return;
    }
    const program *source = &yk->executor.program;
    spread *all = spread_of_nodes(p, source);
    double total = 0;
    double repeated = 0;
    int worst = 0;
    for (int id = 0; all && id < source->nodes.count; id++) {
        double own = repeated_work(p, source, all, id);
        total += total_work(p, &all[id]);
        repeated += own;
        worst = own > repeated_work(p, source, all, worst) ? id : worst;
    }
    if (all && repeated >= HEAVY_WORK && repeated >= HEAVY_PART * total) {
        yk->warnings.told_of_repeated_work = true;
        tell_of_repeated_work(yk, worst, all[worst].anchor, repeated / total);
    }
    free(all);
}
