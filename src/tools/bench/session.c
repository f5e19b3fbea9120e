#include "tools/bench/session.h"

#include "base/numbers.h"
#include "base/random.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

#define MAX_REPEATS 2000
#define MIN_SAMPLES 3
#define BUDGET_IN_SAMPLES 20 /* work that outlasts its samples gets fewer of them */

/* Whether `filter` is the name, or its start up to a slash. */
static bool name_selected(const char *filter, const char *name) {
    size_t length = strlen(filter);
    return length > 0 && strncmp(filter, name, length) == 0 &&
           (filter[length - 1] == '/' || name[length] == '/' || !name[length]);
}

bool session_wants(const session *s, const char *name, bool large) {
    bool wanted = s->options->name_count == 0;
    bool in_full = false;
    for (size_t i = 0; i < s->options->name_count; i++) {
        wanted |= name_selected(s->options->names[i], name);
        in_full |= strcmp(s->options->names[i], name) == 0;
    }
    if (wanted && s->listed) {
        text_add(s->listed, "%s\n", name);
        return false;
    }
    if (wanted && large && !in_full && !s->discrete) {
        session_notice(s, phrase_format("%s is meant for discrete GPUs; name it in full to run it "
                                        "all the same",
                                        name)
                              .text);
        return false;
    }
    return wanted;
}

void session_notice(const session *s, const char *message) {
    if (s->options->on_notice) {
        s->options->on_notice(s->options->user, message);
    }
}

yk_status session_open(const session *s, const bench_options *options, yk_context **yk) {
    return yk_open(YK_OPTIONS(yk_options, .devices = options->devices, .shares = options->shares,
                              .kernels = options->kernels, .refuse_cpu_fallback = true,
                              .timeout_seconds = s->options->timeout_seconds,
                              .host_import = s->options->host_import,
                              .on_notice = options->on_notice, .user = options->user),
                   yk, s->failure);
}

yk_status session_run_sequence(const session *s, void *subject, uint32_t repeats, double *seconds) {
    return sequence_run(subject, s->runner, repeats, seconds, s->failure);
}

/* The first run compiles, and the second still has the whole cost of a submission in it. */
static yk_status calibrate(const session *s, contender *c, double sample_seconds) {
    double seconds;
    TRY(c->run(s, c->subject, 1, &seconds));
    c->repeats = 1;
    for (int pass = 0; pass < 2 && (pass == 0 || c->repeats > 1); pass++) {
        TRY(c->run(s, c->subject, c->repeats, &seconds));
        c->repeats = (uint32_t)MIN(sample_seconds / seconds + 1, MAX_REPEATS);
    }
    return YK_OK;
}

yk_status session_measure(const session *s, contender *contenders, int count,
                          double sample_seconds) {
    for (int i = 0; i < count; i++) {
        TRY(calibrate(s, &contenders[i], sample_seconds));
    }
    double deadline = clock_seconds() + BUDGET_IN_SAMPLES * sample_seconds * count;
    for (int round = 0; round < MAX_SAMPLES && (round < MIN_SAMPLES || clock_seconds() < deadline);
         round++) {
        for (contender *c = contenders; c < contenders + count; c++) {
            TRY(c->run(s, c->subject, c->repeats, &c->seconds.values[round]));
            c->seconds.count = round + 1;
        }
    }
    return YK_OK;
}

samples samples_rate(double amount, const samples *seconds) {
    samples rates = *seconds;
    for (int i = 0; i < rates.count; i++) {
        rates.values[i] = amount / seconds->values[i];
    }
    return rates;
}

samples samples_ratio(const samples *dividends, const samples *divisors) {
    samples ratios = *dividends;
    for (int i = 0; i < ratios.count; i++) {
        ratios.values[i] /= divisors->values[i];
    }
    return ratios;
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_median(samples values) {
    double *sorted = values.values;
    qsort(sorted, (size_t)values.count, sizeof *sorted, compare_doubles);
    return (sorted[(values.count - 1) / 2] + sorted[values.count / 2]) / 2;
}

void session_report(const session *s, const char *name, const char *suffix, const char *unit,
                    samples values) {
    double *sorted = values.values;
    qsort(sorted, (size_t)values.count, sizeof *sorted, compare_doubles);
    phrase whole = phrase_format("%s%s", name, suffix);
    bench_result result = {
        .name = whole.text,
        .devices = s->devices,
        .value = samples_median(values),
        .unit = unit,
        .min = sorted[0],
        .max = sorted[values.count - 1],
    };
    s->options->on_result(s->options->user, &result);
}

float *bench_random(size_t count, uint64_t seed) {
    float *values = malloc(count * sizeof *values);
    uint64_t bits[256];
    for (size_t first = 0; values && first < count; first += COUNT_OF(bits)) {
        size_t run = MIN(COUNT_OF(bits), count - first);
        random_bits_run(seed, first, run, bits);
        for (size_t i = 0; i < run; i++) {
            values[first + i] = 2 * random_unit(bits[i]) - 1;
        }
    }
    return values;
}
