#include "io/weights_file.h"

#include "checkpoint/file.h"
#include "io/checkpoint_weights.h"
#include "io/weight_names.h"

#include <stdlib.h>
#include <string.h>

static const char *without_wrappers(const char *key) {
    while (weight_key_unwrap(key)) {
        key = weight_key_unwrap(key);
    }
    return key;
}

static int compare_keys(const void *left, const void *right) {
    return strcmp(((const weight_entry *)left)->view.key, ((const weight_entry *)right)->view.key);
}

static yk_status gather_entries(yk_weights *weights, yk_failure *failure) {
    const shard_set *shards = &weights->shards;
    size_t total = 0;
    for (int i = 0; i < shards->files.count; i++) {
        total += shards->files.items[i].count + shards->files.items[i].unread_count;
    }
    weights->entries = calloc(total + 1, sizeof *weights->entries);
    if (!weights->entries) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (int i = 0; i < shards->files.count; i++) {
        const safetensors_file *shard = &shards->files.items[i];
        for (size_t at = 0; at < shard->count + shard->unread_count; at++) {
            const safetensors_entry *e = &shard->entries[at];
            const char *type = e->unread_type ? e->unread_type : element_name(e->type);
            weights->entries[weights->info.entries++] =
                (weight_entry){{without_wrappers(e->name), type, e->shape}, shard, e};
        }
    }
    qsort(weights->entries, total, sizeof *weights->entries, compare_keys);
    return YK_OK;
}

/* Keys stay as they are stored if Yoke says that they are names, or if they would clash. */
static void restore_exact_keys(yk_weights *weights) {
    weight_entry *entries = weights->entries;
    for (size_t i = 1; i < weights->info.entries; i++) {
        if (compare_keys(&entries[i - 1], &entries[i]) == 0) {
            entries[i - 1].contested = entries[i].contested = true;
        }
    }
    bool all = yk_weights_metadata(weights, EXACT_KEYS_KEY) != NULL;
    for (size_t i = 0; i < weights->info.entries; i++) {
        if (all || entries[i].contested) {
            entries[i].view.key = entries[i].stored->name;
        }
    }
    qsort(entries, weights->info.entries, sizeof *entries, compare_keys);
}

static yk_status check_distinct(const yk_weights *weights, yk_failure *failure) {
    for (size_t i = 1; i < weights->info.entries; i++) {
        const weight_entry *pair = &weights->entries[i - 1];
        if (compare_keys(&pair[0], &pair[1]) == 0) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s has \"%s\" in two shards; copy or download the folder again",
                        weights->shards.path, pair[0].stored->name);
        }
    }
    return YK_OK;
}

static yk_status read_headers(const char *path, yk_weights *weights, yk_failure *failure) {
    weights->is_checkpoint = checkpoint_is_at(path);
    TRY(weights->is_checkpoint ? checkpoint_weights_open(path, &weights->shards, failure)
                               : shards_open(path, &weights->shards, failure));
    TRY(gather_entries(weights, failure));
    restore_exact_keys(weights);
    TRY(check_distinct(weights, failure));
    weights->info.folder = weights->shards.folder;
    weights->info.recipe = &weights->recipe.view;
    return recipe_decode(yk_weights_metadata(weights, RECIPE_KEY), weights->shards.path,
                         &weights->recipe, failure);
}

yk_status yk_weights_open(const char *path, yk_weights **weights, yk_failure *failure) {
    if (!weights) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the place for the weights is NULL", __func__);
    }
    *weights = NULL;
    if (!path) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "%s: the path is NULL", __func__);
    }
    yk_weights *created = calloc(1, sizeof *created);
    yk_status status = created ? read_headers(path, created, failure) : FAIL_HOST_MEMORY(failure);
    if (status != YK_OK) {
        yk_weights_close(created);
        return status;
    }
    *weights = created;
    return YK_OK;
}

void yk_weights_close(yk_weights *weights) {
    if (weights) {
        shards_close(&weights->shards);
        names_free(&weights->recipe.class_names);
        free(weights->entries);
        free(weights);
    }
}

const yk_weights_info *yk_weights_describe(const yk_weights *weights) {
    return weights ? &weights->info : NULL;
}

const yk_weights_entry *yk_weights_at(const yk_weights *weights, size_t index) {
    return weights && index < weights->info.entries ? &weights->entries[index].view : NULL;
}

static const weight_entry *find_entry(const yk_weights *weights, const char *key) {
    return bsearch(&(weight_entry){.view.key = key}, weights->entries, weights->info.entries,
                   sizeof *weights->entries, compare_keys);
}

const yk_weights_entry *yk_weights_find(const yk_weights *weights, const char *key) {
    if (!weights || !key) {
        return NULL;
    }
    const weight_entry *exact = find_entry(weights, key);
    const weight_entry *wrapped = find_entry(weights, without_wrappers(key));
    return exact                                                ? &exact->view
           : wrapped && strcmp(wrapped->stored->name, key) == 0 ? &wrapped->view
                                                                : NULL;
}

void weights_add_first_keys(const yk_weights *weights, text *words) {
    enum { SHOWN = 3 };
    text_add(words, weights->info.entries ? "its first keys are" : "it has no tensors");
    for (size_t i = 0; i < weights->info.entries && i <= SHOWN; i++) {
        if (i < SHOWN) {
            text_add(words, "%s \"%.100s\"", i ? "," : "", weights->entries[i].view.key);
        } else {
            text_add(words, ", ...");
        }
    }
}

const char *yk_weights_metadata(const yk_weights *weights, const char *key) {
    const char *value = NULL;
    for (int i = 0; weights && key && i < weights->shards.files.count && !value; i++) {
        value = safetensors_metadata(&weights->shards.files.items[i], key);
    }
    return value;
}
