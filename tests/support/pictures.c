#include "support/pictures.h"

#include "support/references.h"
#include "support/testing.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

scratch_name put_picture(const char *folder, const char *path, const char *name) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        mkdir(scratch_file(folder, phrase_format("%.*s", (int)(slash - path), path).text).path,
              0700);
    }
    safetensors_file file;
    reference_open("pictures", &file);
    const safetensors_entry *entry = safetensors_find(&file, phrase_format("file/%s", name).text);
    assert_non_null(entry);
    void *bytes = malloc(entry->bytes);
    assert_int_equal(input_file_read(&file.input, entry->offset, bytes, entry->bytes, NULL), YK_OK);
    scratch_name written = scratch_file(folder, path);
    write_bytes(written.path, bytes, entry->bytes);
    free(bytes);
    safetensors_close(&file);
    return written;
}
