/* A folder of IDX files under MNIST's names. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/idx.h"

/* The files of one part. One that is absent is NULL. */
typedef struct part_files {
    const char *prefix;
    const char *images;
    const char *labels;
} part_files;

static const char *find_file(const folder_listing *folder, const char *prefix, const char *content,
                             int rank) {
    /* Some unpackers turn the dash before "idx" into a dot. */
    static const struct {
        char separator;
        const char *ending;
    } spellings[] = {{'-', ""}, {'.', ""}, {'-', ".gz"}, {'.', ".gz"}};
    const char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(spellings) && !path; i++) {
        phrase name = phrase_format("%s-%s%cidx%d-ubyte%s", prefix, content, spellings[i].separator,
                                    rank, spellings[i].ending);
        path = source_file_named(folder, name.text);
    }
    return path;
}

static part_files find_part(const folder_listing *folder, const char *prefix) {
    return (part_files){prefix, find_file(folder, prefix, "images", 3),
                        find_file(folder, prefix, "labels", 1)};
}

/* Half of a part counts, so that the missing half is reported. */
static bool has_part(const folder_listing *folder, const char *prefix) {
    part_files part = find_part(folder, prefix);
    return part.images || part.labels;
}

bool source_is_idx(const folder_listing *folder) {
    return has_part(folder, "train") || has_part(folder, "t10k");
}

yk_status source_find_idx(const source_request *request, const folder_listing *folder,
                          data_source *source) {
    source->has_test_part = has_part(folder, "t10k");
    bool use_test = request->options.part == YK_PART_TEST && source->has_test_part;
    part_files part = find_part(folder, use_test ? "t10k" : "train");
    if (!part.images || !part.labels) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "the folder %s has no %s-%s-ubyte, gzipped or not, beside its other IDX files",
                    request->path, part.prefix, part.images ? "labels-idx1" : "images-idx3");
    }
    TRY(idx_open(part.images, &source->inputs, request->failure));
    yk_shape shape = source->inputs.shape;
    if (shape.rank == 3) {
        source->inputs.shape = YK_SHAPE(shape.dims[0], 1, shape.dims[1], shape.dims[2]);
    }
    return idx_open(part.labels, &source->labels, request->failure);
}
