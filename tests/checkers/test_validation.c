/* Khronos validation's silence over the suite means something only if it would speak. */
#include "support/bare_vulkan.h"
#include "support/child.h"
#include "support/testing.h"

#define BYTES 256

static void correct_code_passes(void **state) {
    (void)state;
    bare_gpu gpu = bare_open();
    bare_buffer from = bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    bare_buffer to = bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    bare_dispatch(&gpu, bare_begin(&gpu, BARE_COMPUTE), 64, 1, 1);
    bare_point end = bare_copy(&gpu, BARE_TRANSFER, from, to, BYTES, (bare_point){0});
    assert_true(bare_wait(&gpu, bare_copy(&gpu, BARE_COMPUTE, to, from, BYTES, end), 60));
    bare_close(&gpu);
}

static void read_a_write_without_a_barrier(void) {
    bare_gpu gpu = bare_open();
    bare_buffer from = bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    bare_buffer to = bare_create_buffer(&gpu, BARE_DEVICE_LOCAL, BYTES);
    VkCommandBuffer commands = bare_begin(&gpu, BARE_COMPUTE);
    vkCmdFillBuffer(commands, from.handle, 0, BYTES, 0);
    vkCmdCopyBuffer(commands, from.handle, to.handle, 1, &(VkBufferCopy){.size = BYTES});
    bare_close(&gpu);
}

static void a_missing_barrier_is_fatal(void **state) {
    (void)state;
    assert_child_fails(read_a_write_without_a_barrier, "SYNC-HAZARD-READ-AFTER-WRITE");
}

/* The discrete-GPU layer lets this pass, and it is valid on the driver's only queue. */
static void name_the_shader_stage_on_the_transfer_queue(void) {
    bare_gpu gpu = bare_open();
    vkCmdPipelineBarrier(bare_begin(&gpu, BARE_TRANSFER), VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 0, NULL);
    bare_close(&gpu);
}

static void validation_sees_the_discrete_device(void **state) {
    (void)state;
    assert_child_fails(name_the_shader_stage_on_the_transfer_queue, "VUID-vkCmdPipelineBarrier");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(correct_code_passes),
        cmocka_unit_test(a_missing_barrier_is_fatal),
        cmocka_unit_test(validation_sees_the_discrete_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
