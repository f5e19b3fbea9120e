#include "tools/cli/train/meter.h"

#include "base/numbers.h"
#include "os/clock.h"

#include <inttypes.h>

static meter_totals take_readings(yk_context *yk) {
    meter_totals now = {.seconds = clock_seconds()};
    for (size_t device = 0; device < yk_device_count(yk); device++) {
        const yk_device_usage *usage = yk_device_usage_at(yk, device);
        now.samples[device] = usage->samples;
        now.sent_bytes[device] = usage->sent_bytes;
        now.busy_seconds[device] = usage->busy_seconds;
    }
    return now;
}

void meter_start(meter *stretches, yk_context *yk) {
    stretches->start = take_readings(yk);
}

void meter_stop(meter *stretches, yk_context *yk) {
    meter_totals now = take_readings(yk);
    const meter_totals *start = &stretches->start;
    meter_totals *sum = &stretches->sum;
    sum->seconds += now.seconds - start->seconds;
    for (size_t device = 0; device < yk_device_count(yk); device++) {
        sum->samples[device] += now.samples[device] - start->samples[device];
        sum->sent_bytes[device] += now.sent_bytes[device] - start->sent_bytes[device];
        sum->busy_seconds[device] += now.busy_seconds[device] - start->busy_seconds[device];
    }
}

static uint64_t all_samples(const meter_totals *totals) {
    uint64_t samples = 0;
    for (size_t device = 0; device < YK_MAX_DEVICES; device++) {
        samples += totals->samples[device];
    }
    return samples;
}

phrase meter_device_name(const yk_context *yk, size_t device) {
    const yk_device_info *info = yk_device_at(yk, device);
    return yk_rank_count(yk) > 1 ? phrase_format("rank %d %s", info->rank, info->id)
                                 : phrase_format("%s", info->id);
}

void meter_report(const meter *first_step, const meter *later_steps, yk_context *yk, console *out) {
    const meter_totals *timed =
        all_samples(&later_steps->sum) ? &later_steps->sum : &first_step->sum;
    double rate = timed->seconds > 0 ? (double)all_samples(timed) / timed->seconds : 0;
    console_line(out, "done: %.*f samples/s", rate < 10 ? 2 : 0, rate);
    json_t *devices = json_array();
    for (size_t device = 0; device < yk_device_count(yk); device++) {
        const char *id = yk_device_at(yk, device)->id;
        uint64_t samples = first_step->sum.samples[device] + later_steps->sum.samples[device];
        uint64_t sent = first_step->sum.sent_bytes[device] + later_steps->sum.sent_bytes[device];
        uint64_t peak = yk_device_usage_at(yk, device)->peak_bytes;
        /* The device's clock and the host's may differ a little. */
        double busy = rate > 0 ? MIN(timed->busy_seconds[device] / timed->seconds, 1) : 0;
        console_line(out, "  %s  %" PRIu64 " samples, %.0f%% busy, peak memory %s, sent %s",
                     meter_device_name(yk, device).text, samples, 100 * busy,
                     phrase_bytes(peak).text, phrase_bytes(sent).text);
        json_array_append_new(devices, json_pack("{s:s, s:i, s:I, s:o, s:I, s:I}", "id", id, "rank",
                                                 yk_device_at(yk, device)->rank, "samples",
                                                 (json_int_t)samples, "busy", json_measure(busy),
                                                 "peak_bytes", (json_int_t)peak, "sent_bytes",
                                                 (json_int_t)sent));
    }
    console_json(out, json_pack("{s:s, s:o, s:o}", "event", "done", "samples_per_second",
                                json_measure(rate), "devices", devices));
}
