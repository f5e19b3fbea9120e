#include "state/initializer.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/shape.h"
#include "os/system.h"
#include "os/threads.h"

#include <math.h>
#include <string.h>

#define BATCH 256 /* elements drawn at once; even */
#define MAX_THREADS 16
#define MIN_THREAD_ELEMENTS 65536

typedef struct part {
    const initializer *rule;
    yk_dtype type;
    int64_t first;
    int64_t count;
    void *data;
} part;

static void draw_uniform(uint64_t key, int64_t first, int count, double *draws) {
    uint64_t bits[BATCH];
    random_bits_run(key, (uint64_t)first, (size_t)count, bits);
    for (int i = 0; i < count; i++) {
        draws[i] = 2.0 * random_unit(bits[i]) - 1;
    }
}

/* Box and Muller's transform: each counter gives two neighbours. */
static void draw_normal(uint64_t key, int64_t first, int count, double *draws) {
    uint64_t bits[BATCH / 2 + 1];
    int skipped = (int)(first % 2);
    int pairs = DIVIDE_UP(skipped + count, 2);
    random_bits_run(key, (uint64_t)first / 2, (size_t)pairs, bits);
    for (int pair = 0; pair < pairs; pair++) {
        double radius = sqrt(-2 * log(((double)(uint32_t)bits[pair] + 1) * 0x1p-32));
        double angle = 2 * M_PI * (double)(bits[pair] >> 32) * 0x1p-32;
        double both[2] = {radius * cos(angle), radius * sin(angle)};
        for (int half = 0; half < 2; half++) {
            int at = 2 * pair + half - skipped;
            if (at >= 0 && at < count) {
                draws[at] = both[half];
            }
        }
    }
}

static void *draw_part(void *argument) {
    const part *p = argument;
    const initializer *rule = p->rule;
    double draws[BATCH] = {0};
    for (int64_t done = 0; done < p->count; done += BATCH) {
        int count = (int)MIN(BATCH, p->count - done);
        if (rule->spread != 0) {
            (rule->normal ? draw_normal : draw_uniform)(rule->key, p->first + done, count, draws);
        }
        for (int i = 0; i < count; i++) {
            double value = rule->center + rule->spread * draws[i];
            if (p->type == YK_I32) {
                ((int32_t *)p->data)[done + i] = (int32_t)value;
            } else {
                ((float *)p->data)[done + i] = (float)value;
            }
        }
    }
    return NULL;
}

void initializer_draw(const initializer *rule, yk_dtype type, int64_t first, int64_t count,
                      void *data) {
    if (rule->center == 0 && rule->spread == 0) {
        memset(data, 0, (size_t)count * dtype_size(type));
        return;
    }
    int64_t wanted = MIN(MAX_THREADS, count / MIN_THREAD_ELEMENTS);
    int64_t parts = wanted > 1 ? MIN(wanted, (int64_t)system_cores()) : 1;
    part work[MAX_THREADS];
    thread threads[MAX_THREADS];
    bool started[MAX_THREADS] = {false};
    for (int64_t i = parts - 1; i >= 0; i--) {
        int64_t start = count * i / parts;
        work[i] = (part){rule, type, first + start, count * (i + 1) / parts - start,
                         (char *)data + (size_t)start * dtype_size(type)};
        started[i] = i > 0 && thread_start(&threads[i], draw_part, &work[i]);
        if (!started[i]) {
            draw_part(&work[i]);
        }
    }
    for (int64_t i = 0; i < parts; i++) {
        if (started[i]) {
            thread_join(&threads[i]);
        }
    }
}
