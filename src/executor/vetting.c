/* Settles each device's kernels: its profile, its matrices, and their first-use check.
 *
 * No CPU driver runs a GPU's matrix shapes or subgroup sizes, so the tests have never run those
 * kernels as the GPU will. They are used only after they have matched the plain ones on it. */
#include "base/numbers.h"
#include "base/shape.h"
#include "devices/matrix_advice.h"
#include "devices/probe.h"
#include "devices/profile.h"
#include "devices/target.h"
#include "executor/device.h"
#include "kernels/matrix.h"

#include <math.h>
#include <string.h>

#define PROBES 3

static const kernel_knob matrix_knobs[] = {KNOB_MATRIX_PRODUCT, KNOB_MATRIX_ATTENTION};

/* The products load by eights, fours and ones, with each operand lying both ways. All are ragged.
 */
static probe probe_for(const matrix_unit *unit, kernel_knob knob, int index) {
    static const attention_mode modes[PROBES] = {ATTENTION_ONLINE, ATTENTION_QUERIES_GRADIENT,
                                                 ATTENTION_KEYS_GRADIENT};
    const probe products[PROBES] = {
        probe_matmul((matmul_problem){248, 248, 200}, false, false),
        probe_matmul((matmul_problem){60, 60, 76}, true, true),
        probe_convolution(CONVOLUTION_FORWARD, 2, 12, 7),
    };
    return knob == KNOB_MATRIX_PRODUCT ? products[index]
                                       : probe_attention(modes[index], 2, 83, MIN(4 * unit->k, 64));
}

/* A driver that cannot compile a kernel has a fault too. */
static yk_status compare(device *d, probing *p, phrase *fault, yk_failure *failure) {
    sequence j = {0};
    yk_failure why;
    yk_status status = probing_build(p, &d->vetting.target, &j, &why);
    if (status == YK_OK) {
        status = probing_check(p, &j, fault, failure);
    } else if (status == YK_ERROR_DEVICE) {
        *fault = phrase_format("%.*s", (int)strcspn(why.message, "\n"), why.message);
        status = YK_OK;
    } else {
        status = FAIL(failure, status, "%s", why.message);
    }
    sequence_free(&j);
    return status;
}

static yk_status vet_knob(device *d, runner *r, kernel_knob knob, yk_failure *failure) {
    phrase *fault = &d->vetting.faults[knob];
    yk_status status = YK_OK;
    for (int i = 0; i < PROBES && status == YK_OK && !*fault->text; i++) {
        probe what = probe_for(&d->vetting.target.matrix, knob, i);
        what.type = d->vetting.target.matrix.type;
        /* Some drivers compile at the first dispatch. */
        worker_begin(d->worker, d->compile_timeout, phrase_format("checking its matrix kernels"));
        probing p;
        status = probing_begin(&p, r, what, &d->vetting.target, 1, failure);
        if (status == YK_OK) {
            status = compare(d, &p, fault, failure);
        }
        probing_end(&p);
    }
    return status;
}

static yk_status vet_routine(worker *w, void *argument, yk_failure *failure) {
    (void)w;
    device *d = argument;
    runner r = {d->hal, .timeout = INFINITY}; /* the worker pool sets the limit */
    yk_status status = YK_OK;
    for (size_t i = 0; i < COUNT_OF(matrix_knobs) && status == YK_OK; i++) {
        if (matrix_is_used(&d->vetting.target, matrix_knobs[i])) {
            status = vet_knob(d, &r, matrix_knobs[i], failure);
        }
    }
    runner_free_storages(&r);
    return status;
}

static void notify(const device *d, notice_sink to, const char *topic, const char *words) {
    yk_failure notice;
    failure_set(&notice, YK_OK, "device %d (%s, %.100s): %s%s", d->index, d->info.id, d->info.name,
                topic, words);
    if (to.call) {
        to.call(to.user, notice.message);
    }
}

yk_status manager_vet(manager *m, machine_device *devices, notice_sink to, bool *failed,
                      yk_failure *failure) {
    TRY(manager_wait(m, failure));
    for (int i = 0; i < m->count; i++) {
        m->devices[i].vetting = (vetting){devices[i].target};
        /* With more units than blocks, the probes would get only the smallest tiles. */
        m->devices[i].vetting.target.compute_units = 1;
    }
    TRY(manager_call_all(m, vet_routine, failure));
    *failed = false;
    for (int i = 0; i < m->count; i++) {
        for (kernel_knob knob = 0; knob < KNOB_COUNT; knob++) {
            const char *fault = m->devices[i].vetting.faults[knob].text;
            if (*fault) {
                const char *work = knob == KNOB_MATRIX_PRODUCT ? "products" : "attention";
                notify(&m->devices[i], to,
                       phrase_format("its cooperative matrices failed a check, and are not used "
                                     "for %s; a newer driver may mend that: ",
                                     work)
                           .text,
                       fault);
                devices[i].target.settings[knob] = MATRIX_OFF;
                *failed = true;
            }
        }
    }
    return YK_OK;
}

static void apply_profile(const device *d, notice_sink to, kernel_target *target) {
    profile found;
    profile_read(&d->info, &found);
    memcpy(target->settings, found.settings, sizeof target->settings);
    if (d->ordinal == 0 && (found.state == PROFILE_DAMAGED || found.state == PROFILE_STALE)) {
        text words = {0};
        profile_describe(&found, &words);
        notify(d, to, "the profile ", text_string(&words));
        text_free(&words);
    }
}

static yk_status check_forced_matrices(const device *d, yk_dtype precision, yk_failure *failure) {
    if (!dtype_is_half(precision)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the kernels \"matrix\" are for the precisions f16 and bf16, not for f32");
    }
    if (device_matrix_unit(&d->info, precision).m == 0) {
        const char *why = d->info.matrices.lacking;
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the kernels \"matrix\" need cooperative matrices for %s, which %s lacks%s%s",
                    dtype_name(precision), d->info.id, *why ? ": " : "", why);
    }
    return YK_OK;
}

/* Devices with one cause share a notice. */
static void advise(const manager *m, const hal_inventory *inventory, yk_dtype precision,
                   notice_sink to) {
    text said = {0};
    for (const device *d = m->devices; d < m->devices + m->count; d++) {
        text words = {0};
        matrix_advice(inventory, &d->info, precision, &words);
        if (words.length > 0 && !strstr(text_string(&said), text_string(&words))) {
            notify(d, to,
                   "this run does not use the card's matrix units, so its products are slower: ",
                   text_string(&words));
            text_add(&said, "%s\n", text_string(&words));
        }
        text_free(&words);
    }
    text_free(&said);
}

yk_status manager_settle_kernels(manager *m, const hal_inventory *inventory,
                                 const yk_options *options, const kernel_style *forced,
                                 yk_failure *failure) {
    m->style_is_forced = forced != NULL;
    if (forced && *forced != KERNEL_MATRIX) {
        return YK_OK;
    }
    notice_sink to = {options->on_notice, options->user};
    for (int i = 0; i < m->count; i++) {
        kernel_target *target = &m->machine.devices[i].target;
        target->matrix = device_matrix_unit(&m->devices[i].info, options->precision);
        if (forced) {
            TRY(check_forced_matrices(&m->devices[i], options->precision, failure));
        } else if (!m->imagined) {
            apply_profile(&m->devices[i], to, target);
        }
    }
    if (!forced) {
        advise(m, inventory, options->precision, to);
    }
    bool failed;
    return m->imagined ? YK_OK : manager_vet(m, m->machine.devices, to, &failed, failure);
}

yk_status manager_change_precision(manager *m, const hal_inventory *inventory, yk_dtype precision,
                                   machine_device *devices, notice_sink to, yk_failure *failure) {
    if (m->style_is_forced) {
        return devices[0].target.matrix.m == 0
                   ? YK_OK
                   : FAIL(failure, YK_ERROR_ARGUMENT,
                          "the kernels \"matrix\" were forced, so the precision cannot change");
    }
    for (int i = 0; i < m->count; i++) {
        devices[i].target.matrix = device_matrix_unit(&m->devices[i].info, precision);
    }
    advise(m, inventory, precision, to);
    bool failed;
    return m->imagined ? YK_OK : manager_vet(m, devices, to, &failed, failure);
}
