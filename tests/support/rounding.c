#include "support/rounding.h"

#include "base/numbers.h"

#include <math.h>

/* `digits` counts the leading one, and the least normal number is 2^(least_exponent - 1). */
static float round_to_digits(float value, int digits, int least_exponent) {
    int exponent;
    frexp((double)value, &exponent);
    int unit = MAX(exponent, least_exponent) - digits;
    return (float)ldexp(nearbyint(ldexp((double)value, -unit)), unit);
}

/* Appendix E of "QLoRA: Efficient Finetuning of Quantized LLMs". */
static const double published_levels[] = {
    -1.0,
    -0.6961928009986877,
    -0.5250730514526367,
    -0.39491748809814453,
    -0.28444138169288635,
    -0.18477343022823334,
    -0.09105003625154495,
    0.0,
    0.07958029955625534,
    0.16093020141124725,
    0.24611230194568634,
    0.33791524171829224,
    0.44070982933044434,
    0.5626170039176941,
    0.7229568362236023,
    1.0,
};

static void quantize_block(float *values, size_t count) {
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(values[i]));
    }
    for (size_t i = 0; largest > 0 && i < count; i++) {
        double scaled = (double)(values[i] / largest);
        double nearest = published_levels[0];
        for (size_t level = 1; level < COUNT_OF(published_levels); level++) {
            if (fabs(scaled - published_levels[level]) < fabs(scaled - nearest)) {
                nearest = published_levels[level];
            }
        }
        values[i] = (float)(nearest * (double)largest);
    }
}

void round_as_stored(yk_storage how, float *values, size_t count) {
    for (size_t first = 0; how == YK_STORE_NF4 && first < count; first += 64) {
        quantize_block(values + first, MIN(64, count - first));
    }
    for (size_t i = 0; (how == YK_STORE_F16 || how == YK_STORE_BF16) && i < count; i++) {
        values[i] = how == YK_STORE_F16 ? round_to_digits(values[i], 11, -13)
                                        : round_to_digits(values[i], 8, -125);
    }
}
