/* The benchmarks of matmul and convolution. A time includes the merging of parts. */
#include "tools/bench/products.h"

#include "base/numbers.h"
#include "base/random.h"
#include "devices/target.h"
#include "os/system.h"

#include <math.h>
#include <stdlib.h>

enum { BASELINE_STORAGE = WORKLOAD_STORAGES };

#define CHECKED_ELEMENTS 128
#define F16_STEPS 16 /* from 0 to 1; their sums are exact however matrix units round */

/* The plain kernel gets as many rows of a matmul as this allows on a CPU driver, where all of them
 * would take seconds. Its rows are independent, so its rate is the same. */
#define CPU_BASELINE_OPERATIONS (1 << 27)

/* One kernel's go at a workload. */
typedef struct entry {
    workload work;
    kernel_target target;
    int result_storage;
    sequence sequence;
} entry;

typedef struct measurement {
    const char *name;
    yk_dtype type;      /* of the operands: YK_F32 or YK_F16 */
    float *operands[2]; /* row-major */
    view views[2];
    entry entries[2]; /* the device's kernel, and perhaps the plain one */
    int entry_count;
    samples seconds[2];
} measurement;

reference_sum bench_product_reference(const workload *w, const float *first, const float *second,
                                      size_t index) {
    return w->kind == WORKLOAD_CONVOLUTION
               ? reference_convolution(&w->convolution, first, second, index)
               : reference_matmul(&w->matmul, first, second, index);
}

static yk_status store_operand(const session *s, measurement *t, int tensor) {
    const entry *e = &t->entries[0];
    size_t count = workload_elements(&e->work, tensor);
    float *values = t->operands[tensor] = bench_random(count, (uint64_t)tensor);
    if (!values) {
        return FAIL_HOST_MEMORY(s->failure);
    }
    for (size_t i = 0; t->type == YK_F16 && i < count; i++) {
        values[i] = roundf(values[i] * F16_STEPS) / F16_STEPS;
    }
    t->views[tensor] = workload_view(&e->work, &e->target, tensor, t->type);
    return workload_store(&e->work, s->runner, &t->views[tensor], values, s->failure);
}

/* Only the first entry can have parts: the plain kernel runs on short sums alone. */
static yk_status prepare(const session *s, const measurement *t, entry *e) {
    uint32_t parts = workload_parts(&e->work, &e->target);
    TRY(workload_clear(&e->work, s->runner, parts, e->result_storage, s->failure));
    return workload_build(&e->work, s->runner, &e->target, t->views, e->result_storage,
                          &e->sequence, s->failure);
}

/* Every element must have been written, and a sample of them must match the reference. */
static yk_status compare(const session *s, const measurement *t, const entry *e,
                         const float *result, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(result[i])) {
            return FAIL(s->failure, YK_ERROR_DEVICE, "%s: element %zu is not finite", t->name, i);
        }
    }
    extents shape = workload_extents(&e->work, WORKLOAD_RESULT);
    view laid = workload_view(&e->work, &e->target, WORKLOAD_RESULT, YK_F32);
    for (uint64_t sample = 0; count > 0 && sample < CHECKED_ELEMENTS; sample++) {
        size_t i = sample == 0 ? count - 1 : random_bits(0, sample) % count;
        reference_sum sum = bench_product_reference(&e->work, t->operands[0], t->operands[1], i);
        double found = result[extents_address(&shape, &laid, i)];
        if (fabs(found - sum.value) > reference_tolerance(sum)) {
            return FAIL(s->failure, YK_ERROR_DEVICE, "%s: element %zu is %.9g, but should be %.9g",
                        t->name, i, found, sum.value);
        }
    }
    return YK_OK;
}

static yk_status check(const session *s, const measurement *t, const entry *e) {
    size_t count = workload_elements(&e->work, WORKLOAD_RESULT);
    float *result = malloc(count * sizeof *result);
    if (!result) {
        return FAIL_HOST_MEMORY(s->failure);
    }
    yk_status status =
        runner_fetch(s->runner, e->result_storage, result, count * sizeof *result, s->failure);
    if (status == YK_OK) {
        status = compare(s, t, e, result, count);
    }
    free(result);
    return status;
}

static yk_status measure(const session *s, measurement *t) {
    contender contenders[2];
    TRY(store_operand(s, t, WORKLOAD_FIRST));
    TRY(store_operand(s, t, WORKLOAD_SECOND));
    for (int i = 0; i < t->entry_count; i++) {
        TRY(prepare(s, t, &t->entries[i]));
        contenders[i] = (contender){session_run_sequence, &t->entries[i].sequence};
    }
    TRY(session_measure(s, contenders, t->entry_count, KERNEL_SAMPLE_SECONDS));
    for (int i = 0; i < t->entry_count; i++) {
        TRY(check(s, t, &t->entries[i]));
        t->seconds[i] = contenders[i].seconds;
    }
    return YK_OK;
}

static yk_status measure_and_free(const session *s, measurement *t) {
    yk_status status = measure(s, t);
    for (int i = 0; i < 2; i++) {
        sequence_free(&t->entries[i].sequence);
        free(t->operands[i]);
    }
    return status;
}

yk_status bench_time_product(const session *s, const char *name, const workload *work,
                             samples *seconds) {
    measurement t = {name, .entries = {{*work, s->target, WORKLOAD_RESULT}}, .entry_count = 1};
    TRY(measure_and_free(s, &t));
    *seconds = t.seconds[0];
    return YK_OK;
}

static entry baseline_of(const session *s, workload work) {
    double share = CPU_BASELINE_OPERATIONS / workload_operations(&work);
    if (hal_device_info(s->runner->device)->type == YK_DEVICE_CPU && share < 1) {
        work.matmul.m = (uint32_t)ceil(work.matmul.m * share);
    }
    return (entry){work, runner_target(s->runner, &(kernel_style){KERNEL_PLAIN}), BASELINE_STORAGE};
}

/* As a context of that precision has it. */
static kernel_target target_for(const session *s, yk_dtype type) {
    kernel_target target = s->target;
    if (!s->options->kernels && !system_variable("YOKE_KERNELS")) {
        target.matrix = device_matrix_unit(hal_device_info(s->runner->device), type);
    }
    return target;
}

static yk_status run_product(const session *s, const char *name, workload work, yk_dtype type,
                             bool with_baseline) {
    measurement t = {name, type, .entries = {{work, target_for(s, type), WORKLOAD_RESULT}},
                     .entry_count = 1};
    if (with_baseline) {
        t.entries[t.entry_count++] = baseline_of(s, work);
    }
    TRY(measure_and_free(s, &t));
    samples rates[2];
    for (int i = 0; i < t.entry_count; i++) {
        rates[i] = samples_rate(workload_operations(&t.entries[i].work) / 1e9, &t.seconds[i]);
        session_report(s, name, i ? "/plain" : "", "GFLOP/s", rates[i]);
    }
    if (with_baseline) {
        session_report(s, name, "/speedup", "x", samples_ratio(&rates[0], &rates[1]));
    }
    return YK_OK;
}

yk_status bench_gemm(const session *s) {
    /* A linear layer's forward pass and its weight gradient are the two transposed forms. */
    static const struct {
        const char *name;
        bool transposed[2];
        yk_dtype type;
    } forms[] = {{"f32", {false, false}},
                 {"f32-nt", {false, true}},
                 {"f32-tn", {true, false}},
                 {"f16", {false, false}, YK_F16}};
    static const struct {
        matmul_problem size;
        bool large;
    } sizes[] = {
        {{128, 500, 784}},          {{512, 512, 512}},          {{1024, 1024, 1024}},
        {{2048, 2048, 2048}, true}, {{4096, 4096, 4096}, true},
    };
    for (size_t i = 0; i < COUNT_OF(forms) * COUNT_OF(sizes); i++) {
        const bool *transposed = forms[i / COUNT_OF(sizes)].transposed;
        matmul_problem size = sizes[i % COUNT_OF(sizes)].size;
        bool large = sizes[i % COUNT_OF(sizes)].large;
        phrase name = phrase_format("gemm/%s/%ux%ux%u", forms[i / COUNT_OF(sizes)].name, size.m,
                                    size.n, size.k);
        if (session_wants(s, name.text, large)) {
            workload work = {.matmul = size, .transposed = {transposed[0], transposed[1]}};
            yk_dtype type = forms[i / COUNT_OF(sizes)].type;
            TRY(run_product(s, name.text, work, type, !large && type == YK_F32));
        }
    }
    return YK_OK;
}

yk_status bench_conv(const session *s) {
    static const char *const directions[] = {
        [CONVOLUTION_FORWARD] = "forward",
        [CONVOLUTION_INPUT_GRADIENT] = "input",
        [CONVOLUTION_WEIGHT_GRADIENT] = "weight",
    };
    /* The two of yk_cnn, then some of a ResNet's. */
    static const struct {
        uint32_t batch, in, side, out, size, stride;
        bool large;
    } layers[] = {
        {128, 1, 28, 16, 3, 1},        {128, 16, 14, 32, 3, 1},
        {4, 128, 28, 128, 3, 1},       {64, 64, 56, 64, 3, 1, true},
        {64, 64, 56, 128, 3, 2, true}, {64, 1024, 14, 256, 1, 1, true},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        uint32_t side = layers[i].side;
        uint32_t size = layers[i].size;
        uint32_t stride = layers[i].stride;
        convolution_problem problem = {
            .batch = layers[i].batch,
            .in_channels = layers[i].in,
            .out_channels = layers[i].out,
            .window = {{side, side}, .size = {size, size}, {stride, stride}, {size / 2, size / 2}},
        };
        for (size_t d = 0; d < COUNT_OF(directions); d++) {
            phrase name =
                phrase_format("conv/%s/%ux%ux%ux%u-o%uk%us%u", directions[d], problem.batch,
                              problem.in_channels, side, side, problem.out_channels, size, stride);
            problem.direction = (convolution_direction)d;
            if (session_wants(s, name.text, layers[i].large)) {
                TRY(run_product(s, name.text, workload_of_convolution(problem), YK_F32, false));
            }
        }
    }
    return YK_OK;
}
