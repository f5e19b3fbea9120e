#include "kernels/product.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/product_kinds.h"

/* Parts start at multiples of this, so that vectors along k stay aligned and slices whole. */
#define PART_ALIGNMENT 16

void product_begin(builder *b, const kernel_target *target, const product *p) {
    uint32_t parts = p->result->extent[0];
    builder_begin(b, target);
    builder_argument(b, "M", p->size.m);
    builder_argument(b, "N", p->size.n);
    builder_argument(b, "K", p->size.k);
    builder_stride(b, "BATCHES", p->size.batches);
    builder_argument(b, "PARTS", parts);
    builder_argument(b, "PART_DEPTH", ROUND_UP(DIVIDE_UP(p->size.k, parts), PART_ALIGNMENT));
    builder_input(b, "a", p->a.view, p->a.vectors);
    builder_input(b, "b", p->b.view, p->b.vectors);
}

static void add_finish(builder *b, const product *p, const product_variant *v) {
    if (v->kind == PRODUCT_PACKED && !p->scatters) {
        product_finish_packed(b, p);
        return;
    }
    bool vectors = v->kind != PRODUCT_PLAIN && !p->scatters &&
                   generate_can_vectorize(p->result, p->coordinate_of, p->coordinates);
    builder_switch(b, "FINISH_VECTORS", vectors);
    text_add(&b->defines, "#define FINISH %s\n", vectors ? "finish4" : "finish");
    generate_finish(b, p->result, p->coordinate_of, p->coordinates, vectors);
}

void product_add_tile(builder *b, const product *p, const product_variant *v) {
    builder_constant(b, "TILE_M", v->tile[0]);
    builder_constant(b, "TILE_N", v->tile[1]);
    builder_switch(b, "A_ALONG_DEPTH", p->a.along_depth);
    builder_switch(b, "B_ALONG_DEPTH", p->b.along_depth);
}

bool product_end(builder *b, const product *p, launch *built) {
    static const struct {
        const char *shader;
        void (*add)(builder *b, const product *p, const product_variant *v);
    } kinds[] = {
        [PRODUCT_PLAIN] = {"product_plain", product_add_plain},
        [PRODUCT_SHARED] = {"product_shared", product_add_shared},
        [PRODUCT_REGISTER] = {"product_register", product_add_register},
        [PRODUCT_PACKED] = {"product_packed", product_add_packed},
        [PRODUCT_MATRIX] = {"product_matrix", product_add_matrix},
    };
    kernel_target target = *b->target;
    if (p->a.view->type != target.matrix.type || p->b.view->type != target.matrix.type) {
        target.matrix = (matrix_unit){0};
    }
    product_variant v = product_choose(&target, p->size);
    v.parts = p->result->extent[0];
    kinds[v.kind].add(b, p, &v);
    add_finish(b, p, &v);
    builder_include(b, p->shader);
    bool done =
        builder_end(b, kinds[v.kind].shader, v.group_size, product_group_count(&v, p->size), built);
    built->name = p->shader;
    return done;
}
