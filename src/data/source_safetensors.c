/* A safetensors file with `inputs` and `labels`, and perhaps `lengths`; or with tokens alone. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/shape.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

static yk_status refuse_keys(const safetensors_file *file, const char *name, yk_failure *failure) {
    enum { SHOWN = 5 };
    for (size_t i = file->count; i < file->count + file->unread_count; i++) {
        if (strcmp(file->entries[i].name, name) == 0) {
            return FAIL(
                failure, YK_ERROR_INPUT,
                "%s: \"%s\" has the type %s, which Yoke does not read; save it as F16 or F32",
                file->input.path, name, file->entries[i].unread_type);
        }
    }
    text keys = {0};
    for (size_t i = 0; i < MIN(file->count, SHOWN); i++) {
        text_add(&keys, "%s\"%.100s\"", i ? ", " : "", file->entries[i].name);
    }
    failure_set(
        failure, YK_ERROR_INPUT,
        "%s has no tensor \"%s\", but %s%s; a file of data holds \"inputs\" and \"labels\", "
        "so save the samples under those keys",
        file->input.path, name, file->count ? text_string(&keys) : "is empty",
        file->count > SHOWN ? " and more" : "");
    text_free(&keys);
    return YK_ERROR_INPUT;
}

static yk_status find_array(const safetensors_file *file, const char *name, file_array *array,
                            yk_failure *failure) {
    const safetensors_entry *entry = safetensors_find(file, name);
    if (!entry) {
        return refuse_keys(file, name, failure);
    }
    *array = (file_array){
        .name = name, .type = entry->type, .shape = entry->shape, .offset = entry->offset};
    return input_file_open(file->input.path, &array->input, failure);
}

static bool is_taken(const data_source *source, const char *name) {
    return strcmp(name, source->inputs.name) == 0 || strcmp(name, source->labels.name) == 0 ||
           (source->lengths.name && strcmp(name, source->lengths.name) == 0);
}

static bool has_entry(const safetensors_file *file, const char *name) {
    for (size_t i = 0; i < file->count + file->unread_count; i++) {
        if (strcmp(file->entries[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

/* Batches carry no mask, and a causal model does without one only if the padding comes last. */
static yk_status check_padding(const safetensors_file *file, yk_shape tokens, yk_failure *failure) {
    enum { PIECE = 4096 };
    const safetensors_entry *mask = safetensors_find(file, "attention_mask");
    if (!mask || tokens.rank != 2 || !shape_equal(mask->shape, tokens)) {
        return YK_OK;
    }
    int64_t total = shape_elements(tokens);
    float values[PIECE];
    bool follows_padding = false;
    for (int64_t first = 0; first < total; first += PIECE) {
        int64_t count = MIN(total - first, PIECE);
        TRY(safetensors_read(file, mask, (uint64_t)first, (size_t)count, YK_F32, values, failure));
        for (int64_t i = 0; i < count; i++) {
            if (follows_padding && values[i] != 0 && (first + i) % tokens.dims[1] != 0) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "%s: the \"attention_mask\" of sample %" PRId64
                            " has padding before a token, which a model would attend to; pad at "
                            "the end, with the tokenizer's padding_side=\"right\"",
                            file->input.path, (first + i) / tokens.dims[1]);
            }
            follows_padding = values[i] == 0;
        }
    }
    return YK_OK;
}

static yk_status take_arrays(const safetensors_file *file, data_source *source,
                             yk_failure *failure) {
    bool has_ids = !safetensors_find(file, "inputs") && safetensors_find(file, "input_ids");
    TRY(find_array(file, has_ids ? "input_ids" : "inputs", &source->inputs, failure));
    TRY(has_ids ? check_padding(file, source->inputs.shape, failure) : YK_OK);
    bool is_flat = source->inputs.shape.rank == 1 && !element_is_float(source->inputs.type);
    bool has_lengths = is_flat && has_entry(file, "lengths");
    bool is_stream = is_flat && has_ids && !has_lengths && !has_entry(file, "labels");
    TRY(is_stream ? source_overlap_labels(source, failure)
                  : find_array(file, "labels", &source->labels, failure));
    TRY(has_lengths ? find_array(file, "lengths", &source->lengths, failure) : YK_OK);
    for (size_t i = 0; i < file->count + file->unread_count; i++) {
        if (!is_taken(source, file->entries[i].name)) {
            phrase name = phrase_format("the tensor \"%.100s\"", file->entries[i].name);
            TRY(names_add(&source->left_out, name.text, failure));
        }
    }
    return YK_OK;
}

yk_status source_find_safetensors(const source_request *request, const char *path,
                                  data_source *source) {
    safetensors_file file;
    TRY(safetensors_open(path, &file, request->failure));
    yk_status status = take_arrays(&file, source, request->failure);
    safetensors_close(&file);
    return status;
}
