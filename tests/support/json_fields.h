/* Fields of JSON objects, which must exist and have the type. */
#ifndef YOKE_TESTS_JSON_FIELDS_H
#define YOKE_TESTS_JSON_FIELDS_H

#include <jansson.h>

double number(const json_t *object, const char *key);
const char *string(const json_t *object, const char *key);

/* Asserts a field's compact JSON. */
void assert_field(const json_t *object, const char *key, const char *expected);

/* The first object of an array whose field has this text. */
json_t *find_by_field(const json_t *array, const char *key, const char *words);

/* An array of the objects in a file that has one on each line. The caller frees it. */
json_t *read_json_lines(const char *path);

#endif
