#include "kernels/map.h"

#include "base/numbers.h"
#include "kernels/generate.h"

uint32_t map_group_size(const kernel_target *target) {
    return MIN(256, target->max_group_size);
}

bool map_launch(const kernel_target *target, const fused *work, launch *built) {
    static const int coordinate_of[KERNEL_MAX_AXES] = {0};
    uint32_t elements = (uint32_t)fused_elements(work);
    bool vectors =
        elements >= MAP_MIN_VECTOR_ELEMENTS && generate_can_vectorize(work, coordinate_of, 1);
    uint32_t count = vectors ? elements / 4 : elements;
    uint32_t group_size = map_group_size(target);

    builder b;
    builder_begin(&b, target);
    builder_switch(&b, "VECTOR", vectors);
    builder_argument(&b, "COUNT", count);
    generate_finish(&b, work, coordinate_of, 1, vectors);
    return builder_end(&b, "map", group_size, DIVIDE_UP(count, group_size), built);
}
