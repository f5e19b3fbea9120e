#include "formats/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

yk_status json_read(const input_file *file, size_t flags, json_t **value, yk_failure *failure) {
    size_t bytes = (size_t)file->bytes;
    char *json = calloc(bytes + 1, 1);
    yk_status status =
        json ? input_file_read(file, 0, json, bytes, failure) : FAIL_HOST_MEMORY(failure);
    if (status == YK_OK) {
        /* Editors on Windows put a byte order mark first. */
        size_t mark = strncmp(json, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
        json_error_t error;
        *value = json_loadb(json + mark, bytes - mark, flags, &error);
        status = *value ? YK_OK
                        : FAIL(failure, YK_ERROR_INPUT,
                               "%s is not JSON in UTF-8: line %d: %s; repair it, or copy or "
                               "download it again",
                               file->path, error.line, error.text);
    }
    free(json);
    return status;
}

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_text(const char *words) {
    json_t *string = json_string(words);
    char *plain = string ? NULL : strdup(words);
    if (plain) {
        for (char *byte = plain; *byte; byte++) {
            if ((unsigned char)*byte > 127) {
                *byte = '?';
            }
        }
        string = json_string(plain);
        free(plain);
    }
    return string;
}
