/* What a context keeps for the calls of inspect.h. */
#ifndef YOKE_RUNTIME_INSPECTION_H
#define YOKE_RUNTIME_INSPECTION_H

#include "base/arena.h"
#include "base/text.h"

#include <yoke/inspect.h>

typedef struct inspection {
    text explanation;
    LIST(yk_difference) differences; /* they own their names */
    /* Of a trace that has begun: what its events have in common, and each one's place there. */
    struct json_t *labels;
    struct json_t *label_places;
} inspection;

void inspection_forget_differences(inspection *seen);
void inspection_forget_labels(inspection *seen);
void inspection_free(inspection *seen);

#endif
