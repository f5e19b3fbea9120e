#include "support/programs.h"

#include "base/numbers.h"
#include "ops/build.h"
#include "support/testing.h"

#include <stdlib.h>

void machine_of_gpus(machine *m, int devices, uint64_t max_bytes) {
    *m = (machine){devices, max_bytes, max_bytes};
    for (int d = 0; d < devices; d++) {
        m->devices[d] = (machine_device){
            .target = {KERNEL_GLSL, KERNEL_SHARED, .max_group_size = 256, .shared_bytes = 32768,
                       .max_bindings = KERNEL_MAX_BINDINGS, .compute_units = 40,
                       .max_loop_trips = UINT32_MAX, .max_buffer_bytes = max_bytes},
            .share = 1.0 / devices,
            .work_per_second = 2e12,
            .max_work = 1e11,
            .memory_bytes = 16 * GIB,
            .transfer_queue = true,
        };
    }
}

static node batch_node(const op *o, int input_count, int first, int second) {
    return (node){o,         {SAMPLE_ROWS, SAMPLE_COLUMNS}, .batch_rows = SAMPLE_ROWS,
                  .rank = 2, .input_count = input_count,    .inputs = {first, second}};
}

int sample_begin(void **state) {
    sample *s = *state = calloc(1, sizeof *s);
    if (!s) {
        return -1;
    }
    machine_of_gpus(&s->machine, 2, GIB);
    s->space.scratch.escape = s->space.lasting.escape = &s->space.escape;
    const node nodes[SAMPLE_NODES] = {
        [SAMPLE_X] = batch_node(&op_input, 0, 0, 0),
        [SAMPLE_SQUARE] = batch_node(&op_multiply, 2, SAMPLE_X, SAMPLE_X),
        [SAMPLE_PLUS] = batch_node(&op_add, 2, SAMPLE_SQUARE, SAMPLE_X),
        [SAMPLE_TERMS] = batch_node(&op_multiply, 2, SAMPLE_PLUS, SAMPLE_X),
        [SAMPLE_TOTAL] = {&op_sum,
                          {1, SAMPLE_COLUMNS},
                          .batch_axis = -1,
                          .rank = 2,
                          .input_count = 1,
                          .inputs = {SAMPLE_TERMS},
                          .attributes = attributes_of_reduction(1)},
    };
    s->program.micro_batches = 1;
    for (int id = 0; id < SAMPLE_NODES; id++) {
        LIST_ADD(&s->space.scratch, s->program.nodes, nodes[id]);
    }
    LIST_ADD(&s->space.scratch, s->program.fetches, SAMPLE_TOTAL);
    return 0;
}

int sample_end(void **state) {
    sample *s = *state;
    arena_free(&s->space.scratch);
    arena_free(&s->space.lasting);
    text_free(&s->printed);
    free(s);
    return 0;
}

void assert_printed(const sample *s, const char *expected) {
    assert_string_equal(text_string(&s->printed), expected);
}
