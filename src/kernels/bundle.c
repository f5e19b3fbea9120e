#include "kernels/bundle.h"

#include "base/numbers.h"
#include "kernels/generate.h"

#define MAX_ELEMENTS 8192

static const int one_coordinate[KERNEL_MAX_AXES] = {0};

bool bundle_suits(const kernel_target *target, const reduce_problem *problem, uint64_t elements) {
    bool sums_all = problem && problem->kind == REDUCE_SUM && problem->components == 1 &&
                    reduce_outputs(problem) == 1;
    return target->style == KERNEL_SHARED && elements <= MAX_ELEMENTS && (!problem || sums_all);
}

bool bundle_launch(const kernel_target *target, const bundle_member *members, int count,
                   launch *built) {
    bool sums = members[0].source != NULL;
    uint32_t group_size = reduce_group_size(target);
    uint32_t groups = 0;
    builder b;
    builder_begin(&b, target);
    b.max_bindings = kernel_max_bindings(target);
    b.frugal = true;
    builder_switch(&b, "SUMS", sums);
    text_add(&b.defines, "#define MEMBERS(each)");
    for (int i = 0; i < count; i++) {
        uint32_t elements = (uint32_t)fused_elements(sums ? members[i].source : members[i].work);
        text_add(&b.defines, " each(%du, %s, terms%d, work%d)", i, builder_pass(&b, elements).text,
                 i, i);
        groups += sums ? 1 : DIVIDE_UP(elements, group_size);
    }
    text_add(&b.defines, "\n");
    for (int i = 0; i < count; i++) {
        if (sums) {
            generate_named_evaluate(&b, phrase_format("terms%d", i).text, members[i].source,
                                    one_coordinate, 1, false);
        }
        generate_named_finish(&b, phrase_format("work%d", i).text, members[i].work, one_coordinate,
                              1, false);
    }
    return builder_end(&b, "bundle", group_size, groups, built);
}
