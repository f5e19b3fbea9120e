/* Jansson is not instrumented, so coverage cannot teach libFuzzer to keep JSON valid. */
#ifndef YOKE_TESTS_FUZZ_JSON_MUTATION_H
#define YOKE_TESTS_FUZZ_JSON_MUTATION_H

#include <jansson.h>
#include <stdint.h>

/* The array or object at the start of the bytes, and its length; or NULL. */
json_t *json_at_start(const uint8_t *data, size_t size, size_t *length);

/* A libFuzzer mutator. Most often it changes one value or key of the JSON that starts at byte
 * `start`; otherwise, and where there is none, it changes any bytes. */
size_t mutate_json_at(size_t start, uint8_t *data, size_t size, size_t room, unsigned seed);

#endif
