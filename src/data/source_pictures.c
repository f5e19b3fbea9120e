/* A folder with a sub-folder of pictures for each class. */
#include "data/source.h"

#include "data/picture_folder.h"
#include "formats/foreign.h"
#include "formats/recipe.h"

#include <string.h>

/* Collects one part's pictures, with labels that count its own classes. */
typedef struct folder_walk {
    const source_request *request;
    data_source *source;
    json_t *class_index;
    int32_t label;
} folder_walk;

static yk_status pass_over(const folder_walk *walk, const char *path) {
    return names_add(&walk->source->left_out, path, walk->request->failure);
}

static yk_status take_file(const folder_walk *walk, const char *path) {
    data_source *source = walk->source;
    if (!part_name_is_picture(path, walk->request->options.as_release_1)) {
        return pass_over(walk, path);
    }
    TRY(names_add(&source->pictures, path, walk->request->failure));
    return LIST_TRY_ADD(source->picture_labels, walk->label)
               ? YK_OK
               : FAIL_HOST_MEMORY(walk->request->failure);
}

static yk_status take_folder(const folder_walk *walk, const char *path, int depth) {
    if (depth > MAX_FOLDER_DEPTH) {
        return FAIL(walk->request->failure, YK_ERROR_INPUT,
                    "%s lies more than the limit of %d folders deep; remove any link that leads "
                    "back to a folder above it",
                    path, MAX_FOLDER_DEPTH);
    }
    folder_listing folder;
    yk_status status = folder_list(path, &folder, walk->request->failure);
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
    yk_failure *failure = walk->request->failure;
    const char *name = path_name(path);
    int same = walk->request->options.as_release_1 ? -1 : class_index_find(walk->class_index, name);
    walk->label = same >= 0 ? same : source->class_names.count;
    int before = source->pictures.count;
    TRY(take_folder(walk, path, 0));
    if (source->pictures.count == before) {
        return pass_over(walk, path);
    }
    if (!recipe_takes_name(name)) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "the name of the class folder %s is not UTF-8; rename it", path);
    }
    TRY(class_index_add(walk->class_index, name, walk->label, failure));
    return same >= 0 ? YK_OK : names_add(&source->class_names, name, failure);
}

/* If a file is named as a part, such as train.csv, the message is about that file. */
static yk_status refuse_empty(const char *path, const name_list *strays, yk_failure *failure) {
    for (int i = 0; i < strays->count; i++) {
        const char *name = path_name(strays->items[i]);
        input_file file;
        if (part_name_read(name, strlen(name)).role != ROLE_NONE &&
            input_file_open(strays->items[i], &file, NULL) == YK_OK) {
            yk_status status = foreign_check_data(&file, failure);
            input_file_close(&file);
            TRY(status);
        }
    }
    return FAIL(
        failure, YK_ERROR_INPUT,
        "the folder %s holds no data%s%s; it needs a sub-folder of pictures for each class, "
        "or IDX files such as train-images-idx3-ubyte, or train.bin, train.npy or "
        "train.safetensors. To read a file of another name, give that file as --data",
        path, strays->count ? ", only the likes of " : "", strays->count ? strays->items[0] : "");
}

static yk_status report_walk(const source_request *request, const char *path,
                             const data_source *source) {
    const name_list *classes = &source->class_names;
    if (classes->count == 0) {
        return refuse_empty(path, &source->left_out, request->failure);
    }
    text message = {0};
    if (source->left_out.count > 0) {
        text_add(&message,
                 "%s: passed over %d of its files and folders, such as %s; only pictures in a "
                 "class's folder are read",
                 path, source->left_out.count, source->left_out.items[0]);
        source_notify(request, &message);
    }
    if (classes->count == 1 && request->options.part == YK_PART_TRAINING) {
        text_add(&message, "%s has one class only, \"%s\"; each of its sub-folders is a class",
                 path, classes->items[0]);
        source_notify(request, &message);
    }
    return YK_OK;
}

yk_status source_find_pictures(const source_request *request, const char *path, const char *skipped,
                               data_source *source) {
    folder_walk walk = {request, source, json_object()};
    const char *test_path = request->options.test_path;
    folder_listing folder;
    yk_status status = folder_list(path, &folder, request->failure);
    for (int i = 0; i < folder.folders.count && status == YK_OK; i++) {
        const char *entry = folder.folders.items[i];
        if (!(skipped && strcmp(entry, skipped) == 0) &&
            !(test_path && input_is_same(entry, test_path))) {
            status = take_class(&walk, entry);
        }
    }
    for (int i = 0; i < folder.files.count && status == YK_OK; i++) {
        status = pass_over(&walk, folder.files.items[i]);
    }
    if (status == YK_OK) {
        status = report_walk(request, path, source);
    }
    folder_listing_free(&folder);
    json_decref(walk.class_index);
    return status;
}
