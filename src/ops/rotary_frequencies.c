/* At position 131,072, the last bit of a frequency moves its angle by up to 0.008. So every step
 * here is rounded to f32 where PyTorch rounds it, and a number over a tensor is a product with the
 * reciprocal, as it is there. */
#include "ops/rotary_frequencies.h"

#include "base/options.h"

#include <float.h>
#include <math.h>

#define TURN 6.283185307179586

static yk_rotary_options with_defaults(yk_rotary_options o) {
    bool is_yarn = o.scaling == YK_ROTARY_YARN;
    o.base = option_number(o.base, 10000);
    o.slow_turns = option_number(o.slow_turns, 1);
    o.fast_turns = option_number(o.fast_turns, is_yarn ? 32 : 4);
    o.amplitude = option_number(o.amplitude, is_yarn ? 0.1 * log(o.factor) + 1 : 1);
    return o;
}

static const char *find_fault(const yk_rotary_options *o) {
    if ((unsigned)o->scaling > YK_ROTARY_YARN) {
        return "the scaling is not a yk_rotary_scaling";
    }
    if (!(o->base > 1 && o->base <= FLT_MAX)) {
        return "the base must be a finite float above 1";
    }
    if (o->scaling == YK_ROTARY_DEFAULT ? o->factor != 0 && o->factor != 1
                                        : !(o->factor >= 1 && o->factor <= FLT_MAX)) {
        return "a scaling needs a finite factor of at least 1, and a factor needs a scaling";
    }
    if (o->scaling >= YK_ROTARY_LLAMA3 && o->original_positions < 1) {
        return "this scaling needs original_positions";
    }
    if (!(o->slow_turns > 0 && o->slow_turns < o->fast_turns && o->fast_turns <= FLT_MAX)) {
        return "slow_turns must be above 0 and below fast_turns";
    }
    return fabs(o->amplitude) <= FLT_MAX ? NULL : "the amplitude is not a finite float";
}

static float scale_as_llama3(const yk_rotary_options *o, float frequency) {
    double length = (double)o->original_positions;
    float wavelength = 1 / frequency * (float)TURN;
    if (wavelength > (float)(length / o->slow_turns)) {
        return frequency / (float)o->factor;
    }
    if (wavelength < (float)(length / o->fast_turns)) {
        return frequency;
    }
    float turns = 1 / wavelength * (float)length;
    float kept = (turns - (float)o->slow_turns) / (float)(o->fast_turns - o->slow_turns);
    return (1 - kept) * frequency / (float)o->factor + kept * frequency;
}

/* The pair, as a real number, that turns so often within the original length. */
static double pair_with_turns(const yk_rotary_options *o, int width, double turns) {
    return width * log((double)o->original_positions / (turns * TURN)) / (2 * log(o->base));
}

static float scale_as_yarn(const yk_rotary_options *o, int width, int pair, float period) {
    double first = fmax(floor(pair_with_turns(o, width, o->fast_turns)), 0);
    double last = fmin(ceil(pair_with_turns(o, width, o->slow_turns)), width - 1);
    float ramp = ((float)pair - (float)first) / (float)(last == first ? 0.001 : last - first);
    float kept = 1 - fminf(fmaxf(ramp, 0), 1);
    return 1 / ((float)o->factor * period) * (1 - kept) + 1 / period * kept;
}

static float frequency_of(const yk_rotary_options *o, int width, int pair) {
    float exponent = (float)(2 * pair) / (float)width;
    float period = (float)pow((double)(float)o->base, (double)exponent); /* positions a radian */
    switch (o->scaling) {
    case YK_ROTARY_LINEAR:
        return 1 / period / (float)o->factor;
    case YK_ROTARY_LLAMA3:
        return scale_as_llama3(o, 1 / period);
    case YK_ROTARY_YARN:
        return scale_as_yarn(o, width, pair, period);
    default:
        return 1 / period;
    }
}

const char *rotary_frequencies_find(const yk_rotary_options *options, int width,
                                    rotary_frequencies *found) {
    yk_rotary_options o = with_defaults(*options);
    const char *fault = find_fault(&o);
    found->count = fault ? 0 : width / 2;
    found->amplitude = fault ? 0 : (float)o.amplitude;
    for (int pair = 0; pair < found->count; pair++) {
        found->values[pair] = frequency_of(&o, width, pair);
    }
    return fault;
}
