#include "tools/bench/bench.h"

#include "devices/supervisor.h"
#include "devices/target.h"
#include "os/system.h"
#include "tools/bench/session.h"

#include <string.h>

static yk_status run_on_one(const session *s) {
    TRY(bench_gemm(s));
    TRY(bench_conv(s));
    TRY(bench_copy(s));
    TRY(bench_host(s));
    TRY(bench_bandwidth(s));
    return bench_classifier(s);
}

static yk_status run_on_all(const session *s) {
    TRY(bench_reduction(s));
    return bench_step(s);
}

static yk_status add_names(const bench_options *options, text *names, yk_failure *failure) {
    session listing = {options, failure, .listed = names};
    TRY(run_on_one(&listing));
    TRY(run_on_all(&listing));
    return names->failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
}

static yk_status check_names(const bench_options *options, yk_failure *failure) {
    for (size_t i = 0; i < options->name_count; i++) {
        text names = {0};
        yk_status status = add_names(&(bench_options){.names = &options->names[i], .name_count = 1},
                                     &names, failure);
        bool known = names.length > 0;
        text_free(&names);
        TRY(status);
        if (!known) {
            return FAIL(failure, YK_ERROR_ARGUMENT,
                        "there is no benchmark \"%.100s\"; give a name from yoke bench --list, or "
                        "its start up to a slash",
                        options->names[i]);
        }
    }
    return YK_OK;
}

yk_status bench_list(const bench_options *options, text *names, yk_failure *failure) {
    TRY(check_names(options, failure));
    return add_names(options, names, failure);
}

typedef struct chosen_devices {
    size_t count;
    phrase ids[YK_MAX_LOCAL_DEVICES];
    text joined;
    bool discrete;
} chosen_devices;

/* Opening a context applies the library's own choice of devices, and checks the options. */
static yk_status choose_devices(const session *s, chosen_devices *chosen) {
    yk_context *yk;
    TRY(session_open(s, s->options, &yk));
    *chosen = (chosen_devices){yk_device_count(yk), .discrete = true};
    for (size_t i = 0; i < chosen->count; i++) {
        const yk_device_info *info = yk_device_at(yk, i);
        chosen->ids[i] = phrase_format("%s", info->id);
        chosen->discrete &= info->type == YK_DEVICE_DISCRETE;
        text_add(&chosen->joined, "%s%s", i ? "," : "", info->id);
    }
    yk_close(yk);
    return chosen->joined.failed ? FAIL_HOST_MEMORY(s->failure) : YK_OK;
}

static bool repeats_earlier(const chosen_devices *chosen, size_t index) {
    for (size_t i = 0; i < index; i++) {
        if (strcmp(chosen->ids[i].text, chosen->ids[index].text) == 0) {
            return true;
        }
    }
    return false;
}

static yk_status run_on_runner(runner *r, void *outer, yk_failure *failure) {
    session s = *(const session *)outer;
    const char *kernels = s.options->kernels ? s.options->kernels : system_variable("YOKE_KERNELS");
    kernel_style style;
    bool forced = kernels && kernel_style_parse(kernels, &style);
    const hal_info *info = hal_device_info(r->device);
    s.failure = failure;
    s.runner = r;
    s.devices = info->id;
    s.discrete = info->type == YK_DEVICE_DISCRETE;
    s.target = runner_target(r, forced ? &style : NULL);
    return run_on_one(&s);
}

yk_status bench_run(const bench_options *options, yk_failure *failure) {
    yk_failure unseen;
    session s = {options, failure ? failure : &unseen};
    TRY(check_names(options, failure));
    chosen_devices chosen = {0};
    yk_status status = choose_devices(&s, &chosen);
    for (size_t i = 0; status == YK_OK && i < chosen.count; i++) {
        if (!repeats_earlier(&chosen, i)) {
            status = supervise_named(chosen.ids[i].text, options->timeout_seconds, run_on_runner,
                                     &s, s.failure);
        }
    }
    if (status == YK_OK) {
        s.devices = text_string(&chosen.joined);
        s.discrete = chosen.discrete;
        status = run_on_all(&s);
    }
    text_free(&chosen.joined);
    return status;
}
