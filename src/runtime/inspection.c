#include "runtime/inspection.h"

#include <jansson.h>
#include <stdlib.h>

void inspection_forget_differences(inspection *seen) {
    while (seen->differences.count > 0) {
        free((char *)seen->differences.items[--seen->differences.count].name);
    }
}

void inspection_forget_labels(inspection *seen) {
    json_decref(seen->labels);
    json_decref(seen->label_places);
    seen->labels = seen->label_places = NULL;
}

void inspection_free(inspection *seen) {
    text_free(&seen->explanation);
    inspection_forget_differences(seen);
    free(seen->differences.items);
    inspection_forget_labels(seen);
}
