/* Views and indexing. */
#include "expressions.h"

#include "base/shape.h"

/* Element i is (5 i + i / 3) mod `limit`, so some repeat and some never come. */
static yk_tensor indices(yk_tensor like, yk_shape shape, int32_t limit) {
    int32_t values[128];
    for (int32_t i = 0; i < shape_elements(shape); i++) {
        values[i] = (5 * i + i / 3) % limit;
    }
    return yk_input(yk_tensor_context(like), values, YK_I32, shape);
}

static yk_tensor views(const yk_tensor *x) {
    yk_tensor rows = yk_reshape(yk_transpose(x[0], 0, -1), YK_SHAPE(4, -1));
    return yk_reshape(transposed(rows), YK_SHAPE(6, 14));
}

static yk_tensor permute(const yk_tensor *x) {
    return yk_permute(x[0], YK_SHAPE(2, 0, -1, 1));
}

static yk_tensor overlapping_slices(const yk_tensor *x) {
    yk_tensor product = yk_multiply(yk_slice(x[0], 1, 0, 3), yk_slice(x[0], 1, -3, 3));
    return yk_add(yk_multiply(product, yk_slice(x[0], 1, 2, 3)),
                  yk_slice(yk_slice(x[0], 0, 6, 1), 1, 1, 3));
}

static yk_tensor slices_of_batch_and_parameter(const yk_tensor *x) {
    return yk_multiply(yk_slice(x[0], 0, 2, 4), yk_slice(x[1], 0, 1, 4));
}

static yk_tensor concat_of_many(const yk_tensor *x) {
    return yk_concat((yk_tensor[]){x[0], x[1], x[2], x[0], x[0], x[2], x[1]}, 7, -1);
}

static yk_tensor concat_of_batches(const yk_tensor *x) {
    return yk_concat(x, 3, 0);
}

static yk_tensor pad(const yk_tensor *x) {
    return yk_pad(yk_pad(x[0], 0, 2, 1, 0.5), -1, -1, 3, -2);
}

static yk_tensor gather(const yk_tensor *x) {
    return yk_gather(x[0], 1, indices(x[0], YK_SHAPE(7, 6, 2), 4));
}

static yk_tensor gather_of_batch(const yk_tensor *x) {
    return yk_gather(x[0], 0, indices(x[0], YK_SHAPE(9, 5), 7));
}

static yk_tensor tied_lookup(const yk_tensor *x) {
    yk_tensor rows = yk_lookup(x[1], indices(x[0], YK_SHAPE(7, 6), 37));
    return yk_matmul(yk_reshape(yk_multiply(rows, x[0]), YK_SHAPE(42, 3)), transposed(x[1]));
}

static yk_tensor lookup_of_batch(const yk_tensor *x) {
    return yk_lookup(x[0], indices(x[0], YK_SHAPE(5), 7));
}

static yk_tensor top_k(const yk_tensor *x) {
    return yk_top_k(x[0], 3, NULL);
}

/* The indices span less than the input and the values on the other axes. */
static yk_tensor scatter_in_corner(const yk_tensor *x) {
    return yk_scatter(x[0], 1, indices(x[0], YK_SHAPE(6, 6, 2), 4), x[1], YK_SCATTER_REPLACE);
}

static yk_tensor scatter_of_scalar(const yk_tensor *x) {
    return yk_scatter(x[0], -1, indices(x[0], YK_SHAPE(7, 3), 4), yk_sum(x[1], 0), YK_SCATTER_ADD);
}

static yk_tensor copy_of_batch(const yk_tensor *x) {
    return yk_scatter_slices(x[1], 0, indices(x[0], YK_SHAPE(7), 4), x[0], YK_SCATTER_REPLACE);
}

static yk_tensor scatter_with_ties(const yk_tensor *x) {
    return yk_scatter(x[0], 1, indices(x[0], YK_SHAPE(7, 12), 3), x[1], YK_SCATTER_MAX);
}

/* The batch axis is not the first of the axes that are folded together, on either side. */
static yk_tensor batch_among_other_axes(const yk_tensor *x) {
    yk_tensor before = yk_cumsum(yk_permute(x[0], YK_SHAPE(1, 0, 2)), 2);
    yk_tensor after = yk_sort(yk_permute(before, YK_SHAPE(2, 0, 1)), 0, true, NULL);
    return yk_select(after, 0, indices(x[0], YK_SHAPE(2, 3), 4));
}

static yk_tensor steps_to_the_end(const yk_tensor *x) {
    return yk_slice_step(yk_slice_step(x[0], 1, 0, 3, 4), 0, -5, 3, 2);
}

static yk_tensor edges_with_cropping(const yk_tensor *x) {
    yk_tensor reflected = yk_pad_edges(x[0], -1, -3, 4, YK_PAD_REFLECT);
    yk_tensor wrapped = yk_pad_edges(reflected, -1, 2, -1, YK_PAD_CIRCULAR);
    return yk_pad_edges(wrapped, -1, 3, -2, YK_PAD_REPLICATE);
}

static yk_tensor gradient_of_scatters(const yk_tensor *x) {
    yk_tensor y = yk_cumsum(yk_flip(yk_sort(x[0], 1, false, NULL), 1), 1);
    y = yk_scatter(x[0], 1, indices(x[0], YK_SHAPE(7, 4), 4), y, YK_SCATTER_MAX);
    return yk_differentiate(yk_sum(yk_multiply(y, y), YK_ALL_AXES), x[0]);
}

#define INDICES_IN_PYTORCH(count, limit) \
    "i = torch.arange(" #count "); i = (5 * i + i // 3) % " #limit "; "

static const expression_row rows[] = {
    {NAMED(views), "a.transpose(0, 2).reshape(4, 21).T.reshape(6, 14)", {NOISE(7, 3, 4)}},
    {NAMED(permute), "a.permute(2, 0, 3, 1)", {NOISE(7, 2, 3, 4)}},
    {NAMED(overlapping_slices), "a[:, :3] * a[:, -3:] * a[:, 2:5] + a[6:, 1:4]", {NOISE(7, 8)}},
    {NAMED(slices_of_batch_and_parameter), "a[2:6] * b[1:5]", {NOISE(7, 5), NOISE(6, 5)}},
    {NAMED(concat_of_many),
     "torch.cat([a, b, c, a, a, c, b], -1)",
     {NOISE(7, 3), NOISE(7, 1), NOISE(7, 2)},
     .batches = 2},
    {NAMED(concat_of_batches),
     "torch.cat([a, b, c])",
     {NOISE(7, 3), NOISE(4, 3), NOISE(2, 3)},
     .batches = 2},
    {NAMED(pad), "F.pad(F.pad(a, (0, 0, 2, 1), value=0.5), (-1, 3), value=-2)", {NOISE(7, 4)}},
    {NAMED(gather),
     "i = torch.arange(84); i = ((5 * i + i // 3) % 4).reshape(7, 6, 2); a.gather(1, i)",
     {NOISE(7, 4, 3)}},
    {NAMED(gather_of_batch),
     "i = torch.arange(45); i = ((5 * i + i // 3) % 7).reshape(9, 5); a.gather(0, i)",
     {NOISE(7, 5)}},
    {NAMED(tied_lookup),
     "i = torch.arange(42); "
     "i = ((5 * i + i // 3) % 37).reshape(7, 6); "
     "(F.embedding(i, b) * a).reshape(42, 3) @ b.T",
     {NOISE(7, 6, 3), NOISE(40, 3)}},
    {NAMED(lookup_of_batch), "i = torch.arange(5); a[(5 * i + i // 3) % 7]", {NOISE(7, 2, 35)}},
    {NAMED(top_k), "a.topk(3).values", {NOISE(7, 6)}},
    {NAMED(scatter_in_corner),
     INDICES_IN_PYTORCH(72, 4) "a.scatter(1, i.reshape(6, 6, 2), b[:6, :6, :2])",
     {NOISE(7, 5, 3), NOISE(7, 7, 3)},
     .batches = 2,
     .no_differences = true},
    {NAMED(scatter_of_scalar),
     INDICES_IN_PYTORCH(21, 4) "a.scatter_add(-1, i.reshape(7, 3), b.sum().expand(7, 3))",
     {NOISE(7, 4), NOISE(2)}},
    {NAMED(copy_of_batch),
     INDICES_IN_PYTORCH(7, 4) "b.index_copy(0, i, a)",
     {NOISE(7, 5), NOISE(6, 5)},
     .no_differences = true},
    {NAMED(scatter_with_ties),
     INDICES_IN_PYTORCH(84, 3) "a.scatter_reduce(1, i.reshape(7, 12), b, 'amax')",
     {{{7, 4}, .step = 1}, {{7, 12}, .step = 1}},
     .batches = 2,
     .no_differences = true},
    {NAMED(batch_among_other_axes),
     INDICES_IN_PYTORCH(6, 4) "a.cumsum(2).permute(2, 1, 0).sort(0, True).values[i.reshape(2, 3)]",
     {NOISE(7, 3, 4)}},
    {NAMED(steps_to_the_end), "a[-5::2, ::4]", {NOISE(7, 9)}},
    {NAMED(edges_with_cropping),
     "F.pad(F.pad(F.pad(a, (-3, 4), 'reflect'), (2, -1), 'circular'), (3, -2), 'replicate')",
     {NOISE(7, 2, 5)}},
    {NAMED(gradient_of_scatters),
     INDICES_IN_PYTORCH(28, 4) "y = a.sort(1).values.flip(1).cumsum(1); "
                               "grad(a.scatter_reduce(1, i.reshape(7, 4), y, 'amax') ** 2, a)",
     {NOISE(7, 4)},
     .no_differences = true},
};

EXPRESSIONS(indexing, rows);
