/* Plans a ResNet's training step for imagined hosts, and plays the plan against stated rates; or
 * checks such a simulation against this machine's devices. */
#include "base/numbers.h"
#include "plan/print.h"
#include "runtime/imagining.h"
#include "runtime/parts.h"
#include "tools/bench/prediction.h"

#include <yoke/yoke.h>

#include <getopt.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_NETWORKS 8

enum {
    DEPTH,
    BATCH,
    SIDE,
    GROUP,
    HOSTS,
    GPUS,
    GRADIENT_BITS,
    TFLOPS, /* from here on they need not be whole */
    LINK,
    MEMORY,
    SUBMISSION,
    KERNEL,
    LATENCY,
    SETTINGS,
    JSON = SETTINGS,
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
    {"tflops", 10, "that a GPU sustains"},
    {"link", 12, "GB/s between a GPU and its host"},
    {"memory", 40, "GB/s of a host's memory"},
    {"submission", 50, "microseconds for a submission"},
    {"kernel", 2, "microseconds added to each kernel and copy"},
    {"latency", 30, "microseconds for a message between hosts"},
};

typedef struct request {
    double values[SETTINGS];
    double networks[MAX_NETWORKS]; /* Gbit/s */
    int network_count;
    bool json;
    bool prints_planning;
    const char *devices; /* to predict */
} request;

static resnet_task task_of(const request *r) {
    const double *v = r->values;
    return (resnet_task){(int)v[DEPTH], (int64_t)v[BATCH], (int64_t)v[SIDE], (int64_t)v[GROUP]};
}

/* The planner gets its usual guess at a GPU's speed, and not the simulated one. */
static void describe_machine(machine *m, const request *r, int hosts, int gpus) {
    *m = (machine){hosts * gpus, GIB, GIB, r->values[GRADIENT_BITS] == 16 ? YK_BF16 : YK_F32};
    for (int d = 0; d < m->device_count; d++) {
        m->devices[d] = (machine_device){
            .target = {KERNEL_GLSL, KERNEL_SHARED, .max_group_size = 256, .shared_bytes = 32768,
                       .compute_units = 40, .max_loop_trips = UINT32_MAX, .max_buffer_bytes = GIB},
            .share = 1.0 / m->device_count,
            .memory_bytes = 16 * GIB,
            .transfer_queue = true,
            .rank = d / gpus,
            .host = d / gpus,
        };
        machine_guess_rates(&m->devices[d], YK_DEVICE_DISCRETE);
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
    return call_result(g, id);
}

static yk_status plan_step(yk_context *yk, resnet_task task, plan **result) {
    trainer t = {.yk = yk};
    TRY(yk_optimizer_create(yk, &resnet_optimizer, &t.optimizer));
    yk_step_begin(yk);
    int64_t rows = task.batch * context_machine(yk)->device_count;
    yk_tensor pictures = imagined_input(yk, YK_F32, YK_SHAPE(rows, 3, task.side, task.side));
    resnet_minimize(&t, &task, pictures, imagined_input(yk, YK_I32, YK_SHAPE(rows)));
    return prediction_plan(yk, result);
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
    hardware h = {v[TFLOPS] * 1e12 / 2, v[KERNEL] * 1e-6, v[SUBMISSION] * 1e-6,
                  v[LINK] * 1e9,        v[MEMORY] * 1e9,  .network_seconds = v[LATENCY] * 1e-6};
    yk_context *yk = NULL;
    TRY(context_imagine(YK_OPTIONS(yk_options, .devices = "rx580"), &yk, failure));
    describe_machine(context_alter_machine(yk), r, hosts, gpus);
    plan *p = NULL;
    yk_status status = plan_step(yk, task_of(r), &p);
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
                   "times one GPU (%.0f%%)\n",
                   hosts, gpus, r->networks[i], 1e3 * all[i].seconds, all[i].submissions,
                   hosts * gpus * efficiency, 100 * efficiency);
            continue;
        }
        TRY(print_json(json_pack("{s:b, s:i, s:i, s:f, s:f, s:f, s:i, s:f}", "simulated", true,
                                 "hosts", hosts, "gpus", gpus, "network_gbits", r->networks[i],
                                 "step_seconds", all[i].seconds, "alone_seconds", alone[i].seconds,
                                 "submissions", all[i].submissions, "speedup",
                                 hosts * gpus * efficiency),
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
        return print_json(json_pack("{s:s, s:{s:f, s:f, s:f, s:f}, s:f, s:f, s:f, s:f, s:f, s:f}",
                                    "devices", r->devices, "measured_rates", "tflops",
                                    2e-12 * h->work_rate, "link", 1e-9 * h->link_rate, "submission",
                                    1e6 * h->submission_seconds, "kernel", 1e6 * h->kernel_seconds,
                                    "alone_seconds", p.alone_seconds, "crowded_seconds",
                                    p.crowded_seconds, "predicted_seconds", p.predicted_seconds,
                                    "measured_seconds", p.measured_seconds, "measured_speedup",
                                    speedup, "error", error),
                          failure);
    }
    printf("measured on one device: %.1f ms a step, and %.1f ms beside busy ones\n",
           1e3 * p.alone_seconds, 1e3 * p.crowded_seconds);
    printf("measured rates: --tflops %.3g --link %.3g --submission %.3g --kernel %.3g\n",
           2e-12 * h->work_rate, 1e-9 * h->link_rate, 1e6 * h->submission_seconds,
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
    (void)fprintf(stderr,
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

static bool read_options(int argc, char **argv, request *r) {
    struct option options[OPTIONS + 1] = {
        [JSON] = {"json", no_argument, NULL, JSON},
        [PRINT_PLANNING] = {"print-planning", no_argument, NULL, PRINT_PLANNING},
        [PREDICT] = {"predict", required_argument, NULL, PREDICT}};
    for (int i = 0; i < SETTINGS; i++) {
        options[i] = (struct option){settings[i].name, required_argument, NULL, i};
        r->values[i] = settings[i].usual;
    }
    bool imagines = false;
    for (int which; (which = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (which == JSON) {
            r->json = true;
        } else if (which == PRINT_PLANNING) {
            r->prints_planning = true;
        } else if (which == PREDICT) {
            r->devices = optarg;
        } else if (which >= SETTINGS || !read_number(optarg, &r->values[which]) ||
                   (which < TFLOPS && r->values[which] != floor(r->values[which]))) {
            return false;
        }
        imagines |= which >= HOSTS && which < SETTINGS;
    }
    return !r->devices || (!imagines && !r->prints_planning && optind == argc);
}

static bool read_request(int argc, char **argv, request *r) {
    const double *v = r->values;
    bool valid = read_options(argc, argv, r) && (v[DEPTH] == 18 || v[DEPTH] == 50) &&
                 (v[GRADIENT_BITS] == 16 || v[GRADIENT_BITS] == 32) && v[BATCH] >= 1 &&
                 v[SIDE] >= 1 && v[HOSTS] >= 1 && v[GPUS] >= 1 && v[TFLOPS] > 0 &&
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
