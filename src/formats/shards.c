#include "formats/shards.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/foreign.h"
#include "formats/json.h"
#include "os/folder.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define INDEX_ENDING ".safetensors.index.json"

static yk_status add_file(shard_set *set, const char *path, yk_failure *failure) {
    if (!LIST_RESERVE(NULL, set->files)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(safetensors_open(path, &set->files.items[set->files.count], failure));
    set->files.count++;
    return YK_OK;
}

static yk_status parse_index(const input_file *file, json_t **index, yk_failure *failure) {
    if (file->bytes > SAFETENSORS_MAX_HEADER_BYTES) {
        return FAIL(failure, YK_ERROR_INPUT, "%s has %s, and the limit for an index is %d bytes",
                    file->path, phrase_bytes(file->bytes).text, SAFETENSORS_MAX_HEADER_BYTES);
    }
    TRY(foreign_check(file, failure));
    return json_read(file, JSON_REJECT_DUPLICATES, index, failure);
}

/* Opens a shard, and takes the keys that it rightly holds off the map. */
static yk_status add_shard(shard_set *set, const char *name, json_t *map, yk_failure *failure) {
    text path = {0};
    text_add(&path, "%s/%s", set->folder, name);
    yk_status status = path.failed ? FAIL_HOST_MEMORY(failure) : add_file(set, path.data, failure);
    text_free(&path);
    TRY(status);
    const safetensors_file *shard = &set->files.items[set->files.count - 1];
    for (size_t i = 0; i < shard->count + shard->unread_count; i++) {
        const char *listed = json_string_value(json_object_get(map, shard->entries[i].name));
        if (listed && strcmp(listed, name) == 0) {
            json_object_del(map, shard->entries[i].name);
        }
    }
    return YK_OK;
}

static yk_status add_listed(shard_set *set, json_t *map, name_list *opened, yk_failure *failure) {
    if (json_object_size(map) == 0) {
        return FAIL(failure, YK_ERROR_INPUT,
                    "%s has no \"weight_map\", so it is not the index of a sharded file; name a "
                    ".safetensors file or its " INDEX_ENDING,
                    set->path);
    }
    for (void *first; (first = json_object_iter(map));) {
        const char *key = json_object_iter_key(first);
        const char *name = json_string_value(json_object_iter_value(first));
        if (!name || strchr(name, '/')) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s: \"%s\" must have the name of a file in the same folder", set->path,
                        key);
        }
        if (names_find(opened, name) >= 0) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s says that \"%s\" is in %s, which lacks it; copy or download the "
                        "folder again",
                        set->path, key, name);
        }
        TRY(names_add(opened, name, failure));
        TRY(add_shard(set, opened->items[opened->count - 1], map, failure));
    }
    return YK_OK;
}

static yk_status add_index(shard_set *set, yk_failure *failure) {
    input_file file;
    TRY(input_file_open(set->path, &file, failure));
    json_t *index = NULL;
    name_list opened = {0};
    yk_status status = parse_index(&file, &index, failure);
    if (status == YK_OK) {
        status = add_listed(set, json_object_get(index, "weight_map"), &opened, failure);
    }
    names_free(&opened);
    json_decref(index);
    input_file_close(&file);
    return status;
}

yk_status shards_name(const char *path, shard_set *set, yk_failure *failure) {
    size_t length = (size_t)(path_name(path) - path);
    set->path = strdup(path);
    set->folder = length ? strndup(path, MAX(length - 1, 1)) : strdup(".");
    return set->path && set->folder ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static yk_status open_file(const char *path, shard_set *set, yk_failure *failure) {
    TRY(shards_name(path, set, failure));
    return name_has_ending(path, ".json") ? add_index(set, failure) : add_file(set, path, failure);
}

/* A pickle is taken last, for the message that opening it gives. */
static yk_status open_in_folder(const char *path, const name_list *files, shard_set *set,
                                yk_failure *failure) {
    static const char *const endings[] = {"/model.safetensors",
                                          "/model.safetensors.index.json",
                                          INDEX_ENDING,
                                          ".safetensors",
                                          "/pytorch_model.bin",
                                          ".bin.index.json",
                                          ".pth",
                                          ".pt"};
    for (size_t kind = 0; kind < COUNT_OF(endings); kind++) {
        const char *found = NULL;
        for (int i = 0; i < files->count; i++) {
            bool fits = name_has_ending(files->items[i], endings[kind]);
            if (fits && found) {
                return FAIL(failure, YK_ERROR_INPUT,
                            "the folder %s holds both %s and %s; name one file, or the index if "
                            "they are shards",
                            path, path_name(found), path_name(files->items[i]));
            }
            found = fits ? files->items[i] : found;
        }
        if (found) {
            return open_file(found, set, failure);
        }
    }
    return FAIL(failure, YK_ERROR_INPUT, "%s is a folder without a .safetensors file", path);
}

yk_status shards_open(const char *path, shard_set *set, yk_failure *failure) {
    *set = (shard_set){0};
    if (!input_is_folder(path)) {
        return open_file(path, set, failure);
    }
    folder_listing folder;
    yk_status status = folder_list(path, &folder, failure);
    if (status == YK_OK) {
        status = open_in_folder(path, &folder.files, set, failure);
    }
    folder_listing_free(&folder);
    return status;
}

void shards_close(shard_set *set) {
    for (int i = 0; i < set->files.count; i++) {
        safetensors_close(&set->files.items[i]);
    }
    free(set->files.items);
    free(set->path);
    free(set->folder);
}
