/* A safetensors file with `inputs` and `labels`. */
#include "data/source.h"

#include "formats/safetensors.h"

static yk_status find_array(const safetensors_file *file, const char *name, file_array *array,
                            yk_failure *failure) {
    const safetensors_entry *entry = safetensors_find(file, name);
    if (!entry) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has no tensor \"%s\"; a file of data holds \"inputs\" and \"labels\"",
                    file->input.path, name);
    }
    *array = (file_array){
        .name = name, .type = entry->type, .shape = entry->shape, .offset = entry->offset};
    return input_file_open(file->input.path, &array->input, failure);
}

yk_status source_find_safetensors(const source_request *request, data_source *source) {
    safetensors_file file;
    TRY(safetensors_open(request->path, &file, request->failure));
    yk_status status = find_array(&file, "inputs", &source->inputs, request->failure);
    if (status == YK_OK) {
        status = find_array(&file, "labels", &source->labels, request->failure);
    }
    safetensors_close(&file);
    return status;
}
