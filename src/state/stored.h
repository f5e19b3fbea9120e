/* Values that outlive a plan: parameters, optimizer state, and what a read has kept. */
#ifndef YOKE_STATE_STORED_H
#define YOKE_STATE_STORED_H

#include "executor/manager.h"
#include "state/initializer.h"

typedef struct stored {
    yk_shape shape;
    yk_dtype type;
    layout layout;
    bool narrowed; /* it is f32 to a step, although its type is narrower; see narrowed.h */
    uint64_t layout_hash;
    uint64_t written_hash; /* under MPI, of what the host last wrote to it */
    bool hashed;           /* only stored_write_pieces changes it, and that keeps `content_hash` */
    uint64_t content_hash; /* the XXH64 of all its bytes, or 0 while it has none */
    initializer initial;
    hal_range *ranges; /* one for each block; NULL until it is first needed */
    uint32_t step;     /* in which `node` is its leaf */
    int node;

    /* A weight may have a copy in 16 bits, which goes when its memory goes or moves. Whatever
     * writes a value calls stored_note_change, so a copy is `current` only while it matches its
     * weight. */
    struct stored *copy;
    bool current;
    bool gathered; /* of a copy: a run has filled it from the owners of its weight */
} stored;

/* A pointer with a name, for lists. */
typedef struct stored_link {
    stored *stored;
} stored_link;

typedef LIST(stored_link) stored_list;

/* Call after the layout has changed. */
void stored_hash_layout(stored *s);

uint64_t stored_block_bytes(const stored *s, int index);

/* Gives a weight a copy, which has no memory yet. It has the weight's blocks, or those of the
 * weight's replicas if only the owners hold the weight. False for lack of memory. */
bool stored_add_copy(stored *s, const machine *devices, yk_dtype type, const axis_order *order);
void stored_drop_copy(manager *m, stored *s);

/* Call before the value's content may change. */
void stored_note_change(stored *s);

/* Gives it device memory, with no content yet. */
yk_status stored_allocate(manager *m, stored *s, lifetime life, yk_failure *failure);

/* Gives it device memory and its initial content, unless it has them. */
yk_status stored_prepare(manager *m, stored *s, yk_failure *failure);

/* The calls below take values whose blocks are consecutive runs of the tensor, with the replicas of
 * a block next to each other. Elements are counted in row-major order, and have the value's own
 * type. For DTYPE_NF4, `first` is a multiple of NF4_BLOCK. */

/* Writes every copy of some elements. A value without memory gets it, with no other content. */
yk_status stored_write(manager *m, stored *s, int64_t first, int64_t count, const void *data,
                       yk_failure *failure);
yk_status stored_read(manager *m, stored *s, int64_t first, int64_t count, void *data,
                      yk_failure *failure);

#define STORED_PIECE_ELEMENTS (INT64_C(1) << 22)

/* Fills or consumes the host's copy of some elements. */
typedef yk_status stored_piece(void *user, int64_t first, int64_t count, void *data,
                               yk_failure *failure);

/* Fills a piece from `user`, which is a whole value of 32-bit elements. */
stored_piece stored_copy_piece;

/* These two pass a whole value through the host in order, a few MiB at a time. */
yk_status stored_write_pieces(manager *m, stored *s, stored_piece *fill, void *user,
                              yk_failure *failure);
yk_status stored_read_pieces(manager *m, stored *s, stored_piece *consume, void *user,
                             yk_failure *failure);

/* Moves the value, with any content, to another layout, which it takes over even if it fails. After
 * a failure on any rank the value is as it was on all. */
yk_status stored_rearrange(manager *m, stored *s, const layout *next, yk_failure *failure);

/* Moves the content to newly reserved memory, in the same layout. It fails as stored_rearrange
 * does. */
yk_status stored_relocate(manager *m, stored *s, yk_failure *failure);

/* Gives a device whose replica of a block differs from the first one, or -1. Where only the owners
 * hold a weight, it compares the replicas of the copy. */
yk_status stored_find_difference(manager *m, stored *s, int *device, yk_failure *failure);

/* Gives its device memory back; `m` is NULL once the devices are closed. It can be prepared again.
 */
void stored_release(manager *m, stored *s);

/* Also frees its layout. */
void stored_free(manager *m, stored *s);

#endif
