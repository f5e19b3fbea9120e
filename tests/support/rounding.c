#include "support/rounding.h"

#include "base/numbers.h"
#include "tools/check/reference.h"

#include <math.h>

/* `digits` counts the leading one, and the least normal number is 2^(least_exponent - 1). */
static float round_to_digits(float value, int digits, int least_exponent) {
    int exponent;
    frexp((double)value, &exponent);
    int unit = MAX(exponent, least_exponent) - digits;
    return (float)ldexp(nearbyint(ldexp((double)value, -unit)), unit);
}

static void quantize_block(float *values, size_t count) {
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(values[i]));
    }
    for (size_t i = 0; largest > 0 && i < count; i++) {
        double scaled = (double)(values[i] / largest);
        double nearest = reference_nf4_levels[0];
        for (size_t level = 1; level < COUNT_OF(reference_nf4_levels); level++) {
            if (fabs(scaled - reference_nf4_levels[level]) < fabs(scaled - nearest)) {
                nearest = reference_nf4_levels[level];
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
