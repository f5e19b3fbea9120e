/* What a context keeps for the calls of inspect.h, and what only it can tell them. */
#ifndef YOKE_RUNTIME_INSPECTION_H
#define YOKE_RUNTIME_INSPECTION_H

#include "base/arena.h"
#include "base/text.h"

#include <yoke/inspect.h>

typedef struct inspection {
    text explanation;
    LIST(yk_difference) differences; /* they own their names */
    /* Of a trace that has begun: what its events have in common, and each one's place there. */
    struct json_t *captions;
    struct json_t *caption_places;
} inspection;

inspection *inspection_of(yk_context *yk);
void inspection_forget_differences(inspection *seen);
void inspection_forget_captions(inspection *seen);
void inspection_free(inspection *seen);

/* Whether the shares or the placement are still to be chosen by timing a step. */
bool inspection_awaits_timing(const yk_context *yk);

/* Appends what Yoke has added to the placement so that the executor's program fits, and why the
 * step fits in no placement. Either may stay empty. */
void inspection_describe_fitting(const yk_context *yk, text *chosen, text *refusal);

typedef struct stored_bytes {
    uint64_t parameters; /* all of the context's */
    uint64_t state;      /* the other stored values of the program that was last extracted */
} stored_bytes;

stored_bytes inspection_count_stored(const yk_context *yk, int device);

#endif
