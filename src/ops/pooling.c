#include "base/numbers.h"
#include "kernels/pool.h"
#include "kernels/wide.h"
#include "ops/build.h"
#include "ops/op_kernel.h"
#include "ops/sliding.h"

#include <inttypes.h>

static const op modes[3];

static double work(const op_piece *piece) {
    return ELEMENT_WORK * (double)(box_elements(&piece->inputs[0]) + box_elements(&piece->output));
}

static bool build_launch(const kernel_target *target, const op_piece *piece, const view *operands,
                         const fused *result, launch *built) {
    pool_mode mode = (pool_mode)(piece->node->op - modes);
    window w = mode == POOL_GRADIENT
                   ? sliding_window(piece->node, &piece->output, &piece->inputs[0])
                   : sliding_window(piece->node, &piece->inputs[0], &piece->output);
    return pool_launch(target, mode, &w, operands, result, piece->by_product, built);
}

/* A GPU stores the winners beside the maxima. A CPU finds them again, which saves their memory. */
static void gradient(graph *g, int id, int d, int *results) {
    const node *n = graph_node(g, id);
    int x = n->inputs[0];
    int winners = sliding_add(g, &modes[POOL_WINNERS], n, node_shape(n), x, NO_NODE);
    results[0] = sliding_add(g, &modes[POOL_GRADIENT], n, graph_shape(g, x), d, winners);
}

static tensor_need need(const kernel_target *target, const op_piece *piece, int tensor) {
    (void)piece, (void)tensor;
    return (tensor_need){wide_suits(target) ? NEED_DENSE_PLANES : NEED_NOTHING};
}

#define POOL_KERNEL .need = need, .follows_operands = true, .work = work, .launch = build_launch

static const op_kernel kernel = {POOL_KERNEL};
static const op_kernel maxima_kernel = {POOL_KERNEL, .by_product = &modes[POOL_WINNERS],
                                        .has_by_product = pool_can_store_winners};

static const op modes[3] = {
    [POOL_MAXIMA] = {"max_pool", OP_KERNEL, .axes = "nc..->nc..", .kernel = &maxima_kernel,
                     .gradient = gradient},
    [POOL_WINNERS] = {"max_pool's winners", OP_KERNEL, .axes = "nc..->nc..", .kernel = &kernel,
                      .stops_gradient = true},
    [POOL_GRADIENT] = {"max_pool's gradient", OP_KERNEL, .axes = "nc..,nc..->nc..",
                       .kernel = &kernel},
};

yk_tensor yk_max_pool(yk_tensor x, int window_size, const yk_window_options *options) {
    const int64_t sizes[] = {window_size, window_size, window_size};
    int id;
    slide s;
    graph *g = call_with(__func__, 1, &x, &id);
    if (!g || !sliding_read(g, id, SLIDE_MAXIMUM, sizes, options, &s)) {
        return call_failed(x, x);
    }
    int64_t span = MAX(sliding_span(&s.depth), sliding_span(&s.height) * sliding_span(&s.width));
    if (span > POOL_MAX_SPAN) {
        graph_refuse(g, "the window spans %" PRId64 " elements, and the limit is %d", span,
                     POOL_MAX_SPAN);
    }
    return call_result(g, sliding_pool(g, (node_spec){&modes[POOL_MAXIMA], YK_F32}, id, &s));
}
