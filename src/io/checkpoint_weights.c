#include "io/checkpoint_weights.h"

#include "checkpoint/file.h"
#include "checkpoint/index.h"
#include "formats/recipe.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Appends either the parameters in NF4, which is not read from weight files, or the others. Those
 * of a base are not in the file. */
static yk_status add_parameters(const checkpoint_index *index, uint64_t offset, bool in_nf4,
                                safetensors_file *file, yk_failure *failure) {
    for (int i = 0; i < index->entries.count; i++) {
        const index_entry *e = &index->entries.items[i];
        bool is_held = e->role == ENTRY_PARAMETER || e->role == ENTRY_STORED;
        if (is_held && (e->storage == YK_STORE_NF4) == in_nf4) {
            safetensors_entry *entry = &file->entries[file->count + file->unread_count];
            ++*(in_nf4 ? &file->unread_count : &file->count);
            *entry = (safetensors_entry){strdup(e->name),
                                         element_of_dtype(storage_dtype(e->storage, e->type)),
                                         e->shape,
                                         offset,
                                         index_entry_bytes(e),
                                         in_nf4 ? "NF4" : NULL};
            TRY(entry->name ? YK_OK : FAIL_HOST_MEMORY(failure));
        }
        offset += index_entry_bytes(e);
    }
    return YK_OK;
}

static yk_status list_parameters(const checkpoint_index *index, uint64_t offset,
                                 safetensors_file *file, yk_failure *failure) {
    file->entries = calloc((size_t)index->entries.count + 1, sizeof *file->entries);
    TRY(file->entries ? YK_OK : FAIL_HOST_MEMORY(failure));
    TRY(add_parameters(index, offset, false, file, failure));
    return add_parameters(index, offset, true, file, failure);
}

/* docs/internals/formats.md describes the extra bytes of `yoke train`. Other programs' mean
 * nothing. */
static yk_status gather_metadata(const checkpoint_reader *reader, safetensors_file *file,
                                 yk_failure *failure) {
    json_t *run = json_loadb(reader->extra, reader->sizes.extra, 0, NULL);
    const char *recipe = NULL;
    json_t *model = NULL;
    bool of_command =
        json_unpack(run, "{s:{}, s:s, s:o}", "options", "recipe", &recipe, "model", &model) == 0;
    char *sizes = of_command ? json_dumps(model, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
    file->metadata = of_command ? json_pack("{s:s, s:s, s:s}", EXACT_KEYS_KEY, "true", RECIPE_KEY,
                                            recipe, MODEL_KEY, sizes)
                                : json_pack("{s:s}", EXACT_KEYS_KEY, "true");
    free(sizes);
    json_decref(run);
    return file->metadata ? YK_OK : FAIL_HOST_MEMORY(failure);
}

static yk_status describe(const char *path, checkpoint_reader *reader, checkpoint_index *index,
                          shard_set *set, yk_failure *failure) {
    TRY(shards_name(path, set, failure));
    TRY(checkpoint_reader_open(reader, path, failure));
    TRY(index_decode(path, reader->index, reader->sizes.index, reader->sizes.tensors, index,
                     failure));
    if (!LIST_TRY_ADD(set->files, (safetensors_file){reader->file})) {
        return FAIL_HOST_MEMORY(failure);
    }
    reader->file = (input_file){0};
    TRY(list_parameters(index, reader->offset, set->files.items, failure));
    return gather_metadata(reader, set->files.items, failure);
}

yk_status checkpoint_weights_open(const char *path, shard_set *set, yk_failure *failure) {
    *set = (shard_set){0};
    checkpoint_reader reader = {0};
    checkpoint_index index = {0};
    yk_status status = describe(path, &reader, &index, set, failure);
    index_free(&index);
    checkpoint_reader_close(&reader);
    return status;
}

yk_status checkpoint_weights_verify(const char *path, yk_failure *failure) {
    checkpoint_reader reader = {0};
    yk_status status = checkpoint_reader_open(&reader, path, failure);
    status = status == YK_OK ? checkpoint_verify_tensors(&reader, failure) : status;
    checkpoint_reader_close(&reader);
    return status;
}
