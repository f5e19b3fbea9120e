/* Pictures are decoded when they are opened, so that none ends a run hours in. What was found in a
 * large folder is cached, and a later run decodes only the files that have changed. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "data/prefetch.h"
#include "formats/picture.h"
#include "os/disk_cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <yoke/version.h>

enum {
    MAX_OWN_SIDE = 512, /* larger pictures are photographs, which nobody trains on unscaled */
    USUAL_SIDE = 224,
    FEWEST_TO_CACHE = 256,
};

typedef struct finding {
    uint64_t stamp;   /* of the file's identity, size and times; 0 if it cannot be read */
    uint64_t content; /* a hash of its bytes, since decoders differ between hosts */
    picture_size size;
} finding;

typedef struct verdict {
    finding found;
    yk_failure failure;
} verdict;

typedef struct inspection {
    const data_source *source;
    bool decodes;
    finding *earlier; /* sorted by their stamps */
    size_t earlier_count;
    finding *findings;
    bool *damaged;
    name_list *damage;
    bool any_new;
    yk_status status; /* of keeping the results */
} inspection;

static uint64_t stamp_of(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0) {
        return 0;
    }
    const int64_t facts[] = {(int64_t)file.st_ino, file.st_size,        file.st_mtim.tv_sec,
                             file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    return XXH3_64bits(facts, sizeof facts) | 1;
}

static int compare_stamps(const void *left, const void *right) {
    uint64_t a = ((const finding *)left)->stamp;
    uint64_t b = ((const finding *)right)->stamp;
    return (a > b) - (a < b);
}

static const finding *recall(const inspection *work, const finding *wanted) {
    return work->earlier && wanted->stamp
               ? bsearch(wanted, work->earlier, work->earlier_count, sizeof *wanted, compare_stamps)
               : NULL;
}

static yk_status hash_content(const char *path, uint64_t *hash, yk_failure *failure) {
    input_file file;
    TRY(input_file_open(path, &file, failure));
    uint8_t piece[64 * KIB];
    yk_status status = YK_OK;
    for (uint64_t at = 0; at < file.bytes && status == YK_OK; at += sizeof piece) {
        size_t bytes = (size_t)MIN(sizeof piece, file.bytes - at);
        status = input_file_read(&file, at, piece, bytes, failure);
        *hash = status == YK_OK ? XXH3_64bits_withSeed(piece, bytes, *hash) : 0;
    }
    input_file_close(&file);
    return status;
}

static yk_status examine(const inspection *work, const char *path, finding *found,
                         yk_failure *failure) {
    picture read;
    TRY(work->decodes ? picture_read(path, &read, failure) : picture_measure(path, &read, failure));
    free(read.pixels);
    found->size = (picture_size){read.height, read.width};
    return hash_content(path, &found->content, failure);
}

/* Damage is a result, so that the other pictures are still looked at. */
static yk_status judge_picture(const void *user, int64_t sample, void *record,
                               yk_failure *failure) {
    const inspection *work = user;
    const char *path = work->source->pictures.items[sample];
    verdict *result = record;
    result->found = (finding){stamp_of(path)};
    const finding *known = recall(work, &result->found);
    result->found = known ? *known : result->found;
    yk_status status = known ? YK_OK : examine(work, path, &result->found, &result->failure);
    result->failure.status = status;
    return status == YK_OK || status == YK_ERROR_INPUT
               ? YK_OK
               : FAIL(failure, status, "%s", result->failure.message);
}

static void keep_verdict(void *user, int64_t sample, const void *record) {
    inspection *work = user;
    const verdict *result = record;
    work->damaged[sample] = result->failure.status != YK_OK;
    if (!work->damaged[sample]) {
        work->findings[sample] = result->found;
        work->any_new = work->any_new || !recall(work, &result->found);
    } else if (work->status == YK_OK) {
        work->status = names_add(work->damage, result->failure.message, NULL);
    }
}

static yk_status judge_all(const source_request *request, inspection *work) {
    enum { AT_ONCE = 4096 }; /* bounds the memory for verdicts */
    int64_t count = work->source->pictures.count;
    prefetch_spec spec = {.make = judge_picture,
                          .user = work,
                          .record_bytes = sizeof(verdict),
                          .records = count,
                          .run = 16,
                          .threads = request->options.threads};
    prefetcher *verdicts = NULL;
    yk_status status = prefetch_create(&spec, &verdicts, request->failure);
    for (int64_t first = 0; first < count && status == YK_OK; first += AT_ONCE) {
        status = prefetch_take(verdicts, first, MIN(count - first, AT_ONCE), keep_verdict, work,
                               request->failure);
    }
    prefetch_free(verdicts);
    return work->status == YK_OK ? status : FAIL_HOST_MEMORY(request->failure);
}

/* Takes the findings of the pictures that are left. */
static void describe(data_source *source, const inspection *work, int examined) {
    source->samples = 0;
    source->largest.value = -1;
    for (const finding *found = work->findings; found < work->findings + examined; found++) {
        if (work->damaged[found - work->findings]) {
            continue;
        }
        int64_t sample = source->samples++;
        int32_t label = source->picture_labels.items[sample];
        source->picture_sizes[sample] = found->size;
        yk_shape shape = YK_SHAPE(3, found->size.height, found->size.width);
        bool keeps = MAX(found->size.height, found->size.width) <= MAX_OWN_SIDE &&
                     (sample == 0 || shape_equal(shape, source->sample_shape));
        source->sample_shape = keeps ? shape : YK_SHAPE(3, USUAL_SIDE, USUAL_SIDE);
        if (label > source->largest.value) {
            source->largest = (largest_value){label, sample};
        }
        const uint64_t facts[] = {found->content, (uint64_t)label};
        source->fingerprint = XXH3_64bits_withSeed(facts, sizeof facts, source->fingerprint);
    }
    source->damaged = examined - source->samples;
}

static disk_cache_key cache_key(const source_request *request, const data_source *source) {
    char *folder = realpath(request->path, NULL);
    const char *parts[] = {"decoded pictures", yk_version(), folder ? folder : request->path,
                           text_string(&source->part_name)};
    disk_cache_key key = disk_cache_key_of(parts, COUNT_OF(parts));
    free(folder);
    return key;
}

static yk_status inspect(const source_request *request, inspection *work, data_source *source) {
    int count = source->pictures.count;
    bool caches = work->decodes && count >= FEWEST_TO_CACHE;
    disk_cache_key key = cache_key(request, source);
    size_t bytes = 0;
    work->earlier = caches ? disk_cache_load(key, &bytes) : NULL;
    work->earlier_count = bytes / sizeof(finding);
    TRY(judge_all(request, work));
    source_drop_pictures(source, work->damaged);
    describe(source, work, count);
    if (caches && work->any_new) {
        qsort(work->findings, (size_t)count, sizeof(finding), compare_stamps);
        disk_cache_store(key, work->findings, (size_t)count * sizeof(finding));
    }
    return YK_OK;
}

yk_status source_check_pictures(const source_request *request, bool decodes, data_source *source,
                                name_list *damage) {
    size_t count = (size_t)source->pictures.count;
    source->picture_sizes = calloc(count, sizeof *source->picture_sizes);
    inspection work = {source, decodes, .findings = calloc(count, sizeof(finding)),
                       .damaged = calloc(count, sizeof(bool)), .damage = damage};
    yk_status status = source->picture_sizes && work.findings && work.damaged
                           ? inspect(request, &work, source)
                           : FAIL_HOST_MEMORY(request->failure);
    free(work.earlier);
    free(work.findings);
    free(work.damaged);
    return status;
}

static void notify_of_each(const source_request *request, const char *opening,
                           const name_list *damage) {
    for (int i = 0; i < damage->count; i++) {
        text message = {0};
        text_add(&message, "%s%s", opening, damage->items[i]);
        source_notify(request, &message);
    }
}

yk_status source_report_damage(const source_request *request, bool can_skip,
                               const name_list *damage) {
    if (damage->count == 0 || (can_skip && request->options.skip_damaged)) {
        notify_of_each(request, "left out: ", damage);
        return YK_OK;
    }
    text words = {0};
    text_add(&words, "%s: %d %s cannot be read%s", request->path, damage->count,
             damage->count == 1 ? "picture" : "pictures",
             can_skip ? "; --skip-damaged goes on without such pictures" : "");
    size_t room = sizeof request->failure->message - sizeof(phrase);
    int listed = 0;
    for (; listed < damage->count && words.length + strlen(damage->items[listed]) < room;
         listed++) {
        text_add(&words, "\n  %s", damage->items[listed]);
    }
    if (listed < damage->count) {
        notify_of_each(request, "", damage);
        text_add(&words, "\n  and %d more, each with a notice of its own", damage->count - listed);
    }
    failure_set(request->failure, YK_ERROR_INPUT, "%s", text_string(&words));
    text_free(&words);
    return YK_ERROR_INPUT;
}
