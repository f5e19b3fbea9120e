/* A folder with a sub-folder of pictures for each class, or with train/ and val/ of such. */
#include "data/source.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/recipe.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_DEPTH = 16 }; /* of folders within a class; this also ends a loop of links */

/* Collects one part's pictures, with labels that count its own classes. */
typedef struct folder_walk {
    data_source *source;
    yk_failure *failure;
    int64_t strays;
    text first_stray;
} folder_walk;

static bool is_picture_name(const char *path) {
    static const char *const endings[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        found = found || name_has_ending(path, endings[i]);
    }
    return found;
}

static void pass_over(folder_walk *walk, const char *path) {
    if (walk->strays++ == 0) {
        text_add(&walk->first_stray, "%s", path);
    }
}

static yk_status take_file(folder_walk *walk, const char *path) {
    data_source *source = walk->source;
    if (!is_picture_name(path)) {
        pass_over(walk, path);
        return YK_OK;
    }
    TRY(names_add(&source->pictures, path, walk->failure));
    return LIST_TRY_ADD(source->picture_labels, source->class_names.count)
               ? YK_OK
               : FAIL_HOST_MEMORY(walk->failure);
}

static yk_status take_folder(folder_walk *walk, const char *path, int depth) {
    if (depth > MAX_DEPTH) {
        return FAIL(walk->failure, YK_ERROR_INPUT,
                    "%s lies more than the limit of %d folders deep; remove any link that leads "
                    "back to a folder above it",
                    path, MAX_DEPTH);
    }
    folder_listing folder;
    yk_status status = folder_list(path, &folder, walk->failure);
    for (int i = 0; i < folder.files.count && status == YK_OK; i++) {
        status = take_file(walk, folder.files.items[i]);
    }
    for (int i = 0; i < folder.folders.count && status == YK_OK; i++) {
        status = take_folder(walk, folder.folders.items[i], depth + 1);
    }
    folder_listing_free(&folder);
    return status;
}

static yk_status take_class(folder_walk *walk, const char *path) {
    data_source *source = walk->source;
    int before = source->pictures.count;
    TRY(take_folder(walk, path, 0));
    if (source->pictures.count == before) {
        pass_over(walk, path);
        return YK_OK;
    }
    if (!recipe_takes_name(path_name(path))) {
        return FAIL(walk->failure, YK_ERROR_INPUT,
                    "the name of the class folder %s is not UTF-8; rename it", path);
    }
    return names_add(&source->class_names, path_name(path), walk->failure);
}

static void notify(const source_request *request, text *message) {
    if (request->options.on_notice && !message->failed) {
        request->options.on_notice(request->options.user, message->data);
    }
    text_free(message);
}

static yk_status report_walk(const source_request *request, const char *path,
                             const folder_walk *walk) {
    const name_list *classes = &walk->source->class_names;
    if (classes->count == 0) {
        return FAIL(request->failure, YK_ERROR_INPUT,
                    "the folder %s holds no data; it needs a sub-folder of JPEG or PNG pictures "
                    "for each class, or IDX files such as train-images-idx3-ubyte, or train.bin",
                    path);
    }
    text message = {0};
    if (walk->strays > 0) {
        text_add(&message,
                 "%s: passed over %lld of its files and folders, such as %s; only JPEG and PNG "
                 "pictures in a class's folder are read",
                 path, (long long)walk->strays, text_string(&walk->first_stray));
        notify(request, &message);
    }
    if (classes->count == 1 && request->options.part == YK_PART_TRAINING) {
        text_add(&message, "%s has one class only, \"%s\"; each of its sub-folders is a class",
                 path, classes->items[0]);
        notify(request, &message);
    }
    return YK_OK;
}

static yk_status take_part(const source_request *request, const char *path, data_source *source) {
    folder_walk walk = {source, request->failure};
    folder_listing folder;
    yk_status status = folder_list(path, &folder, request->failure);
    for (int i = 0; i < folder.folders.count && status == YK_OK; i++) {
        status = take_class(&walk, folder.folders.items[i]);
    }
    for (int i = 0; i < folder.files.count; i++) {
        pass_over(&walk, folder.files.items[i]);
    }
    if (status == YK_OK) {
        status = report_walk(request, path, &walk);
    }
    folder_listing_free(&folder);
    text_free(&walk.first_stray);
    return status;
}

/* Finds each of the source's classes among `known`. Gives the first that is absent, or NULL. */
static const char *match_classes(const name_list *own, const name_list *known, int32_t *labels) {
    for (int i = 0; i < own->count; i++) {
        bool in_place = i < known->count && strcmp(own->items[i], known->items[i]) == 0;
        labels[i] = in_place ? i : names_find(known, own->items[i]);
        if (labels[i] < 0) {
            return own->items[i];
        }
    }
    return NULL;
}

/* Labels the pictures by the `known` classes, and then swaps those with the source's own. */
static yk_status adopt_classes(const source_request *request, const char *path, name_list *known,
                               data_source *source) {
    int32_t *labels = calloc((size_t)source->class_names.count + 1, sizeof *labels);
    if (!labels) {
        return FAIL_HOST_MEMORY(request->failure);
    }
    const char *unknown = match_classes(&source->class_names, known, labels);
    if (!unknown) {
        for (int i = 0; i < source->picture_labels.count; i++) {
            source->picture_labels.items[i] = labels[source->picture_labels.items[i]];
        }
        name_list own = source->class_names;
        source->class_names = *known;
        *known = own;
    }
    free(labels);
    return unknown && request->options.part == YK_PART_TEST
               ? FAIL(request->failure, YK_ERROR_INPUT,
                      "%s has the class \"%s\", which is not among the %d classes of the training "
                      "pictures; rename or remove that folder",
                      path, unknown, known->count)
               : YK_OK;
}

/* The classes that the labels should count, if not the part's own. `training` may be NULL. */
static yk_status find_known_classes(const source_request *request, const char *training,
                                    name_list *known) {
    const yk_recipe *like = request->options.own_classes ? NULL : request->options.like;
    for (int64_t i = 0; like && i < like->class_name_count; i++) {
        TRY(names_add(known, like->class_names[i], request->failure));
    }
    if (known->count > 0 || !training) {
        return YK_OK;
    }
    source_request quiet = *request;
    quiet.options.on_notice = NULL;
    data_source other = {0};
    yk_status status = take_part(&quiet, training, &other);
    *known = other.class_names;
    other.class_names = (name_list){0};
    source_close(&other);
    return status;
}

typedef struct part_folder {
    const char *path; /* NULL if there is none */
    bool has_classes;
    bool has_pictures; /* outside any class */
} part_folder;

static yk_status look_into(part_folder *part, yk_failure *failure) {
    folder_listing folder;
    yk_status status = folder_list(part->path, &folder, failure);
    part->has_classes = folder.folders.count > 0;
    for (int i = 0; i < folder.files.count; i++) {
        part->has_pictures = part->has_pictures || is_picture_name(folder.files.items[i]);
    }
    folder_listing_free(&folder);
    return status;
}

/* Takes the first of the names, which end with NULL, that the folder has. */
static yk_status find_part(const folder_listing *folder, const char *const *names,
                           part_folder *part, yk_failure *failure) {
    *part = (part_folder){0};
    for (; *names; names++) {
        for (int i = 0; i < folder->folders.count; i++) {
            if (strcasecmp(path_name(folder->folders.items[i]), *names) == 0) {
                part->path = folder->folders.items[i];
                return look_into(part, failure);
            }
        }
    }
    return YK_OK;
}

yk_status source_find_pictures(const source_request *request, const folder_listing *folder,
                               data_source *source) {
    static const char *const training_names[] = {"train", "training", NULL};
    static const char *const test_names[] = {"val", "valid", "validation", "test", "testing", NULL};
    part_folder training;
    part_folder test;
    TRY(find_part(folder, training_names, &training, request->failure));
    TRY(find_part(folder, test_names, &test, request->failure));
    /* Beside "bus" and "car", "train" is a class. */
    bool parted = training.path && (test.path || (training.has_classes && !training.has_pictures));
    source->has_test_part = parted && test.has_classes;
    bool use_test = source->has_test_part && request->options.part == YK_PART_TEST;
    const char *path = parted ? training.path : request->path;
    path = use_test ? test.path : path;
    TRY(take_part(request, path, source));
    name_list known = {0};
    yk_status status = find_known_classes(request, use_test ? training.path : NULL, &known);
    if (status == YK_OK && known.count > 0) {
        status = adopt_classes(request, path, &known, source);
    }
    names_free(&known);
    return status;
}
