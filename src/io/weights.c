/* Parameters to and from safetensors files. */
#include <yoke/context.h>
#include <yoke/parameters.h>

#include "base/options.h"
#include "base/shape.h"
#include "formats/safetensors.h"
#include "runtime/loading.h"

#include <stdlib.h>
#include <string.h>

/* An entry of the file, under the name that it gets in the context. */
typedef struct weight {
    const safetensors_entry *entry;
    text name;
} weight;

typedef struct weights_file {
    safetensors_file file;
    weight *weights;
    size_t count;
} weights_file;

/* DistributedDataParallel and torch.compile add these, in either order. */
static const char *without_wrappers(const char *key) {
    while (strncmp(key, "module.", 7) == 0 || strncmp(key, "_orig_mod.", 10) == 0) {
        key = strchr(key, '.') + 1;
    }
    return key;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const weight *)left)->name.data, ((const weight *)right)->name.data);
}

static yk_status check_distinct(weights_file *source, yk_failure *failure) {
    qsort(source->weights, source->count, sizeof *source->weights, compare_names);
    for (size_t i = 1; i < source->count; i++) {
        const weight *pair = &source->weights[i - 1];
        if (compare_names(&pair[0], &pair[1]) == 0) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s holds both \"%s\" and \"%s\", which name one parameter; remove one",
                        source->file.input.path, pair[0].entry->name, pair[1].entry->name);
        }
    }
    return YK_OK;
}

static yk_status open_weights(const char *path, const char *scope, weights_file *source,
                              yk_failure *failure) {
    TRY(safetensors_open(path, &source->file, failure));
    source->weights = calloc(source->file.count + 1, sizeof *source->weights);
    if (!source->weights) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < source->file.count; i++) {
        const safetensors_entry *entry = &source->file.entries[i];
        if (entry->bytes == 0) {
            continue; /* no layer can ask for an empty parameter */
        }
        weight *named = &source->weights[source->count++];
        named->entry = entry;
        text_add(&named->name, "%s%s%s", scope, *scope ? "." : "", without_wrappers(entry->name));
        if (named->name.failed) {
            return FAIL_HOST_MEMORY(failure);
        }
    }
    return check_distinct(source, failure);
}

static void close_weights(weights_file *source) {
    for (size_t i = 0; i < source->count; i++) {
        text_free(&source->weights[i].name);
    }
    free(source->weights);
    safetensors_close(&source->file);
}

static yk_dtype type_of(const safetensors_entry *entry) {
    return element_is_float(entry->type) ? YK_F32 : YK_I32;
}

/* The caller frees *data, after a failure too. */
static yk_status read_entry(yk_context *yk, const safetensors_file *file,
                            const safetensors_entry *entry, void **data) {
    yk_failure failure;
    size_t count = (size_t)shape_elements(entry->shape);
    *data = malloc(count * dtype_size(type_of(entry)));
    yk_status status =
        *data ? safetensors_read(file, entry, 0, count, type_of(entry), *data, &failure)
              : FAIL_HOST_MEMORY(&failure);
    return status == YK_OK ? YK_OK : context_report(yk, &failure);
}

static yk_status check_weight(yk_context *yk, const safetensors_file *file, const weight *named) {
    const safetensors_entry *entry = named->entry;
    TRY(loading_check(yk, file->input.path, named->name.data, type_of(entry), entry->shape));
    /* Only reading shows whether integers fit. */
    void *data = NULL;
    yk_status status = type_of(entry) == YK_I32 ? read_entry(yk, file, entry, &data) : YK_OK;
    free(data);
    return status;
}

static yk_status load_weight(yk_context *yk, const safetensors_file *file, const weight *named) {
    const safetensors_entry *entry = named->entry;
    void *data = NULL;
    yk_status status = read_entry(yk, file, entry, &data);
    if (status == YK_OK) {
        status = loading_write(yk, file->input.path, named->name.data, data, type_of(entry),
                               entry->shape);
    }
    free(data);
    return status;
}

static yk_status load_weights(yk_context *yk, const weights_file *source) {
    for (size_t i = 0; i < source->count; i++) {
        TRY(check_weight(yk, &source->file, &source->weights[i]));
    }
    for (size_t i = 0; i < source->count; i++) {
        TRY(load_weight(yk, &source->file, &source->weights[i]));
    }
    return YK_OK;
}

static yk_status refuse_missing_path(yk_context *yk, const char *function) {
    yk_failure failure;
    failure_set(&failure, YK_ERROR_ARGUMENT, "%s: the path is NULL", function);
    return context_report(yk, &failure);
}

yk_status yk_weights_load(yk_context *yk, const char *path, const yk_weights_options *options) {
    TRY(yk_wait(yk));
    if (!path) {
        return refuse_missing_path(yk, __func__);
    }
    yk_weights_options chosen;
    OPTIONS_READ(chosen, options);
    const char *scope = chosen.scope ? chosen.scope : "";
    yk_failure failure;
    weights_file source = {0};
    yk_status status = open_weights(path, scope, &source, &failure) == YK_OK
                           ? load_weights(yk, &source)
                           : context_report(yk, &failure);
    close_weights(&source);
    return status == YK_OK && !chosen.allow_missing ? loading_require(yk, path, scope, NULL)
                                                    : status;
}

static yk_status read_parameter(void *user, const char *name, void *data, size_t bytes,
                                yk_failure *failure) {
    yk_context *yk = user;
    yk_status status = yk_parameter_read(yk, name, data, bytes);
    return status == YK_OK ? YK_OK : FAIL(failure, status, "%s", yk_error(yk));
}

static yk_status save_weights(yk_context *yk, const char *path, yk_failure *failure) {
    size_t count = yk_parameter_count(yk);
    safetensors_value *values = calloc(count + 1, sizeof *values);
    if (!values) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        const yk_parameter_info *info = yk_parameter_at(yk, i);
        values[i] = (safetensors_value){info->name, info->type, info->shape};
    }
    yk_status status = safetensors_save(path, values, count, read_parameter, yk, failure);
    free(values);
    return status;
}

yk_status yk_weights_save(yk_context *yk, const char *path) {
    if (!path) {
        return refuse_missing_path(yk, __func__);
    }
    TRY(yk_wait(yk));
    yk_failure failure;
    return save_weights(yk, path, &failure) == YK_OK ? YK_OK : context_report(yk, &failure);
}
