#include "hal/checks.h"

#include <inttypes.h>

#define REFUSE(...) FAIL(failure, YK_ERROR_ARGUMENT, __VA_ARGS__)

yk_status check_source(const hal_device *device, const hal_source *source, yk_failure *failure) {
    uint32_t bindings = device->info.limits.max_bindings;
    if (source->binding_count == 0 || source->binding_count > bindings) {
        return REFUSE("kernel %s has %u bindings, but 1 to %u are allowed", source->name,
                      source->binding_count, bindings);
    }
    uint32_t limit = device->info.limits.max_group_size;
    if (source->group_size == 0 || source->group_size > limit) {
        return REFUSE("kernel %s has workgroups of %u, but the device allows 1 to %u", source->name,
                      source->group_size, limit);
    }
    uint32_t pinned = source->subgroup_size;
    if (pinned &&
        (device->info.matrices.count == 0 || pinned != device->info.matrices.subgroup_size ||
         source->group_size % pinned || source->group_size / pinned > HAL_MAX_SUBGROUPS)) {
        return REFUSE("kernel %s has workgroups of %u in subgroups of %u, which the device lacks",
                      source->name, source->group_size, pinned);
    }
    return YK_OK;
}

static yk_status check_bounds(hal_range range, yk_failure *failure) {
    uint64_t size = range.buffer->bytes;
    if (range.offset > size || range.bytes > size - range.offset) {
        return REFUSE("%" PRIu64 " bytes at offset %" PRIu64 " lie outside a buffer of %" PRIu64,
                      range.bytes, range.offset, size);
    }
    return YK_OK;
}

static yk_status check_alignment(hal_range range, yk_failure *failure) {
    if (range.offset % HAL_ALIGNMENT != 0) {
        return REFUSE("offset %" PRIu64 " is not a multiple of %d", range.offset, HAL_ALIGNMENT);
    }
    return YK_OK;
}

yk_status check_host_range(hal_range range, yk_failure *failure) {
    if (range.buffer->memory != HAL_MEMORY_STAGING) {
        return REFUSE("only staging memory can be flushed or invalidated");
    }
    TRY(check_bounds(range, failure));
    return check_alignment(range, failure);
}

static yk_status check_range(const hal_device *device, hal_range range, yk_failure *failure) {
    if (!range.buffer || range.buffer->device != device) {
        return REFUSE("a buffer is missing, or belongs to another device");
    }
    if (range.bytes == 0) {
        return REFUSE("a range is empty");
    }
    return check_bounds(range, failure);
}

static yk_status check_binding(const hal_device *device, hal_range range, yk_failure *failure) {
    TRY(check_range(device, range, failure));
    if (range.buffer->memory != HAL_MEMORY_DEVICE) {
        return REFUSE("a kernel cannot bind staging memory");
    }
    uint64_t limit = device->info.limits.max_binding_bytes;
    if (range.bytes > limit) {
        return REFUSE("a binding of %" PRIu64 " bytes exceeds the limit of %" PRIu64, range.bytes,
                      limit);
    }
    return check_alignment(range, failure);
}

static yk_status check_dispatch(const hal_device *device, const hal_command *command,
                                yk_failure *failure) {
    if (!command->program || command->program->device != device) {
        return REFUSE("its program is missing, or belongs to another device");
    }
    for (int axis = 0; axis < 2; axis++) {
        uint32_t limit = device->info.limits.max_groups[axis];
        if (command->groups[axis] == 0 || command->groups[axis] > limit) {
            return REFUSE("%u workgroups on axis %d, but the device allows 1 to %u",
                          command->groups[axis], axis, limit);
        }
    }
    for (uint32_t i = 0; i < command->program->binding_count; i++) {
        TRY(check_binding(device, command->ranges[i], failure));
    }
    return YK_OK;
}

static yk_status check_copy(const hal_device *device, hal_range from, hal_range to,
                            yk_failure *failure) {
    TRY(check_range(device, from, failure));
    TRY(check_range(device, to, failure));
    if (from.bytes != to.bytes) {
        return REFUSE("a copy of %" PRIu64 " bytes has a destination of %" PRIu64, from.bytes,
                      to.bytes);
    }
    if (from.buffer->memory == to.buffer->memory) {
        return REFUSE("a copy must go from staging to device memory, or back");
    }
    return YK_OK;
}

static yk_status check_command(const hal_device *device, hal_queue queue,
                               const hal_command *command, yk_failure *failure) {
    switch (command->kind) {
    case HAL_DISPATCH:
        if (queue != HAL_QUEUE_COMPUTE) {
            return REFUSE("the transfer queue cannot run kernels");
        }
        return check_dispatch(device, command, failure);
    case HAL_COPY:
        return check_copy(device, command->ranges[0], command->ranges[1], failure);
    case HAL_BARRIER:
        return YK_OK;
    }
    return REFUSE("its kind is unknown");
}

yk_status check_commands(const hal_device *device, hal_queue queue, const hal_command *commands,
                         size_t count, yk_failure *failure) {
    if (queue != HAL_QUEUE_COMPUTE &&
        (queue != HAL_QUEUE_TRANSFER || !device->info.limits.transfer_queue)) {
        return REFUSE("the device has no such queue");
    }
    uint32_t timer = 0;
    for (size_t i = 0; i < count; i++) {
        if (commands[i].kind != HAL_BARRIER) {
            if (commands[i].timer != timer && commands[i].timer != timer + 1) {
                return REFUSE("command %zu of a list has the timer %u after %u", i,
                              commands[i].timer, timer);
            }
            timer = commands[i].timer;
        }
        if (check_command(device, queue, &commands[i], failure) != YK_OK) {
            return REFUSE("command %zu of a list: %s", i, failure ? failure->message : "");
        }
    }
    return YK_OK;
}
