#include "kernels/product.h"

#include "base/numbers.h"
#include "kernels/generate.h"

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
    bool vectors = v->kind != PRODUCT_PLAIN && !p->scatters &&
                   generate_can_vectorize(p->result, p->coordinate_of, p->coordinates);
    builder_switch(b, "FINISH_VECTORS", vectors);
    text_add(&b->defines, "#define FINISH %s\n", vectors ? "finish4" : "finish");
    generate_finish(b, p->result, p->coordinate_of, p->coordinates, vectors);
}

static void add_tile(builder *b, const product *p, const product_variant *v) {
    builder_constant(b, "TILE_M", v->tile[0]);
    builder_constant(b, "TILE_N", v->tile[1]);
    builder_switch(b, "A_ALONG_DEPTH", p->a.along_depth);
    builder_switch(b, "B_ALONG_DEPTH", p->b.along_depth);
}

static void add_plain(builder *b, const product *p, const product_variant *v) {
    add_tile(b, p, v);
    builder_constant(b, "LANES", v->lanes);
    builder_switch(b, "COOPERATE", v->lanes > 1);
}

static void add_shared(builder *b, const product *p, const product_variant *v) {
    /* Scalar loads each keep a place in registers. With whole slices of them, the largest tile
     * would need more than 128 registers, which halves the occupancy of many GPUs. */
    bool crowded = !p->b.vectors && v->tile[0] * v->tile[1] >= 64;
    uint32_t depth = crowded ? 8 : v->block[2];
    /* A slice that has fewer vectors than the workgroup has invocations is loaded as scalars. */
    uint32_t least_side = 4 * v->group_size / depth;
    add_tile(b, p, v);
    builder_switch(b, "A_VECTORS", p->a.vectors && v->block[0] >= least_side);
    builder_switch(b, "B_VECTORS", p->b.vectors && v->block[1] >= least_side);
    builder_constant(b, "BLOCK_M", v->block[0]);
    builder_constant(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", depth);
    builder_include(b, "product_tile");
}

static void add_register(builder *b, const product *p, const product_variant *v) {
    add_tile(b, p, v);
    builder_switch(b, "A_VECTORS", p->a.vectors);
    builder_switch(b, "B_VECTORS", p->b.vectors);
    builder_include(b, "product_tile");
}

static void add_wide_load(builder *b, const char *name, const view *input) {
    text_add(&b->defines, "#define load16_%s(i) LOAD16_%s(BUFFER_%s, OFFSET_%s + (i))\n", name,
             builder_type_suffix(input->type), name, name);
}

static void add_packed(builder *b, const product *p, const product_variant *v) {
    add_tile(b, p, v);
    add_wide_load(b, "a", p->a.view);
    add_wide_load(b, "b", p->b.view);
    builder_argument(b, "B_EXTENT", p->b_extent);
    builder_argument(b, "BLOCK_M", v->block[0]);
    builder_argument(b, "BLOCK_N", v->block[1]);
    builder_constant(b, "BLOCK_K", v->block[2]);
    builder_constant(b, "MAX_BLOCK", v->max_block);
}

bool product_end(builder *b, const product *p, launch *built) {
    static const struct {
        const char *shader;
        void (*add)(builder *b, const product *p, const product_variant *v);
    } kinds[] = {
        [PRODUCT_PLAIN] = {"product_plain", add_plain},
        [PRODUCT_SHARED] = {"product_shared", add_shared},
        [PRODUCT_REGISTER] = {"product_register", add_register},
        [PRODUCT_PACKED] = {"product_packed", add_packed},
    };
    product_variant v = product_choose(b->target, p->size);
    v.parts = p->result->extent[0];
    kinds[v.kind].add(b, p, &v);
    add_finish(b, p, &v);
    builder_include(b, p->shader);
    bool done =
        builder_end(b, kinds[v.kind].shader, v.group_size, product_group_count(&v, p->size), built);
    built->name = p->shader;
    return done;
}
