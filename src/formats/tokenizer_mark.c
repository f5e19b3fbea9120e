#include "formats/tokenizer_mark.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "os/folder.h"

#include <string.h>
#include <zlib.h>

static yk_status compute_mark(const char *model_folder, phrase *mark, yk_failure *failure) {
    text path = {0};
    text_add(&path, "%s/tokenizer.json", model_folder);
    input_file file = {0};
    yk_status status =
        path.failed ? FAIL_HOST_MEMORY(failure) : input_file_open(path.data, &file, failure);
    unsigned char piece[1 << 14];
    uLong sum = 0;
    for (uint64_t at = 0; status == YK_OK && at < file.bytes; at += sizeof piece) {
        size_t bytes = (size_t)MIN(file.bytes - at, sizeof piece);
        status = input_file_read(&file, at, piece, bytes, failure);
        sum = status == YK_OK ? crc32(sum, piece, (uInt)bytes) : sum;
    }
    *mark = phrase_format("%08lx", sum);
    input_file_close(&file);
    text_free(&path);
    return status;
}

static bool has_other_mark(const char *path, const char *expected) {
    safetensors_file file = {0};
    yk_failure ignored;
    const char *mark = safetensors_open(path, &file, &ignored) == YK_OK
                           ? safetensors_metadata(&file, "yoke.tokenizer")
                           : NULL;
    bool differs = mark && strcmp(mark, expected) != 0;
    safetensors_close(&file);
    return differs;
}

bool tokenizer_mark_differs(const char *data, const char *model_folder) {
    phrase expected;
    yk_failure ignored;
    if (compute_mark(model_folder, &expected, &ignored) != YK_OK) {
        return false;
    }
    if (!input_is_folder(data)) {
        return has_other_mark(data, expected.text);
    }
    folder_listing folder;
    bool is_listed = folder_list(data, &folder, &ignored) == YK_OK;
    bool differs = false;
    for (int i = 0; is_listed && !differs && i < folder.files.count; i++) {
        differs = has_other_mark(folder.files.items[i], expected.text);
    }
    folder_listing_free(&folder);
    return differs;
}
