/* Yoke's side of benchmarks/compare: repeats one step on generated data, on request.
 *
 * Its argument is a JSON object with the fields of a Work (comparison/work.py) and "devices". With
 * "batch_file" and "weights_file" too, it only saves its data for the peers. Otherwise it speaks
 * the protocol of comparison/workers.py, and a request that ends in "trace" leaves a trace of its
 * steps in "trace_file". */
#include "base/numbers.h"
#include "formats/safetensors.h"
#include "os/clock.h"
#include "tools/bench/session.h"

#include <yoke/yoke.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLED_ELEMENTS 64 /* of a product, as in comparison/peers/serving.py */

typedef struct stepper {
    const json_t *work;
    yk_tensor (*model)(yk_tensor x, const yk_model_options *options); /* NULL for these two: */
    bool multiplies;
    bool reads_tokens;
    bool has_kept_batch;
    safetensors_value data[2]; /* the inputs and the labels, or the two matrices */
    void *arrays[2];
    yk_context *yk;
    yk_optimizer *optimizer;
    float loss;
    yk_failure failure;
} stepper;

static int64_t size_of(const stepper *s, const char *name) {
    return json_integer_value(json_object_get(s->work, name));
}

static const char *text_of(const stepper *s, const char *name) {
    const char *value = json_string_value(json_object_get(s->work, name));
    return value ? value : "";
}

static yk_dtype precision_of(const stepper *s) {
    return strcmp(text_of(s, "precision"), "f16") == 0 ? YK_F16 : YK_F32;
}

static yk_status choose_model(stepper *s) {
    static const struct {
        const char *name;
        yk_tensor (*model)(yk_tensor x, const yk_model_options *options);
    } models[] = {
        {"mlp", yk_mlp}, {"cnn", yk_cnn}, {"resnet18", yk_resnet18}, {"resnet50", yk_resnet50}};
    const char *name = text_of(s, "model");
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        s->model = strcmp(name, models[i].name) == 0 ? models[i].model : s->model;
    }
    s->multiplies = strcmp(name, "matmul") == 0;
    s->reads_tokens = strcmp(name, "gpt2") == 0;
    return s->model || s->multiplies || s->reads_tokens
               ? YK_OK
               : FAIL(&s->failure, YK_ERROR_ARGUMENT, "there is no model \"%.100s\"", name);
}

/* Floats from -1 to 1, or classes. */
static yk_status generate(stepper *s, int which, const char *name, element_type type,
                          yk_shape shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 1 || (size_t)shape.dims[axis] > INT32_MAX / count) {
            return FAIL(&s->failure, YK_ERROR_ARGUMENT, "\"%s\" is empty or too large", name);
        }
        count *= (size_t)shape.dims[axis];
    }
    float *values = bench_random(count, (uint64_t)which);
    double classes = (double)size_of(s, "classes");
    for (size_t i = 0; values && type == ELEMENT_I32 && i < count; i++) {
        int32_t label = (int32_t)(((double)values[i] + 1) / 2 * classes);
        memcpy(&values[i], &label, sizeof label);
    }
    s->arrays[which] = values;
    s->data[which] = (safetensors_value){name, type, shape, values};
    return values ? YK_OK : FAIL_HOST_MEMORY(&s->failure);
}

static yk_status generate_data(stepper *s) {
    int64_t batch = size_of(s, "batch");
    int64_t side = size_of(s, "side");
    if (s->multiplies) {
        TRY(generate(s, 0, "first", ELEMENT_F32, YK_SHAPE(side, side)));
        return generate(s, 1, "second", ELEMENT_F32, YK_SHAPE(side, side));
    }
    if (s->reads_tokens) {
        TRY(generate(s, 0, "inputs", ELEMENT_I32, YK_SHAPE(batch, size_of(s, "tokens"))));
        return generate(s, 1, "labels", ELEMENT_I32, s->data[0].shape);
    }
    TRY(generate(s, 0, "inputs", ELEMENT_F32, YK_SHAPE(batch, size_of(s, "channels"), side, side)));
    return generate(s, 1, "labels", ELEMENT_I32, YK_SHAPE(batch));
}

static yk_tensor kept(const stepper *s, const char *name) {
    return yk_kept(s->yk, name, YK_NO_TENSOR);
}

static yk_tensor input_of(const stepper *s, int which) {
    const safetensors_value *value = &s->data[which];
    if (s->has_kept_batch) {
        return kept(s, value->name);
    }
    return yk_input(s->yk, value->origin, value->type == ELEMENT_I32 ? YK_I32 : YK_F32,
                    value->shape);
}

static yk_tensor record_logits(const stepper *s) {
    int64_t classes = size_of(s, "classes");
    if (s->model) {
        return s->model(input_of(s, 0), YK_OPTIONS(yk_model_options, .classes = classes,
                                                   .norm_group = size_of(s, "norm_group")));
    }
    const yk_gpt2_options sizes = {.size = sizeof sizes,
                                   .vocabulary = classes,
                                   .positions = size_of(s, "tokens"),
                                   .width = size_of(s, "width"),
                                   .layers = size_of(s, "layers"),
                                   .heads = size_of(s, "heads")};
    return yk_reshape(yk_gpt2(input_of(s, 0), &sizes), YK_SHAPE(-1, classes));
}

static yk_status step(stepper *s) {
    yk_step_begin(s->yk);
    if (s->multiplies) {
        yk_keep(yk_matmul(kept(s, "first"), kept(s, "second")), "product");
    } else {
        yk_tensor logits = record_logits(s);
        yk_tensor loss = yk_cross_entropy(logits, yk_reshape(input_of(s, 1), YK_SHAPE(-1)), NULL);
        yk_minimize(s->optimizer, loss);
        yk_fetch(loss, &s->loss, sizeof s->loss);
    }
    return yk_step_end_deferred(s->yk); /* the peers do not wait for each loss either */
}

static yk_status give_elements(void *user, const safetensors_value *value, uint64_t first,
                               size_t count, void *data, yk_failure *failure) {
    (void)user;
    (void)failure;
    memcpy(data, (const float *)value->origin + first, count * sizeof(float));
    return YK_OK;
}

/* A step that evaluates and fetches nothing only creates the parameters. */
static yk_status save(stepper *s) {
    safetensors_value values[] = {s->data[0], s->data[1]};
    safetensors_contents contents = {values, COUNT_OF(values), .source = give_elements};
    TRY(safetensors_save(text_of(s, "batch_file"), &contents, &s->failure));
    if (s->multiplies) {
        return YK_OK;
    }
    yk_set_training(s->yk, false);
    yk_step_begin(s->yk);
    record_logits(s);
    TRY(yk_step_end(s->yk));
    const char *path = text_of(s, "weights_file");
    return s->reads_tokens ? yk_gpt2_save(s->yk, path, NULL) : yk_weights_save(s->yk, path, NULL);
}

static yk_status keep_batch(stepper *s) {
    yk_step_begin(s->yk);
    for (int which = 0; which < (int)COUNT_OF(s->data); which++) {
        yk_keep(input_of(s, which), s->data[which].name);
    }
    s->has_kept_batch = true;
    return yk_step_end(s->yk);
}

static yk_status prepare(stepper *s) {
    if (s->multiplies) {
        yk_step_begin(s->yk);
        yk_keep(yk_cast(input_of(s, 0), precision_of(s)), "first");
        yk_keep(
            yk_cast(yk_constant(s->yk, s->arrays[1], YK_F32, s->data[1].shape), precision_of(s)),
            "second");
        return yk_step_end(s->yk);
    }
    TRY(json_is_true(json_object_get(s->work, "keeps_batch")) ? keep_batch(s) : YK_OK);
    const yk_optimizer_options sgd = {
        .size = sizeof sgd,
        .kind = YK_SGD,
        .learning_rate = json_number_value(json_object_get(s->work, "learning_rate")),
        .momentum = json_number_value(json_object_get(s->work, "momentum"))};
    TRY(yk_optimizer_create(s->yk, &sgd, &s->optimizer));
    double scale = json_number_value(json_object_get(s->work, "loss_scale"));
    return precision_of(s) == YK_F16
               ? yk_set_loss_scaling(s->yk, YK_OPTIONS(yk_loss_scaling_options, .scale = scale))
               : YK_OK;
}

/* A value that is not finite has no JSON, and goes as null. */
static void add_output(json_t *outputs, float value) {
    json_t *number = json_real(value);
    json_array_append_new(outputs, number ? number : json_null());
}

/* The first matrix is on the device by now, so its array can take the product. */
static yk_status add_outputs(stepper *s, json_t *outputs) {
    if (!s->multiplies) {
        add_output(outputs, s->loss);
        return YK_OK;
    }
    size_t count = (size_t)(size_of(s, "side") * size_of(s, "side"));
    float *product = s->arrays[0];
    yk_step_begin(s->yk);
    yk_fetch(yk_cast(kept(s, "product"), YK_F32), product, count * sizeof *product);
    TRY(yk_step_end(s->yk));
    for (size_t i = 0; i < SAMPLED_ELEMENTS; i++) {
        add_output(outputs, product[i * (count - 1) / (SAMPLED_ELEMENTS - 1)]);
    }
    return YK_OK;
}

static yk_status reply(stepper *s, json_t *message) {
    bool sent = message && json_dumpf(message, stdout, JSON_COMPACT) == 0 && putchar('\n') != EOF &&
                fflush(stdout) == 0;
    json_decref(message);
    return sent ? YK_OK : FAIL(&s->failure, YK_ERROR_OUTPUT, "cannot write a reply");
}

static yk_status answer(stepper *s, const char *request) {
    long repeats = MAX(strtol(request, NULL, 10), 1);
    bool traces = strstr(request, "trace") != NULL;
    TRY(traces ? yk_trace_begin(s->yk, NULL) : YK_OK);
    double start = clock_seconds();
    for (long i = 0; i < repeats; i++) {
        TRY(step(s));
    }
    TRY(yk_wait(s->yk));
    double seconds = clock_seconds() - start;
    TRY(traces ? yk_trace_end(s->yk, text_of(s, "trace_file")) : YK_OK);
    json_t *outputs = json_array();
    yk_status status = add_outputs(s, outputs);
    if (status != YK_OK) {
        json_decref(outputs);
        return status;
    }
    json_int_t peak_bytes = (json_int_t)yk_device_usage_at(s->yk, 0)->peak_bytes;
    return reply(s, json_pack("{s:f, s:o, s:I}", "seconds", seconds, "outputs", outputs,
                              "peak_bytes", peak_bytes));
}

static yk_status serve(stepper *s) {
    TRY(prepare(s));
    TRY(reply(s, json_pack("{s:s}", "name", "Yoke " YOKE_VERSION)));
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        TRY(answer(s, line));
    }
    return YK_OK;
}

static yk_status run(stepper *s) {
    TRY(choose_model(s));
    TRY(generate_data(s));
    TRY(yk_open(YK_OPTIONS(yk_options, .devices = text_of(s, "devices"),
                           .precision = precision_of(s), .refuse_cpu_fallback = true),
                &s->yk, &s->failure));
    return *text_of(s, "batch_file") ? save(s) : serve(s);
}

int main(int argc, char **argv) {
    json_t *work = argc == 2 ? json_loads(argv[1], 0, NULL) : NULL;
    if (!work) {
        (void)fprintf(stderr, "stepper takes a JSON object; benchmarks/compare runs it\n");
        return 2;
    }
    stepper s = {work};
    yk_status status = run(&s);
    if (status != YK_OK) {
        (void)fprintf(stderr, "stepper: %s\n",
                      *s.failure.message ? s.failure.message : yk_error(s.yk));
    }
    yk_close(s.yk);
    free(s.arrays[0]);
    free(s.arrays[1]);
    json_decref(work);
    return status == YK_OK ? 0 : 1;
}
