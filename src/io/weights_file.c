#include "io/weights_file.h"

#include <stdlib.h>
#include <string.h>

/* DistributedDataParallel and torch.compile add these, in either order. */
static const char *without_wrappers(const char *key) {
    while (strncmp(key, "module.", 7) == 0 || strncmp(key, "_orig_mod.", 10) == 0) {
        key = strchr(key, '.') + 1;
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
        total += shards->files.items[i].count;
    }
    weights->entries = calloc(total + 1, sizeof *weights->entries);
    if (!weights->entries) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (int i = 0; i < shards->files.count; i++) {
        const safetensors_file *shard = &shards->files.items[i];
        for (const safetensors_entry *e = shard->entries; e < shard->entries + shard->count; e++) {
            weights->entries[weights->info.entries++] = (weight_entry){
                {without_wrappers(e->name), element_name(e->type), e->shape}, shard, e};
        }
    }
    qsort(weights->entries, total, sizeof *weights->entries, compare_keys);
    return YK_OK;
}

static yk_status check_distinct(const yk_weights *weights, yk_failure *failure) {
    for (size_t i = 1; i < weights->info.entries; i++) {
        const weight_entry *pair = &weights->entries[i - 1];
        if (compare_keys(&pair[0], &pair[1]) == 0) {
            return FAIL(failure, YK_ERROR_INPUT,
                        "%s holds both \"%s\" and \"%s\", which name one parameter; remove one",
                        weights->shards.path, pair[0].stored->name, pair[1].stored->name);
        }
    }
    return YK_OK;
}

static yk_status read_headers(const char *path, yk_weights *weights, yk_failure *failure) {
    TRY(shards_open(path, &weights->shards, failure));
    TRY(gather_entries(weights, failure));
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

const yk_weights_entry *yk_weights_find(const yk_weights *weights, const char *key) {
    return weights && key ? bsearch(&(weight_entry){.view.key = key}, weights->entries,
                                    weights->info.entries, sizeof *weights->entries, compare_keys)
                          : NULL;
}

const char *yk_weights_metadata(const yk_weights *weights, const char *key) {
    const char *value = NULL;
    for (int i = 0; weights && key && i < weights->shards.files.count && !value; i++) {
        value = safetensors_metadata(&weights->shards.files.items[i], key);
    }
    return value;
}
