/* The parts that release 1.0 found in a folder, for runs that began under it. */
#include "data/layout.h"

#include <string.h>
#include <strings.h>

static const char *find_idx(const folder_listing *folder, const char *prefix) {
    for (int i = 0; i < folder->files.count; i++) {
        const char *name = path_name(folder->files.items[i]);
        if (part_name_idx_prefix(name) == strlen(prefix) &&
            strncmp(name, prefix, strlen(prefix)) == 0) {
            return folder->files.items[i];
        }
    }
    return NULL;
}

/* The entry with the first of the names, which end with NULL, that any has. */
static const char *find_named(const name_list *entries, int (*compare)(const char *, const char *),
                              const char *const *names) {
    for (; *names; names++) {
        for (int i = 0; i < entries->count; i++) {
            if (compare(path_name(entries->items[i]), *names) == 0) {
                return entries->items[i];
            }
        }
    }
    return NULL;
}
#define FIND(entries, compare, ...) \
    find_named(entries, compare, (const char *[]){__VA_ARGS__, NULL})

typedef struct part_folder {
    const char *path; /* NULL if there is none */
    bool has_classes;
    bool has_pictures; /* outside any class */
} part_folder;

static yk_status look_into(part_folder *part, yk_failure *failure) {
    folder_listing folder = {0};
    yk_status status = part->path ? folder_list(part->path, &folder, failure) : YK_OK;
    part->has_classes = folder.folders.count > 0;
    for (int i = 0; i < folder.files.count; i++) {
        part->has_pictures |= part_name_is_picture(folder.files.items[i], true);
    }
    folder_listing_free(&folder);
    return status;
}

static yk_status take_parts(const layout_request *request, const folder_listing *folder,
                            const char *training, const char *held_out, data_layout *layout) {
    layout->names_training = true;
    text_add(&layout->training, "%s", training ? training : "");
    text_add(&layout->held_out, "%s", held_out ? held_out : "");
    return layout_leave_out_rest(request, folder, layout);
}

yk_status layout_find_as_release_1(const layout_request *request, const folder_listing *folder,
                                   data_layout *layout) {
    if (find_idx(folder, "train") || find_idx(folder, "t10k")) {
        return take_parts(request, folder, find_idx(folder, "train"), find_idx(folder, "t10k"),
                          layout);
    }
    const char *tokens = FIND(&folder->files, strcmp, "train.bin");
    if (tokens) {
        return take_parts(request, folder, tokens, FIND(&folder->files, strcmp, "val.bin"), layout);
    }
    part_folder training = {FIND(&folder->folders, strcasecmp, "train", "training")};
    part_folder test = {
        FIND(&folder->folders, strcasecmp, "val", "valid", "validation", "test", "testing")};
    TRY(look_into(&training, request->failure));
    TRY(look_into(&test, request->failure));
    if (training.path && (test.path || (training.has_classes && !training.has_pictures))) {
        return take_parts(request, folder, training.path, test.has_classes ? test.path : NULL,
                          layout);
    }
    text_add(&layout->training, "%s", request->path);
    return YK_OK;
}
