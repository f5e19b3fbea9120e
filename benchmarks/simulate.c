/* Plans a ResNet's training step for imagined hosts, and plays the plan against stated rates. Every
 * figure that it prints is simulated. */
#include "base/numbers.h"
#include "bench/simulation.h"
#include "runtime/context.h"

#include <yoke/yoke.h>

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEPTH,
    BATCH,
    SIDE,
    GROUP,
    HOSTS,
    GPUS,
    TFLOPS,
    LINK,
    MEMORY,
    SUBMISSION,
    KERNEL,
    LATENCY,
    SETTINGS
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
    {"tflops", 10, "that a GPU sustains"},
    {"link", 12, "GB/s between a GPU and its host"},
    {"memory", 40, "GB/s of a host's memory"},
    {"submission", 50, "microseconds for a submission"},
    {"kernel", 2, "microseconds added to each kernel and copy"},
    {"latency", 30, "microseconds for a message between hosts"},
};

static void describe_machine(machine *m, int hosts, int gpus, double work_rate) {
    *m = (machine){hosts * gpus, GIB, GIB};
    for (int d = 0; d < m->device_count; d++) {
        m->devices[d] = (machine_device){
            .target = {KERNEL_GLSL, KERNEL_SHARED, .max_group_size = 256, .shared_bytes = 32768,
                       .compute_units = 40, .max_loop_trips = UINT32_MAX, .max_buffer_bytes = GIB},
            .share = 1.0 / m->device_count,
            .work_per_second = work_rate,
            .max_work = 1e11,
            .memory_bytes = 16 * GIB,
            .transfer_queue = true,
            .rank = d / gpus,
            .host = d / gpus,
        };
    }
}

/* Its memory is never touched, so the batch may be larger than this host. */
static yk_tensor imagined_input(yk_context *yk, yk_dtype type, yk_shape shape) {
    graph *g = &yk->graph;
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

static yk_status plan_step(yk_context *yk, const double *values, plan **result) {
    yk_optimizer *sgd = NULL;
    TRY(yk_optimizer_create(yk, YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD, .momentum = 0.9),
                            &sgd));
    graph_begin(&yk->graph);
    int64_t rows = (int64_t)values[BATCH] * yk->machine.device_count;
    int64_t side = (int64_t)values[SIDE];
    yk_tensor x = imagined_input(yk, YK_F32, YK_SHAPE(rows, 3, side, side));
    yk_tensor logits = (values[DEPTH] == 18 ? yk_resnet18 : yk_resnet50)(
        x, YK_OPTIONS(yk_model_options, .classes = 1000, .norm_group = (int64_t)values[GROUP]));
    float loss_value = 0;
    yk_tensor loss = yk_cross_entropy(logits, imagined_input(yk, YK_I32, YK_SHAPE(rows)), NULL);
    yk_minimize(sgd, loss);
    yk_fetch(loss, &loss_value, sizeof loss_value);
    TRY(step_preview(yk, "simulate", false));
    return plan_build(&yk->machine, &yk->executor.program, result, &yk->error);
}

/* Gives the seconds of a step at each of the network's rates, which are in Gbit/s. */
static bool simulate(const double *values, int hosts, int gpus, const double *rates, int count,
                     double *seconds) {
    hardware h = {values[TFLOPS] * 1e12 / 2, values[KERNEL] * 1e-6,
                  values[SUBMISSION] * 1e-6, values[LINK] * 1e9,
                  values[MEMORY] * 1e9,      .network_seconds = values[LATENCY] * 1e-6};
    yk_context *yk = calloc(1, sizeof *yk);
    if (!yk) {
        return false;
    }
    describe_machine(&yk->machine, hosts, gpus, h.work_rate);
    yk->graph.training = true;
    yk->graph.latest = &yk->error;
    plan *p = NULL;
    bool done = plan_step(yk, values, &p) == YK_OK;
    for (int i = 0; done && i < count; i++) {
        h.network_rate = rates[i] * 1e9 / 8;
        simulated result = {0};
        done = simulate_plan(p, &yk->machine, &h, &result);
        seconds[i] = result.seconds;
    }
    if (!done) {
        (void)fprintf(stderr, "simulate: %s\n", *yk_error(yk) ? yk_error(yk) : "out of memory");
    }
    plan_destroy(p);
    yk_close(yk);
    return done;
}

static int show_usage(void) {
    (void)fprintf(stderr, "Usage: simulate [OPTION...] [GBIT/S...]\n");
    for (int i = 0; i < SETTINGS; i++) {
        (void)fprintf(stderr, "  --%-11s %s [%g]\n", settings[i].name, settings[i].meaning,
                      settings[i].usual);
    }
    (void)fprintf(stderr,
                  "The operands are rates of each host's network [100]. The limit is %d GPUs.\n",
                  YK_MAX_DEVICES);
    return 2;
}

static bool read_number(const char *word, double *number) {
    char *end = NULL;
    *number = strtod(word, &end);
    return end != word && !*end && *number >= 0 && *number < 1e6;
}

int main(int argc, char **argv) {
    struct option options[SETTINGS + 1] = {{0}};
    double values[SETTINGS];
    for (int i = 0; i < SETTINGS; i++) {
        options[i] = (struct option){settings[i].name, required_argument, NULL, i};
        values[i] = settings[i].usual;
    }
    for (int which; (which = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (which >= SETTINGS || !read_number(optarg, &values[which])) {
            return show_usage();
        }
    }
    double rates[8] = {100};
    int count = MAX(argc - optind, 1);
    bool valid = count <= (int)COUNT_OF(rates) && (values[DEPTH] == 18 || values[DEPTH] == 50) &&
                 values[HOSTS] >= 1 && values[GPUS] >= 1 && values[TFLOPS] > 0 &&
                 values[HOSTS] * values[GPUS] <= YK_MAX_DEVICES;
    for (int i = 0; valid && optind + i < argc; i++) {
        valid = read_number(argv[optind + i], &rates[i]) && rates[i] > 0;
    }
    if (!valid) {
        return show_usage();
    }
    int hosts = (int)values[HOSTS];
    int gpus = (int)values[GPUS];
    double alone = 0;
    double seconds[COUNT_OF(rates)];
    if (!simulate(values, 1, 1, rates, 1, &alone) ||
        !simulate(values, hosts, gpus, rates, count, seconds)) {
        return 1;
    }
    for (int i = 0; i < count; i++) {
        printf("simulated: %d x %d GPUs, %g Gbit/s: %.1f ms a step, %.2f times one GPU (%.0f%%)\n",
               hosts, gpus, rates[i], 1e3 * seconds[i], hosts * gpus * alone / seconds[i],
               100 * alone / seconds[i]);
    }
    return 0;
}
