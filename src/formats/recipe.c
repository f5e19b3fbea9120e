#include "formats/recipe.h"

#include "base/numbers.h"
#include "base/shape.h"

#include <jansson.h>
#include <math.h>

enum { MAX_SIDE = 8192 };

phrase recipe_transform_fault(const yk_transform *t) {
    int32_t window = MAX(t->height, t->width);
    if (MIN(MIN(t->height, t->width), MIN(t->resize, t->padding)) < 0 ||
        MAX(window, MAX(t->resize, t->padding)) > MAX_SIDE) {
        return phrase_format("sizes and padding must be from 0 to the limit of %d pixels",
                             MAX_SIDE);
    }
    if (t->channels != 0 && t->channels != 1 && t->channels != 3) {
        return phrase_format("pictures have 1 or 3 channels, not %d", t->channels);
    }
    if (t->resize && t->resize < window) {
        return phrase_format("a picture resized to %d has no room for a window of %d", t->resize,
                             window);
    }
    for (int channel = 0; channel < 3; channel++) {
        float deviation = t->deviation[channel];
        if (!isfinite(t->mean[channel]) || !isfinite(deviation) || deviation < 0) {
            return (phrase){"each mean must be finite, and each deviation positive"};
        }
    }
    return (phrase){""};
}

bool recipe_takes_name(const char *name) {
    json_t *string = json_string(name);
    bool valid = string != NULL;
    json_decref(string);
    return valid;
}

/* Takes both references, and gives NULL if either is. */
static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) {
        return array;
    }
    json_decref(array);
    return NULL;
}

char *recipe_encode(const yk_recipe *recipe) {
    json_t *shape = json_array();
    for (int axis = 0; axis < recipe->sample_shape.rank; axis++) {
        shape = append(shape, json_integer(recipe->sample_shape.dims[axis]));
    }
    json_t *names = json_array();
    for (int64_t i = 0; i < recipe->class_name_count; i++) {
        names = append(names, json_string(recipe->class_names[i]));
    }
    const yk_transform *t = recipe->transform;
    json_t *object =
        json_pack("{s:o, s:i, s:i, s:i, s:i, s:[fff], s:[fff], s:o}", "sample_shape", shape,
                  "channels", t->channels, "resize", t->resize, "height", t->height, "width",
                  t->width, "mean", (double)t->mean[0], (double)t->mean[1], (double)t->mean[2],
                  "deviation", (double)t->deviation[0], (double)t->deviation[1],
                  (double)t->deviation[2], "classes", names);
    /* Nine digits give any float back. */
    char *json = object ? json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(9)) : NULL;
    json_decref(object);
    return json;
}

static bool decode_transform(json_t *object, yk_transform *t) {
    double mean[3];
    double deviation[3];
    if (json_unpack(object, "{s:i, s:i, s:i, s:i, s:[FFF!], s:[FFF!]}", "channels", &t->channels,
                    "resize", &t->resize, "height", &t->height, "width", &t->width, "mean", mean,
                    mean + 1, mean + 2, "deviation", deviation, deviation + 1,
                    deviation + 2) != 0) {
        return false;
    }
    for (int channel = 0; channel < 3; channel++) {
        t->mean[channel] = (float)mean[channel];
        t->deviation[channel] = (float)deviation[channel];
    }
    return !*recipe_transform_fault(t).text;
}

static bool decode_shape(const json_t *extents, yk_shape *shape) {
    if (!json_is_array(extents) || json_array_size(extents) > YK_MAX_RANK) {
        return false;
    }
    shape->rank = (int32_t)json_array_size(extents);
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = json_integer_value(json_array_get(extents, (size_t)axis));
    }
    return shape_valid(*shape);
}

static yk_status decode_object(json_t *object, const char *path, stored_recipe *recipe,
                               yk_failure *failure) {
    const json_t *names = json_object_get(object, "classes");
    bool valid = json_is_array(names) && decode_transform(object, &recipe->transform) &&
                 decode_shape(json_object_get(object, "sample_shape"), &recipe->view.sample_shape);
    for (size_t i = 0; valid && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        valid = name != NULL;
        TRY(name ? names_add(&recipe->class_names, name, failure) : YK_OK);
    }
    recipe->view.class_names = (const char *const *)recipe->class_names.items;
    recipe->view.class_name_count = recipe->class_names.count;
    return valid ? YK_OK
                 : FAIL(failure, YK_ERROR_INPUT,
                        "%s: its metadata \"" RECIPE_KEY "\" is damaged; save the file without it",
                        path);
}

yk_status recipe_decode(const char *json, const char *path, stored_recipe *recipe,
                        yk_failure *failure) {
    *recipe = (stored_recipe){.view = {.transform = &recipe->transform},
                              .transform = {.size = sizeof(yk_transform)}};
    if (!json) {
        return YK_OK;
    }
    json_t *object = json_loads(json, 0, NULL);
    yk_status status = decode_object(object, path, recipe, failure);
    json_decref(object);
    return status;
}
