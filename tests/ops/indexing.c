/* Views and indexing. */
#include "table.h"

static yk_tensor views(const yk_tensor *x) {
    yk_tensor rows = yk_reshape(yk_transpose(x[0], 0, -1), YK_SHAPE(4, -1));
    return yk_reshape(transposed(rows), YK_SHAPE(6, 14));
}

static const op_row rows[] = {
    ROW(views),
};

FAMILY(indexing, rows);
