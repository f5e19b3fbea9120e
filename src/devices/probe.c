#include "devices/probe.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_STORAGE, SECOND_STORAGE, STATISTICS_STORAGE, PARTS_STORAGE, RESULT_STORAGE };

probe probe_matmul(matmul_problem problem, bool first_transposed, bool second_transposed) {
    return (probe){"a matmul", PROBE_MATMUL, .matmul = problem,
                   .transposed = {first_transposed, second_transposed}};
}

probe probe_convolution(convolution_direction direction, uint32_t batch, uint32_t channels,
                        uint32_t side) {
    window w = {.input = {side, side},
                .output = {side, side},
                .size = {3, 3},
                .stride = {1, 1},
                .padding = {1, 1},
                .dilation = {1, 1}};
    return (probe){"a convolution", PROBE_CONVOLUTION,
                   .convolution = {direction, batch, channels, channels, w}};
}

probe probe_attention(attention_mode mode, uint32_t heads, uint32_t tokens, uint32_t width) {
    return (probe){
        attention_is_backward(mode) ? "attention's gradient" : "attention", PROBE_ATTENTION,
        .attention = {
            mode, {1, heads, tokens, tokens}, width, width, .causal = true, .scale = 0.5F}};
}

/* The tensors of a probe. Attention's operands are two to a storage: q and v, then k and d. */
typedef struct tensors {
    int rank;
    uint32_t operands[2][4];
    uint32_t result[5]; /* after an axis of parts */
    uint32_t beside[4]; /* attention's by-product, which follows the result in its storage */
} tensors;

static tensors tensors_of(const probe *p) {
    if (p->kind == PROBE_MATMUL) {
        const matmul_problem *m = &p->matmul;
        return (tensors){2, {{m->m, m->k}, {m->k, m->n}}, {1, m->m, m->n}};
    }
    if (p->kind == PROBE_CONVOLUTION) {
        uint32_t n = p->convolution.batch;
        uint32_t c = p->convolution.in_channels;
        uint32_t side = p->convolution.window.input[0];
        return p->convolution.direction == CONVOLUTION_FORWARD
                   ? (tensors){4, {{n, c, side, side}, {c, c, 3, 3}}, {1, n, c, side, side}}
                   : (tensors){4, {{n, c, side, side}, {n, c, side, side}}, {1, c, c, 3, 3}};
    }
    attention_mode mode = p->attention.mode;
    uint32_t h = p->attention.extent[ATTENTION_HEADS];
    uint32_t t = p->attention.extent[ATTENTION_QUERIES];
    uint32_t width = p->attention.key_width;
    uint32_t more = mode == ATTENTION_ONLINE ? 2 : mode == ATTENTION_KEYS_GRADIENT ? width : 0;
    return (tensors){4, {{2, h, t, width}, {2, h, t, width}}, {1, 1, h, t, width}, {1, h, t, more}};
}

static size_t count_elements(const uint32_t *extent, int rank) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        count *= extent[axis];
    }
    return count;
}

static size_t result_elements(const probe *p) {
    tensors t = tensors_of(p);
    return count_elements(t.result + 1, t.rank);
}

static size_t stored_elements(const probe *p) {
    return result_elements(p) + count_elements(tensors_of(p).beside, 4);
}

static uint32_t count_parts(const probe *p, const kernel_target *target) {
    return p->kind == PROBE_MATMUL        ? matmul_parts(target, &p->matmul)
           : p->kind == PROBE_CONVOLUTION ? convolution_parts(target, &p->convolution)
                                          : attention_parts(target, &p->attention);
}

/* The statistics' storage has the deltas after them. */
static bool launch_attention(const probe *p, const kernel_target *target, const fused *result,
                             launch *built) {
    tensors t = tensors_of(p);
    uint32_t heads = t.result[2];
    uint32_t tokens = t.result[3];
    view operands[ATTENTION_OPERANDS] = {
        [ATTENTION_SAVED] =
            view_dense(STATISTICS_STORAGE, YK_F32, 4, (uint32_t[]){1, heads, tokens, 2}),
        [ATTENTION_DELTAS] =
            view_dense(STATISTICS_STORAGE, YK_F32, 4, (uint32_t[]){1, heads, tokens, 1}),
    };
    operands[ATTENTION_DELTAS].offset = 2 * heads * tokens;
    operands[ATTENTION_Q] = operands[ATTENTION_V] =
        view_dense(FIRST_STORAGE, p->type, 4, t.operands[0]);
    operands[ATTENTION_K] = operands[ATTENTION_D] =
        view_dense(SECOND_STORAGE, p->type, 4, t.operands[1]);
    operands[ATTENTION_V].offset = operands[ATTENTION_D].offset = operands[ATTENTION_Q].stride[0];
    view beside = view_dense(RESULT_STORAGE, YK_F32, 4, t.beside);
    beside.offset = (uint32_t)result_elements(p);
    return attention_launch(target, &p->attention, operands, result, t.beside[3] ? &beside : NULL,
                            built);
}

/* A tensor lies as a plan would have it. `tensor` is 0 or 1 for an operand, or 2 for the result. */
static view lay_out(const probe *p, const kernel_target *target, int tensor, int storage) {
    tensors t = tensors_of(p);
    bool is_result = tensor == CONVOLUTION_RESULT;
    axis_order order = {0};
    if (p->kind == PROBE_CONVOLUTION) {
        order = convolution_order(target, &p->convolution, (convolution_tensor)tensor);
        order.padded = false;
    } else if (!is_result && p->transposed[tensor]) {
        order = axis_order_moving_last(2, 0, 1);
    }
    return view_in_order(storage, is_result ? YK_F32 : p->type, t.rank,
                         is_result ? t.result + 1 : t.operands[tensor], &order, &(uint64_t){0});
}

static bool launch_probe(const probe *p, const kernel_target *target, uint32_t parts,
                         launch *built) {
    tensors t = tensors_of(p);
    view operands[] = {lay_out(p, target, 0, FIRST_STORAGE),
                       lay_out(p, target, 1, FIRST_STORAGE + 1)};
    view layer = lay_out(p, target, CONVOLUTION_RESULT, parts > 1 ? PARTS_STORAGE : RESULT_STORAGE);
    view output = view_with_lead(&layer, (uint32_t)result_elements(p));
    t.result[0] = parts;
    fused result;
    fused_plain_store(&result, t.rank + 1, t.result, &output);
    switch (p->kind) {
    case PROBE_MATMUL:
        return matmul_launch(target, &p->matmul, &operands[0], &operands[1], &result, built);
    case PROBE_CONVOLUTION:
        return convolution_launch(target, &p->convolution, &operands[0], &operands[1], &result,
                                  built);
    default:
        return launch_attention(p, target, &result, built);
    }
}

yk_status probing_build(const probing *p, const kernel_target *target, job *j,
                        yk_failure *failure) {
    uint32_t parts = count_parts(&p->probe, target);
    launch built;
    if (!launch_probe(&p->probe, target, parts, &built)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(job_add_launch(j, p->runner, &built, failure));
    uint32_t extent[] = {parts, (uint32_t)result_elements(&p->probe)};
    return parts > 1
               ? job_add_merge(j, p->runner, target, extent, PARTS_STORAGE, RESULT_STORAGE, failure)
               : YK_OK;
}

/* Sixteenths from -1 up to 1. */
static yk_status store_random(runner *r, const view *v, int rank, const uint32_t *extent,
                              yk_failure *failure) {
    int storage = v->storage;
    yk_dtype type = v->type;
    size_t count = count_elements(extent, rank);
    size_t size = dtype_size(type);
    char *elements = malloc(count * size);
    if (!elements) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = dtype_bits((float)(random_bits((uint64_t)storage, i) % 32) / 16 - 1, type);
        memcpy(elements + view_address(v, rank, extent, i) * size, &bits, size);
    }
    yk_status status = runner_store(r, storage, elements, count * size, failure);
    free(elements);
    return status;
}

/* Over the random ones. The deltas stay random: two variants must agree on any. */
static yk_status store_statistics(const probing *p, const kernel_target *plain,
                                  yk_failure *failure) {
    probe what = p->probe;
    what.attention.mode = ATTENTION_STATISTICS;
    tensors t = tensors_of(&what);
    t.result[4] = 2;
    view output = view_dense(STATISTICS_STORAGE, YK_F32, 5, t.result);
    fused result;
    fused_plain_store(&result, 5, t.result, &output);
    launch built;
    if (!launch_attention(&what, plain, &result, &built)) {
        return FAIL_HOST_MEMORY(failure);
    }
    job j = {0};
    double seconds;
    yk_status status = job_add_launch(&j, p->runner, &built, failure);
    if (status == YK_OK) {
        status = job_run(&j, p->runner, 1, &seconds, failure);
    }
    job_free(&j);
    return status;
}

static yk_status store_pair(const probing *p, const kernel_target *target, yk_failure *failure) {
    tensors t = tensors_of(&p->probe);
    for (int i = 0; i < 2; i++) {
        view laid = lay_out(&p->probe, target, i, FIRST_STORAGE + i);
        TRY(store_random(p->runner, &laid, t.rank, t.operands[i], failure));
    }
    return YK_OK;
}

static yk_status store_operands(const probing *p, const kernel_target *plain, yk_failure *failure) {
    TRY(store_pair(p, plain, failure));
    if (p->probe.kind != PROBE_ATTENTION || !attention_is_backward(p->probe.attention.mode)) {
        return YK_OK;
    }
    uint32_t count = 3 * (uint32_t)count_elements(tensors_of(&p->probe).result + 1, 3);
    view statistics = view_dense(STATISTICS_STORAGE, YK_F32, 1, &count);
    TRY(store_random(p->runner, &statistics, 1, &count, failure));
    return store_statistics(p, plain, failure);
}

/* The plain kernels convolve planes, and the variants may want the same tensors channels-last. */
static yk_status reorder_for(probing *p, const kernel_target *target, yk_failure *failure) {
    tensors t = tensors_of(&p->probe);
    size_t count = result_elements(&p->probe);
    view laid = lay_out(&p->probe, target, CONVOLUTION_RESULT, RESULT_STORAGE);
    memcpy(p->found, p->expected, count * sizeof *p->found);
    for (size_t i = 0; i < count; i++) {
        p->expected[view_address(&laid, t.rank, t.result + 1, i)] = p->found[i];
    }
    return store_pair(p, target, failure);
}

/* So that a result which is never written shows. */
static yk_status clear_results(const probing *p, yk_failure *failure) {
    size_t bytes = stored_elements(&p->probe) * sizeof(float);
    TRY(runner_store_nans(p->runner, RESULT_STORAGE, bytes, failure));
    return p->most_parts > 1
               ? runner_store_nans(p->runner, PARTS_STORAGE, p->most_parts * bytes, failure)
               : YK_OK;
}

static yk_status run_and_fetch(const probing *p, const job *j, float *results,
                               yk_failure *failure) {
    double seconds;
    TRY(job_run(j, p->runner, 1, &seconds, failure));
    size_t count = stored_elements(&p->probe);
    TRY(runner_fetch(p->runner, RESULT_STORAGE, results, count * sizeof *results, failure));
    /* Variants may choose different peaks, and must agree only on the log-sum-exp. */
    bool statistics =
        p->probe.kind == PROBE_ATTENTION && p->probe.attention.mode == ATTENTION_ONLINE;
    for (size_t i = result_elements(&p->probe); statistics && i < count; i += 2) {
        results[i] = results[i + 1] = results[i] - logf(results[i + 1]);
    }
    return YK_OK;
}

yk_status probing_begin(probing *p, runner *r, probe what, const kernel_target *targets,
                        size_t count, yk_failure *failure) {
    kernel_target plain = runner_target(r, &(kernel_style){KERNEL_PLAIN});
    size_t bytes = stored_elements(&what) * sizeof(float);
    *p = (probing){what, r, count_parts(&what, &plain), malloc(bytes), malloc(bytes)};
    if (!p->expected || !p->found) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        p->most_parts = MAX(p->most_parts, count_parts(&what, &targets[i]));
    }
    TRY(store_operands(p, &plain, failure));
    TRY(clear_results(p, failure));
    job j = {0};
    yk_status status = probing_build(p, &plain, &j, failure);
    if (status == YK_OK) {
        status = run_and_fetch(p, &j, p->expected, failure);
    }
    job_free(&j);
    return status == YK_OK && what.kind == PROBE_CONVOLUTION ? reorder_for(p, targets, failure)
                                                             : status;
}

void probing_end(probing *p) {
    free(p->expected);
    free(p->found);
}

/* As a part of the largest result. The products' sums are exact in f32, and would be off by 1e-3
 * in 16 bits. Attention with matrices rounds its weights to the operands' type. */
static float tolerance_of(const probe *p) {
    if (p->kind != PROBE_ATTENTION) {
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

yk_status probing_check(probing *p, const job *j, phrase *fault, yk_failure *failure) {
    TRY(clear_results(p, failure));
    TRY(run_and_fetch(p, j, p->found, failure));
    size_t count = result_elements(&p->probe);
    if (compare(p, 0, count, fault)) {
        compare(p, count, stored_elements(&p->probe), fault);
    }
    return YK_OK;
}
