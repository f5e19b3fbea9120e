#include "tools/bench/trainer.h"

#include "os/clock.h"

yk_status trainer_status(const session *s, const trainer *t, yk_status status) {
    return status == YK_OK ? YK_OK : FAIL(s->failure, status, "%s", yk_error(t->yk));
}

yk_status trainer_open(const session *s, trainer *t, const bench_options *options,
                       const yk_optimizer_options *optimizer) {
    bench_options quiet = *options; /* the session's first context gave the notices */
    quiet.on_notice = NULL;
    TRY(session_open(s, &quiet, &t->yk));
    return trainer_status(s, t, yk_optimizer_create(t->yk, optimizer, &t->optimizer));
}

yk_status trainer_run(const session *s, void *subject, uint32_t repeats, double *seconds) {
    trainer *t = subject;
    double start = clock_seconds();
    for (uint32_t i = 0; i < repeats; i++, t->steps++) {
        yk_step_begin(t->yk);
        t->record(t);
        TRY(trainer_status(s, t, yk_step_end_deferred(t->yk)));
    }
    TRY(trainer_status(s, t, yk_wait(t->yk)));
    *seconds = (clock_seconds() - start) / repeats;
    return YK_OK;
}

yk_device_usage trainer_usage(const trainer *t) {
    yk_device_usage total = {0};
    for (size_t i = 0; i < yk_device_count(t->yk); i++) {
        const yk_device_usage *usage = yk_device_usage_at(t->yk, i);
        total.sent_bytes += usage->sent_bytes;
        total.allocations += usage->allocations;
        total.compilations += usage->compilations;
        total.recordings += usage->recordings;
    }
    return total;
}
