/* A checkpoint's parameters and buffers, seen as a weight file. */
#ifndef YOKE_IO_CHECKPOINT_WEIGHTS_H
#define YOKE_IO_CHECKPOINT_WEIGHTS_H

#include "formats/shards.h"

/* As shards_open. A checkpoint of `yoke train` also gives the metadata that its weights would have.
 * The checksum of the tensors is left to checkpoint_weights_verify, which reads the whole file. */
yk_status checkpoint_weights_open(const char *path, shard_set *set, yk_failure *failure);
yk_status checkpoint_weights_verify(const char *path, yk_failure *failure);

#endif
