#include "support/exchanges.h"

#include "support/training.h"

#include <math.h>
#include <stdlib.h>

#define BF16_ROUNDING 0x1p-8
#define F32_ROUNDING 0x1p-24

float *exchanged_terms(const yk_context *yk) {
    size_t count = yk_device_count(yk) * EXCHANGED;
    float *terms = random_floats(count, 16);
    for (size_t i = 0; i < count; i++) {
        terms[i] = ldexpf(terms[i], (int)(i % EXCHANGED % 101) - 50);
    }
    return terms;
}

float *exchange_terms(yk_context *yk, const float *terms) {
    yk_optimizer *descent = sgd(yk, 1, NULL);
    yk_step_begin(yk);
    yk_tensor rows = yk_input(yk, terms, YK_F32, YK_SHAPE((int64_t)yk_device_count(yk), EXCHANGED));
    yk_tensor w = yk_parameter(yk, "w", YK_SHAPE(EXCHANGED), NULL);
    yk_minimize(descent, yk_scale(yk_sum(yk_multiply(rows, w), YK_ALL_AXES), -1));
    assert_ok(yk, yk_step_end(yk));
    assert_ok(yk, yk_replicas_check(yk));
    float *sums = malloc(EXCHANGED * sizeof *sums);
    assert_ok(yk, yk_parameter_read(yk, "w", sums, EXCHANGED * sizeof *sums));
    return sums;
}

/* A term is part of one rounded sum at each hop, and of at most one f32 sum for each device. */
void assert_rounded_on_the_way(yk_context *yk, int hops) {
    size_t devices = yk_device_count(yk);
    float *terms = exchanged_terms(yk);
    float *sums = exchange_terms(yk, terms);
    double in_f32 = pow(1 + F32_ROUNDING, (double)devices);
    double worst = 0;
    for (size_t i = 0; i < EXCHANGED; i++) {
        double exact = 0;
        double size = 0;
        for (size_t d = 0; d < devices; d++) {
            exact += terms[d * EXCHANGED + i];
            size += fabsf(terms[d * EXCHANGED + i]);
        }
        double error = fabs(sums[i] - exact) / size;
        assert_true(error <= pow(1 + BF16_ROUNDING, hops) * in_f32 - 1);
        worst = fmax(worst, error);
    }
    assert_true(worst > BF16_ROUNDING / 8);
    free(sums);
    free(terms);
}
