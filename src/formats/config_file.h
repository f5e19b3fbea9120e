/* The JSON files of settings that Hugging Face's libraries write beside weights. */
#ifndef YOKE_FORMATS_CONFIG_FILE_H
#define YOKE_FORMATS_CONFIG_FILE_H

#include "formats/json.h"

/* An object in such a file. The functions fail with YK_ERROR_INPUT, and name the path and the
 * field. */
typedef struct config_fields {
    json_t *object;
    const char *path;
    yk_failure *failure;
} config_fields;

/* Reads the file at `path` into `object`. Call json_decref on that after a failure too. */
yk_status config_read(config_fields *config);

/* NULL for a field that is absent or null. */
json_t *config_field(const config_fields *config, const char *key);

bool config_is_text(const json_t *value, const char *expected);

/* Whether a value is something other than null, false, 0 or empty. */
bool config_is_set(const json_t *value);

/* These leave *value as it is if the field is absent or null. A whole number is below 2^31. */
yk_status config_whole(const config_fields *config, const char *key, int64_t least, int64_t *value);
yk_status config_positive(const config_fields *config, const char *key, double *value);
yk_status config_fraction(const config_fields *config, const char *key, double *value);
yk_status config_switch(const config_fields *config, const char *key, bool *value);

/* Fails with `PATH: "KEY" is VALUE, and REASON`, or `PATH: "KEY" is missing, and REASON`. */
yk_status config_refuse(const config_fields *config, const char *key, const char *reason);

#endif
