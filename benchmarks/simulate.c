/* Plans a training step for imagined hosts, and plays the plan against stated rates; or
 * checks such a simulation against this machine's devices. */
#include "base/numbers.h"
#include "base/shape.h"
#include "graph/handles.h"
#include "plan/print.h"
#include "runtime/imagining.h"
#include "runtime/parts.h"
#include "runtime/step.h"
#include "tools/bench/prediction.h"

#include <yoke/yoke.h>

#include <getopt.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NETWORKS 8

enum {
    DEPTH,
    BATCH,
    SIDE,
    GROUP,
    HOSTS,
    GPUS,
    GRADIENT_BITS,
    TOKENS,
    TFLOPS, /* from here on they need not be whole */
    LINK,
    MEMORY,
    COPY,
    SUBMISSION,
    KERNEL,
    LATENCY,
    SETTINGS,
    CARD = SETTINGS,
    PRECISION,
    MODEL,
    NO_IMPORTS,
    JSON,
    PREDICT,
    PRINT_PLANNING,
    OPTIONS
};

static const struct {
    const char *name;
    double usual;
    const char *meaning;
} settings[SETTINGS] = {
    {"depth", 50, "of the ResNet: 18 or 50"},
    {"batch", 64, "samples on each GPU"},
    {"side", 224, "of a picture"},
    {"norm-group", 0, "samples that share batch-norm statistics; 0 for all"},
    {"hosts", 1, "with one rank each"},
    {"gpus", 8, "in each host"},
    {"gradient-bits", 32, "in which gradients travel: 32 or 16"},
    {"tokens", 1024, "in a sample of gpt2"},
    {"tflops", 10, "that a GPU sustains, if no card is named"},
    {"link", 12, "GB/s between a GPU and its host"},
    {"memory", 40, "GB/s of a host's memory"},
    {"copy", 10, "GB/s that one thread of a host copies"},
    {"submission", 50, "microseconds for a submission"},
    {"kernel", 2, "microseconds added to each kernel and copy"},
    {"latency", 30, "microseconds for a message between hosts"},
};

typedef struct request {
    double values[SETTINGS];
    double networks[MAX_NETWORKS]; /* Gbit/s */
    int network_count;
    const char *card; /* or NULL */
    yk_dtype precision;
    bool gpt2;
    bool without_imports;
    bool json;
    bool prints_planning;
    const char *devices; /* to predict */
} request;

static resnet_config task_of(const request *r) {
    const double *v = r->values;
    return (resnet_config){(int)v[DEPTH], (int64_t)v[BATCH], (int64_t)v[SIDE], (int64_t)v[GROUP]};
}

/* Repeats the context's card, or else a plain GPU without matrix units. The planner gets its usual
 * guess at a GPU's speed, and not the simulated one. */
static void describe_machine(machine *m, const request *r, int hosts, int gpus) {
    machine_device each = m->devices[0];
    if (!r->card) {
        each.target = (kernel_target){KERNEL_GLSL,
                                      KERNEL_SHARED,
                                      .max_group_size = 256,
                                      .shared_bytes = 32768,
                                      .compute_units = 40,
                                      .max_loop_trips = UINT32_MAX,
                                      .max_buffer_bytes = GIB,
                                      .byte_storage = true,
                                      .half_storage = true,
                                      .detects_overflow = each.target.detects_overflow};
        each.memory_bytes = 16 * GIB;
        each.transfer_queue = true;
        m->max_buffer_bytes = m->max_chunk_bytes = GIB;
    }
    m->device_count = hosts * gpus;
    each.share = 1.0 / m->device_count;
    for (int d = 0; d < m->device_count; d++) {
        each.rank = each.host = d / gpus;
        m->devices[d] = each;
    }
}

/* Its memory is never touched, so the batch may be larger than this host. */
static yk_tensor imagined_input(yk_context *yk, yk_dtype type, yk_shape shape) {
    graph *g = graph_of(yk);
    void *unused = NULL;
    int id = graph_input(g, type, YK_SHAPE(1), &unused);
    node *n = &graph_record(g, id)->node;
    n->rank = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        n->dims[axis] = shape.dims[axis];
    }
    n->batch_rows = shape.dims[0];
    return call_input_result(g, id);
}

/* As from a data set of pictures, which sends bytes and has the devices normalise them. */
static yk_tensor imagined_pictures(yk_context *yk, int64_t rows, int64_t side) {
    static const float means[] = {0.485F, 0.456F, 0.406F};
    static const float deviations[] = {0.229F, 0.224F, 0.225F};
    yk_tensor x = yk_scale(imagined_input(yk, YK_U8, YK_SHAPE(rows, 3, side, side)), 1.0 / 255);
    x = yk_subtract(x, yk_constant(yk, means, YK_F32, YK_SHAPE(3, 1, 1)));
    return yk_divide(x, yk_constant(yk, deviations, YK_F32, YK_SHAPE(3, 1, 1)));
}

static void gpt2_minimize(trainer *t, yk_shape tokens) {
    yk_tensor logits = yk_gpt2(imagined_input(t->yk, YK_I32, tokens), NULL);
    int64_t count = shape_elements(tokens);
    yk_tensor labels = yk_reshape(imagined_input(t->yk, YK_I32, tokens), YK_SHAPE(count));
    yk_tensor loss = yk_cross_entropy(yk_reshape(logits, YK_SHAPE(count, -1)), labels, NULL);
    yk_minimize(t->optimizer, loss);
    yk_fetch(loss, &t->loss, sizeof t->loss);
}

static yk_status plan_step(yk_context *yk, const request *r, plan **result) {
    resnet_config config = task_of(r);
    trainer t = {.yk = yk};
    TRY(yk_optimizer_create(yk, r->gpt2 ? NULL : &resnet_optimizer, &t.optimizer));
    yk_step_begin(yk);
    int64_t rows = config.batch * context_machine(yk)->device_count;
    if (r->gpt2) {
        gpt2_minimize(&t, YK_SHAPE(rows, (int64_t)r->values[TOKENS]));
    } else {
        yk_tensor pictures = imagined_pictures(yk, rows, config.side);
        resnet_minimize(&t, &config, pictures, imagined_input(yk, YK_I32, YK_SHAPE(rows)));
    }
    return step_plan(yk, "simulate", result);
}

static yk_status show_planning(const yk_context *yk, yk_failure *failure) {
    text printed = {0};
    yk_status status = print_planning(&printed, context_machine(yk), context_program(yk), failure);
    (void)fputs(text_string(&printed), stdout);
    text_free(&printed);
    return status;
}

/* Gives a result for each network. */
static yk_status simulate(const request *r, int hosts, int gpus, simulated *results,
                          yk_failure *failure) {
    const double *v = r->values;
    hardware h = {
        .work_rate = v[TFLOPS] * 1e12 / 2,
        .kernel_seconds = v[KERNEL] * 1e-6,
        .submission_seconds = v[SUBMISSION] * 1e-6,
        .link_rate = v[LINK] * 1e9,
        .host_rate = v[MEMORY] * 1e9,
        .network_seconds = v[LATENCY] * 1e-6,
        .copy_rate = v[COPY] * 1e9,
        .without_imports = r->without_imports,
    };
    if (r->card) {
        const card *named = NULL;
        TRY(card_find(r->card, strlen(r->card), &named, failure));
        h.card = &named->rates;
    }
    yk_context *yk = NULL;
    TRY(context_imagine(YK_OPTIONS(yk_options, .devices = r->card ? r->card : "rx580",
                                   .precision = r->precision,
                                   .gradient_exchange = v[GRADIENT_BITS] == 16 ? YK_BF16 : YK_F32),
                        &yk, failure));
    describe_machine(context_alter_machine(yk), r, hosts, gpus);
    plan *p = NULL;
    yk_status status = plan_step(yk, r, &p);
    *failure = *context_failure(yk);
    if (status == YK_OK && r->prints_planning) {
        status = show_planning(yk, failure);
    }
    for (int i = 0; status == YK_OK && i < r->network_count; i++) {
        h.network_rate = r->networks[i] * 1e9 / 8;
        status = simulate_plan(p, context_machine(yk), &h, &results[i]) ? YK_OK
                                                                        : FAIL_HOST_MEMORY(failure);
    }
    plan_destroy(p);
    yk_close(yk);
    return status;
}

/* Takes over the object, which may be NULL. */
static yk_status print_json(json_t *object, yk_failure *failure) {
    char *line = json_dumps(object, JSON_REAL_PRECISION(6));
    json_decref(object);
    if (!line) {
        return FAIL_HOST_MEMORY(failure);
    }
    puts(line);
    free(line);
    return YK_OK;
}

static yk_status show_scaling(const request *r, yk_failure *failure) {
    int hosts = (int)r->values[HOSTS];
    int gpus = (int)r->values[GPUS];
    simulated alone[MAX_NETWORKS] = {{0}};
    simulated all[MAX_NETWORKS] = {{0}};
    TRY(simulate(r, hosts, gpus, all, failure));
    if (r->prints_planning) {
        return YK_OK;
    }
    TRY(simulate(r, 1, 1, alone, failure));
    for (int i = 0; i < r->network_count; i++) {
        double efficiency = alone[i].seconds / all[i].seconds;
        if (!r->json) {
            printf("simulated: %d x %d GPUs, %g Gbit/s: %.1f ms and %d submissions a step, %.2f "
                   "times one GPU (%.0f%%), %.2f GB through a host\n",
                   hosts, gpus, r->networks[i], 1e3 * all[i].seconds, all[i].submissions,
                   hosts * gpus * efficiency, 100 * efficiency, 1e-9 * (double)all[i].host.bytes);
            continue;
        }
        TRY(print_json(json_pack("{s:b, s:i, s:i, s:f, s:f, s:f, s:i, s:f, s:I, s:I}", "simulated",
                                 true, "hosts", hosts, "gpus", gpus, "network_gbits",
                                 r->networks[i], "step_seconds", all[i].seconds, "alone_seconds",
                                 alone[i].seconds, "submissions", all[i].submissions, "speedup",
                                 hosts * gpus * efficiency, "host_bytes",
                                 (json_int_t)all[i].host.bytes, "packing_bytes",
                                 (json_int_t)all[i].host.packing_bytes),
                       failure));
    }
    return YK_OK;
}

static yk_status show_prediction(const request *r, yk_failure *failure) {
    prediction p;
    TRY(prediction_run(r->devices, task_of(r), &p, failure));
    const hardware *h = &p.rates;
    double error = p.predicted_seconds / p.measured_seconds - 1;
    double speedup = p.devices * p.alone_seconds / p.measured_seconds;
    if (r->json) {
        return print_json(
            json_pack("{s:s, s:{s:f, s:f, s:f, s:f, s:f}, s:f, s:f, s:f, s:f, s:f, s:f}", "devices",
                      r->devices, "measured_rates", "tflops", 2e-12 * h->work_rate, "link",
                      1e-9 * h->link_rate, "copy", 1e-9 * h->copy_rate, "submission",
                      1e6 * h->submission_seconds, "kernel", 1e6 * h->kernel_seconds,
                      "alone_seconds", p.alone_seconds, "crowded_seconds", p.crowded_seconds,
                      "predicted_seconds", p.predicted_seconds, "measured_seconds",
                      p.measured_seconds, "measured_speedup", speedup, "error", error),
            failure);
    }
    printf("measured on one device: %.1f ms a step, and %.1f ms beside busy ones\n",
           1e3 * p.alone_seconds, 1e3 * p.crowded_seconds);
    printf(
        "measured rates: --tflops %.3g --link %.3g --copy %.3g --submission %.3g --kernel %.3g\n",
        2e-12 * h->work_rate, 1e-9 * h->link_rate, 1e-9 * h->copy_rate, 1e6 * h->submission_seconds,
        1e6 * h->kernel_seconds);
    printf("simulated on %d: %.1f ms a step, off by %+.1f%%\n", p.devices,
           1e3 * p.predicted_seconds, 100 * error);
    printf("measured on %d: %.1f ms a step, %.2f times one device\n", p.devices,
           1e3 * p.measured_seconds, speedup);
    return YK_OK;
}

static int show_usage(void) {
    (void)fprintf(stderr, "Usage: simulate [OPTION...] [GBIT/S...]\n");
    for (int i = 0; i < SETTINGS; i++) {
        (void)fprintf(stderr, "  --%-14s %s [%g]\n", settings[i].name, settings[i].meaning,
                      settings[i].usual);
    }
    (void)fprintf(
        stderr,
        "  --card KEY       one of the cards of yoke explain --imagine, at its peak rates\n"
        "  --precision TYPE f32, f16 or bf16 [f32]\n"
        "  --model NAME     resnet, with SGD, or gpt2, with AdamW [resnet]\n"
        "  --no-imports     the devices cannot import host pages, so the host relays\n"
        "  --json           one object a line\n"
        "  --print-planning the result of each stage of planning, in place of the times\n"
        "  --predict LIST   measure one of these like devices, simulate all, and then "
        "measure all;\n"
        "                   takes only --depth, --batch, --side and --norm-group\n"
        "The operands are rates of each host's network [100]. The limit is %d GPUs.\n",
        YK_MAX_DEVICES);
    return 2;
}

static bool read_number(const char *word, double *number) {
    char *end = NULL;
    *number = strtod(word, &end);
    return end != word && !*end && *number >= 0 && *number < 1e6;
}

static bool read_precision(const char *word, yk_dtype *precision) {
    static const yk_dtype types[] = {YK_F32, YK_F16, YK_BF16};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(word, dtype_name(types[i])) == 0) {
            *precision = types[i];
            return true;
        }
    }
    return false;
}

static bool read_option(int which, const char *word, request *r) {
    switch (which) {
    case CARD:
        r->card = word;
        return true;
    case PRECISION:
        return read_precision(word, &r->precision);
    case MODEL:
        r->gpt2 = strcmp(word, "gpt2") == 0;
        return r->gpt2 || strcmp(word, "resnet") == 0;
    case NO_IMPORTS:
        r->without_imports = true;
        return true;
    case JSON:
        r->json = true;
        return true;
    case PRINT_PLANNING:
        r->prints_planning = true;
        return true;
    case PREDICT:
        r->devices = word;
        return true;
    default:
        return which < SETTINGS && read_number(word, &r->values[which]) &&
               (which >= TFLOPS || r->values[which] == floor(r->values[which]));
    }
}

static bool read_options(int argc, char **argv, request *r) {
    struct option options[OPTIONS + 1] = {
        [CARD] = {"card", required_argument, NULL, CARD},
        [PRECISION] = {"precision", required_argument, NULL, PRECISION},
        [MODEL] = {"model", required_argument, NULL, MODEL},
        [NO_IMPORTS] = {"no-imports", no_argument, NULL, NO_IMPORTS},
        [JSON] = {"json", no_argument, NULL, JSON},
        [PRINT_PLANNING] = {"print-planning", no_argument, NULL, PRINT_PLANNING},
        [PREDICT] = {"predict", required_argument, NULL, PREDICT}};
    for (int i = 0; i < SETTINGS; i++) {
        options[i] = (struct option){settings[i].name, required_argument, NULL, i};
        r->values[i] = settings[i].usual;
    }
    bool imagines = false;
    bool states_speed = false;
    for (int which; (which = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (!read_option(which, optarg, r)) {
            return false;
        }
        imagines |= which >= HOSTS && which < JSON;
        states_speed |= which == TFLOPS;
    }
    return !(r->card && states_speed) &&
           (!r->devices || (!imagines && !r->prints_planning && optind == argc));
}

static bool read_request(int argc, char **argv, request *r) {
    const double *v = r->values;
    bool valid = read_options(argc, argv, r) && (v[DEPTH] == 18 || v[DEPTH] == 50) &&
                 (v[GRADIENT_BITS] == 16 || v[GRADIENT_BITS] == 32) && v[BATCH] >= 1 &&
                 v[SIDE] >= 1 && v[TOKENS] >= 1 && v[HOSTS] >= 1 && v[GPUS] >= 1 && v[TFLOPS] > 0 &&
                 v[HOSTS] * v[GPUS] <= YK_MAX_DEVICES && argc - optind <= MAX_NETWORKS;
    r->network_count = MAX(argc - optind, 1);
    for (int i = 0; valid && optind + i < argc; i++) {
        valid = read_number(argv[optind + i], &r->networks[i]) && r->networks[i] > 0;
    }
    return valid;
}

int main(int argc, char **argv) {
    request r = {.networks = {100}};
    if (!read_request(argc, argv, &r)) {
        return show_usage();
    }
    yk_failure failure;
    if ((r.devices ? show_prediction : show_scaling)(&r, &failure) != YK_OK) {
        (void)fprintf(stderr, "simulate: %s\n", failure.message);
        return 1;
    }
    return 0;
}
