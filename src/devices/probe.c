#include "devices/probe.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

probe probe_matmul(matmul_problem problem, bool first_transposed, bool second_transposed) {
    return (probe){"a matmul", {WORKLOAD_MATMUL, problem, {first_transposed, second_transposed}}};
}

probe probe_convolution(convolution_direction direction, uint32_t batch, uint32_t channels,
                        uint32_t side) {
    window w = {.input = {side, side}, .size = {3, 3}, .padding = {1, 1}};
    convolution_problem problem = {direction, batch, channels, channels, w};
    return (probe){"a convolution", workload_of_convolution(problem)};
}

probe probe_attention(attention_mode mode, uint32_t heads, uint32_t tokens, uint32_t width) {
    attention_problem problem = {
        mode, {1, heads, tokens, tokens}, width, width, .causal = true, .scale = 0.5F};
    return (probe){attention_is_backward(mode) ? "attention's gradient" : "attention",
                   {WORKLOAD_ATTENTION, .attention = problem}};
}

static size_t result_elements(const probe *p) {
    return workload_elements(&p->work, WORKLOAD_RESULT);
}

static size_t stored_elements(const probe *p) {
    return result_elements(p) + workload_elements(&p->work, WORKLOAD_BY_PRODUCT);
}

static yk_status build(const probing *p, const workload *w, const kernel_target *target, int result,
                       sequence *j, yk_failure *failure) {
    view operands[] = {workload_view(w, target, WORKLOAD_FIRST, p->probe.type),
                       workload_view(w, target, WORKLOAD_SECOND, p->probe.type)};
    return workload_build(w, p->runner, target, operands, result, j, failure);
}

yk_status probing_build(const probing *p, const kernel_target *target, sequence *j,
                        yk_failure *failure) {
    return build(p, &p->probe.work, target, WORKLOAD_RESULT, j, failure);
}

/* Sixteenths from -1 up to 1. */
static yk_status store_random(const probing *p, const kernel_target *target, int tensor,
                              yk_dtype type, yk_failure *failure) {
    const workload *w = &p->probe.work;
    size_t count = workload_elements(w, tensor);
    float *values = malloc(count * sizeof *values);
    if (!values) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)(random_bits((uint64_t)tensor, i) % 32) / 16 - 1;
    }
    view laid = workload_view(w, target, tensor, type);
    yk_status status = workload_store(w, p->runner, &laid, values, failure);
    free(values);
    return status;
}

static yk_status store_pair(const probing *p, const kernel_target *target, yk_failure *failure) {
    TRY(store_random(p, target, WORKLOAD_FIRST, p->probe.type, failure));
    return store_random(p, target, WORKLOAD_SECOND, p->probe.type, failure);
}

static yk_status run_once(const probing *p, const workload *w, const kernel_target *target,
                          int result, yk_failure *failure) {
    sequence j = {0};
    double seconds;
    yk_status status = build(p, w, target, result, &j, failure);
    if (status == YK_OK) {
        status = sequence_run(&j, p->runner, 1, &seconds, failure);
    }
    sequence_free(&j);
    return status;
}

/* Attention's gradients get true statistics. The deltas stay random: two variants must agree on
 * any. */
static yk_status store_operands(const probing *p, const kernel_target *plain, yk_failure *failure) {
    TRY(store_pair(p, plain, failure));
    workload statistics = p->probe.work;
    if (statistics.kind != WORKLOAD_ATTENTION ||
        !attention_is_backward(statistics.attention.mode)) {
        return YK_OK;
    }
    TRY(store_random(p, plain, WORKLOAD_SAVED, YK_F32, failure));
    statistics.attention.mode = ATTENTION_STATISTICS;
    return run_once(p, &statistics, plain, WORKLOAD_SAVED, failure);
}

/* The plain kernels convolve planes, and the variants may want the same tensors channels-last. */
static yk_status reorder_for(probing *p, const kernel_target *target, yk_failure *failure) {
    extents e = workload_extents(&p->probe.work, WORKLOAD_RESULT);
    size_t count = extents_elements(&e);
    view laid = workload_view(&p->probe.work, target, WORKLOAD_RESULT, YK_F32);
    memcpy(p->found, p->expected, count * sizeof *p->found);
    for (size_t i = 0; i < count; i++) {
        p->expected[extents_address(&e, &laid, i)] = p->found[i];
    }
    return store_pair(p, target, failure);
}

static yk_status clear_results(const probing *p, yk_failure *failure) {
    return workload_clear(&p->probe.work, p->runner, p->most_parts, WORKLOAD_RESULT, failure);
}

static yk_status fetch_results(const probing *p, float *results, yk_failure *failure) {
    size_t count = result_elements(&p->probe);
    size_t beside = stored_elements(&p->probe) - count;
    TRY(runner_fetch(p->runner, WORKLOAD_RESULT, results, count * sizeof *results, failure));
    if (beside == 0) {
        return YK_OK;
    }
    float *by_product = results + count;
    TRY(runner_fetch(p->runner, WORKLOAD_BY_PRODUCT, by_product, beside * sizeof *results,
                     failure));
    /* Variants may choose different peaks, and must agree only on the log-sum-exp. */
    for (size_t i = 0; p->probe.work.attention.mode == ATTENTION_ONLINE && i < beside; i += 2) {
        by_product[i] = by_product[i + 1] = by_product[i] - logf(by_product[i + 1]);
    }
    return YK_OK;
}

yk_status probing_begin(probing *p, runner *r, probe what, const kernel_target *targets,
                        size_t count, yk_failure *failure) {
    kernel_target plain = runner_target(r, &(kernel_style){KERNEL_PLAIN});
    size_t bytes = stored_elements(&what) * sizeof(float);
    *p = (probing){what, r, workload_parts(&what.work, &plain), malloc(bytes), malloc(bytes)};
    if (!p->expected || !p->found) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        p->most_parts = MAX(p->most_parts, workload_parts(&what.work, &targets[i]));
    }
    TRY(store_operands(p, &plain, failure));
    TRY(clear_results(p, failure));
    TRY(run_once(p, &what.work, &plain, WORKLOAD_RESULT, failure));
    TRY(fetch_results(p, p->expected, failure));
    return what.work.kind == WORKLOAD_CONVOLUTION ? reorder_for(p, targets, failure) : YK_OK;
}

void probing_end(probing *p) {
    free(p->expected);
    free(p->found);
}

/* As a part of the largest result. The products' sums are exact in f32, and would be off by 1e-3
 * in 16 bits. Attention with matrices rounds its weights to the operands' type. */
static float tolerance_of(const probe *p) {
    if (p->work.kind != WORKLOAD_ATTENTION) {
        return 1e-5F;
    }
    return p->type == YK_BF16 ? 1.6e-2F : p->type == YK_F16 ? 2e-3F : 1e-4F;
}

/* Whether the elements from `first` up to `end` are as expected. */
static bool compare(const probing *p, size_t first, size_t end, phrase *fault) {
    float largest = 0;
    for (size_t i = first; i < end; i++) {
        largest = fmaxf(largest, fabsf(p->expected[i]));
    }
    for (size_t i = first; i < end; i++) {
        if (!(fabsf(p->found[i] - p->expected[i]) <= tolerance_of(&p->probe) * largest)) {
            *fault = phrase_format("element %zu of %s is %g, but %g with the plain kernels", i,
                                   p->probe.name, (double)p->found[i], (double)p->expected[i]);
            return false;
        }
    }
    return true;
}

yk_status probing_check(probing *p, const sequence *j, phrase *fault, yk_failure *failure) {
    TRY(clear_results(p, failure));
    double seconds;
    TRY(sequence_run(j, p->runner, 1, &seconds, failure));
    TRY(fetch_results(p, p->found, failure));
    size_t count = result_elements(&p->probe);
    if (compare(p, 0, count, fault)) {
        compare(p, count, stored_elements(&p->probe), fault);
    }
    return YK_OK;
}
