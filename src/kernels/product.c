#include "kernels/product.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/map.h"

/* Parts start at multiples of this, which every variant's step along k divides. */
#define PART_ALIGNMENT 16

uint32_t product_parts(const kernel_target *target, product_size size) {
    return DIVIDE_UP(size.k, target->max_loop_trips / 2);
}

void product_begin(builder *b, const kernel_target *target, const product *p) {
    uint32_t parts = p->result->extent[0];
    builder_begin(b, target);
    builder_argument(b, "M", p->size.m);
    builder_argument(b, "N", p->size.n);
    builder_argument(b, "K", p->size.k);
    builder_argument(b, "PARTS", parts);
    builder_argument(b, "PART_DEPTH", ROUND_UP(DIVIDE_UP(p->size.k, parts), PART_ALIGNMENT));
    builder_input(b, "a", p->a.view, p->a.vectors);
    builder_input(b, "b", p->b.view, p->b.vectors);
}

bool product_end(builder *b, const product *p, launch *built) {
    uint32_t group_size = map_group_size(b->target);
    uint32_t outputs = (uint32_t)fused_elements(p->result);
    generate_finish(b, p->result, p->coordinate_of, p->coordinates, false);
    text_add(&b->defines, "#define FINISH finish\n");
    builder_include(b, p->shader);
    bool done = builder_end(b, "product_plain", group_size, DIVIDE_UP(outputs, group_size), built);
    built->name = p->shader;
    return done;
}
