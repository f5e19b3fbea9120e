#include "plan/lower/samples.h"

#include "base/numbers.h"

#include <math.h>

/* A node's own rows may be groups of samples, so this takes the most on the way to its input. */
static int64_t samples_behind(const program *p, const node *n) {
    int64_t most = 0;
    while (n) {
        most = MAX(most, n->batch_rows);
        const node *next = NULL;
        for (int i = 0; !next && i < n->input_count; i++) {
            const node *input = program_node(p, n->inputs[i]);
            next = input->batch_axis >= 0 ? input : NULL;
        }
        n = next;
    }
    return most;
}

/* The first work on the batch says how many samples a device has. A stage has all of them. */
void samples_add_job(sample_count *count, const rewritten_program *r, const job *j, int id) {
    const cuts *c = &j->cuts;
    if (c->owners || c->batch_loop < 0 || c->split_loop >= 0 || j->slab.class_tile > 0) {
        return;
    }
    if (!count->total) {
        count->node = id;
        count->total = samples_behind(&r->program, program_node(&r->program, id));
    }
    if (c->stage >= 0) {
        count->of_device[c->stage] = (uint64_t)count->total;
        return;
    }
    double unit = (double)count->total / (double)cuts_count_units(c, &j->slab);
    for (int device = 0; count->node == id && device < r->machine->device_count; device++) {
        range own = cuts_units_of_device(r->machine, c, &j->slab, device);
        count->of_device[device] +=
            (uint64_t)(llround(unit * (double)own.end) - llround(unit * (double)own.first));
    }
}
