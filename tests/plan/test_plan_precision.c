/* The precision pass, on steps that are recorded for an imagined card. */
#include "base/numbers.h"
#include "plan/rewrite/precision.h"
#include "runtime/imagining.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <yoke/yoke.h>

#define ROWS 4
#define WIDTH 8

/* A recorded step in f16, and what the pass has made of it. */
typedef struct recording {
    yk_context *context;
    const graph *graph;
    precision_choices choices;
    program source;
    rounded_program rounded;
    yk_tensor wide;   /* an input */
    yk_tensor weight; /* a square matrix */
    yk_tensor narrow; /* their product */
} recording;

static yk_tensor leaf(const recording *r, yk_shape shape, bool trains) {
    phrase name = phrase_format("leaf%d", r->graph->count);
    return yk_parameter(r->context, name.text, shape,
                        YK_OPTIONS(yk_parameter_options, .buffer = !trains));
}

static int begin(void **state) {
    static const float zeros[ROWS * WIDTH];
    recording *r = *state = calloc(1, sizeof *r);
    yk_options options = {sizeof options, .devices = "rx580", .precision = YK_F16};
    if (!r || context_imagine(&options, &r->context, &(yk_failure){0}) != YK_OK) {
        return -1;
    }
    r->graph = graph_of(r->context);
    yk_step_begin(r->context);
    r->wide = yk_input(r->context, zeros, YK_F32, YK_SHAPE(ROWS, WIDTH));
    r->weight = leaf(r, YK_SHAPE(WIDTH, WIDTH), true);
    r->narrow = yk_matmul(r->wide, r->weight);
    return 0;
}

static int end(void **state) {
    recording *r = *state;
    yk_close(r->context);
    free(r->choices.items);
    free(r->source.nodes.items);
    free(r->source.fetches.items);
    rounded_program_free(&r->rounded);
    free(r);
    return 0;
}

static yk_dtype chosen(recording *r, yk_tensor x) {
    assert_string_equal(yk_error(r->context), "");
    assert_true(precision_choose(r->graph, &r->choices));
    return r->choices.items[x.node].type;
}

/* Rewrites the program of all the recorded nodes. */
static const program *rewritten(recording *r, yk_tensor fetched) {
    chosen(r, fetched);
    for (int id = 0; id < r->graph->count; id++) {
        assert_true(LIST_TRY_ADD(r->source.nodes, *graph_node(r->graph, id)));
    }
    assert_true(LIST_TRY_ADD(r->source.fetches, fetched.node));
    assert_true(precision_rewrite(&r->source, r->choices.items, &r->rounded));
    return &r->rounded.program;
}

static const node *place_of(const recording *r, yk_tensor x) {
    return &r->rounded.program.nodes.items[r->rounded.places.items[x.node]];
}

/* Counts the nodes that take the value of x. */
static int count_users(const recording *r, yk_tensor x) {
    const program *p = &r->rounded.program;
    int count = 0;
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        for (int i = 0; i < n->input_count; i++) {
            count += n->inputs[i] == r->rounded.places.items[x.node];
        }
    }
    return count;
}

static void ops_on_16_bits_give_16_bits(void **state) {
    recording *r = *state;
    yk_context *yk = r->context;
    yk_tensor x = r->narrow;
    yk_tensor vector = leaf(r, YK_SHAPE(WIDTH), true);
    yk_tensor picture = yk_reshape(x, YK_SHAPE(ROWS, 2, 2, 2));
    yk_tensor results[] = {
        x,
        yk_relu(x),
        yk_add(x, yk_gelu(x)),
        yk_scale(x, 65504),
        yk_add(x, vector),
        yk_dropout(x, "dropout", 0.5),
        yk_where(yk_less(r->wide, x), x, yk_scalar(yk, -(double)INFINITY)),
        yk_concat((yk_tensor[]){x, x}, 2, 1),
        yk_pad(x, 1, 1, 1, 0),
        yk_max_pool(picture, 2, NULL),
        yk_adaptive_average_pool(picture, 1, 1),
        yk_normalize_batch(x, 0, vector, vector, 1e-5, NULL, NULL),
        yk_normalize_layer(x, 1, vector, vector, 1e-5),
        yk_normalize_rms(x, 1, vector, 1e-5),
        yk_cast_like(r->wide, x),
        yk_attention(picture, picture, picture, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (chosen(r, results[i]) != YK_F16) {
            fail_msg("result %zu is not f16", i);
        }
    }
}

static void f32_operands_reductions_and_casts_give_f32(void **state) {
    recording *r = *state;
    yk_tensor x = r->narrow;
    yk_tensor vector = leaf(r, YK_SHAPE(WIDTH), true);
    yk_tensor results[] = {
        yk_relu(r->wide),
        yk_add(x, r->wide),
        yk_add(x, leaf(r, YK_SHAPE(WIDTH), false)),
        yk_add(x, leaf(r, YK_SHAPE(ROWS, WIDTH), true)),
        yk_add(x, yk_cast(vector, YK_F32)),
        yk_multiply(x, vector),
        yk_shift(x, -1e9),
        yk_pad(x, 1, 1, 1, -1e9),
        yk_concat((yk_tensor[]){x, r->wide}, 2, 1),
        yk_relu(yk_cast(x, YK_F32)),
        yk_cast_like(x, r->wide),
        yk_normalize_layer(r->wide, 1, vector, vector, 1e-5),
        yk_exp(x),
        yk_square(x),
        yk_softmax(x, 1),
        yk_sum(x, 1),
        yk_mse_loss(x, x, YK_OPTIONS(yk_loss_options, .reduction = YK_REDUCE_NONE)),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (chosen(r, results[i]) != YK_F32) {
            fail_msg("result %zu is not f32", i);
        }
    }
}

static void products_take_16_bits_in_both_directions_and_sum_in_f32(void **state) {
    recording *r = *state;
    yk_tensor x = yk_reshape(yk_add(r->narrow, r->wide), YK_SHAPE(ROWS, 2, 2, 2));
    x = yk_convolve(x, leaf(r, YK_SHAPE(2, 2, 1, 1), true), NULL);
    x = yk_attention(yk_exp(x), x, x, NULL);
    yk_tensor gradient = yk_differentiate(yk_sum(x, YK_ALL_AXES), r->weight);
    const program *p = rewritten(r, gradient);
    int backward_products = 0;
    for (const node *n = p->nodes.items; n < p->nodes.items + p->nodes.count; n++) {
        for (int i = 0; i < n->input_count; i++) {
            if (n->op->factors >> i & 1) {
                assert_int_equal(p->nodes.items[n->inputs[i]].type, YK_F16);
                assert_int_equal(n->type, YK_F32);
            }
        }
        backward_products += n->op->factors && n->backward;
    }
    assert_int_equal(backward_products, 2 + 2 + 3);
    /* No cast stands between the weight's gradient and its user, so it can stay a partial sum. */
    assert_string_equal(place_of(r, gradient)->op->name, "matmul");
}

static void products_share_one_cast_that_precedes_views(void **state) {
    recording *r = *state;
    yk_tensor sum = yk_add(r->narrow, r->wide);
    yk_tensor halves = yk_reshape(sum, YK_SHAPE(2, ROWS / 2, WIDTH));
    yk_tensor result = yk_add(yk_matmul(sum, r->weight),
                              yk_reshape(yk_matmul(halves, r->weight), YK_SHAPE(ROWS, WIDTH)));
    const program *p = rewritten(r, result);
    assert_int_equal(count_users(r, sum), 1);
    assert_int_equal(count_users(r, r->weight), 1);
    assert_int_equal(r->rounded.places.items[halves.node], -1);
    assert_int_equal(place_of(r, result)->type, YK_F16);
    assert_int_equal(p->nodes.items[p->fetches.items[0]].type, YK_F32);
}

static void a_scope_that_opts_out_rounds_nothing(void **state) {
    recording *r = *state;
    yk_context *yk = r->context;
    assert_int_equal(yk_set_scope_autocast(yk, "head", false), YK_OK);
    yk_scope_begin(yk, "head");
    yk_tensor active = yk_relu(r->narrow);
    yk_tensor logits = yk_matmul(active, r->weight);
    yk_scope_end(yk);
    int first_backward = r->graph->count;
    yk_differentiate(yk_sum(logits, YK_ALL_AXES), active);
    assert_int_equal(chosen(r, active), YK_F32);
    assert_int_equal(chosen(r, logits), YK_F32);
    for (int id = first_backward; id < r->graph->count; id++) {
        assert_int_equal(r->choices.items[id].type, YK_F32);
        assert_int_equal(r->choices.items[id].factors, YK_F32);
    }
    assert_int_equal(chosen(r, yk_matmul(logits, r->weight)), YK_F16);
}

static void later_nodes_change_no_choice(void **state) {
    recording *r = *state;
    yk_tensor x = r->narrow;
    for (int i = 0; i < 3; i++) {
        x = yk_add(yk_softmax(yk_tanh(x), 1), x);
        chosen(r, x);
        x = yk_matmul(x, r->weight);
    }
    chosen(r, yk_differentiate(yk_sum(x, YK_ALL_AXES), r->wide));
    precision_choices at_once = {0};
    assert_true(precision_choose(r->graph, &at_once));
    assert_memory_equal(at_once.items, r->choices.items,
                        (size_t)r->graph->count * sizeof(precision_choice));
    free(at_once.items);
}

#define RECORDED(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        RECORDED(ops_on_16_bits_give_16_bits),
        RECORDED(f32_operands_reductions_and_casts_give_f32),
        RECORDED(products_take_16_bits_in_both_directions_and_sum_in_f32),
        RECORDED(products_share_one_cast_that_precedes_views),
        RECORDED(a_scope_that_opts_out_rounds_nothing),
        RECORDED(later_nodes_change_no_choice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
