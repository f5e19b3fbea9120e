/* Losses. */
#include "table.h"

static yk_tensor labels(yk_tensor like) {
    static const int32_t values[] = {3, YK_IGNORED_LABEL, 0, 10, 10, YK_IGNORED_LABEL, 7};
    return yk_input(yk_tensor_context(like), values, YK_I32, YK_SHAPE(7));
}

static yk_tensor cross_entropy(const yk_tensor *x) {
    return yk_cross_entropy(yk_multiply(x[0], scalar(x[0], 30)), labels(x[0]), NULL);
}

static yk_tensor sample_losses(const yk_tensor *x) {
    return yk_cross_entropy(x[0], labels(x[0]),
                            YK_OPTIONS(yk_cross_entropy_options, .reduction = YK_REDUCE_NONE));
}

static const op_row rows[] = {
    ROW(cross_entropy),
    ROW(sample_losses),
};

FAMILY(losses, rows);
