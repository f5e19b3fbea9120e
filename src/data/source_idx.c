/* Two IDX files under names like MNIST's. */
#include "data/source.h"

#include "base/numbers.h"
#include "data/part_names.h"
#include "formats/idx.h"

/* `path` is that of either file of the part, and `content` is "images" or "labels". */
static yk_status open_file(const char *path, const char *content, int rank, file_array *array,
                           yk_failure *failure) {
    static const struct {
        char separator;
        const char *ending;
    } spellings[] = {{'-', ""}, {'.', ""}, {'-', ".gz"}, {'.', ".gz"}};
    int prefix = (int)(path_name(path) - path) + (int)part_name_idx_prefix(path_name(path));
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        text name = {0};
        text_add(&name, "%.*s-%s%cidx%d-ubyte%s", prefix, path, content, spellings[i].separator,
                 rank, spellings[i].ending);
        bool exists = input_exists(text_string(&name));
        yk_status status = exists ? idx_open(name.data, array, failure) : YK_OK;
        text_free(&name);
        if (exists) {
            return status;
        }
    }
    return FAIL(failure, YK_ERROR_INPUT,
                "there is no %.*s-%s-idx%d-ubyte, gzipped or not; IDX data is a file of images "
                "and one of labels",
                prefix, path, content, rank);
}

yk_status source_find_idx(const source_request *request, const char *path, data_source *source) {
    TRY(open_file(path, "images", 3, &source->inputs, request->failure));
    yk_shape shape = source->inputs.shape;
    if (shape.rank == 3) {
        source->inputs.shape = YK_SHAPE(shape.dims[0], 1, shape.dims[1], shape.dims[2]);
    }
    return open_file(path, "labels", 1, &source->labels, request->failure);
}
