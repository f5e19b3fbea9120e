#include "tools/check/check.h"

#include "devices/target.h"
#include "os/clock.h"
#include "os/system.h"
#include "runtime/parts.h"
#include "tools/check/trial.h"

/* A driver may refuse a kernel and be well, so a device that fails is opened again. After so many
 * checks in a row it is left alone, since each may have cost a reset. */
#define MAX_FAULTS_IN_A_ROW 5

/* A subject during its checks. */
typedef struct station {
    const check_options *options;
    const char *devices;
    int device_count;
    yk_context *shared; /* NULL until a check needs it, and after a fault */
    kernel_target natural;
    int faults_in_a_row;
    yk_failure given_up; /* unless it is YK_OK, why nothing more can run here */
    bool stopped;        /* by the caller */
} station;

static yk_status open_context(const station *s, const check *c, yk_context **yk,
                              yk_failure *failure) {
    yk_options options = {sizeof options, s->devices, .kernels = s->options->kernels,
                          .timeout_seconds = s->options->timeout_seconds};
    if (c->family->configure) {
        c->family->configure(c->row, c->variant.type, &options);
    }
    return yk_open(&options, yk, failure);
}

/* Leaves the shared context as if it were new, but for its compiled kernels. */
static yk_status find_context(station *s, trial *t) {
    if (t->check->family->reach != REACH_DEVICE) {
        return open_context(s, t->check, &t->yk, &t->failure);
    }
    if (!s->shared) {
        TRY(open_context(s, t->check, &s->shared, &t->failure));
        s->natural = context_machine(s->shared)->devices[0].target;
    }
    t->yk = s->shared;
    context_alter_machine(t->yk)->devices[0].target = s->natural;
    graph_of(t->yk)->training_steps = 0;
    graph_of(t->yk)->precision = YK_F32;
    return YK_OK;
}

static void give_back_context(station *s, const trial *t, bool sound) {
    if (t->yk == s->shared && sound) {
        return;
    }
    s->shared = t->yk == s->shared ? NULL : s->shared;
    yk_close(t->yk);
}

static void note_fault(station *s, const trial *t) {
    s->faults_in_a_row++;
    const char *name = t->check->name.text;
    if (t->failure.status == YK_ERROR_TIMEOUT) {
        failure_set(&s->given_up, YK_ERROR_TIMEOUT, "not run: %s hung in %s", s->devices, name);
    } else if (s->faults_in_a_row == MAX_FAULTS_IN_A_ROW) {
        failure_set(&s->given_up, YK_ERROR_DEVICE,
                    "not run: %s could not finish %d checks in a row, up to %s", s->devices,
                    MAX_FAULTS_IN_A_ROW, name);
    }
}

static const char *aim(const trial *t) {
    const yk_device_list *list = context_device_list(t->yk);
    return check_aim(t->check, &list->inventory.devices[list->selection.chosen[0]],
                     &context_alter_machine(t->yk)->devices[0].target);
}

static verdict perform(station *s, trial *t) {
    yk_status status = find_context(s, t);
    const char *obstacle = status == YK_OK ? aim(t) : NULL;
    if (obstacle) {
        failure_set(&t->failure, YK_OK, "%s", obstacle);
        give_back_context(s, t, true);
        return VERDICT_SKIPPED;
    }
    yk_step_begin(t->yk);
    status = status == YK_OK ? trial_record(t) : status;
    status = status == YK_OK ? trial_finish(t) : status;
    bool right = status == YK_OK && trial_judge(t);
    give_back_context(s, t, status == YK_OK);
    if (status == YK_OK && t->failure.status != YK_ERROR_TIMEOUT) {
        s->faults_in_a_row = 0;
    } else {
        note_fault(s, t);
    }
    return right ? VERDICT_PASSED : VERDICT_FAILED;
}

static verdict decide(station *s, trial *t) {
    if (s->given_up.status != YK_OK) {
        t->failure = s->given_up;
        return VERDICT_FAILED;
    }
    if (t->check->family->reach == REACH_EXCHANGE && s->device_count == 1) {
        failure_set(&t->failure, YK_OK, "it needs two devices, such as --devices %s,%s", s->devices,
                    s->devices);
        return VERDICT_SKIPPED;
    }
    return perform(s, t);
}

static void run_one(station *s, const check *c) {
    const check_options *options = s->options;
    s->stopped = !options->on_start(options->user, c);
    if (!s->stopped) {
        trial t = {c};
        double start = clock_seconds();
        verdict v = decide(s, &t);
        options->on_result(options->user, &(check_result){c, v, t.failure.message, t.worst,
                                                          clock_seconds() - start});
        trial_free(&t);
    }
}

static void run_station(station *s, const check_subject *subject, const catalog *checks,
                        bool together) {
    bool announced = false;
    for (int i = 0; i < checks->count && !s->stopped; i++) {
        const check *c = &checks->items[i];
        if ((c->family->reach >= REACH_ALL) != together) {
            continue;
        }
        if (!announced) {
            s->options->on_subject(s->options->user, subject);
            announced = true;
        }
        run_one(s, c);
    }
    yk_close(s->shared);
}

static bool repeats_earlier(const selection *chosen, int index) {
    for (int i = 0; i < index; i++) {
        if (chosen->chosen[i] == chosen->chosen[index]) {
            return true;
        }
    }
    return false;
}

static void run_stations(const yk_device_list *list, const char *all_ids, const catalog *checks,
                         const check_options *options) {
    const selection *chosen = &list->selection;
    station all = {options, all_ids, chosen->count};
    for (int i = 0; i < chosen->count && !all.stopped; i++) {
        const yk_device_info *info = yk_device_list_at(list, chosen->chosen[i]);
        station one = {options, info->id, 1};
        if (!repeats_earlier(chosen, i)) {
            run_station(&one, &(check_subject){info->id, info->name, info->driver}, checks, false);
        }
        all.stopped = one.stopped;
        all.given_up = all.given_up.status == YK_OK ? one.given_up : all.given_up;
    }
    run_station(&all, &(check_subject){all_ids, "all together", ""}, checks, true);
}

/* yk_open has the words, with any GPU that no driver offers. */
static yk_status refuse_fallback(yk_failure *failure) {
    yk_context *yk;
    TRY(yk_open(YK_OPTIONS(yk_options, .refuse_cpu_fallback = true), &yk, failure));
    yk_close(yk);
    return FAIL(failure, YK_ERROR_NO_DEVICE, "a GPU's driver lists it only at times");
}

/* Otherwise a host with one sound GPU and one without a driver would just pass. */
static void tell_of_unusable(const yk_device_list *list, const check_options *options) {
    if (!list->selection.named && list->unusable.length) {
        yk_failure words;
        failure_set(&words, YK_OK, "these GPUs are not checked:\n%.*s",
                    (int)list->unusable.length - 1, text_string(&list->unusable));
        options->on_notice(options->user, words.message);
    }
}

static yk_status check_kernels(const check_options *options, yk_failure *failure) {
    const char *kernels = options->kernels ? options->kernels : system_variable("YOKE_KERNELS");
    kernel_style style;
    if (kernels && !kernel_style_parse(kernels, &style)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "there are no kernels \"%.80s\"; see yoke check --help", kernels);
    }
    /* Contexts in f32 would refuse them, which would look like a fault of the device. */
    if (kernels && style == KERNEL_MATRIX) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "the kernels \"matrix\" cannot be forced onto checks, but have their own: "
                    "yoke check '*.matrix-*'");
    }
    return YK_OK;
}

yk_status check_run(const catalog *checks, const check_options *options, yk_failure *failure) {
    TRY(check_kernels(options, failure));
    yk_device_list *list;
    TRY(yk_device_list_open(options->devices, &list, failure));
    text ids = {0};
    for (int i = 0; i < list->selection.count; i++) {
        text_add(&ids, "%s%s", i ? "," : "",
                 yk_device_list_at(list, list->selection.chosen[i])->id);
    }
    yk_status status = ids.failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
    status = status == YK_OK && list->selection.fell_back ? refuse_fallback(failure) : status;
    if (status == YK_OK) {
        tell_of_unusable(list, options);
        run_stations(list, text_string(&ids), checks, options);
    }
    text_free(&ids);
    yk_device_list_close(list);
    return status;
}
