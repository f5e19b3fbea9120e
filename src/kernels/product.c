#include "kernels/product.h"

#include "base/numbers.h"
#include "base/shape.h"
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
    builder_switch(b, "DEPTH_GAPS", p->depth_gaps);
    builder_input(b, "a", p->a.view, p->a.whole_fours);
    builder_input(b, "b", p->b.view, p->b.whole_fours);
}

int product_finish_lanes(const product *p, const product_variant *v) {
    if (v->kind == PRODUCT_PLAIN || p->scatters || p->size.n % 4 != 0 ||
        !generate_can_vectorize(p->result, p->coordinate_of, p->coordinates)) {
        return 1;
    }
    bool eights = v->kind == PRODUCT_MATRIX && p->size.n % 8 == 0 &&
                  generate_suits_eights(p->result, p->coordinate_of, p->coordinates);
    return eights ? 8 : 4;
}

static void add_finish(builder *b, const product *p, const product_variant *v) {
    if (v->kind == PRODUCT_PACKED && !p->scatters) {
        product_finish_packed(b, p);
        return;
    }
    int lanes = product_finish_lanes(p, v);
    builder_switch(b, "FINISH_LANES", lanes);
    text_add(&b->defines, "#define FINISH finish%s\n", lanes == 8 ? "8" : lanes == 4 ? "4" : "");
    if (lanes == 8) {
        generate_finish_eight(b, p->result, p->coordinate_of, p->coordinates);
    } else {
        generate_finish(b, p->result, p->coordinate_of, p->coordinates, lanes == 4);
    }
}

void product_add_tile(builder *b, const product *p, const product_variant *v) {
    builder_constant(b, "TILE_M", v->tile[0]);
    builder_constant(b, "TILE_N", v->tile[1]);
    builder_switch(b, "A_ALONG_DEPTH", p->a.along_depth);
    builder_switch(b, "B_ALONG_DEPTH", p->b.along_depth);
    builder_switch(b, "A_LINEAR", p->a.linear_depth >= v->block[2]);
    builder_switch(b, "B_LINEAR", p->b.linear_depth >= v->block[2]);
}

static bool suits_matrices(const kernel_target *target, const product_operand *o) {
    return o->view->type == target->matrix.type ||
           (o->roundable && (dtype_is_half(o->view->type) || o->view->type == DTYPE_NF4));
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
    if (!suits_matrices(&target, &p->a) || !suits_matrices(&target, &p->b)) {
        target.matrix = (matrix_unit){0};
    }
    product_variant v = product_choose(&target, p->size);
    v.parts = p->result->extent[0];
    uint32_t alignment =
        v.kind == PRODUCT_MATRIX ? MAX(v.block[2], PART_ALIGNMENT) : PART_ALIGNMENT;
    builder_argument(b, "PART_DEPTH", ROUND_UP(DIVIDE_UP(p->size.k, v.parts), alignment));
    kinds[v.kind].add(b, p, &v);
    b->refused |= p->result->columns && b->launch.column_parts == 0;
    add_finish(b, p, &v);
    builder_include(b, p->shader);
    bool done =
        builder_end(b, kinds[v.kind].shader, v.group_size, product_group_count(&v, p->size), built);
    built->name = p->name;
    return done;
}
