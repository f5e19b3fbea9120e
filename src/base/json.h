/* Values for Jansson that are always valid. JSON has no NaN, no infinity, and only UTF-8. */
#ifndef YOKE_BASE_JSON_H
#define YOKE_BASE_JSON_H

#include <jansson.h>

/* Null for a number that is not finite. */
json_t *json_measure(double value);

/* If the words are not UTF-8, "?" stands for the bytes in doubt. */
json_t *json_text(const char *words);

#endif
