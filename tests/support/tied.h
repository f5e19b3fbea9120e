/* A small language model whose embedding, "table", is its head too. */
#ifndef YOKE_TESTS_TIED_H
#define YOKE_TESTS_TIED_H

#include <yoke/yoke.h>

enum { TIED_TOKENS = 1000, TIED_WIDTH = 16, TIED_LAYERS = 3 };
#define TIED_TABLE_BYTES (sizeof(float) * TIED_TOKENS * TIED_WIDTH)

/* One layer for each of three devices. The middle one never reads the table. */
#define TIED_STAGES "table,layers.0|layers.1|layers.2"

typedef enum tied_variant {
    TIED_PLAIN,
    TIED_NORMALIZED_HEAD, /* the head divides each row of the table by its length */
    TIED_SCALED,          /* both ends read one multiple of the table */
    TIED_VARIANTS,
} tied_variant;

/* A loss_builder, as in twins.h. */
yk_tensor tied_loss(yk_context *yk, int variant, int64_t rows);

#endif
