#include "tools/bench/tune.h"

#include "base/numbers.h"
#include "devices/probe.h"
#include "devices/supervisor.h"
#include "devices/target.h"
#include "kernels/knobs.h"

#include <math.h>
#include <string.h>

#define MAX_SETTINGS 16
#define MAX_PROBES 4
#define ROUNDS 5
#define SAMPLE_SECONDS 0.03
#define MAX_REPEATS 256

/* Noise alone must not unseat the default. */
#define LEAST_GAIN 1.04

/* A setting that is this much slower than the default is not worth more probes. */
#define HOPELESS 3.0

typedef struct candidate {
    sequence sequence;
    uint32_t repeats;
    double seconds;  /* the least, on the current probe: noise only adds time */
    double log_gain; /* summed over its probes */
    int probes;
    bool hopeless;
    phrase fault;
} candidate;

/* One knob's settings. */
typedef struct contest {
    runner *runner;
    size_t count;
    kernel_target targets[MAX_SETTINGS];
    candidate candidates[MAX_SETTINGS];
    yk_failure *failure;
} contest;

/* The side of a matmul that fills the device, and that the plain kernel still finishes soon. */
static uint32_t scale_of(const hal_info *info) {
    if (info->type != YK_DEVICE_CPU) {
        return info->type == YK_DEVICE_DISCRETE ? 2048 : 1024;
    }
    return info->api == HAL_OPENCL ? 512 : 256;
}

/* The work of a training step. Gives how many there are. */
static int list_probes(kernel_knob knob, uint32_t scale, probe *probes) {
    if (knob == KNOB_ATTENTION || knob == KNOB_MATRIX_ATTENTION) {
        probes[0] = probe_attention(ATTENTION_ONLINE, scale / 64, scale / 2, 64);
        probes[1] = probe_attention(ATTENTION_QUERIES_GRADIENT, scale / 64, scale / 2, 64);
        probes[2] = probe_attention(ATTENTION_KEYS_GRADIENT, scale / 64, scale / 2, 64);
        return 3;
    }
    probes[0] = probe_matmul((matmul_problem){scale, scale, scale}, false, true);
    probes[1] = probe_matmul((matmul_problem){scale / 2, scale / 2, 2 * scale}, true, false);
    probes[2] = probe_convolution(CONVOLUTION_FORWARD, scale / 32, scale / 8, 14);
    probes[3] = probe_convolution(CONVOLUTION_WEIGHT_GRADIENT, scale / 32, scale / 8, 14);
    return 4;
}

static bool is_running(const candidate *c) {
    return !*c->fault.text && !c->hopeless;
}

static yk_status enter(contest *c, probing *p, size_t setting) {
    candidate *entrant = &c->candidates[setting];
    yk_status status = probing_build(p, &c->targets[setting], &entrant->sequence, c->failure);
    if (status == YK_ERROR_DEVICE) {
        const char *cause = c->failure->message;
        entrant->fault = phrase_format("%.*s", (int)strcspn(cause, "\n"), cause);
        return YK_OK;
    }
    TRY(status);
    TRY(probing_check(p, &entrant->sequence, &entrant->fault, c->failure));
    TRY(sequence_run(&entrant->sequence, c->runner, 1, &entrant->seconds, c->failure));
    entrant->repeats = (uint32_t)MIN(ceil(SAMPLE_SECONDS / entrant->seconds), MAX_REPEATS);
    return YK_OK;
}

/* In turn, so that all see the same disturbances. */
static yk_status time_all(contest *c) {
    for (size_t i = 0; i < ROUNDS * c->count; i++) {
        candidate *entrant = &c->candidates[i % c->count];
        if (is_running(entrant)) {
            double seconds;
            TRY(sequence_run(&entrant->sequence, c->runner, entrant->repeats, &seconds,
                             c->failure));
            entrant->seconds = MIN(entrant->seconds, seconds);
        }
    }
    return YK_OK;
}

/* The default, unless that is wrong. NULL if none is left. */
static const candidate *yardstick(const contest *c) {
    for (size_t setting = 0; setting < c->count; setting++) {
        if (is_running(&c->candidates[setting])) {
            return &c->candidates[setting];
        }
    }
    return NULL;
}

static void score(contest *c) {
    const candidate *first = yardstick(c);
    for (candidate *entrant = c->candidates; first && entrant < c->candidates + c->count;
         entrant++) {
        if (is_running(entrant)) {
            entrant->log_gain += log(first->seconds / entrant->seconds);
            entrant->probes++;
            entrant->hopeless = entrant->seconds > HOPELESS * first->seconds;
        }
    }
}

static yk_status run_probe(contest *c, probe what) {
    probing p;
    yk_status status = probing_begin(&p, c->runner, what, c->targets, c->count, c->failure);
    for (size_t setting = 0; setting < c->count && status == YK_OK; setting++) {
        status = is_running(&c->candidates[setting]) ? enter(c, &p, setting) : YK_OK;
    }
    if (status == YK_OK) {
        status = time_all(c);
    }
    for (size_t setting = 0; setting < c->count; setting++) {
        sequence_free(&c->candidates[setting].sequence);
    }
    probing_end(&p);
    return status;
}

static size_t count_faults(const contest *c) {
    size_t faults = 0;
    for (size_t setting = 0; setting < c->count; setting++) {
        faults += *c->candidates[setting].fault.text != '\0';
    }
    return faults;
}

/* A wrong setting may have been the yardstick, so the others start again without it. */
static yk_status run_probes(contest *c, const probe *probes, int count) {
    for (int i = 0; i < count; i++) {
        size_t faults = count_faults(c);
        TRY(run_probe(c, probes[i]));
        if (i == 0 || count_faults(c) == faults) {
            score(c);
            continue;
        }
        for (size_t setting = 0; setting < c->count; setting++) {
            c->candidates[setting] = (candidate){.fault = c->candidates[setting].fault};
        }
        i = -1;
    }
    return YK_OK;
}

/* The geometric mean over its probes. */
static double speed_of(const candidate *c) {
    return *c->fault.text ? 0 : exp(c->log_gain / c->probes);
}

static const candidate *winner(const contest *c) {
    const candidate *best = yardstick(c);
    double needed = LEAST_GAIN;
    for (const candidate *entrant = c->candidates; entrant < c->candidates + c->count; entrant++) {
        if (is_running(entrant) && speed_of(entrant) > needed) {
            best = entrant;
            needed = speed_of(entrant);
        }
    }
    return best;
}

static yk_status turn(runner *r, kernel_target *target, kernel_knob knob,
                      const tune_options *options, yk_failure *failure) {
    contest c = {r, .failure = failure};
    bool with_matrices = knob == KNOB_MATRIX_PRODUCT || knob == KNOB_MATRIX_ATTENTION;
    for (; c.count < MAX_SETTINGS && knob_setting(knob, (uint32_t)c.count); c.count++) {
        c.targets[c.count] = *target;
        c.targets[c.count].settings[knob] = (uint8_t)c.count;
        c.targets[c.count].matrix = with_matrices ? target->matrix : (matrix_unit){0};
    }
    probe probes[MAX_PROBES];
    int count = list_probes(knob, scale_of(hal_device_info(r->device)), probes);
    for (int i = 0; i < count; i++) {
        probes[i].type = with_matrices ? target->matrix.type : YK_F32;
    }
    options->on_start(options->user, knob_name(knob));
    TRY(run_probes(&c, probes, count));
    const candidate *best = winner(&c);
    for (uint32_t setting = 0; setting < c.count; setting++) {
        const candidate *entrant = &c.candidates[setting];
        options->on_result(options->user,
                           &(tune_result){knob_name(knob), knob_setting(knob, setting),
                                          speed_of(entrant), entrant->fault.text, entrant == best});
    }
    if (!best) {
        return FAIL(failure, YK_ERROR_DEVICE,
                    "no setting of the knob %s gives right results; yoke check tells more",
                    knob_name(knob));
    }
    target->settings[knob] = (uint8_t)(best - c.candidates);
    return YK_OK;
}

typedef struct tuning {
    const tune_options *options;
    uint8_t settings[KNOB_COUNT];
} tuning;

static yk_status turn_knobs(runner *r, void *argument, yk_failure *failure) {
    tuning *t = argument;
    const tune_options *options = t->options;
    const hal_info *info = hal_device_info(r->device);
    kernel_target target = runner_target(r, NULL);
    target.matrix = device_matrix_unit(info, YK_F16);
    if (target.matrix.m == 0) {
        target.matrix = device_matrix_unit(info, YK_BF16);
    }
    for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
        if (options->knobs[knob] && knob_applies(&target, knob)) {
            TRY(turn(r, &target, knob, options, failure));
        } else if (options->knobs[knob] && options->on_left_out) {
            options->on_left_out(options->user, knob_name(knob));
        }
    }
    memcpy(t->settings, target.settings, sizeof t->settings);
    return YK_OK;
}

yk_status tune_device(const hal_info *info, const tune_options *options, uint8_t *settings,
                      yk_failure *failure) {
    tuning t = {options};
    TRY(supervise(info, options->timeout_seconds, turn_knobs, &t, failure));
    memcpy(settings, t.settings, sizeof t.settings);
    return YK_OK;
}
