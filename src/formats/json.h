/* Reading users' JSON files, and values that are always valid: JSON has no NaN, no infinity, and
 * only UTF-8. */
#ifndef YOKE_FORMATS_JSON_H
#define YOKE_FORMATS_JSON_H

#include "os/input.h"

#include <jansson.h>

/* Parses a whole file, with Jansson's flags. */
yk_status json_read(const input_file *file, size_t flags, json_t **value, yk_failure *failure);

/* Null for a number that is not finite. */
json_t *json_measure(double value);

/* If the words are not UTF-8, "?" stands for the bytes in doubt. */
json_t *json_text(const char *words);

#endif
