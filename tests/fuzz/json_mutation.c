#include "json_mutation.h"

#include "base/numbers.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

json_t *json_at_start(const uint8_t *data, size_t size, size_t *length) {
    json_error_t error;
    json_t *root = json_loadb((const char *)data, size, JSON_DISABLE_EOF_CHECK, &error);
    *length = (size_t)error.position;
    return root;
}

static size_t draw(unsigned *seed, size_t count) {
    return (size_t)rand_r(seed) % count;
}

static json_t *odd_value(unsigned *seed) {
    static const char *const values[] = {"null", "true", "[]",    "{}",  "\"\"",  "-1",  "0",
                                         "1",    "[0]",  "[1,1]", "0.5", "1e308", "-0.0"};
    if (draw(seed, 3) == 0) {
        return json_integer((json_int_t)((UINT64_C(1) << draw(seed, 64)) - draw(seed, 2)));
    }
    return json_loads(values[draw(seed, COUNT_OF(values))], JSON_DECODE_ANY, NULL);
}

static json_t *mutate_words(const char *words) {
    char bytes[256] = {0};
    size_t length = MIN(strlen(words), sizeof bytes - 1);
    memcpy(bytes, words, length);
    bytes[LLVMFuzzerMutate((uint8_t *)bytes, length, sizeof bytes - 1)] = '\0';
    json_t *string = json_string(bytes);
    return string ? string : json_string(words);
}

/* Gives a new reference to the value, changed, or to its replacement. */
static json_t *mutate(json_t *value, unsigned *seed);

/* A string may itself hold JSON, as a recipe does. */
static json_t *mutate_string(const char *words, unsigned *seed) {
    json_t *inner = json_loads(words, 0, NULL);
    if (!inner) {
        return mutate_words(words);
    }
    json_t *changed = mutate(inner, seed);
    char *dumped = json_dumps(changed, JSON_COMPACT | JSON_ENCODE_ANY);
    json_t *string = json_string(dumped);
    free(dumped);
    json_decref(changed);
    json_decref(inner);
    return string;
}

static void mutate_array(json_t *array, unsigned *seed) {
    size_t index = draw(seed, json_array_size(array));
    json_t *item = json_array_get(array, index);
    size_t way = draw(seed, 8);
    if (way == 0) {
        json_array_remove(array, index);
    } else if (way == 1) {
        json_array_append_new(array, json_deep_copy(item));
    } else {
        json_array_set_new(array, index, mutate(item, seed));
    }
}

static void mutate_object(json_t *object, unsigned *seed) {
    void *member = json_object_iter(object);
    for (size_t skipped = draw(seed, json_object_size(object)); skipped > 0; skipped--) {
        member = json_object_iter_next(object, member);
    }
    json_t *value = json_object_iter_value(member);
    size_t way = draw(seed, 10);
    if (way == 0) {
        json_object_del(object, json_object_iter_key(member));
    } else if (way == 1) {
        json_t *key = mutate_words(json_object_iter_key(member));
        json_object_set_new(object, json_string_value(key), json_deep_copy(value));
        json_decref(key);
    } else {
        json_object_iter_set_new(object, member, mutate(value, seed));
    }
}

static json_t *mutate(json_t *value, unsigned *seed) {
    if (draw(seed, 12) == 0) {
        return odd_value(seed);
    }
    if (json_array_size(value) > 0) {
        mutate_array(value, seed);
    } else if (json_object_size(value) > 0) {
        mutate_object(value, seed);
    } else if (json_is_string(value)) {
        return mutate_string(json_string_value(value), seed);
    } else {
        return draw(seed, 2) ? odd_value(seed) : json_integer((json_int_t)draw(seed, 17));
    }
    return json_incref(value);
}

size_t mutate_json_at(size_t start, uint8_t *data, size_t size, size_t room, unsigned seed) {
    size_t length = 0;
    bool by_value = start < size && draw(&seed, 4) > 0;
    json_t *root = by_value ? json_at_start(data + start, size - start, &length) : NULL;
    json_t *changed = root ? mutate(root, &seed) : NULL;
    size_t new_length = json_dumpb(changed, NULL, 0, JSON_COMPACT);
    size_t new_size = size - length + new_length;
    if (new_length > 0 && new_size <= room) {
        memmove(data + start + new_length, data + start + length, size - start - length);
        json_dumpb(changed, (char *)data + start, new_length, JSON_COMPACT);
    } else {
        new_size = LLVMFuzzerMutate(data, size, room);
    }
    json_decref(changed);
    json_decref(root);
    return new_size;
}
