/* The safetensors files that together hold a model: one, or those that an index names. The index is
 * Hugging Face's: JSON whose "weight_map" gives the file of each key. */
#ifndef YOKE_FORMATS_SHARDS_H
#define YOKE_FORMATS_SHARDS_H

#include "base/arena.h"
#include "formats/safetensors.h"

typedef struct shard_set {
    char *path; /* of the one file or the index */
    char *folder;
    LIST(safetensors_file) files;
} shard_set;

/* Takes a file, an index or a folder with either. Fails with YK_ERROR_INPUT. Close the set after a
 * failure too. */
yk_status shards_open(const char *path, shard_set *set, yk_failure *failure);
void shards_close(shard_set *set);

/* Sets only the path and the folder, for a caller that adds a file itself. */
yk_status shards_name(const char *path, shard_set *set, yk_failure *failure);

#endif
