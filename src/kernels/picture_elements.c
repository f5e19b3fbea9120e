#include "kernels/picture_elements.h"

#include "base/numbers.h"
#include "kernels/axis_order.h"
#include "kernels/generate.h"
#include "kernels/map.h"

enum { SAMPLE, CHANNEL, ROW, COLUMN, AXES };

static bool has_fours(const view *v) {
    const uint32_t *stride = v->stride;
    return stride[CHANNEL] == 1 &&
           aligned_run(v->offset | stride[SAMPLE] | stride[ROW] | stride[COLUMN]) >= 4;
}

static void add_strides(builder *b, const char *name, const view *v) {
    builder_argument(b, phrase_format("SAMPLE_%s", name).text, v->stride[SAMPLE]);
    builder_stride(b, phrase_format("CHANNEL_%s", name).text, v->stride[CHANNEL]);
    builder_argument(b, phrase_format("ROW_%s", name).text, v->stride[ROW]);
    builder_stride(b, phrase_format("COLUMN_%s", name).text, v->stride[COLUMN]);
}

static void add_by_product(builder *b, const view *v, bool fours) {
    phrase buffer = builder_bind(b, v->storage, true);
    text_add(&b->defines, "#define STORE_BESIDE(i, run) STORE%s_%s(%s, %s + (i), %s)\n",
             fours ? "4" : "", builder_type_suffix(b, v->type), buffer.text,
             builder_pass(b, v->offset).text, fours ? "run[0], run[1], run[2], run[3]" : "run[0]");
    add_strides(b, "beside", v);
}

bool picture_elements_end(builder *b, const char *shader, const view *operands, int count,
                          const fused *result, const view *by_product, launch *built) {
    static const int coordinate_of[] = {0, 1, 3, 2, 2};
    const uint32_t *extent = result->extent + 1;
    const uint32_t *stride = result->outputs[0].stride + 1;
    bool channels_last = stride[CHANNEL] < stride[COLUMN];
    bool fours = channels_last && generate_can_vectorize(result, coordinate_of, AXES) &&
                 (!by_product || has_fours(by_product));
    for (int i = 0; i < count; i++) {
        fours &= has_fours(&operands[i]);
    }
    uint32_t width = fours ? 4 : 1;
    uint32_t invocations = (uint32_t)fused_elements(result) / width;
    builder_switch(b, "CHANNELS_LAST", channels_last);
    builder_switch(b, "VECTOR", fours);
    builder_argument(b, "COUNT", invocations);
    builder_divisor(b, "RUNS", extent[CHANNEL] / width);
    builder_divisor(b, "ROWS", extent[ROW]);
    builder_divisor(b, "COLUMNS", extent[COLUMN]);
    generate_finish(b, result, coordinate_of, AXES, fours);
    for (int i = 0; i < count; i++) {
        builder_input(b, i ? "second" : "first", &operands[i], fours);
        add_strides(b, i ? "second" : "first", &operands[i]);
    }
    if (by_product) {
        add_by_product(b, by_product, fours);
    }
    builder_include(b, "picture_elements");
    uint32_t group_size = map_group_size(b->target);
    return builder_end(b, shader, group_size, DIVIDE_UP(invocations, group_size), built);
}
