#include "formats/config_file.h"

#include "base/numbers.h"
#include "base/text.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static yk_status parse_file(const input_file *file, json_t **object, yk_failure *failure) {
    if (file->bytes > MIB) {
        return FAIL(failure, YK_ERROR_INPUT, "%s is larger than 1 MiB, so it is no config.json",
                    file->path);
    }
    TRY(json_read(file, 0, object, failure));
    return json_is_object(*object)
               ? YK_OK
               : FAIL(failure, YK_ERROR_INPUT, "%s is not a JSON object", file->path);
}

yk_status config_read(config_fields *config) {
    input_file file = {0};
    yk_status status = input_file_open(config->path, &file, config->failure);
    status = status == YK_OK ? parse_file(&file, &config->object, config->failure) : status;
    input_file_close(&file);
    return status;
}

json_t *config_field(const config_fields *config, const char *key) {
    json_t *value = json_object_get(config->object, key);
    return json_is_null(value) ? NULL : value;
}

bool config_is_text(const json_t *value, const char *expected) {
    return json_is_string(value) && strcmp(json_string_value(value), expected) == 0;
}

bool config_is_set(const json_t *value) {
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) > 0 ||
           json_array_size(value) > 0 || json_object_size(value) > 0;
}

yk_status config_refuse(const config_fields *config, const char *key, const char *reason) {
    enum { SHOWN = 60 };
    const json_t *value = json_object_get(config->object, key);
    char *words = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) : NULL;
    const char *shown = words ? words : value ? "set" : "missing";
    yk_status status =
        FAIL(config->failure, YK_ERROR_INPUT, "%s: \"%.100s\" is %.*s%s, and %s", config->path, key,
             SHOWN, shown, strlen(shown) > SHOWN ? "..." : "", reason);
    free(words);
    return status;
}

yk_status config_whole(const config_fields *config, const char *key, int64_t least,
                       int64_t *value) {
    const json_t *given = config_field(config, key);
    double number = json_number_value(given);
    if (given && !(json_is_number(given) && number >= (double)least && number <= INT32_MAX &&
                   number == (double)(int64_t)number)) {
        return config_refuse(
            config, key,
            phrase_format("must be a whole number from %" PRId64 " to %d", least, INT32_MAX).text);
    }
    *value = given ? (int64_t)number : *value;
    return YK_OK;
}

yk_status config_positive(const config_fields *config, const char *key, double *value) {
    const json_t *given = config_field(config, key);
    if (given && !(json_number_value(given) > 0 && json_number_value(given) <= FLT_MAX)) {
        return config_refuse(config, key, "must be a positive number that f32 can hold");
    }
    *value = given ? json_number_value(given) : *value;
    return YK_OK;
}

yk_status config_fraction(const config_fields *config, const char *key, double *value) {
    const json_t *given = config_field(config, key);
    double number = json_number_value(given);
    if (given && !(json_is_number(given) && number >= 0 && number <= 1)) {
        return config_refuse(config, key, "must be a number from 0 to 1");
    }
    *value = given ? number : *value;
    return YK_OK;
}

yk_status config_switch(const config_fields *config, const char *key, bool *value) {
    const json_t *given = config_field(config, key);
    if (given && !json_is_boolean(given)) {
        return config_refuse(config, key, "must be true or false");
    }
    *value = given ? json_is_true(given) : *value;
    return YK_OK;
}
