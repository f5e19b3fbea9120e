/* The inside of an open weight file. */
#ifndef YOKE_IO_WEIGHTS_FILE_H
#define YOKE_IO_WEIGHTS_FILE_H

#include "formats/recipe.h"
#include "formats/shards.h"

typedef struct weight_entry {
    yk_weights_entry view; /* first, so that a pointer to it leads here */
    const safetensors_file *shard;
    const safetensors_entry *stored;
    bool contested; /* without its wrappers, the key would be another's too */
} weight_entry;

struct yk_weights {
    shard_set shards;
    bool is_checkpoint;
    weight_entry *entries; /* sorted by key */
    yk_weights_info info;
    stored_recipe recipe;
};

/* Adds `its first keys are "a", "b", ...`, for messages. */
void weights_add_first_keys(const yk_weights *weights, text *words);

#endif
