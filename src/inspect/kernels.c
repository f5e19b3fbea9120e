#include "inspect/kernels.h"

#include "base/numbers.h"
#include "formats/json.h"
#include "os/output_file.h"
#include "runtime/captions.h"

#include <stdlib.h>
#include <string.h>

/* Goes through the kernels of a device in their order. Starts as {.own = own}. */
typedef struct kernel_walk {
    const device_plan *own;
    int segment;
    int next; /* within the segment */
    const command *kernel;
    bool waits; /* for the kernels before it */
} kernel_walk;

/* A barrier may stand before a copy between two kernels, and a submission starts with one. */
static bool walk_on(kernel_walk *w) {
    bool fenced = false;
    for (; w->segment < w->own->queues[QUEUE_COMPUTE].count; w->segment++, w->next = 0) {
        const segment *s = &w->own->queues[QUEUE_COMPUTE].items[w->segment];
        while (w->next < s->count) {
            const command *c = &w->own->commands.items[s->first + w->next];
            fenced |= c->barrier || w->next == 0;
            w->next++;
            if (c->kind == COMMAND_KERNEL) {
                w->waits = fenced && w->kernel;
                w->kernel = c;
                return true;
            }
        }
    }
    return false;
}

kernel_totals kernels_total(const device_plan *own, const card_rates *rates) {
    kernel_totals total = {0};
    double moving = 0; /* these two are seconds since the last barrier */
    double multiplying = 0;
    for (kernel_walk w = {.own = own}; walk_on(&w);) {
        total.kernels++;
        total.matrix_kernels += w.kernel->launch->subgroup_size > 0;
        total.bytes += w.kernel->bytes;
        if (w.waits) {
            total.barriers++;
            total.floor_seconds += MAX(moving, multiplying);
            moving = multiplying = 0;
        }
        if (rates) {
            moving += (double)w.kernel->bytes / rates->bytes_per_second;
            multiplying += card_product_seconds(rates, w.kernel);
            total.product_seconds += card_product_seconds(rates, w.kernel);
        }
    }
    total.floor_seconds += MAX(moving, multiplying);
    total.memory_seconds = rates ? (double)total.bytes / rates->bytes_per_second : 0;
    return total;
}

static json_t *describe_kernel(const yk_context *yk, const plan *p, const kernel_walk *w) {
    const command *c = w->kernel;
    command_caption caption = caption_command(yk, p, c);
    return json_pack("{s:o, s:o, s:b, s:s, s:I, s:I, s:b, s:I, s:I, s:o}", "op",
                     json_text(caption.op.text), "scope", json_text(caption.scope), "backward",
                     caption.backward, "kernel", c->launch->name, "work", (json_int_t)c->work,
                     "bytes", (json_int_t)c->bytes, "barrier", w->waits, "groups",
                     (json_int_t)c->launch->group_count, "subgroup_size",
                     (json_int_t)c->launch->subgroup_size, "source", json_text(c->launch->source));
}

/* Takes the reference. */
static yk_status write_line(output_file *file, json_t *object, yk_failure *failure) {
    char *line = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    yk_status status =
        line ? output_file_write(file, line, strlen(line), failure) : FAIL_HOST_MEMORY(failure);
    free(line);
    return status == YK_OK ? output_file_write(file, "\n", 1, failure) : status;
}

yk_status kernels_write(const yk_context *yk, const plan *p, const char *path,
                        yk_failure *failure) {
    output_file *file = NULL;
    TRY(output_file_open(path, &file, failure));
    yk_status status = YK_OK;
    for (kernel_walk w = {.own = &p->devices[0]}; status == YK_OK && walk_on(&w);) {
        status = write_line(file, describe_kernel(yk, p, &w), failure);
    }
    return output_file_close(file, status, failure);
}
