/* The devices' timeline as trace-event JSON: a process for each device, a thread for each queue. */
#include "base/numbers.h"
#include "base/options.h"
#include "executor/timeline.h"
#include "formats/json.h"
#include "os/output_file.h"
#include "runtime/captions.h"
#include "runtime/inspection.h"
#include "runtime/parts.h"

#include <math.h>
#include <stdlib.h>

#define DEFAULT_MAX_EVENTS 200000
#define FLUSH_BYTES (256 * KIB)

/* Whether the command waits for those before it, as the first of a submission does too. */
static bool waits(const yk_context *yk, const plan *p, const command *c) {
    for (int d = 0; d < context_machine(yk)->device_count; d++) {
        const device_plan *own = &p->devices[d];
        for (int i = 0; i < own->queues[QUEUE_COMPUTE].count; i++) {
            if (c == &own->commands.items[own->queues[QUEUE_COMPUTE].items[i].first]) {
                return true;
            }
        }
    }
    return c->barrier;
}

/* The fields of a command's events that are the same in every run. */
static json_t *describe_command(const yk_context *yk, const plan *p, const command *c) {
    command_caption words = caption_command(yk, p, c);
    text name = {0};
    text_add(&name, "%s%s%s%s", words.op.text, *words.scope ? " in " : "", words.scope,
             words.backward ? " (backward)" : "");
    json_t *details =
        c->launch ? json_pack("{s:o, s:f, s:I, s:I, s:b}", "kernel", json_text(c->launch->name),
                              "work", c->work, "bytes", (json_int_t)c->bytes, "groups",
                              (json_int_t)c->launch->group_count, "matrices",
                              c->launch->subgroup_size > 0)
                  : json_pack("{s:I}", "bytes", (json_int_t)c->to.bytes);
    json_object_set_new(details, "barrier", json_boolean(waits(yk, p, c)));
    json_t *caption = json_pack("{s:o, s:s, s:o}", "name", json_text(text_string(&name)), "cat",
                                c->launch ? "kernel" : "copy", "args", details);
    text_free(&name);
    return caption;
}

static int number_caption(void *user, const plan *p, const command *c) {
    inspection *seen = inspection_of(user);
    json_t *caption = describe_command(user, p, c);
    char *key = json_dumps(caption, JSON_COMPACT);
    json_t *place = json_object_get(seen->caption_places, key);
    if (key && !place) {
        place = json_integer((json_int_t)json_array_size(seen->captions));
        if (json_object_set_new(seen->caption_places, key, place) != 0 ||
            json_array_append(seen->captions, caption) != 0) {
            place = NULL;
        }
    }
    free(key);
    json_decref(caption);
    return place ? (int)json_integer_value(place) : -1;
}

yk_status yk_trace_begin(yk_context *yk, const yk_trace_options *options) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    yk_trace_options chosen;
    OPTIONS_READ(chosen, options);
    inspection *seen = inspection_of(yk);
    TRY(timeline_begin(context_manager(yk),
                       chosen.max_events ? chosen.max_events : DEFAULT_MAX_EVENTS, number_caption,
                       yk, context_failure(yk)));
    inspection_forget_captions(seen);
    seen->captions = json_array();
    seen->caption_places = json_object();
    return seen->captions && seen->caption_places ? YK_OK : FAIL_HOST_MEMORY(context_failure(yk));
}

typedef struct writer {
    yk_context *context;
    const timeline *recorded;
    output_file *file;
    text pending;
    bool has_events;
    int64_t reached[YK_MAX_DEVICES][QUEUE_COUNT]; /* the end of each track's last slice, in ns */
} writer;

static yk_status flush(writer *out) {
    yk_failure *failure = context_failure(out->context);
    TRY(out->pending.failed ? FAIL_HOST_MEMORY(failure) : YK_OK);
    TRY(output_file_write(out->file, out->pending.data, out->pending.length, failure));
    text_free(&out->pending);
    return YK_OK;
}

/* Takes the reference. */
static yk_status write_event(writer *out, json_t *event) {
    char *line = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
    if (!line) {
        return FAIL_HOST_MEMORY(context_failure(out->context));
    }
    text_add(&out->pending, "%s\n%s", out->has_events ? "," : "", line);
    free(line);
    out->has_events = true;
    return out->pending.length >= FLUSH_BYTES ? flush(out) : YK_OK;
}

/* Viewers give the number 0 a meaning of their own, and take threads' numbers to be unique. */
static int process_of(int device) {
    return 100 * (device + 1);
}

static int thread_of(int device, queue_kind queue) {
    return process_of(device) + 1 + (int)queue;
}

static yk_status name_track(writer *out, const char *kind, int device, queue_kind queue,
                            const char *name) {
    return write_event(out, json_pack("{s:s, s:s, s:i, s:i, s:{s:o}}", "name", kind, "ph", "M",
                                      "pid", process_of(device), "tid", thread_of(device, queue),
                                      "args", "name", json_text(name)));
}

static yk_status name_tracks(writer *out, int device) {
    const yk_device_info *info = yk_device_at(out->context, (size_t)device);
    phrase name = phrase_format("device %d: %s, %.100s", device, info->id, info->name);
    TRY(name_track(out, "process_name", device, QUEUE_COMPUTE, name.text));
    TRY(name_track(out, "thread_name", device, QUEUE_COMPUTE, "compute queue"));
    return context_machine(out->context)->devices[device].transfer_queue
               ? name_track(out, "thread_name", device, QUEUE_TRANSFER, "transfer queue")
               : YK_OK;
}

/* Slices of one track must not overlap. */
static json_t *place_slice(writer *out, const timeline_event *e) {
    int64_t *reached = &out->reached[e->device][e->queue];
    int64_t start = MAX(llround((e->start - out->recorded->start) * 1e9), *reached);
    *reached = MAX(llround((e->end - out->recorded->start) * 1e9), start);
    return json_pack("{s:s, s:i, s:i, s:f, s:f}", "ph", "X", "pid", process_of(e->device), "tid",
                     thread_of(e->device, e->queue), "ts", (double)start / 1e3, "dur",
                     (double)(*reached - start) / 1e3);
}

static yk_status write_slice(writer *out, const timeline_event *e) {
    json_t *event = e->clock == EVENT_BY_DEVICE
                        ? json_deep_copy(json_array_get(inspection_of(out->context)->captions,
                                                        (size_t)e->caption))
                        : json_pack("{s:s, s:s, s:{}}", "name", "a submission, by the host's clock",
                                    "cat", "submission", "args");
    double submitted = round((e->submitted - out->recorded->start) * 1e9) / 1e3;
    if (json_object_update_new(event, place_slice(out, e)) != 0 ||
        json_object_update_new(json_object_get(event, "args"),
                               json_pack("{s:i, s:f}", "run", e->run, "submitted", submitted)) !=
            0) {
        json_decref(event);
        return FAIL_HOST_MEMORY(context_failure(out->context));
    }
    return write_event(out, event);
}

static yk_status write_events(writer *out) {
    text_add(&out->pending, "{\"traceEvents\":[");
    for (int d = 0; d < context_machine(out->context)->device_count; d++) {
        TRY(name_tracks(out, d));
    }
    for (int i = 0; i < out->recorded->events.count; i++) {
        const timeline_event *e = &out->recorded->events.items[i];
        TRY(e->clock == EVENT_UNTIMED ? YK_OK : write_slice(out, e));
    }
    text_add(&out->pending, "\n]}\n");
    return flush(out);
}

yk_status yk_trace_end(yk_context *yk, const char *path) {
    if (!yk) {
        return YK_ERROR_ARGUMENT;
    }
    if (!path || !inspection_of(yk)->captions) {
        return FAIL(context_failure(yk), YK_ERROR_ARGUMENT, "%s: %s", __func__,
                    path ? "there is no trace; call yk_trace_begin first" : "the path is NULL");
    }
    writer out = {yk};
    TRY(timeline_stop(context_manager(yk), &out.recorded, context_failure(yk)));
    TRY(output_file_open(path, &out.file, context_failure(yk)));
    yk_status status = output_file_close(out.file, write_events(&out), context_failure(yk));
    text_free(&out.pending);
    TRY(status);
    if (out.recorded->full) {
        context_notice(yk, "the trace %s ends after %d steps and reads, at its limit of %zu events",
                       path, out.recorded->runs, out.recorded->max_events);
    }
    timeline_clear(context_manager(yk));
    inspection_forget_captions(inspection_of(yk));
    return YK_OK;
}
