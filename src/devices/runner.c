#include "devices/runner.h"

#include "base/numbers.h"
#include "devices/profile.h"
#include "devices/survey.h"
#include "devices/target.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

#define USUAL_TIMEOUT 600
#define STORAGE_ALIGNMENT 16

yk_status runner_open(runner *r, const char *name, yk_failure *failure) {
    *r = (runner){0};
    hal_info info;
    TRY(survey_find(name, &info, failure));
    return hal_open(&info, 0, 1, &r->device, failure);
}

void runner_free_storages(runner *r) {
    for (int i = 0; i < RUNNER_STORAGES; i++) {
        hal_buffer_destroy(r->storages[i].buffer);
        r->storages[i] = (hal_range){0};
    }
}

void runner_close(runner *r) {
    runner_free_storages(r);
    hal_close(r->device);
    *r = (runner){0};
}

kernel_target runner_target(const runner *r, const kernel_style *forced) {
    const hal_info *info = hal_device_info(r->device);
    kernel_target target = device_kernel_target(info, forced);
    if (!forced) {
        profile found;
        profile_read(info, &found);
        memcpy(target.settings, found.settings, sizeof target.settings);
    }
    return target;
}

static yk_status copy_once(const runner *r, hal_range source, hal_range destination,
                           yk_failure *failure) {
    hal_command copy = {.kind = HAL_COPY, .ranges = {source, destination}};
    double seconds;
    return sequence_run(&(sequence){.commands = &copy, .command_count = 1}, r, 1, &seconds,
                        failure);
}

yk_status runner_store(runner *r, int storage, const void *data, size_t bytes,
                       yk_failure *failure) {
    hal_range *range = &r->storages[storage];
    if (!range->buffer || range->bytes != ROUND_UP(bytes, STORAGE_ALIGNMENT)) {
        hal_buffer_destroy(range->buffer);
        *range = (hal_range){.bytes = ROUND_UP(bytes, STORAGE_ALIGNMENT)};
        TRY(hal_buffer_create(r->device, HAL_MEMORY_DEVICE, range->bytes, &range->buffer, failure));
    }

    hal_buffer *staging;
    TRY(hal_buffer_create(r->device, HAL_MEMORY_STAGING, bytes, &staging, failure));
    memcpy(hal_buffer_host(staging), data, bytes);
    yk_status status = hal_buffer_flush(staging, 0, bytes, failure);
    if (status == YK_OK) {
        status = copy_once(r, (hal_range){staging, 0, bytes}, (hal_range){range->buffer, 0, bytes},
                           failure);
    }
    hal_buffer_destroy(staging);
    return status;
}

yk_status runner_store_nans(runner *r, int storage, size_t bytes, yk_failure *failure) {
    void *nans = malloc(bytes);
    if (!nans) {
        return FAIL_HOST_MEMORY(failure);
    }
    yk_status status =
        runner_store(r, storage, memset(nans, RUNNER_NAN_BYTE, bytes), bytes, failure);
    free(nans);
    return status;
}

yk_status runner_fetch(runner *r, int storage, void *data, size_t bytes, yk_failure *failure) {
    hal_buffer *staging;
    TRY(hal_buffer_create(r->device, HAL_MEMORY_STAGING, bytes, &staging, failure));
    yk_status status = copy_once(r, (hal_range){r->storages[storage].buffer, 0, bytes},
                                 (hal_range){staging, 0, bytes}, failure);
    if (status == YK_OK) {
        status = hal_buffer_invalidate(staging, 0, bytes, failure);
    }
    if (status == YK_OK) {
        memcpy(data, hal_buffer_host(staging), bytes);
    }
    hal_buffer_destroy(staging);
    return status;
}

static yk_status append(sequence *j, const hal_command *command, yk_failure *failure) {
    hal_command *grown = realloc(j->commands, (j->command_count + 1) * sizeof *grown);
    if (!grown) {
        return FAIL_HOST_MEMORY(failure);
    }
    j->commands = grown;
    j->commands[j->command_count++] = *command;
    return YK_OK;
}

yk_status sequence_add_launch(sequence *j, const runner *r, launch *built, yk_failure *failure) {
    hal_source source = {built->name, built->source, (uint32_t)built->binding_count,
                         built->group_size, built->subgroup_size};
    hal_command dispatch = {.kind = HAL_DISPATCH, .groups = {0, 1}};
    yk_status status = hal_program_create(r->device, &source, &dispatch.program, failure);
    free(built->source);
    built->source = NULL;
    TRY(status);
    j->programs[j->program_count++] = dispatch.program;

    memcpy(dispatch.arguments, built->arguments, sizeof dispatch.arguments);
    for (int i = 0; i < built->binding_count; i++) {
        dispatch.ranges[i] = r->storages[built->storages[i]];
    }
    uint32_t max_groups = hal_device_info(r->device)->limits.max_groups[0];
    for (uint32_t first = 0; first < built->group_count; first += dispatch.groups[0]) {
        dispatch.arguments[0] = first;
        dispatch.groups[0] = MIN(max_groups, built->group_count - first);
        TRY(append(j, &dispatch, failure));
    }
    return append(j, &(hal_command){.kind = HAL_BARRIER}, failure);
}

yk_status sequence_add_copy(sequence *j, hal_range source, hal_range destination,
                            yk_failure *failure) {
    TRY(append(j, &(hal_command){.kind = HAL_COPY, .ranges = {source, destination}}, failure));
    return append(j, &(hal_command){.kind = HAL_BARRIER}, failure);
}

static yk_status record(const sequence *j, const runner *r, uint32_t repeats, hal_list **list,
                        yk_failure *failure) {
    size_t count = j->command_count * repeats;
    hal_command *commands = malloc(count * sizeof *commands);
    if (!commands) {
        return FAIL_HOST_MEMORY(failure);
    }
    for (size_t i = 0; i < count; i++) {
        commands[i] = j->commands[i % j->command_count];
    }
    yk_status status = hal_list_create(r->device, j->queue, commands, count, list, failure);
    free(commands);
    return status;
}

yk_status sequence_run(const sequence *j, const runner *r, uint32_t repeats, double *seconds,
                       yk_failure *failure) {
    hal_list *list = NULL;
    TRY(record(j, r, repeats, &list, failure));
    double start = clock_seconds();
    yk_status status = hal_list_submit(list, NULL, failure);
    if (status == YK_OK) {
        status = hal_list_wait(list, r->timeout > 0 ? r->timeout : USUAL_TIMEOUT, NULL, failure);
    }
    *seconds = (clock_seconds() - start) / repeats;
    if (status == YK_ERROR_TIMEOUT) {
        hal_abandon(r->device);
    }
    hal_list_destroy(list);
    return status;
}

void sequence_free(sequence *j) {
    for (int i = 0; i < j->program_count; i++) {
        hal_program_destroy(j->programs[i]);
    }
    free(j->commands);
    *j = (sequence){0};
}
