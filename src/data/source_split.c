/* Holding out a seeded fraction of the training samples. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/random.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct lot {
    uint64_t number;
    int64_t sample;
} lot;

static int compare_lots(const void *left, const void *right) {
    const lot *a = left;
    const lot *b = right;
    if (a->number != b->number) {
        return a->number < b->number ? -1 : 1;
    }
    return (a->sample > b->sample) - (a->sample < b->sample);
}

/* A picture's lot depends on its name within the part, so that it stays on its side when other
 * pictures come and go. */
static uint64_t draw(const data_source *source, size_t prefix, uint64_t key, int64_t sample) {
    if (!source_has_pictures(source)) {
        return random_bits(key, (uint64_t)sample);
    }
    const char *name = source->pictures.items[sample] + prefix;
    return random_key(key, name + strspn(name, "/"), 0, 0);
}

static bool choose_by_lot(const data_source *source, size_t prefix, uint64_t key, int64_t count,
                          bool *held_out) {
    lot *lots = calloc((size_t)source->samples, sizeof *lots);
    if (!lots) {
        return false;
    }
    for (int64_t sample = 0; sample < source->samples; sample++) {
        lots[sample] = (lot){draw(source, prefix, key, sample), sample};
    }
    qsort(lots, (size_t)source->samples, sizeof *lots, compare_lots);
    for (int64_t i = 0; i < count; i++) {
        held_out[lots[i].sample] = true;
    }
    free(lots);
    return true;
}

/* Neighbouring sequences come from one document, so scattered ones would flatter the model. One
 * stretch also stays where it is when the sequences get another length. */
static bool choose_stretch(int64_t samples, uint64_t key, int64_t count, bool *held_out) {
    int64_t first = llrint(random_uniform(key, 0) * (double)(samples - count));
    memset(held_out + first, true, (size_t)count);
    return true;
}

static bool keep_rows(data_source *source, const bool *dropped) {
    source->rows = calloc((size_t)source->samples, sizeof *source->rows);
    int64_t remaining = 0;
    for (int64_t row = 0; source->rows && row < source->samples; row++) {
        source->rows[remaining] = row;
        remaining += !dropped[row];
    }
    source->fingerprint = XXH3_64bits_withSeed(
        source->rows, (size_t)remaining * sizeof *source->rows, source->fingerprint);
    source->samples = remaining;
    return source->rows != NULL;
}

yk_status source_split(const source_request *request, const char *path, data_source *source) {
    const yk_dataset_options *options = &request->options;
    bool pictures = source_has_pictures(source);
    source->samples = pictures ? source->pictures.count : source->samples;
    if (source->samples < 2) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "%s has one sample, which --val-fraction cannot divide; %s", path,
                    source->labels_overlap ? "choose shorter sequences (--sequence)"
                                           : "name the held-out data with --val");
    }
    int64_t count = llround(options->test_fraction * (double)source->samples);
    count = MAX(MIN(count, source->samples - 1), 1);
    uint64_t key = random_key(options->seed, "held out", 0, 0);
    bool *marked = calloc((size_t)source->samples, sizeof *marked);
    bool done = marked &&
                (source->labels_overlap ? choose_stretch(source->samples, key, count, marked)
                                        : choose_by_lot(source, strlen(path), key, count, marked));
    for (int64_t i = 0; done && options->part == YK_PART_TEST && i < source->samples; i++) {
        marked[i] = !marked[i];
    }
    if (done && pictures) {
        source_drop_pictures(source, marked);
    } else if (done) {
        done = keep_rows(source, marked);
    }
    free(marked);
    return done ? YK_OK : FAIL_HOST_MEMORY(request->failure);
}
