/* Losses. */
#include "expressions.h"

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

static yk_tensor weighted_and_smoothed(const yk_tensor *x) {
    yk_tensor weights = yk_shift(yk_arange(yk_tensor_context(x[0]), 11), 1);
    return yk_cross_entropy(
        yk_scale(x[0], 3), labels(x[0]),
        YK_OPTIONS(yk_cross_entropy_options, .class_weights = weights, .smoothing = 0.2));
}

static yk_tensor smoothed_sum(const yk_tensor *x) {
    return yk_cross_entropy(
        x[0], labels(x[0]),
        YK_OPTIONS(yk_cross_entropy_options, .reduction = YK_REDUCE_SUM, .smoothing = 0.1));
}

/* Joins the losses under every reduction into one vector. */
static yk_tensor every_reduction(yk_tensor logits, yk_tensor targets) {
    yk_tensor weights = yk_shift(yk_arange(yk_tensor_context(logits), 3), 1);
    yk_tensor losses[YK_REDUCE_PER_SAMPLE + 1];
    for (yk_reduction r = YK_REDUCE_MEAN; r <= YK_REDUCE_PER_SAMPLE; r++) {
        yk_tensor loss = yk_cross_entropy(logits, targets,
                                          YK_OPTIONS(yk_cross_entropy_options, .reduction = r,
                                                     .class_weights = weights, .smoothing = 0.2));
        losses[r] = yk_reshape(loss, YK_SHAPE(-1));
    }
    return yk_concat(losses, YK_REDUCE_PER_SAMPLE + 1, 0);
}

static yk_tensor pixel_labels(const yk_tensor *x) {
    static const int64_t values[] = {2, YK_IGNORED_LABEL, 0, 1, 1, 1, 2, 0, YK_IGNORED_LABEL,
                                     0, YK_IGNORED_LABEL, 2};
    return every_reduction(x[0],
                           yk_input(yk_tensor_context(x[0]), values, YK_I64, YK_SHAPE(3, 2, 2)));
}

static yk_tensor soft_labels(const yk_tensor *x) {
    return every_reduction(x[0], yk_square(x[1]));
}

static yk_tensor binary_for_each_element(const yk_tensor *x) {
    return yk_binary_cross_entropy_with_logits(
        yk_scale(x[0], 30), yk_square(x[1]),
        YK_OPTIONS(yk_loss_options, .reduction = YK_REDUCE_NONE));
}

static yk_tensor distances(const yk_tensor *x) {
    yk_tensor sum = yk_l1_loss(x[0], x[1], YK_OPTIONS(yk_loss_options, .reduction = YK_REDUCE_SUM));
    yk_tensor each =
        yk_mse_loss(x[0], x[1], YK_OPTIONS(yk_loss_options, .reduction = YK_REDUCE_PER_SAMPLE));
    return yk_add(yk_add(yk_scale(sum, 0.01), each), yk_mse_loss(x[0], x[2], NULL));
}

#define LABELS "labels = torch.tensor([3, -100, 0, 10, 10, -100, 7]); "

/* `counts` has the number of each sample's labels. */
#define EVERY_REDUCTION                                                             \
    "w = torch.arange(3).double() + 1; "                                            \
    "loss = lambda r: F.cross_entropy(a, t, w, reduction=r, label_smoothing=0.2); " \
    "each = loss('none').flatten(1); "                                              \
    "torch.cat([loss('mean')[None], loss('sum')[None], each.flatten(), each.sum(1) / counts])"

static const expression_row rows[] = {
    {NAMED(cross_entropy), LABELS "F.cross_entropy(a * 30, labels)", {NOISE(7, 11)}},
    {NAMED(sample_losses), LABELS "F.cross_entropy(a, labels, reduction='none')", {NOISE(7, 11)}},
    {NAMED(weighted_and_smoothed),
     LABELS "F.cross_entropy(a * 3, labels, torch.arange(11).double() + 1, label_smoothing=0.2)",
     {NOISE(7, 11)}},
    {NAMED(smoothed_sum),
     LABELS "F.cross_entropy(a, labels, reduction='sum', label_smoothing=0.1)",
     {NOISE(7, 11)}},
    {NAMED(pixel_labels),
     "t = torch.tensor([2, -100, 0, 1, 1, 1, 2, 0, -100, 0, -100, 2]).reshape(3, 2, 2); "
     "counts = torch.tensor([3, 4, 2]); " EVERY_REDUCTION,
     {NOISE(3, 3, 2, 2)}},
    {NAMED(soft_labels),
     "t = b * b; counts = 2; " EVERY_REDUCTION,
     {NOISE(4, 3, 2), NOISE(4, 3, 2)},
     .batches = 2},
    {NAMED(binary_for_each_element),
     "F.binary_cross_entropy_with_logits(a * 30, b * b, reduction='none')",
     {NOISE(7, 11), NOISE(7, 11)},
     .batches = 2},
    {NAMED(distances),
     "each = F.mse_loss(a, b, reduction='none').mean((1, 2)); "
     "F.l1_loss(a, b, reduction='sum') * 0.01 + each + F.mse_loss(a, c)",
     {NOISE(7, 3, 2), NOISE(7, 3, 2), NOISE(7, 3, 2)},
     .batches = 3},
};

EXPRESSIONS(losses, rows);
