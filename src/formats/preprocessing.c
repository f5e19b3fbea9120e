#include "formats/preprocessing.h"

#include "base/numbers.h"
#include "formats/json.h"
#include "formats/recipe.h"

#include <math.h>
#include <string.h>

typedef struct config {
    const char *path;
    const json_t *fields;
    yk_transform stated;
    yk_failure *failure;
} config;

/* NULL for a field that is absent or null. */
static const json_t *field(const json_t *fields, const char *key) {
    const json_t *value = json_object_get(fields, key);
    return json_is_null(value) ? NULL : value;
}

static yk_status refuse(const config *c, const char *key, const char *expected) {
    return FAIL(c->failure, YK_ERROR_INPUT, "%s: \"%s\" must be %s", c->path, key, expected);
}

static yk_status read_switch(const config *c, const char *key, bool *on) {
    const json_t *value = field(c->fields, key);
    *on = !json_is_false(value);
    return !value || json_is_boolean(value) ? YK_OK : refuse(c, key, "true or false");
}

/* Leaves *number if the field is absent. */
static yk_status read_fraction(const config *c, const char *key, double *number) {
    const json_t *value = field(c->fields, key);
    *number = value ? json_number_value(value) : *number;
    return *number >= 1e-6 && *number <= 1 ? YK_OK : refuse(c, key, "above 0 and at most 1");
}

/* One number serves all channels. Each is divided by `scale`. */
static yk_status read_channels(const config *c, const char *key, double lowest, double scale,
                               float values[3]) {
    const json_t *given = field(c->fields, key);
    size_t count = json_is_array(given) ? json_array_size(given) : 1;
    for (size_t channel = 0; channel < 3; channel++) {
        const json_t *value =
            json_is_array(given) ? json_array_get(given, count == 3 ? channel : 0) : given;
        double number = json_number_value(value);
        if ((count != 1 && count != 3) || !json_is_number(value) || number < lowest ||
            number > 1e6) {
            return refuse(c, key,
                          lowest > 0 ? "one or three positive numbers" : "one or three numbers");
        }
        values[channel] = (float)(number / scale);
    }
    return YK_OK;
}

/* `white` is the value that a white pixel has before it is normalised. */
static yk_status read_normalization(config *c, const char *mean, const char *deviation,
                                    double white) {
    if (!field(c->fields, mean) && !field(c->fields, deviation)) {
        return YK_OK;
    }
    TRY(read_channels(c, mean, -1e6, white, c->stated.mean));
    return read_channels(c, deviation, 1e-6, white, c->stated.deviation);
}

static yk_status read_side(const config *c, const char *key, const json_t *value, int32_t *side) {
    double number = json_number_value(value);
    if (number < 1 || number > UINT16_MAX || number != floor(number)) {
        return refuse(c, key, "a size in pixels");
    }
    *side = (int32_t)number;
    return YK_OK;
}

/* The window is that fraction of the scaled picture. */
static yk_status read_crop_fraction(config *c, double fraction) {
    TRY(read_fraction(c, "crop_pct", &fraction));
    c->stated.resize = (int32_t)MIN(MAX(c->stated.height, c->stated.width) / fraction, INT32_MAX);
    return YK_OK;
}

static yk_status read_timm(config *c) {
    const json_t *size = field(c->fields, "input_size");
    if (size) {
        TRY(json_array_size(size) == 3 ? YK_OK
                                       : refuse(c, "input_size", "[channels, height, width]"));
        int32_t *extents[] = {&c->stated.channels, &c->stated.height, &c->stated.width};
        for (size_t axis = 0; axis < COUNT_OF(extents); axis++) {
            TRY(read_side(c, "input_size", json_array_get(size, axis), extents[axis]));
        }
        TRY(read_crop_fraction(c, 0.875)); /* timm's default */
    }
    return read_normalization(c, "mean", "std", 1);
}

/* A size is a number, [height, width], or an object with those two or with "shortest_edge". */
static yk_status read_window(config *c, const char *key) {
    const json_t *size = field(c->fields, key);
    const json_t *edge = json_is_number(size) ? size : field(size, "shortest_edge");
    const json_t *height = json_is_array(size) ? json_array_get(size, 0) : field(size, "height");
    const json_t *width = json_is_array(size) ? json_array_get(size, 1) : field(size, "width");
    TRY(read_side(c, key, edge ? edge : height, &c->stated.height));
    return read_side(c, key, edge ? edge : width, &c->stated.width);
}

static yk_status read_processor_sizes(config *c) {
    enum { SMALLEST_UNCROPPED = 384 }; /* in the processor of ConvNeXt and ResNet */
    bool resizes = false;
    bool crops = false;
    TRY(read_switch(c, "do_resize", &resizes));
    TRY(read_switch(c, "do_center_crop", &crops));
    TRY(resizes && field(c->fields, "size") ? read_window(c, "size") : YK_OK);
    if (crops && field(c->fields, "crop_size")) {
        int32_t resize = MIN(c->stated.height, c->stated.width);
        TRY(read_window(c, "crop_size"));
        c->stated.resize = resize >= MAX(c->stated.height, c->stated.width) ? resize : 0;
        return YK_OK;
    }
    return field(c->fields, "crop_pct") && c->stated.height < SMALLEST_UNCROPPED
               ? read_crop_fraction(c, 1)
               : YK_OK;
}

static yk_status read_processor(config *c) {
    bool rescales = false;
    bool normalizes = false;
    double factor = 1.0 / 255;
    TRY(read_processor_sizes(c));
    TRY(read_switch(c, "do_rescale", &rescales));
    TRY(read_switch(c, "do_normalize", &normalizes));
    TRY(read_fraction(c, "rescale_factor", &factor));
    double white = rescales ? 255 * factor : 255;
    for (size_t channel = 0; channel < 3 && !normalizes; channel++) {
        c->stated.deviation[channel] = (float)(1 / white);
    }
    return normalizes ? read_normalization(c, "image_mean", "image_std", white) : YK_OK;
}

/* timm's fields lie in an object of their own, or in its early files beside "architecture". */
static yk_status read_fields(config *c, const json_t *root, bool is_processor) {
    TRY(json_is_object(root)
            ? YK_OK
            : FAIL(c->failure, YK_ERROR_INPUT, "%s is not a JSON object", c->path));
    const json_t *inner = field(root, is_processor ? "data_config" : "pretrained_cfg");
    c->fields = inner ? inner : root;
    if (inner || field(root, "architecture") || field(root, "input_size")) {
        TRY(read_timm(c));
    } else if (is_processor) {
        TRY(read_processor(c));
    }
    phrase fault = recipe_transform_fault(&c->stated);
    return *fault.text ? FAIL(c->failure, YK_ERROR_INPUT, "%s: %s", c->path, fault.text) : YK_OK;
}

static yk_status read_json(const config *c, json_t **root) {
    input_file file = {0};
    yk_status status = input_file_open(c->path, &file, c->failure);
    if (status == YK_OK && file.bytes > PREPROCESSING_MAX_BYTES) {
        status = FAIL(c->failure, YK_ERROR_INPUT, "%s is larger than the limit of 16 MiB", c->path);
    }
    status = status == YK_OK ? json_read(&file, 0, root, c->failure) : status;
    input_file_close(&file);
    return status;
}

static yk_status read_file(config *c, bool is_processor) {
    json_t *root = NULL;
    yk_status status = read_json(c, &root);
    status = status == YK_OK ? read_fields(c, root, is_processor) : status;
    json_decref(root);
    return status;
}

static void take_what_lacks(yk_transform *t, const yk_transform *stated) {
    t->channels = t->channels ? t->channels : stated->channels;
    if (!t->height) {
        t->resize = stated->resize;
        t->height = stated->height;
        t->width = stated->width;
    }
    if (t->deviation[0] == 0) {
        memcpy(t->mean, stated->mean, sizeof t->mean);
        memcpy(t->deviation, stated->deviation, sizeof t->deviation);
    }
}

static yk_status add_file(const char *folder, bool is_processor, yk_transform *result,
                          yk_failure *failure) {
    text path = {0};
    text_add(&path, "%s/%sconfig.json", folder, is_processor ? "preprocessor_" : "");
    config c = {text_string(&path), .failure = failure};
    yk_status status = path.failed            ? FAIL_HOST_MEMORY(failure)
                       : input_exists(c.path) ? read_file(&c, is_processor)
                                              : YK_OK;
    take_what_lacks(result, &c.stated);
    text_free(&path);
    return status;
}

yk_status preprocessing_read(const char *folder, yk_transform *result, yk_failure *failure) {
    *result = (yk_transform){.size = sizeof *result};
    TRY(add_file(folder, true, result, failure));
    return add_file(folder, false, result, failure);
}

/* transformers calls a class LABEL_0 and so on until someone names it. */
static const char *class_name(const json_t *listed, size_t label) {
    const char *name = json_string_value(
        json_is_array(listed) ? json_array_get(listed, label)
                              : json_object_get(listed, phrase_format("%zu", label).text));
    return name && *name && strcmp(name, phrase_format("LABEL_%zu", label).text) != 0 ? name : NULL;
}

static bool names_each_once(const json_t *listed, size_t count) {
    json_t *seen = json_object();
    bool fits = json_array_size(listed) + json_object_size(listed) == count;
    for (size_t label = 0; fits && label < count; label++) {
        fits = json_object_set(seen, class_name(listed, label), json_true()) == 0;
    }
    fits = fits && json_object_size(seen) == count;
    json_decref(seen);
    return fits;
}

yk_status preprocessing_read_classes(const char *folder, int64_t count, name_list *names,
                                     yk_failure *failure) {
    text path = {0};
    text_add(&path, "%s/config.json", folder);
    json_t *root = NULL;
    read_json(&(config){text_string(&path)}, &root);
    const json_t *listed =
        field(root, "label_names") ? field(root, "label_names") : field(root, "id2label");
    yk_status status = path.failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
    size_t named = names_each_once(listed, (size_t)count) ? (size_t)count : 0;
    for (size_t label = 0; status == YK_OK && label < named; label++) {
        status = names_add(names, class_name(listed, label), failure);
    }
    json_decref(root);
    text_free(&path);
    return status;
}
