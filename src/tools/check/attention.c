#include "tools/check/attention.h"

#include <math.h>

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += (double)a[i] * b[i];
    }
    return sum;
}

static void add_multiple(double *sums, double factor, const float *row, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sums[i] += factor * row[i];
    }
}

static double score(const attention_head *a, size_t t, size_t s) {
    if (a->causal && s > t) {
        return -INFINITY;
    }
    return a->scale * dot(a->q + t * a->key_width, a->k + s * a->key_width, a->key_width) +
           (a->mask ? a->mask[t * a->keys + s] : 0);
}

static double keep(const attention_head *a, size_t t, size_t s) {
    return a->keep ? a->keep[t * a->keys + s] : 1;
}

/* The gradient of a probability. */
static double slope(const attention_head *a, size_t t, size_t s) {
    return keep(a, t, s) *
           dot(a->d + t * a->value_width, a->v + s * a->value_width, a->value_width);
}

static void add_query(const attention_head *a, size_t t, const attention_outputs *out) {
    size_t width = a->key_width;
    size_t values = a->value_width;
    double peak = -INFINITY;
    for (size_t s = 0; s < a->keys; s++) {
        peak = fmax(peak, score(a, t, s));
    }
    if (isinf(peak)) {
        return;
    }
    double total = 0;
    double slopes = 0;
    for (size_t s = 0; s < a->keys; s++) {
        double e = exp(score(a, t, s) - peak);
        total += e;
        slopes += e * slope(a, t, s);
    }
    for (size_t s = 0; s < a->keys; s++) {
        double p = exp(score(a, t, s) - peak) / total;
        double by_score = p * (slope(a, t, s) - slopes / total);
        double by_dot = a->scale * by_score;
        if (out->dmask) {
            out->dmask[t * a->keys + s] += by_score;
        }
        add_multiple(out->result + t * values, p * keep(a, t, s), a->v + s * values, values);
        add_multiple(out->dv + s * values, p * keep(a, t, s), a->d + t * values, values);
        add_multiple(out->dq + t * width, by_dot, a->k + s * width, width);
        add_multiple(out->dk + s * width, by_dot, a->q + t * width, width);
    }
}

void reference_attention(const attention_head *head, const attention_outputs *outputs) {
    for (size_t t = 0; t < head->queries; t++) {
        add_query(head, t, outputs);
    }
}
