#include "runtime/context.h"

#include "base/options.h"
#include "base/shape.h"
#include "runtime/imagining.h"
#include "runtime/loading.h"
#include "runtime/opening.h"

#include <stdlib.h>

static yk_status consider_fallback(yk_context *yk, const yk_options *options, yk_failure *failure) {
    const yk_device_list *list = yk->device_list;
    if (!list->selection.fell_back) {
        if (list->notice.length) {
            context_notice(yk, "%s", text_string(&list->notice));
        }
        return YK_OK;
    }
    const char *why = list->notice.length ? text_string(&list->notice) : "there is no usable GPU";
    const hal_info *cpu = &list->inventory.devices[list->selection.chosen[0]];
    const char *unusable = text_string(&list->unusable);
    int length = list->unusable.length ? (int)list->unusable.length - 1 : 0;
    if (options->refuse_cpu_fallback) {
        return FAIL(failure, YK_ERROR_NO_DEVICE,
                    "%s; to run on the CPU driver, name the device %s%s%.*s", why, cpu->id,
                    length ? "\n" : "", length, unusable);
    }
    context_notice(yk, "%s, so this runs on the CPU driver %s (%s)%s%.*s", why, cpu->id, cpu->name,
                   length ? "\n" : "", length, unusable);
    return YK_OK;
}

static yk_status list_devices(yk_context *yk, const yk_options *options, bool imagined,
                              yk_failure *failure) {
    if (options->precision != YK_F32 && !dtype_is_half(options->precision)) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "yk_open: the precision %d is not YK_F32, YK_F16 or YK_BF16",
                    (int)options->precision);
    }
    if (options->gradient_exchange != YK_F32 && options->gradient_exchange != YK_BF16) {
        return FAIL(failure, YK_ERROR_ARGUMENT,
                    "yk_open: gradient_exchange must be YK_F32 or YK_BF16, which has its range");
    }
    yk->graph.precision = options->precision;
    TRY(options->precision == YK_F16 ? yk_set_loss_scaling(yk, NULL) : YK_OK);
    yk->graph.training = true;
    yk->graph.latest = &yk->error;
    yk->graph.seed = options->seed;
    yk->on_notice = options->on_notice;
    yk->user = options->user;
    TRY((imagined ? survey_imagine : yk_device_list_open)(options->devices, &yk->device_list,
                                                          failure));
    return consider_fallback(yk, options, failure);
}

static yk_status open_context(yk_context *yk, const yk_options *options, bool imagined,
                              yk_failure *failure) {
    TRY(ranks_greet(yk, options, list_devices(yk, options, imagined, failure), failure));
    yk_status status = manager_open(yk->device_list, options, &yk->manager, failure);
    if (status != YK_OK) {
        return group_exchange_status(
            yk->group, &(status_exchange){"opening its devices", status, true}, failure);
    }
    TRY(yk->group ? manager_join(yk->manager, yk->group, yk->device_list, options, failure)
                  : YK_OK);
    yk->machine = manager_machine(yk->manager);
    yk->machine.gradient_type = options->gradient_exchange;
    loss_scaling_aim_kernels(yk);
    return shares_read(yk, options->shares, failure);
}

/* Takes over the group, which may be NULL. */
static yk_status create_context(const yk_options *options, rank_group *g, bool imagined,
                                yk_context **yk, yk_failure *failure) {
    *yk = calloc(1, sizeof **yk);
    if (!*yk) {
        group_close(g);
        return FAIL_HOST_MEMORY(failure);
    }
    (*yk)->group = g;
    yk_status status = open_context(*yk, options, imagined, failure);
    if (status != YK_OK) {
        yk_close(*yk);
        *yk = NULL;
    }
    return status;
}

yk_status yk_open(const yk_options *options, yk_context **yk, yk_failure *failure) {
    if (!yk) {
        return FAIL(failure, YK_ERROR_ARGUMENT, "yk_open: the place for the context is NULL");
    }
    yk_options chosen;
    OPTIONS_READ(chosen, options);
    return yk_private_open(&chosen, NULL, yk, failure);
}

yk_status yk_private_open(const yk_options *options, transport *t, yk_context **yk,
                          yk_failure *failure) {
    rank_group *g = NULL;
    TRY(t ? group_open(t, &g, failure) : YK_OK);
    return create_context(options, g, false, yk, failure);
}

yk_status context_imagine(const yk_options *options, yk_context **yk, yk_failure *failure) {
    return create_context(options, NULL, true, yk, failure);
}

void yk_close(yk_context *yk) {
    if (!yk) {
        return;
    }
    if (yk->group && yk->pending.exists) {
        /* The other ranks may still need this rank's messages. */
        manager_drop_fetches(yk->manager);
        manager_wait(yk->manager, NULL);
    }
    group_leave(yk->group);
    if (yk->manager) {
        manager_close(yk->manager);
    }
    group_close(yk->group);
    yk->manager = NULL;
    step_abandon(yk);
    training_free(yk);
    verdict_free(&yk->verdict);
    pending_free(&yk->pending);
    parameters_free(&yk->parameters, NULL);
    storage_rules_free(&yk->storage_rules);
    loaded_files_free(&yk->loaded);
    for (int i = 0; i < yk->owned.count; i++) {
        free(yk->owned.items[i]);
    }
    free(yk->owned.items);
    free(yk->leaves.items);
    free(yk->retained.items);
    free(yk->fetches.items);
    free(yk->updates.items);
    yk_device_list_close(yk->device_list);
    inspection_free(&yk->inspection);
    placement_free(&yk->placement);
    executor_free(&yk->executor);
    graph_free(&yk->graph);
    free(yk);
}

const char *yk_error(const yk_context *yk) {
    return yk ? yk->error.message : "the context is NULL";
}

void yk_cancel(yk_context *yk) {
    if (yk) {
        manager_cancel(yk->manager);
    }
}

size_t yk_device_count(const yk_context *yk) {
    return yk ? (size_t)yk->machine.device_count : 0;
}

const yk_device_info *yk_device_at(const yk_context *yk, size_t index) {
    if (index >= yk_device_count(yk)) {
        return NULL;
    }
    return yk->group ? manager_describe(yk->manager, (int)index)
                     : yk_device_list_at(yk->device_list, yk->device_list->selection.chosen[index]);
}

const yk_device_usage *yk_device_usage_at(yk_context *yk, size_t index) {
    if (index >= yk_device_count(yk)) {
        return NULL;
    }
    uint64_t samples = yk->usage[index].samples;
    yk->usage[index] = manager_usage(yk->manager, (int)index);
    yk->usage[index].samples = samples;
    return &yk->usage[index];
}
