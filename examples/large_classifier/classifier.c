#include "parts.h"

/* With many classes, the planner divides this layer among the devices, and the logits never exist
 * whole. */
yk_tensor classifier(yk_tensor features, int64_t classes) {
    return yk_linear(yk_dropout(features, "classifier.dropout", 0.1), "classifier.fc", classes);
}
