#include "kernels/map.h"

#include "base/numbers.h"
#include "kernels/generate.h"
#include "kernels/wide.h"

#define WIDE_CHUNK 8192

static const int one_coordinate[KERNEL_MAX_AXES] = {0};

uint32_t map_group_size(const kernel_target *target) {
    return MIN(256, target->max_group_size);
}

static bool launch_wide(const kernel_target *target, const fused *work, launch *built) {
    uint32_t elements = (uint32_t)fused_elements(work);
    builder b;
    wide_begin(&b, target);
    builder_constant(&b, "CHUNK", WIDE_CHUNK);
    builder_argument(&b, "COUNT", elements);
    wide_finish(&b, "finish_run", work, one_coordinate, 1);
    return builder_end(&b, "map_wide", 1, DIVIDE_UP(elements, WIDE_CHUNK), built);
}

/* An invocation stores the signs of eight neighbours as a byte, so it needs aligned runs of eight.
 */
bool map_can_store_signs(const kernel_target *target, const fused *work) {
    const view *output = &work->outputs[0];
    if (target->style != KERNEL_SHARED ||
        !(target->byte_storage || target->language == KERNEL_OPENCL) ||
        work->expression.result_count != 1 || output->type == YK_I32 ||
        fused_elements(work) < MAP_MIN_VECTOR_ELEMENTS) {
        return false;
    }
    return generate_has_eights(work, one_coordinate, 1, work->expression.operand_count);
}

bool map_launch(const kernel_target *target, const fused *work, launch *built) {
    if (wide_suits(target)) {
        return launch_wide(target, work, built);
    }
    uint32_t elements = (uint32_t)fused_elements(work);
    bool vectors =
        elements >= MAP_MIN_VECTOR_ELEMENTS && generate_can_vectorize(work, one_coordinate, 1);
    bool eights =
        vectors && target->style == KERNEL_SHARED && generate_suits_eights(work, one_coordinate, 1);
    uint32_t lanes = eights ? 8 : vectors ? 4 : 1;
    uint32_t count = elements / lanes;
    uint32_t group_size = map_group_size(target);

    builder b;
    builder_begin(&b, target);
    builder_switch(&b, "LANES", (int)lanes);
    builder_argument(&b, "COUNT", count);
    if (eights) {
        generate_finish_eight(&b, work, one_coordinate, 1);
    } else {
        generate_finish(&b, work, one_coordinate, 1, vectors);
    }
    return builder_end(&b, "map", group_size, DIVIDE_UP(count, group_size), built);
}
