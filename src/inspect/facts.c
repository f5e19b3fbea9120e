/* The facts of devices, values and parameters. */
#include "inspect/facts.h"

#include "base/shape.h"
#include "devices/profile.h"
#include "inspect/kernels.h"
#include "plan/spread.h"
#include "runtime/captions.h"
#include "runtime/inspection.h"
#include "runtime/training.h"

#include <stdlib.h>

json_t *facts_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) != 0) {
        json_decref(array);
        return NULL;
    }
    return array;
}

static json_t *integers(const int64_t *values, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++) {
        array = facts_append(array, json_integer(values[i]));
    }
    return array;
}

static json_int_t area_size(const device_plan *own, area a) {
    uint64_t total = 0;
    for (int i = 0; i < own->chunks[a].count; i++) {
        total += own->chunks[a].items[i];
    }
    return (json_int_t)total;
}

static json_t *memory_facts(const yk_context *yk, const plan *p, int device) {
    stored_bytes held = inspection_count_stored(yk, device);
    const device_plan *own = &p->devices[device];
    uint64_t budget = context_machine(yk)->devices[device].memory_bytes;
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "parameters", (json_int_t)held.parameters,
                     "state", (json_int_t)held.state, "scratch",
                     area_size(own, AREA_SCRATCH) + area_size(own, AREA_ARRIVAL), "staging",
                     area_size(own, AREA_INPUT) + area_size(own, AREA_OUTBOX) +
                         area_size(own, AREA_INBOX) + area_size(own, AREA_BUNDLE),
                     "budget", budget > INT64_MAX ? INT64_MAX : (json_int_t)budget);
}

static json_int_t copied_bytes(const plan *p, const host_copy *copies, int count, int device) {
    uint64_t total = 0;
    for (const host_copy *c = copies; c < copies + count; c++) {
        bool here = p->storages.items[c->storage].device == device;
        total += here ? (uint64_t)box_elements(&c->box) * c->element_size : 0;
    }
    return (json_int_t)total;
}

static json_t *traffic_facts(const plan *p, int device) {
    const device_plan *own = &p->devices[device];
    uint64_t received = 0;
    for (int i = 0; i < own->commands.count; i++) {
        received += own->commands.items[i].inbox >= 0 ? own->commands.items[i].to.bytes : 0;
    }
    return json_pack("{s:I, s:I, s:I, s:I}", "input",
                     copied_bytes(p, p->inputs.items, p->inputs.count, device), "sent",
                     (json_int_t)own->sent_bytes, "received", (json_int_t)received, "fetched",
                     copied_bytes(p, p->fetches.items, p->fetches.count, device));
}

static json_t *floor_facts(const kernel_totals *total) {
    return json_pack("{s:f, s:f, s:f}", "seconds", total->floor_seconds, "memory_seconds",
                     total->memory_seconds, "product_seconds", total->product_seconds);
}

static json_t *device_facts(const yk_context *yk, const plan *p, int device) {
    const device_plan *own = &p->devices[device];
    double work = 0;
    for (int i = 0; i < own->commands.count; i++) {
        work += own->commands.items[i].work;
    }
    const yk_device_info *info = yk_device_at(yk, (size_t)device);
    const card_rates *rates = card_rates_of(info->id);
    kernel_totals total = kernels_total(own, rates);
    return json_pack("{s:s, s:o, s:I, s:I, s:i, s:i, s:o, s:o, s:i, s:o, s:i, s:I, s:o}", "id",
                     info->id, "name", json_text(info->name), "samples", (json_int_t)own->samples,
                     "work", (json_int_t)work, "kernels", total.kernels, "submissions",
                     own->queues[QUEUE_COMPUTE].count + own->queues[QUEUE_TRANSFER].count, "memory",
                     memory_facts(yk, p, device), "traffic", traffic_facts(p, device),
                     "matrix_kernels", total.matrix_kernels, "settings",
                     settings_export(context_machine(yk)->devices[device].target.settings),
                     "barriers", total.barriers, "kernel_bytes", (json_int_t)total.bytes, "floor",
                     rates ? floor_facts(&total) : json_null());
}

json_t *facts_of_devices(const yk_context *yk, const plan *p) {
    json_t *devices = json_array();
    for (int d = 0; d < p->device_count; d++) {
        devices = facts_append(devices, device_facts(yk, p, d));
    }
    return devices;
}

/* Adds a tensor's fields to those that it has, and takes their reference. */
static json_t *tensor_facts(json_t *facts, yk_dtype type, yk_shape shape, const spread *where,
                            int devices) {
    static const char *const placements[] = {[SPREAD_SINGLE] = "single",
                                             [SPREAD_SPLIT] = "split",
                                             [SPREAD_REPLICATED] = "replicated",
                                             [SPREAD_PARTIAL] = "partial"};
    json_t *more = json_pack("{s:s, s:o, s:s, s:i, s:o}", "type", dtype_name(type), "shape",
                             integers(shape.dims, shape.rank), "placement", placements[where->kind],
                             "axis", where->axis, "rows", integers(where->rows, devices));
    if (json_object_update_new(facts, more) != 0) {
        json_decref(facts);
        return NULL;
    }
    return facts;
}

static json_t *value_facts(const yk_context *yk, const plan *p, int id, const spread *where) {
    const node *n = &context_program(yk)->nodes.items[id];
    int64_t work[YK_MAX_DEVICES];
    for (int d = 0; d < p->device_count; d++) {
        work[d] = (int64_t)where->work[d];
    }
    json_t *facts =
        json_pack("{s:o, s:o, s:b, s:o}", "op", json_text(caption_op(yk, id, where->anchor).text),
                  "scope", json_text(caption_scope(yk, id, where->anchor)), "backward", n->backward,
                  "work", integers(work, p->device_count));
    return tensor_facts(facts, n->type, node_shape(n), where, p->device_count);
}

json_t *facts_of_values(const yk_context *yk, const plan *p) {
    spread *all = spread_of_nodes(p, context_program(yk));
    json_t *values = all ? json_array() : NULL;
    for (int id = 0; values && id < context_program(yk)->nodes.count; id++) {
        if (all[id].kind != SPREAD_NOWHERE) {
            values = facts_append(values, value_facts(yk, p, id, &all[id]));
        }
    }
    free(all);
    return values;
}

static const char *parameter_role(const yk_context *yk, const parameter *p) {
    if (p->step.updater) {
        return "trained";
    }
    if (p->step.current == NO_NODE) {
        return "unused";
    }
    if (p->buffer) {
        return "buffer";
    }
    if (parameter_is_frozen(yk, p)) {
        return "frozen";
    }
    return gradients_are_new(p) ? "gathering" : "used";
}

static json_t *parameter_facts(const yk_context *yk, const parameter *p) {
    const layout *l = &p->value.layout;
    spread where = {0};
    if (!spread_of_layout(l, p->info.shape, context_machine(yk)->device_count, &where)) {
        return NULL;
    }
    int64_t owned[YK_MAX_DEVICES] = {0};
    for (int i = 0; i < l->shards.count; i++) {
        owned[l->shards.items[i].device] += box_elements(&l->shards.items[i].box);
    }
    int devices = context_machine(yk)->device_count;
    json_t *facts = json_pack(
        "{s:o, s:s, s:o, s:o, s:o}", "name", json_text(p->info.name), "role", parameter_role(yk, p),
        "optimizer", p->step.updater ? json_text(p->step.optimizer_name) : json_null(), "group",
        p->step.group ? json_text(p->step.group) : json_null(), "owned", integers(owned, devices));
    return tensor_facts(facts, p->value.type, p->info.shape, &where, devices);
}

json_t *facts_of_parameters(const yk_context *yk) {
    json_t *parameters = json_array();
    const parameter_table *table = context_parameters(yk);
    for (int i = 0; i < table->all.count; i++) {
        parameters = facts_append(parameters, parameter_facts(yk, parameter_at(table, i)));
    }
    return parameters;
}
