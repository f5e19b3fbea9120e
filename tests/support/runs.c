#include "support/runs.h"

#include "support/contexts.h"
#include "support/references.h"
#include "support/testing.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKETCH_SIZE = 31, RULE_NUMBERS = 3 };

static const char first_weights[] = "one_device.safetensors";

run run_open(const char *name, const char *folder) {
    run r = {.folder = folder, .weights = scratch_file(folder, "weights.safetensors")};
    reference_open(phrase_format("runs/%s", name).text, &r.recorded);
    return r;
}

void run_close(run *r) {
    safetensors_close(&r->recorded);
}

static const safetensors_entry *find_entry(const safetensors_file *file, const char *name) {
    const safetensors_entry *entry = safetensors_find(file, name);
    if (!entry) {
        fail_msg("%s has no \"%s\"", file->input.path, name);
    }
    return entry;
}

static yk_dtype type_of(const safetensors_entry *entry) {
    return element_is_float(entry->type) ? YK_F32 : YK_I32;
}

static void *read_as(const safetensors_file *file, const safetensors_entry *entry, yk_dtype type) {
    size_t count = (size_t)shape_elements(entry->shape);
    void *values = calloc(count, sizeof(float));
    assert_non_null(values);
    assert_int_equal(safetensors_read(file, entry, 0, count, type, values, NULL), YK_OK);
    return values;
}

void *run_read(const run *r, const char *entry, yk_shape *shape) {
    const safetensors_entry *found = find_entry(&r->recorded, entry);
    *shape = found->shape;
    return read_as(&r->recorded, found, type_of(found));
}

yk_tensor run_input(const run *r, yk_context *yk, const char *entry) {
    yk_shape shape;
    void *values = run_read(r, entry, &shape);
    yk_tensor x = yk_input(yk, values, type_of(find_entry(&r->recorded, entry)), shape);
    free(values);
    return x;
}

size_t run_recorded_losses(const run *r) {
    return (size_t)find_entry(&r->recorded, "losses")->shape.dims[0];
}

/* The rule is a key, a center, a spread and the extents. Only counters have no spread. */
static void start_tensor(yk_context *yk, const char *name, const float *rule, int rank) {
    yk_shape shape = {rank, {0}};
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = (int64_t)rule[RULE_NUMBERS + axis];
    }
    if (rule[2] == 0) {
        assert_ok(yk, yk_parameter_write(yk, name, &(int32_t){(int32_t)rule[1]}, YK_I32, shape));
        return;
    }
    float *values = draw_noise((uint32_t)rule[0], rule[1], rule[2], (size_t)shape_elements(shape));
    assert_ok(yk, yk_parameter_write(yk, name, values, YK_F32, shape));
    free(values);
}

/* The tensor's name, if the entry is one of this kind. */
static const char *name_after(const char *kind, const safetensors_entry *entry) {
    return strncmp(entry->name, kind, strlen(kind)) == 0 ? entry->name + strlen(kind) : NULL;
}

void run_start(const run *r, yk_context *yk) {
    for (size_t i = 0; i < r->recorded.count; i++) {
        const safetensors_entry *entry = &r->recorded.entries[i];
        if (name_after("start/", entry)) {
            float *rule = read_as(&r->recorded, entry, YK_F32);
            start_tensor(yk, name_after("start/", entry), rule,
                         (int)entry->shape.dims[0] - RULE_NUMBERS);
            free(rule);
        }
    }
}

void run_note_loss(run *r, float loss) {
    assert_true(r->loss_count < RUN_MAX_LOSSES);
    r->losses[r->loss_count++] = loss;
}

void run_minimize(run *r, yk_optimizer *optimizer, yk_tensor loss) {
    yk_context *yk = yk_tensor_context(loss);
    float value = NAN;
    yk_minimize(optimizer, loss);
    yk_fetch(loss, &value, sizeof value);
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_replicas_check(yk));
    run_note_loss(r, value);
}

static double worse(double worst, double error, double allowed, const char *what,
                    const char *against) {
    double multiple = error == 0 ? 0 : error / allowed;
    multiple = isnan(multiple) ? INFINITY : multiple;
    if (multiple > 1) {
        print_message("%s: %.3g times the allowed error against %s\n", what, multiple, against);
    }
    return fmax(worst, multiple);
}

static double allowed_error(const run *r, const char *name, double in_f32) {
    if (!r->f16) {
        return in_f32;
    }
    float *recorded = run_read(r, phrase_format("f16/%s", name).text, &(yk_shape){0});
    double allowed = *recorded;
    free(recorded);
    return allowed;
}

double run_loss_error(const run *r) {
    assert_int_equal(r->loss_count, run_recorded_losses(r));
    float *expected = run_read(r, "losses", &(yk_shape){0});
    double allowed = allowed_error(r, "losses", 1e-4);
    double worst = 0;
    for (size_t i = 0; i < r->loss_count; i++) {
        phrase what = phrase_format("loss %zu", i + 1);
        double loss = r->losses[i];
        worst = worse(worst, fabs(loss / expected[i] - 1), allowed, what.text, "PyTorch");
        if (r->has_first) {
            worst =
                worse(worst, fabs(loss / r->first_losses[i] - 1), allowed, what.text, "one device");
        }
    }
    free(expected);
    return worst;
}

/* `first` is not open if there was no earlier attempt. */
static double tensor_error(const run *r, const safetensors_entry *recorded,
                           const safetensors_file *saved, const safetensors_file *first) {
    const char *name = name_after("end/", recorded);
    const safetensors_entry *entry = find_entry(saved, name);
    size_t count = (size_t)shape_elements(entry->shape);
    assert_int_equal(recorded->shape.dims[0], 1 + MIN(count, SKETCH_SIZE));
    float *end = read_as(&r->recorded, recorded, YK_F32); /* the allowed error, then the sketch */
    float *values = read_as(saved, entry, YK_F32);
    double error = sketch_distance(values, NULL, count, end + 1, MIN(count, SKETCH_SIZE));
    double allowed = allowed_error(r, name, end[0]);
    double worst = worse(0, error, allowed, name, "PyTorch");
    if (first->count > 0) {
        float *alone = read_as(first, find_entry(first, name), YK_F32);
        worst = worse(worst, distance(values, alone, count), allowed, name, "one device");
        free(alone);
    }
    free(values);
    free(end);
    return worst;
}

double run_weight_error(const run *r) {
    safetensors_file saved = {0};
    safetensors_file first = {0};
    assert_int_equal(safetensors_open(r->weights.path, &saved, NULL), YK_OK);
    if (r->has_first) {
        scratch_name path = scratch_file(r->folder, first_weights);
        assert_int_equal(safetensors_open(path.path, &first, NULL), YK_OK);
    }
    double worst = 0;
    size_t tensors = 0;
    for (size_t i = 0; i < r->recorded.count; i++) {
        if (name_after("end/", &r->recorded.entries[i])) {
            worst = fmax(worst, tensor_error(r, &r->recorded.entries[i], &saved, &first));
            tensors++;
        }
    }
    assert_int_equal(saved.count, tensors);
    safetensors_close(&saved);
    safetensors_close(&first);
    return worst;
}

void run_assert_match(run *r) {
    double worst = fmax(run_loss_error(r), run_weight_error(r));
    print_message("the worst error is %.3f of what is allowed\n", worst);
    assert_true(worst <= 1);
    if (r->has_first) {
        assert_int_equal(remove(r->weights.path), 0);
    } else {
        assert_int_equal(rename(r->weights.path, scratch_file(r->folder, first_weights).path), 0);
        memcpy(r->first_losses, r->losses, sizeof r->losses);
        r->has_first = true;
    }
    r->loss_count = 0;
}

static void assert_attempt_matches(run *r, run_program *program, run_setup setup) {
    yk_context *yk = open_devices(setup.devices, YK_OPTIONS(yk_options, .shares = setup.shares));
    if (setup.placement) {
        assert_ok(yk, yk_set_placement(yk, setup.placement));
    }
    run_start(r, yk);
    program(r, yk);
    assert_ok(yk, yk_weights_save(yk, r->weights.path, NULL));
    r->first_work = r->has_first ? r->first_work : yk_device_usage_at(yk, 0)->work;
    for (size_t d = 0; setup.samples > 0 && d < yk_device_count(yk); d++) {
        assert_equal_part(yk_device_usage_at(yk, d), setup.devices, setup.samples, r->first_work);
    }
    yk_close(yk);
    run_assert_match(r);
}

void assert_program_matches(const char *name, const char *folder, run_program *program,
                            const run_setup *setups) {
    run r = run_open(name, folder);
    assert_attempt_matches(&r, program, (run_setup){1});
    for (; setups->devices > 0; setups++) {
        assert_attempt_matches(&r, program, *setups);
    }
    run_close(&r);
}

yk_optimizer *create_sgd(yk_context *yk, double learning_rate) {
    const yk_optimizer_options *options =
        YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .learning_rate = learning_rate);
    yk_optimizer *sgd = NULL;
    assert_ok(yk, yk_optimizer_create(yk, options, &sgd));
    return sgd;
}

void assert_equal_part(const yk_device_usage *usage, int devices, uint64_t samples,
                       uint64_t work_alone) {
    assert_int_equal(usage->samples, samples / (uint64_t)devices);
    double part = (double)usage->work * devices / (double)work_alone;
    if (!(part >= 0.75 && part <= 2)) {
        fail_msg("a device did %.2f times its part of the work", part);
    }
}
