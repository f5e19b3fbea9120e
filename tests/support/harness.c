#include "support/harness.h"

#include "support/testing.h"

#include "base/numbers.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

#define MAX_OBJECTS 2048

struct harness {
    hal_device *device;
    hal_program *triple;
    hal_buffer *buffers[MAX_OBJECTS];
    hal_program *programs[MAX_OBJECTS];
    hal_list *lists[MAX_OBJECTS];
    size_t buffer_count, program_count, list_count;
};

void harness_expect(yk_status status, yk_status expected, const char *words,
                    const yk_failure *failure, const char *file, int line) {
    const char *message = status == YK_OK ? "" : failure->message;
    if (status != expected || !strstr(message, words)) {
        fail_msg("%s:%d: expected status %d and \"%s\", got %d and \"%s\"", file, line, expected,
                 words, status, message);
        abort();
    }
}

static bool is_first_of(const char *list, const char *name) {
    size_t length = strcspn(list, ",");
    return length == strlen(name) && strncmp(list, name, length) == 0;
}

hal_info harness_info(void) {
    yk_failure failure;
    hal_inventory inventory;
    HAL_SUCCEEDS(hal_enumerate(&inventory, &failure));
    const char *named = system_variable("YOKE_DEVICES");
    hal_info found = {0};
    for (size_t i = 0; i < inventory.count && !found.id[0]; i++) {
        const hal_info *info = &inventory.devices[i];
        if (named ? is_first_of(named, info->id) || is_first_of(named, info->pci_address)
                  : !info->unusable[0]) {
            found = *info;
        }
    }
    hal_inventory_free(&inventory);
    if (!found.id[0]) {
        fail_msg("there is no device %s", named ? named : "to test");
    }
    return found;
}

harness *harness_open(uint32_t ordinal, uint32_t count) {
    yk_failure failure;
    hal_info info = harness_info();
    hal_device *device;
    HAL_SUCCEEDS(hal_open(&info, ordinal, count, &device, &failure));
    harness *h = calloc(1, sizeof *h);
    if (!h) {
        abort();
    }
    h->device = device;
    return h;
}

/* Lists go last, which hal.h allows. */
void harness_close(harness *h) {
    for (size_t i = 0; i < h->buffer_count; i++) {
        hal_buffer_destroy(h->buffers[i]);
    }
    for (size_t i = 0; i < h->program_count; i++) {
        hal_program_destroy(h->programs[i]);
    }
    for (size_t i = 0; i < h->list_count; i++) {
        hal_list_destroy(h->lists[i]);
    }
    hal_close(h->device);
    free(h);
}

hal_device *harness_device(const harness *h) {
    return h->device;
}

const hal_limits *harness_limits(const harness *h) {
    return &hal_device_info(h->device)->limits;
}

hal_buffer *harness_buffer(harness *h, hal_memory memory, uint64_t bytes) {
    yk_failure failure;
    assert_true(h->buffer_count < MAX_OBJECTS);
    HAL_SUCCEEDS(
        hal_buffer_create(h->device, memory, bytes, &h->buffers[h->buffer_count], &failure));
    return h->buffers[h->buffer_count++];
}

hal_list *harness_list(harness *h, hal_queue queue, const hal_command *commands, size_t count) {
    yk_failure failure;
    assert_true(h->list_count < MAX_OBJECTS);
    HAL_SUCCEEDS(
        hal_list_create(h->device, queue, commands, count, &h->lists[h->list_count], &failure));
    return h->lists[h->list_count++];
}

static void begin_glsl(text *t, uint32_t bindings) {
    text_add(t,
             "#version 450\n"
             "#define argument(n) given.words[n]\n"
             "#define sync() barrier()\n"
             "layout(local_size_x = %d) in;\n"
             "layout(push_constant) uniform block { uint words[32]; } given;\n"
             "shared uint tile[%d];\n",
             HARNESS_GROUP_SIZE, HARNESS_GROUP_SIZE);
    for (uint32_t i = 0; i < bindings; i++) {
        text_add(t, "layout(binding = %u, std430) buffer block%u { uint b%u[]; };\n", i, i, i);
    }
    text_add(t, "void main() {\n"
                "uint lane = gl_LocalInvocationID.x;\n"
                "uint group = gl_WorkGroupID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x;\n");
}

static void begin_opencl(text *t, uint32_t bindings) {
    text_add(t,
             "#define argument(n) given.words[n]\n"
             "#define sync() barrier(CLK_LOCAL_MEM_FENCE)\n"
             "typedef struct { uint words[32]; } block;\n"
             "__kernel __attribute__((reqd_work_group_size(%d, 1, 1))) void entry(",
             HARNESS_GROUP_SIZE);
    for (uint32_t i = 0; i < bindings; i++) {
        text_add(t, "__global uint *b%u, ulong offset%u, ", i, i);
    }
    text_add(t,
             "block given) {\n"
             "__local uint tile[%d];\n"
             "uint lane = get_local_id(0);\n"
             "uint group = get_group_id(0) + get_group_id(1) * get_num_groups(0);\n",
             HARNESS_GROUP_SIZE);
    for (uint32_t i = 0; i < bindings; i++) {
        text_add(t, "b%u += offset%u;\n", i, i);
    }
}

hal_source harness_source(const harness *h, const char *name, uint32_t bindings, const char *body,
                          text *storage) {
    *storage = (text){0};
    (hal_device_info(h->device)->api == HAL_VULKAN ? begin_glsl : begin_opencl)(storage, bindings);
    text_add(storage, "uint i = group * %du + lane;\n%s\n}\n", HARNESS_GROUP_SIZE, body);
    return (hal_source){name, text_string(storage), bindings, HARNESS_GROUP_SIZE};
}

hal_program *harness_program(harness *h, uint32_t bindings, const char *body) {
    yk_failure failure;
    text storage;
    hal_source source = harness_source(h, "harness", bindings, body, &storage);
    assert_true(h->program_count < MAX_OBJECTS);
    HAL_SUCCEEDS(hal_program_create(h->device, &source, &h->programs[h->program_count], &failure));
    text_free(&storage);
    return h->programs[h->program_count++];
}

hal_command harness_triple(harness *h, hal_range from, hal_range to, uint32_t addend) {
    if (!h->triple) {
        h->triple =
            harness_program(h, 2, "if (i < argument(0)) { b1[i] = 3u * b0[i] + argument(1); }");
    }
    uint32_t words = (uint32_t)(to.bytes / sizeof(uint32_t));
    uint32_t groups = DIVIDE_UP(words, HARNESS_GROUP_SIZE);
    uint32_t across = MIN(groups, 500);
    return (hal_command){
        HAL_DISPATCH, h->triple, {from, to}, {words, addend}, {across, DIVIDE_UP(groups, across)}};
}

hal_command harness_copy(hal_buffer *from, uint64_t from_offset, hal_buffer *to, uint64_t to_offset,
                         uint64_t bytes) {
    return (hal_command){HAL_COPY, .ranges = {{from, from_offset, bytes}, {to, to_offset, bytes}}};
}

void harness_submit(hal_list *list, const hal_list *after) {
    yk_failure failure;
    HAL_SUCCEEDS(hal_list_submit(list, after, &failure));
}

double harness_wait(hal_list *list) {
    yk_failure failure;
    double busy;
    HAL_SUCCEEDS(hal_list_wait(list, HARNESS_TIMEOUT_SECONDS, &busy, &failure));
    return busy;
}

double harness_run(hal_list *list) {
    harness_submit(list, NULL);
    return harness_wait(list);
}

hal_buffer *harness_upload(harness *h, const uint32_t *words, size_t count) {
    yk_failure failure;
    size_t bytes = count * sizeof *words;
    hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, bytes);
    hal_buffer *buffer = harness_buffer(h, HAL_MEMORY_DEVICE, bytes);
    memcpy(hal_buffer_host(staging), words, bytes);
    HAL_SUCCEEDS(hal_buffer_flush(staging, 0, bytes, &failure));
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_copy(staging, 0, buffer, 0, bytes)));
    return buffer;
}

const uint32_t *harness_download(harness *h, hal_buffer *buffer, size_t count) {
    yk_failure failure;
    size_t bytes = count * sizeof(uint32_t);
    hal_buffer *staging = harness_buffer(h, HAL_MEMORY_STAGING, bytes);
    harness_run(HARNESS_LIST(h, HAL_QUEUE_COMPUTE, harness_copy(buffer, 0, staging, 0, bytes)));
    HAL_SUCCEEDS(hal_buffer_invalidate(staging, 0, bytes, &failure));
    return hal_buffer_host(staging);
}
