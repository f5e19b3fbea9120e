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
};

EXPRESSIONS(indexing, rows);
