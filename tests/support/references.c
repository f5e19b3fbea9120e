#include "support/references.h"

#include "support/contexts.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/safetensors.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKETCH_KEY = 0x5EED };

float noise(uint32_t key, size_t position) {
    uint32_t bits = (uint32_t)position + key * 0x9E3779B9U;
    bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return (float)((bits ^ bits >> 16) >> 8) * 0x1p-23F - 1;
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    assert_non_null(memory);
    return memory;
}

float *draw_noise(uint32_t key, float center, float spread, size_t count) {
    float *values = allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = center + spread * noise(key, i);
    }
    return values;
}

/* Returns the number of elements. */
static size_t read_entry(const safetensors_file *file, const char *name, yk_dtype type,
                         void *values, size_t capacity) {
    const safetensors_entry *entry = safetensors_find(file, name);
    assert_non_null(entry);
    size_t count = (size_t)shape_elements(entry->shape);
    assert_true(count <= capacity);
    assert_int_equal(safetensors_read(file, entry, 0, count, type, values, NULL), YK_OK);
    return count;
}

/* Appends the extents that an entry lists. */
static yk_shape read_shape(const safetensors_file *file, const char *name, yk_shape shape) {
    int32_t extents[YK_MAX_RANK - 1];
    size_t count = read_entry(file, name, YK_I32, extents, COUNT_OF(extents));
    for (size_t i = 0; i < count; i++) {
        shape.dims[shape.rank++] = extents[i];
    }
    return shape;
}

static size_t size_of(const reference_tensor *tensor) {
    return (size_t)shape_elements(tensor->shape);
}

static size_t logit_count(const reference_case *problem) {
    return (size_t)(problem->batches[0] * problem->model.classes);
}

static void read_settings(const safetensors_file *file, reference_case *problem) {
    int32_t sizes[2];
    float sgd[3];
    read_entry(file, "sizes", YK_I32, sizes, COUNT_OF(sizes));
    read_entry(file, "sgd", YK_F32, sgd, COUNT_OF(sgd));
    problem->model = *YK_OPTIONS(yk_model_options, .classes = sizes[0], .hidden = sizes[1]);
    problem->sgd = *YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = sgd[0],
                               .momentum = sgd[1], .weight_decay = sgd[2]);
    read_entry(file, "batches", YK_I32, problem->batches, REFERENCE_STEPS);
}

static int64_t samples_before(const reference_case *problem, int batch) {
    int64_t samples = 0;
    for (int i = 0; i < batch; i++) {
        samples += problem->batches[i];
    }
    return samples;
}

static void read_samples(const safetensors_file *file, reference_case *problem) {
    int64_t samples = samples_before(problem, REFERENCE_STEPS);
    int32_t key = 0;
    read_entry(file, "inputs_key", YK_I32, &key, 1);
    problem->shape = read_shape(file, "sample_shape", YK_SHAPE(samples));
    problem->inputs = draw_noise((uint32_t)key, 0, 1, (size_t)shape_elements(problem->shape));
    problem->labels = allocate((size_t)samples, sizeof *problem->labels);
    read_entry(file, "labels", YK_I32, problem->labels, (size_t)samples);
}

static void read_tensor(const safetensors_file *file, const char *name, reference_tensor *tensor) {
    snprintf(tensor->name, sizeof tensor->name, "%s", name);
    tensor->type = strstr(name, "num_batches_tracked") ? YK_I32 : YK_F32;
    tensor->shape = read_shape(file, phrase_format("shape/%s", name).text, YK_SCALAR_SHAPE);
    float rule[3];
    read_entry(file, phrase_format("start/%s", name).text, YK_F32, rule, COUNT_OF(rule));
    tensor->start = draw_noise((uint32_t)rule[0], rule[1], rule[2], size_of(tensor));
    read_entry(file, phrase_format("change/%s", name).text, YK_F32, tensor->change,
               REFERENCE_SKETCH_SIZE);
}

void reference_open(const char *name, safetensors_file *file) {
    const char *folder = getenv("YOKE_TEST_DATA");
    text path = {0};
    text_add(&path, "%s/%s.safetensors", folder ? folder : "tests/data", name);
    yk_failure failure;
    if (safetensors_open(text_string(&path), file, &failure) != YK_OK) {
        fail_msg("%s", failure.message);
    }
    text_free(&path);
}

reference_case *reference_case_load(const char *name) {
    safetensors_file file;
    reference_open(name, &file);
    reference_case *problem = allocate(1, sizeof *problem);
    read_settings(&file, problem);
    read_samples(&file, problem);
    for (size_t i = 0; i < file.count; i++) {
        if (strncmp(file.entries[i].name, "start/", 6) == 0) {
            assert_true(problem->tensor_count < REFERENCE_MAX_TENSORS);
            read_tensor(&file, file.entries[i].name + 6,
                        &problem->tensors[problem->tensor_count++]);
        }
    }
    read_entry(&file, "losses", YK_F32, problem->losses, REFERENCE_STEPS);
    problem->logits = allocate(logit_count(problem), sizeof *problem->logits);
    read_entry(&file, "logits", YK_F32, problem->logits, logit_count(problem));
    safetensors_close(&file);
    return problem;
}

void reference_case_free(reference_case *problem) {
    for (size_t i = 0; i < problem->tensor_count; i++) {
        free(problem->tensors[i].start);
    }
    free(problem->inputs);
    free(problem->labels);
    free(problem->logits);
    free(problem);
}

void reference_case_start(const reference_case *problem, yk_context *yk) {
    for (size_t i = 0; i < problem->tensor_count; i++) {
        const reference_tensor *tensor = &problem->tensors[i];
        int32_t counter = (int32_t)tensor->start[0];
        const void *data = tensor->type == YK_I32 ? (const void *)&counter : tensor->start;
        assert_ok(yk, yk_parameter_write(yk, tensor->name, data, tensor->type, tensor->shape));
    }
}

static yk_tensor logits_of(const reference_case *problem, yk_context *yk, int batch) {
    yk_shape shape = problem->shape;
    shape.dims[0] = problem->batches[batch];
    int64_t first = samples_before(problem, batch) * shape_span(shape, 1, shape.rank);
    yk_tensor x = yk_input(yk, problem->inputs + first, YK_F32, shape);
    return problem->model.hidden ? yk_mlp(x, &problem->model) : yk_cnn(x, &problem->model);
}

float reference_case_step(const reference_case *problem, yk_context *yk, yk_optimizer *optimizer,
                          int step) {
    int batch = step % REFERENCE_STEPS;
    float value = NAN;
    yk_step_begin(yk);
    yk_tensor labels = yk_input(yk, problem->labels + samples_before(problem, batch), YK_I32,
                                YK_SHAPE(problem->batches[batch]));
    yk_tensor loss = yk_cross_entropy(logits_of(problem, yk, batch), labels, NULL);
    yk_minimize(optimizer, loss);
    yk_fetch(loss, &value, sizeof value);
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_replicas_check(yk));
    return value;
}

static float *evaluate(const reference_case *problem, yk_context *yk) {
    float *logits = allocate(logit_count(problem), sizeof *logits);
    yk_set_training(yk, false);
    yk_step_begin(yk);
    yk_fetch(logits_of(problem, yk, 0), logits, logit_count(problem) * sizeof *logits);
    assert_ok(yk, yk_step_end(yk));
    return logits;
}

static float *read_value(yk_context *yk, const reference_tensor *tensor) {
    float *values = allocate(size_of(tensor), sizeof *values);
    if (tensor->type == YK_I32) {
        int32_t counter = 0;
        assert_ok(yk, yk_parameter_read(yk, tensor->name, &counter, sizeof counter));
        values[0] = (float)counter;
    } else {
        assert_ok(yk,
                  yk_parameter_read(yk, tensor->name, values, size_of(tensor) * sizeof *values));
    }
    return values;
}

reference_run reference_case_train(const reference_case *problem, yk_context *yk) {
    reference_case_start(problem, yk);
    yk_optimizer *sgd = NULL;
    assert_ok(yk, yk_optimizer_create(yk, &problem->sgd, &sgd));
    reference_run run = {0};
    for (int step = 0; step < REFERENCE_STEPS; step++) {
        run.losses[step] = reference_case_step(problem, yk, sgd, step);
    }
    /* Evaluating first shows that it leaves the running statistics alone. */
    run.logits = evaluate(problem, yk);
    assert_int_equal(yk_parameter_count(yk), problem->tensor_count);
    for (size_t i = 0; i < problem->tensor_count; i++) {
        run.values[i] = read_value(yk, &problem->tensors[i]);
    }
    yk_close(yk);
    return run;
}

void reference_run_free(reference_run *run) {
    for (size_t i = 0; i < REFERENCE_MAX_TENSORS; i++) {
        free(run->values[i]);
    }
    free(run->logits);
}

double distance(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double difference = (double)a[i] - (b ? b[i] : 0);
        sum += difference * difference;
    }
    return sqrt(sum);
}

static double allowance(const reference_tensor *tensor, double movement) {
    return 1e-3 * movement + 2 * FLT_EPSILON * distance(tensor->start, NULL, size_of(tensor));
}

double sketch_distance(const float *values, const float *start, size_t count, const float *sketch,
                       size_t length) {
    double sums[REFERENCE_SKETCH_SIZE] = {0};
    for (size_t i = 0; i < count; i++) {
        double change = (double)values[i] - (start ? start[i] : 0);
        sums[i % length] += noise(SKETCH_KEY, i) < 0 ? -change : change;
    }
    double error = 0;
    for (size_t i = 0; i < length; i++) {
        error = hypot(error, sums[i] - sketch[i]);
    }
    return error;
}

static double sketch_error(const reference_tensor *tensor, const float *values) {
    return sketch_distance(values, tensor->start, size_of(tensor), tensor->change,
                           REFERENCE_SKETCH_SIZE) /
           allowance(tensor, distance(tensor->change, NULL, REFERENCE_SKETCH_SIZE));
}

static reference_errors output_errors(const reference_case *problem, const reference_run *run,
                                      const float *losses, const float *logits) {
    size_t count = logit_count(problem);
    reference_errors errors = {.logits = distance(run->logits, logits, count) /
                                         (1e-4 * distance(logits, NULL, count))};
    for (int step = 0; step < REFERENCE_STEPS; step++) {
        double error = fabs((double)run->losses[step] / losses[step] - 1) / 1e-4;
        errors.losses = isnan(error) ? INFINITY : fmax(errors.losses, error);
    }
    return errors;
}

reference_errors errors_against_pytorch(const reference_case *problem, const reference_run *run) {
    reference_errors errors = output_errors(problem, run, problem->losses, problem->logits);
    for (size_t i = 0; i < problem->tensor_count; i++) {
        errors.tensors[i] = sketch_error(&problem->tensors[i], run->values[i]);
    }
    return errors;
}

static bool is_allowed(const char *what, double error, const char *against) {
    bool allowed = error <= 1;
    if (!allowed) {
        print_error("%s: %.3g times the allowed error against %s\n", what, error, against);
    }
    return allowed;
}

static void assert_allowed(const reference_case *problem, const reference_errors *errors,
                           const char *against) {
    int faults = !is_allowed("losses", errors->losses, against);
    faults += !is_allowed("logits", errors->logits, against);
    for (size_t i = 0; i < problem->tensor_count; i++) {
        faults += !is_allowed(problem->tensors[i].name, errors->tensors[i], against);
    }
    assert_int_equal(faults, 0);
}

void assert_matches_pytorch(const reference_case *problem, const reference_run *run) {
    reference_errors errors = errors_against_pytorch(problem, run);
    assert_allowed(problem, &errors, "PyTorch");
}

void assert_matches_run(const reference_case *problem, const reference_run *run,
                        const reference_run *expected) {
    reference_errors errors = output_errors(problem, run, expected->losses, expected->logits);
    for (size_t i = 0; i < problem->tensor_count; i++) {
        const reference_tensor *tensor = &problem->tensors[i];
        double movement = distance(expected->values[i], tensor->start, size_of(tensor));
        errors.tensors[i] = distance(run->values[i], expected->values[i], size_of(tensor)) /
                            allowance(tensor, movement);
    }
    assert_allowed(problem, &errors, "one device");
}
