#include "support/imagined.h"

#include "plan/print.h"
#include "runtime/imagining.h"
#include "support/contexts.h"
#include "support/plan_checker.h"
#include "support/programs.h"
#include "support/testing.h"

#include <stdio.h>
#include <string.h>

yk_context *imagine(int devices, uint64_t max_bytes, const yk_placement_options *placement) {
    yk_context *yk = NULL;
    yk_failure failure;
    if (context_imagine(YK_OPTIONS(yk_options, .devices = "rx580"), &yk, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    machine_of_gpus(context_alter_machine(yk), devices, max_bytes);
    assert_ok(yk, yk_set_placement(yk, placement));
    yk_step_begin(yk);
    return yk;
}

plan *plan_training(yk_context *yk, yk_tensor loss) {
    yk_optimizer *adamw = NULL;
    assert_ok(yk, yk_optimizer_create(yk, NULL, &adamw));
    yk_minimize(adamw, loss);
    return plan_updates(yk, loss);
}

static plan *plan_demand(yk_context *yk, demand d) {
    assert_ok(yk, graph_of(yk)->failure.status);
    plan *p = NULL;
    yk_failure failure;
    if (execute_prepare(yk, &d, &failure) != YK_OK ||
        plan_build(context_machine(yk), context_program(yk), &p, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    return p;
}

plan *plan_updates(yk_context *yk, yk_tensor fetched) {
    demand d = step_demand(yk, PROGRAM_STEP);
    d.fetches = &(fetch){fetched.node};
    d.fetch_count = fetched.context != NULL;
    return plan_demand(yk, d);
}

plan *plan_read(yk_context *yk, yk_tensor x) {
    plan *p = plan_demand(yk, (demand){PROGRAM_READ, &(fetch){x.node}, 1});
    assert_true(execute_note_retained(yk, p));
    return p;
}

static bool fill_nothing(void *user, int64_t first, int64_t count, void *rows) {
    (void)user, (void)first, (void)count, (void)rows;
    return true;
}

yk_tensor imagine_batch(yk_context *yk, yk_dtype type, yk_shape shape) {
    return yk_input_rows(yk, type, shape, fill_nothing, NULL);
}

plan *plan_classifier(yk_tensor logits) {
    yk_context *yk = yk_tensor_context(logits);
    yk_tensor labels = imagine_batch(yk, YK_I32, YK_SHAPE(yk_tensor_shape(logits).dims[0]));
    return plan_training(yk, yk_cross_entropy(logits, labels, NULL));
}

int plan_count_kernels(const plan *p, const char *shader) {
    int count = 0;
    for (int i = 0; i < p->devices[0].commands.count; i++) {
        const launch *l = p->devices[0].commands.items[i].launch;
        count += l && strcmp(l->name, shader) == 0;
    }
    return count;
}

void plan_finish(yk_context *yk, plan *p) {
    const char *fault = plan_find_fault(p, context_machine(yk));
    if (fault) {
        text printed = {0};
        print_plan(&printed, p);
        (void)fputs(text_string(&printed), stderr);
        text_free(&printed);
        fail_msg("the plan above has %s", fault);
    }
    plan_destroy(p);
    yk_close(yk);
}

uint64_t plan_scratch_bytes(const plan *p, int device) {
    uint64_t total = 0;
    for (int i = 0; i < p->devices[device].chunks[AREA_SCRATCH].count; i++) {
        total += p->devices[device].chunks[AREA_SCRATCH].items[i];
    }
    return total;
}
