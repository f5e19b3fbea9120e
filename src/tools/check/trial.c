#include "tools/check/trial.h"

#include "base/random.h"
#include "base/shape.h"
#include "formats/elements.h"
#include "graph/graph.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define LEAST_NORMAL_F16 0x1p-14 /* Vulkan lets a device read anything smaller as zero */

const void *trial_row(const trial *t) {
    return t->check->row;
}

static int significant_bits(yk_dtype type) {
    static const int bits[] = {[YK_F32] = 24, [YK_I32] = 31, [YK_BF16] = 8, [YK_F16] = 11};
    return bits[type];
}

double type_rounding(yk_dtype type) {
    return ldexp(1, -significant_bits(type));
}

double round_to_type(double value, yk_dtype type) {
    int exponent;
    double fraction = frexp(value, &exponent);
    int bits = significant_bits(type);
    return ldexp(nearbyint(ldexp(fraction, bits)), exponent - bits);
}

void trial_require(trial *t, yk_status status) {
    if (status != YK_OK) {
        failure_set(&t->failure, status, "%s", yk_error(t->yk));
        longjmp(t->escape, 1);
    }
}

const char *trial_keep(trial *t, phrase words) {
    phrase *kept = ARENA_NEW(&t->memory, phrase, 1);
    *kept = words;
    return kept->text;
}

void trial_next_step(trial *t) {
    trial_require(t, yk_step_end(t->yk));
    yk_step_begin(t->yk);
}

void operand_set(operand *x, size_t index, double value) {
    bool vanishes = x->type == YK_F16 && fabs(value) < LEAST_NORMAL_F16;
    x->values[index] = vanishes ? 0 : round_to_type(value, x->type);
    x->floats[index] = (float)x->values[index];
}

static double value_at(const operand_spec *spec, double place) {
    if (spec->integers) {
        return spec->low + floor(place * (spec->high - spec->low + 1));
    }
    bool ranged = spec->low != 0 || spec->high != 0;
    double value = ranged ? spec->low + place * (spec->high - spec->low) : 2 * place - 1;
    return spec->step > 0 ? round(value / spec->step) * spec->step : value;
}

operand trial_draw(trial *t, const operand_spec *spec, yk_dtype type) {
    operand x = {spec->integers ? YK_I32 : type, .constant = spec->constant || spec->integers};
    for (; x.shape.rank < YK_MAX_RANK && spec->dims[x.shape.rank]; x.shape.rank++) {
        x.shape.dims[x.shape.rank] = spec->dims[x.shape.rank];
    }
    x.count = (size_t)shape_elements(x.shape);
    x.floats = ARENA_NEW(&t->memory, float, x.count);
    x.values = ARENA_NEW(&t->memory, double, x.count);
    uint64_t key = random_key(0, t->check->row->name, t->draws++, 0);
    for (size_t i = 0; i < x.count; i++) {
        operand_set(&x, i, value_at(spec, (double)(random_bits(key, i) >> 11) * 0x1p-53));
    }
    return x;
}

yk_tensor trial_upload(trial *t, const operand *x) {
    if (x->type == YK_F32) {
        return yk_input(t->yk, x->floats, YK_F32, x->shape);
    }
    void *data = arena_allocate(&t->memory, x->count, dtype_size(x->type));
    for (size_t i = 0; i < x->count; i++) {
        if (x->type == YK_I32) {
            ((int32_t *)data)[i] = (int32_t)x->values[i];
        } else {
            ((uint16_t *)data)[i] = (uint16_t)dtype_bits(x->floats[i], x->type);
        }
    }
    return yk_input(t->yk, data, x->type, x->shape);
}

operand *trial_add_operand(trial *t, const operand_spec *spec) {
    operand *x = &t->operands[t->operand_count++];
    *x = trial_draw(t, spec, t->check->variant.type);
    return x;
}

void trial_add_operands(trial *t, const operand_spec *specs) {
    for (int i = 0; i < TRIAL_MAX_OPERANDS && (specs[i].dims[0] || specs[i].scalar); i++) {
        trial_add_operand(t, &specs[i]);
    }
}

void trial_upload_operands(trial *t, yk_tensor *tensors) {
    for (int i = 0; i < t->operand_count; i++) {
        tensors[i] = t->operands[i].tensor = trial_upload(t, &t->operands[i]);
    }
}

outcome *trial_fetch(trial *t, const char *name, yk_tensor x) {
    outcome *o = &t->outcomes[t->outcome_count++];
    *o = (outcome){phrase_format("%s", name), yk_tensor_type(x), yk_tensor_shape(x)};
    if (o->shape.rank < 0) {
        trial_require(t, yk_step_end(t->yk));
    }
    o->count = (size_t)shape_elements(o->shape);
    o->found = arena_allocate(&t->memory, o->count, dtype_size(o->type));
    o->expected = ARENA_NEW(&t->memory, double, o->count);
    o->allowed = ARENA_NEW(&t->memory, double, o->count);
    yk_fetch(x, o->found, o->count * dtype_size(o->type));
    return o;
}

static yk_tensor weighted_sum(trial *t, yk_tensor result, const outcome *fetched, double step) {
    operand_spec spec = {.step = step};
    memcpy(spec.dims, fetched->shape.dims, (size_t)fetched->shape.rank * sizeof *spec.dims);
    t->flowing_back = trial_draw(t, &spec, fetched->type);
    if (fetched->count == 1) {
        operand_set(&t->flowing_back, 0, 0.75); /* a draw might be zero */
    }
    return yk_sum(yk_multiply(result, trial_upload(t, &t->flowing_back)), YK_ALL_AXES);
}

outcome *trial_call_op(trial *t, double step) {
    op_call call = t->check->family->draw(t);
    yk_tensor tensors[TRIAL_MAX_OPERANDS] = {0};
    trial_upload_operands(t, tensors);
    yk_tensor result = call.build(t, tensors);
    outcome *fetched = trial_fetch(t, "the result", result);
    yk_tensor loss = YK_NO_TENSOR;
    for (int i = 0; i < t->operand_count; i++) {
        operand *x = &t->operands[i];
        if (!x->constant) {
            loss = loss.context ? loss : weighted_sum(t, result, fetched, step);
            yk_tensor gradient = yk_differentiate(loss, x->tensor);
            yk_dtype precision = graph_of(t->yk)->precision;
            x->gradient =
                trial_fetch(t, phrase_format("the gradient of operand %d", i + 1).text,
                            precision == YK_F32 ? gradient : yk_cast(gradient, precision));
        }
    }
    return fetched;
}

void outcome_allow(outcome *o, double units) {
    double greatest = 0;
    for (size_t i = 0; i < o->count; i++) {
        greatest = fmax(greatest, fabs(o->expected[i]));
    }
    for (size_t i = 0; i < o->count; i++) {
        o->allowed[i] += units * FLT_EPSILON * greatest;
    }
}

yk_status trial_record(trial *t) {
    t->memory.escape = &t->escape;
    if (setjmp(t->escape)) {
        return t->failure.status == YK_OK ? FAIL_HOST_MEMORY(&t->failure) : t->failure.status;
    }
    t->check->family->run(t);
    return YK_OK;
}

yk_status trial_finish(trial *t) {
    yk_status status = yk_step_end(t->yk);
    status = status == YK_OK ? yk_wait(t->yk) : status;
    return status == YK_OK ? YK_OK : FAIL(&t->failure, status, "%s", yk_error(t->yk));
}

static double found_at(const outcome *o, size_t index) {
    static const element_type elements[] = {
        [YK_F32] = ELEMENT_F32, [YK_BF16] = ELEMENT_BF16, [YK_F16] = ELEMENT_F16};
    if (o->type == YK_I32) {
        return ((const int32_t *)o->found)[index];
    }
    float value;
    elements_to_f32(elements[o->type], (const char *)o->found + index * dtype_size(o->type), 1,
                    &value);
    return value;
}

/* What storing an element may add to its error. */
static double rounding_at(const outcome *o, size_t index) {
    if (!dtype_is_half(o->type)) {
        return 0;
    }
    double size = fabs(o->expected[index]);
    bool may_vanish = o->type == YK_F16 && size - o->allowed[index] < LEAST_NORMAL_F16;
    return fmax(type_rounding(o->type) * (size + o->allowed[index]),
                may_vanish ? LEAST_NORMAL_F16 : 0);
}

static bool judge(trial *t, const outcome *o) {
    size_t wrong = 0;
    size_t first = 0;
    for (size_t i = 0; i < o->count; i++) {
        double error = fabs(found_at(o, i) - o->expected[i]) - rounding_at(o, i);
        if (!(error <= o->allowed[i])) {
            first = wrong++ ? first : i;
        } else if (error > 0) {
            t->worst = fmax(t->worst, error / o->allowed[i]);
        }
    }
    if (wrong) {
        failure_set(&t->failure, YK_ERROR_DEVICE,
                    "%s %s is wrong in %zu of %zu elements; number %zu is %.9g, and should be "
                    "%.9g within %.2g",
                    o->name.text, shape_phrase(o->shape).text, wrong, o->count, first,
                    found_at(o, first), o->expected[first],
                    o->allowed[first] + rounding_at(o, first));
    }
    return wrong == 0;
}

bool trial_judge(trial *t) {
    for (int i = 0; i < t->outcome_count; i++) {
        if (!judge(t, &t->outcomes[i])) {
            return false;
        }
    }
    yk_status status = yk_replicas_check(t->yk);
    if (status != YK_OK) {
        failure_set(&t->failure, status, "%s", yk_error(t->yk));
    }
    return status == YK_OK;
}

void trial_free(trial *t) {
    arena_free(&t->memory);
}
