#include "support/twins.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "support/contexts.h"
#include "support/testing.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static void note(void *user, const char *message) {
    text_add(user, "%s\n", message);
}

void twin_open(twin *r, int devices, yk_options options, const yk_placement_options *placement) {
    twin_open_by(open_devices, r, devices, options, placement);
}

void twin_open_by(context_opener *opener, twin *r, int devices, yk_options options,
                  const yk_placement_options *placement) {
    *r = (twin){0};
    options.on_notice = note;
    options.user = &r->notices;
    r->yk = opener(devices, &options);
    assert_ok(r->yk, yk_set_placement(r->yk, placement));
    assert_ok(r->yk,
              yk_optimizer_create(r->yk,
                                  YK_OPTIONS(yk_optimizer_options, .kind = YK_SGD,
                                             .learning_rate = 0.1, .momentum = 0.9, .clip_norm = 1),
                                  &r->sgd));
}

void twin_close(twin *r) {
    yk_close(r->yk);
    text_free(&r->notices);
}

yk_status twin_step(twin *r, loss_builder *build, int variant, int64_t rows, float *value) {
    yk_step_begin(r->yk);
    yk_tensor loss = build(r->yk, variant, rows);
    if (r->reads) {
        yk_read(loss, value, sizeof *value);
    }
    yk_minimize(r->sgd, loss);
    yk_fetch(loss, value, sizeof *value);
    return yk_step_end(r->yk);
}

void twins_step(twin *tried, twin *plain, loss_builder *build, int variant, int64_t rows) {
    float losses[2];
    assert_ok(tried->yk, twin_step(tried, build, variant, rows, &losses[0]));
    assert_ok(plain->yk, twin_step(plain, build, variant, rows, &losses[1]));
    assert_close("the loss", &losses[0], &losses[1], 1, 1e-4);
    assert_ok(tried->yk, yk_replicas_check(tried->yk));
}

static float *read_parameter(yk_context *yk, const yk_parameter_info *info) {
    size_t bytes = (size_t)shape_elements(info->shape) * sizeof(float);
    float *values = malloc(bytes);
    assert_ok(yk, yk_parameter_read(yk, info->name, values, bytes));
    return values;
}

void assert_same_training(twin *tried, twin *plain, loss_builder *build, int variant) {
    yk_context *start = open_devices(1, NULL);
    yk_set_training(start, false);
    yk_step_begin(start);
    build(start, variant, 2);
    assert_ok(start, yk_step_end(start));
    for (size_t i = 0; i < yk_parameter_count(start); i++) {
        const yk_parameter_info *info = yk_parameter_at(start, i);
        float *values[] = {read_parameter(start, info), read_parameter(plain->yk, info),
                           read_parameter(tried->yk, info)};
        double moved = 0;
        double error = 0;
        double size = 0;
        for (int64_t at = 0; at < shape_elements(info->shape); at++) {
            moved = hypot(moved, values[1][at] - values[0][at]);
            error = hypot(error, values[2][at] - values[1][at]);
            size = hypot(size, values[1][at]);
        }
        if (!(error <= 1e-3 * moved + 2 * FLT_EPSILON * size)) {
            fail_msg("%s is off by %g, and moved by %g", info->name, error, moved);
        }
        for (size_t v = 0; v < COUNT_OF(values); v++) {
            free(values[v]);
        }
    }
    yk_close(start);
    twin_close(tried);
    twin_close(plain);
}
