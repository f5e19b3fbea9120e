#include "data/picture_folder.h"

#include <string.h>

static bool lists_pictures(const folder_listing *folder) {
    bool found = false;
    for (int i = 0; i < folder->files.count && !found; i++) {
        found = part_name_is_picture(folder->files.items[i], false);
    }
    return found;
}

/* A folder that is too deep counts as having some, so that reading it reports the loop. */
static bool holds_pictures(const char *path, int depth) {
    folder_listing folder;
    bool listed = folder_list(path, &folder, NULL) == YK_OK;
    bool found = depth > MAX_FOLDER_DEPTH || (listed && lists_pictures(&folder));
    for (int i = 0; listed && i < folder.folders.count && !found; i++) {
        found = holds_pictures(folder.folders.items[i], depth + 1);
    }
    folder_listing_free(&folder);
    return found;
}

bool folder_holds_pictures(const char *path) {
    return holds_pictures(path, 0);
}

bool recipe_has_class(const yk_recipe *recipe, const char *name) {
    bool found = false;
    for (int64_t i = 0; recipe && i < recipe->class_name_count && !found; i++) {
        found = strcmp(recipe->class_names[i], name) == 0;
    }
    return found;
}

static yk_status list_content(picture_folder *folder, yk_failure *failure) {
    names_free(&folder->classes);
    folder_listing listing;
    yk_status status = folder_list(text_string(&folder->path), &listing, failure);
    folder->has_pictures = lists_pictures(&listing);
    for (int i = 0; i < listing.folders.count && status == YK_OK; i++) {
        const char *path = listing.folders.items[i];
        if (folder_holds_pictures(path)) {
            status = names_add(&folder->classes, path_name(path), failure);
        }
    }
    folder_listing_free(&listing);
    return status;
}

static bool holds_parts(const char *path, int depth) {
    picture_folder folder = {0};
    text_add(&folder.path, "%s", path);
    bool listed = depth <= MAX_FOLDER_DEPTH && list_content(&folder, NULL) == YK_OK;
    bool training = false;
    bool held_out = false;
    for (int i = 0; listed && i < folder.classes.count; i++) {
        part_name name = part_name_read(folder.classes.items[i], strlen(folder.classes.items[i]));
        training |= name.role == ROLE_TRAINING;
        held_out |= name.role > ROLE_TRAINING;
    }
    bool found = training && held_out;
    if (listed && folder.classes.count == 1 && !folder.has_pictures) {
        text_add(&folder.path, "/%s", folder.classes.items[0]);
        found = training || holds_parts(text_string(&folder.path), depth + 1);
    }
    picture_folder_free(&folder);
    return found;
}

bool folder_holds_parts(const char *path) {
    return holds_parts(path, 0);
}

/* Archives unpack as seg_train/seg_train/, and data sets have val/images/. */
static bool only_wraps(const picture_folder *folder, const yk_recipe *like) {
    if (folder->name.role == ROLE_NONE || folder->has_pictures || folder->classes.count != 1) {
        return false;
    }
    const char *child = folder->classes.items[0];
    part_name name = part_name_read(child, strlen(child));
    bool is_filler = name.plain && !strpbrk(child, "0123456789");
    return (name.role == folder->name.role || (is_filler && name.role == ROLE_NONE)) &&
           !recipe_has_class(like, child);
}

yk_status picture_folder_look(const char *entry, const yk_recipe *like, picture_folder *folder,
                              yk_failure *failure) {
    const char *name = path_name(entry);
    *folder = (picture_folder){entry, .name = part_name_read(name, strlen(name))};
    text_add(&folder->path, "%s", entry);
    TRY(list_content(folder, failure));
    for (int depth = 0; depth < MAX_FOLDER_DEPTH && only_wraps(folder, like); depth++) {
        text_add(&folder->path, "/%s", folder->classes.items[0]);
        TRY(list_content(folder, failure));
    }
    return folder->path.failed ? FAIL_HOST_MEMORY(failure) : YK_OK;
}

void picture_folder_free(picture_folder *folder) {
    text_free(&folder->path);
    names_free(&folder->classes);
}

int picture_folder_shared(const picture_folder *folder, const name_list *names) {
    json_t *index = json_object();
    for (int i = 0; i < folder->classes.count; i++) {
        class_index_add(index, folder->classes.items[i], i, NULL);
    }
    int shared = 0;
    for (int i = 0; i < names->count; i++) {
        shared += class_index_find(index, path_name(names->items[i])) >= 0;
    }
    json_decref(index);
    return shared;
}
